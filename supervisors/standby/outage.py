"""Tells the owner that Redis is down. Nothing can be appended then, so this goes straight to a platform."""

import http.client
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from config.settings import LiveSettings
from config.state.folder import DataFolder, write_durably
from platforms.base import Envelope, Platform, PlatformError, marked_as_repeat
from platforms.registry import open_platform
from protocols.deliveries import Part
from protocols.events import HOST, fingerprint
from protocols.record import Record
from stream.standby.redis_log import Holder

_PINGS_A_DAY = 3
_LOOK_SECONDS = 0.5
_RETRY_SECONDS = 30


class _Told(Record, frozen=True):
    """In a file, so that a restart does not tell again."""

    down: bool = False
    platform: str = ""
    message_id: str = ""
    pinged_at: tuple[float, ...] = ()
    fresh: bool = False
    """This outage had a ping of its own."""


class OutageNotice:
    """On a thread of its own, so that a slow platform cannot hold up a takeover."""

    def __init__(self, settings: LiveSettings, folder: DataFolder, process: str) -> None:
        self._settings, self._file, self._process = settings, folder.path / "outage", process
        self._told = msgspec.json.decode(self._file.read_bytes(), type=_Told) if self._file.exists() else _Told()
        self._works = self._in_doubt = False
        self._failing_since: float | None = None
        self._last_owner: Holder | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="outage-notice", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(1)

    def redis_fails(self, last_owner: Holder | None) -> None:
        self._works, self._last_owner = False, last_owner
        self._failing_since = self._failing_since or time.monotonic()

    def redis_works(self) -> None:
        self._works, self._failing_since = True, None

    def _run(self) -> None:
        platforms = self._settings.current.platforms
        # This connects to nothing. It loads each SDK, which would otherwise add seconds to a takeover.
        for name in platforms.configured:
            open_platform(name, platforms).close()
        wait = _LOOK_SECONDS
        while not self._stopping.wait(wait):
            since, now = self._failing_since, datetime.now(self._settings.current.timezone.info)
            text = None
            if self._told.down and self._works:
                text = f"hushgate works again\n{HOST} has Redis back, since {now:%a %H:%M}."
            elif since and not self._told.down and self._is_lasting(since) and not self._last_owner_tells():
                text = (
                    f"hushgate cannot use Redis\nAs of {now:%a %H:%M}, {HOST} refuses new messages and sends none. "
                    "`hushgate status` there says why."
                )
            wait = _LOOK_SECONDS if text is None or self._tell(text) else _RETRY_SECONDS

    def _is_lasting(self, since: float) -> bool:
        return time.monotonic() - since > 2 * self._settings.current.stream.lease_s

    def _last_owner_tells(self) -> bool:
        """A standby speaks only if it cannot find that host, which may have died along with Redis."""
        if (owner := self._last_owner) is None or owner.process == self._process:
            return False
        address = urlsplit(owner.url)
        if owner.host != HOST and address.hostname in ("127.0.0.1", "::1"):
            return False
        try:
            with closing(http.client.HTTPConnection(address.netloc, timeout=5)) as connection:
                connection.request("GET", "/healthz")
                connection.getresponse()
        except OSError, http.client.HTTPException:
            return False
        return True

    def _tell(self, text: str) -> bool:
        """Returns whether that is done. Only an outage's start pings, and only so often: the rest are edits."""
        told, settings, now = self._told, self._settings.current, time.time()
        recent = tuple(at for at in told.pinged_at if now - at < 86400)
        part, key = Part(text, bold=text.index("\n")), fingerprint((self._process, now))
        if not told.down and len(recent) < _PINGS_A_DAY:
            if sent := self._ping(part, key):
                self._told = _Told(True, sent[0], sent[1], (*recent, now), fresh=True)
            elif self._in_doubt:  # It may have arrived, so it counts.
                self._told = replace(told, pinged_at=(*recent, now))
            else:
                return False
        elif told.platform not in settings.platforms.configured or self._correct(part, key):
            self._told = replace(told, down=not told.down, fresh=False)
        else:
            return False
        with suppress(OSError):
            write_durably(self._file, msgspec.json.encode(self._told))
        return self._told.down != told.down

    def _ping(self, part: Part, key: str) -> tuple[str, str] | None:
        """Returns the platform that took it, and its id there."""
        repeat, self._in_doubt = self._in_doubt, False
        for name in self._settings.current.deliver_to:
            with suppress(PlatformError), self._connected(name) as platform:
                try:
                    sent = platform.send(marked_as_repeat(part) if repeat or self._in_doubt else part, Envelope(key))
                except PlatformError as error:
                    self._in_doubt |= error.fault == "unknown"
                else:
                    self._in_doubt = False
                    return name, sent
        return None

    def _correct(self, part: Part, key: str) -> bool:
        try:
            with self._connected(self._told.platform) as platform:
                if platform.limits.edits:
                    platform.edit(self._told.message_id, part)
                elif self._told.fresh:
                    platform.send(part, Envelope(key, silent=True))
        except PlatformError as error:
            return error.fault == "rejected"  # The owner deleted it, say.
        return True

    @contextmanager
    def _connected(self, name: str) -> Iterator[Platform]:
        with closing(open_platform(name, self._settings.current.platforms)) as platform:
            platform.connect()
            yield platform
