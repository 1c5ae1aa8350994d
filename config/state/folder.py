"""The data folder: its files, its lock, and how a client finds the gateway that owns it."""

import fcntl
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from protocols.record import Record


class AlreadyRunning(Exception):
    pass


def _pid_space() -> str:
    link = Path("/proc/self/ns/pid")
    return os.readlink(link) if link.is_symlink() else ""


class RunningGateway(Record, frozen=True):
    pid: int
    url: str
    control_url: str
    pid_space: str = msgspec.field(default_factory=_pid_space)

    @property
    def can_be_signalled(self) -> bool:
        """From outside its container, its number is some other process's."""
        return self.pid_space == _pid_space()


class Launched(Record, frozen=True):
    """What the gateway runs."""

    config: str | None
    digest: str
    service: bool
    """systemd or launchd runs it."""


class DataFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.store = path / "stream.sqlite"
        self.phones = path / "phones.sqlite"
        self.reserve = path / "reserve"
        self.spool = path / "spool"
        self.files = path / "files"
        self.token_file = path / "token"
        self.log_id = path / "log-id"
        """Names the log in Redis that the store is a copy of."""
        self.launched = path / "launched"
        self.successor = path / "successor"
        """During a takeover, a link to where the new process waits for the listening socket."""
        # `rollback` names a config in the first and signals the gateway, which answers in the second.
        self.switch_request, self.switch_refusal = path / "switch-request", path / "switch-refusal"
        self._lock = path / "lock"

    def create(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.spool.mkdir(mode=0o700, exist_ok=True)

    @contextmanager
    def locked(self, seconds: float = 0) -> Iterator[None]:
        """Waits that long for its holder to go. The kernel holds it, so it ends with the process however that dies."""
        self.create()
        self.path.chmod(0o700)
        with self._lock.open("ab") as file:
            # A client that is checking for a gateway holds the lock for an instant.
            for _ in range(20 + int(seconds * 100)):
                if _try_lock(file.fileno(), fcntl.LOCK_EX):
                    break
                time.sleep(0.01)
            else:
                running = self.running()
                first = f"process {running.pid}, at {running.url}" if running else "it is still starting"
                raise AlreadyRunning(f"another hushgate is running on {self.path} ({first})")
            file.truncate(0)
            yield

    def announce(self, running: RunningGateway) -> None:
        self._lock.write_bytes(msgspec.json.encode(running))

    def is_locked(self) -> bool:
        try:
            with self._lock.open("rb") as file:
                return not _try_lock(file.fileno(), fcntl.LOCK_SH)
        except FileNotFoundError:
            return False

    def running(self) -> RunningGateway | None:
        """Only a live gateway counts: a dead one's port may belong to a stranger by now."""
        try:
            return msgspec.json.decode(self._lock.read_bytes(), type=RunningGateway) if self.is_locked() else None
        except msgspec.DecodeError:
            return None

    def last_launch(self) -> Launched | None:
        return msgspec.json.decode(self.launched.read_bytes(), type=Launched) if self.launched.exists() else None

    def token(self) -> str:
        return self.token_file.read_text().strip()

    def ensure_token(self) -> str:
        if not self.token_file.exists() or not self.token():
            write_durably(self.token_file, os.urandom(24).hex().encode() + b"\n")
        return self.token()

    def add_to_spool(self, body: bytes, files: Sequence[tuple[str, bytes]] = ()) -> None:
        """Its files go first, by number, into a folder beside it. One that does not fit is left out."""
        self.create()
        message = self.spool / f"{time.time_ns():020}-{os.getpid()}.json"
        if files:
            (beside := message.with_suffix(".files")).mkdir(mode=0o700)
            write_durably(beside / "names", msgspec.json.encode([name for name, _ in files]))
        for number, (_, content) in enumerate(files):
            total, _, free = shutil.disk_usage(self.spool)
            with suppress(OSError):
                if free - len(content) >= low_water_mark(total):
                    write_durably(beside / str(number), content)
        write_durably(message, body)


def low_water_mark(total: int) -> int:
    """A disk with less free is nearly full. Files never take it there."""
    return min(256 * 1024 * 1024, total // 4)


def write_durably(path: Path, data: bytes) -> None:
    """Whole or not at all, and still there after a power cut."""
    draft = path.with_name(f".{path.name}.hushgate.tmp")
    try:
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
        move_durably(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def move_durably(draft: Path, path: Path) -> None:
    _flush(draft)
    draft.replace(path)
    _flush(path.parent)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
