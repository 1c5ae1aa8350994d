"""The content of messages' files, in a folder beside the store.

Rows in the store would hold up its one writer for as long as 20 MiB takes to flush. So a file is written by whoever
receives it, as a draft, and is then given the name of its SHA-256. Only after that is its message appended, so a
stored message never names a file that is not yet on disk. Equal files share one copy.

A file is pinned from then until its message is stored or refused. One that is neither pinned nor named in the `files`
table is left over, from a crash or from retention, and is removed.
"""

import hashlib
import os
import shutil
import threading
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from config.state.folder import DataFolder, low_water_mark, move_durably
from protocols.events import HOST
from protocols.files import MAX_FILE_BYTES, PICTURES, TOO_LARGE, File, file_name
from stream.views import files as view
from stream.views.reader import Views

_BLOCK = 4096
_DISK_FULL = "the gateway's disk is nearly full"


class Incoming:
    """A file as it arrives. It never raises for want of room: it sets `lost`, and the text goes on without it."""

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name, self.size = path, name, 0
        self.hash = hashlib.sha256()
        self.head = b""
        self.lost: str | None = None

    def write(self, data: bytes) -> None:
        self.size += len(data)
        self.head += data[: _BLOCK - len(self.head)]
        if self.size > MAX_FILE_BYTES:
            self._lose(TOO_LARGE)
        elif not self.lost:
            try:
                self._append(data)
            except OSError as error:
                self._lose(f"it could not be stored ({error.strerror})")

    def _append(self, data: bytes) -> None:
        self.path.parent.mkdir(mode=0o700, exist_ok=True)
        total, _, free = shutil.disk_usage(self.path.parent)
        if free - len(data) < low_water_mark(total):
            self._lose(_DISK_FULL)
            return
        # Opened each time, so that a file in flight costs no descriptor.
        with open(self.path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
        self.hash.update(data)

    def _lose(self, why: str) -> None:
        self.lost = why
        self.discard()

    def discard(self) -> None:
        with suppress(OSError):
            self.path.unlink()


class FileStore:
    """For any thread. Its calls block."""

    def __init__(self, data: DataFolder) -> None:
        self._data, self._draft_prefix = data, f".{os.urandom(8).hex()}-"
        self._lock = threading.Lock()
        self._pins: Counter[str] = Counter()
        self._sizes: dict[str, int] = {}
        """Oldest first."""
        self._used: int | None = None

    def path(self, digest: str) -> Path:
        return self._data.files / digest

    def has(self, file: File) -> bool:
        return bool(file.digest) and self.path(file.digest).is_file()

    def begin(self, name: str) -> Incoming:
        return Incoming(self._data.files / f"{self._draft_prefix}{os.urandom(8).hex()}", name)

    def keep(self, incoming: Incoming, views: Views, quota: int) -> File:
        """Makes it durable, and pins it until `release`."""
        picture, digest = _picture_type(incoming.head), incoming.hash.hexdigest()
        name, size = file_name(incoming.name, picture), incoming.size
        lost = incoming.lost or (None if size else "it is empty")
        if not lost and not self._reserve(digest, size, views, quota):
            lost = "the gateway's room for files is used up (`files.quota_mib`)"
        elif not lost:
            try:
                move_durably(incoming.path, self.path(digest))
            except OSError as error:
                self.release([digest], views)
                lost = f"it could not be stored ({error.strerror})"
        incoming.discard()
        return File(name, size, lost=lost) if lost else File(name, size, digest, picture, HOST)

    def release(self, digests: Iterable[str], views: Views) -> None:
        """Their message has been stored, or never will be."""
        with self._lock:
            for digest in filter(None, digests):
                self._pins -= Counter([digest])
                self._remove_if_left_over(digest, views)

    def sweep(self, views: Views) -> None:
        with self._lock:
            self._count()
            digests = list(self._sizes)
        for digest in digests:
            with self._lock:
                self._remove_if_left_over(digest, views)

    def _reserve(self, digest: str, size: int, views: Views, quota: int) -> bool:
        size = max(size, _BLOCK)
        with self._lock:
            if digest not in self._sizes and (excess := self._count() + size - quota) > 0:
                needed, spare = view.undelivered(views) | self._pins.keys(), []
                for old in (each for each in self._sizes if each not in needed):
                    spare.append(old)
                    if (excess := excess - self._sizes[old]) <= 0:
                        break
                else:
                    return False
                for old in spare:
                    self._remove(old)
            self._used = self._count() + size - self._sizes.pop(digest, 0)
            self._sizes[digest] = size
            self._pins[digest] += 1
            return True

    def _count(self) -> int:
        """The bytes in use. The first call reads the folder, and removes the drafts of earlier runs."""
        if self._used is None:
            for draft in self._data.files.glob(".*"):
                if not draft.name.startswith(self._draft_prefix):
                    draft.unlink(missing_ok=True)
            found = sorted((path.stat().st_mtime, path.name) for path in self._data.files.glob("[0-9a-f]" * 64))
            self._sizes = {name: max(self.path(name).stat().st_size, _BLOCK) for _, name in found}
            self._used = sum(self._sizes.values())
        return self._used

    def _remove_if_left_over(self, digest: str, views: Views) -> None:
        if digest not in self._pins and not view.is_named(views, digest):
            self._remove(digest)

    def _remove(self, digest: str) -> None:
        self._used = self._count() - self._sizes.pop(digest, 0)
        self.path(digest).unlink(missing_ok=True)


def _picture_type(head: bytes) -> str | None:
    import puremagic  # Slow to import.

    with suppress(puremagic.PureError, ValueError):
        return next((match.mime_type for match in puremagic.magic_string(head) if match.mime_type in PICTURES), None)
    return None
