"""Tells the owner that Redis is down. Nothing can be appended then, so this goes straight to a platform."""

import http.client
import threading
import time
from contextlib import closing, suppress
from datetime import UTC, datetime
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from actors.kit.actor import log
from actors.platforms.base import Envelope, PlatformError
from actors.platforms.registry import open_platform
from config.folder import DataFolder, write_durably
from config.settings import LiveSettings
from protocols.deliveries import Part
from protocols.events import HOST, fingerprint
from protocols.record import Record
from stream.redis_log import Holder

_PINGS_A_DAY = 3
_LOOK_SECONDS = 0.5
_RETRY_SECONDS = 30


class _Told(Record, frozen=True):
    """In a file, so that a restart does not tell again."""

    down: bool = False
    platform: str = ""
    message_id: str = ""
    pinged_at: tuple[float, ...] = ()


class OutageNotice:
    """On a thread of its own, so that a slow platform cannot hold up a takeover."""

    def __init__(self, settings: LiveSettings, folder: DataFolder, process: str) -> None:
        self._settings, self._file, self._process = settings, folder.path / "outage", process
        self._told = msgspec.json.decode(self._file.read_bytes(), type=_Told) if self._file.exists() else _Told()
        self._works = False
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
        except (OSError, http.client.HTTPException):
            return False
        return True

    def _tell(self, text: str) -> bool:
        """Only the start of an outage pings, and only so often. The rest are edits of that message."""
        told, settings, now = self._told, self._settings.current, datetime.now(UTC).timestamp()
        recent = tuple(at for at in told.pinged_at if now - at < 86400)
        ping = not told.down and len(recent) < _PINGS_A_DAY
        part = Part(text, bold=text.index("\n"))
        for name in settings.deliver_to if ping else [n for n in settings.platforms.configured if n == told.platform]:
            try:
                with closing(open_platform(name, settings.platforms)) as platform:
                    platform.connect()
                    if ping:
                        message_id = platform.send(part, Envelope(fingerprint((self._process, now))))
                        told = _Told(False, name, message_id, (*recent, now))
                    elif platform.limits.edits:
                        platform.edit(told.message_id, part)
                break
            except PlatformError as error:
                log.debug("cannot tell of Redis on %s: %s", name, error)
                if not ping and error.fault != "rejected":
                    return False
        else:
            if ping:
                return False
        self._told = replace(told, down=not told.down)
        with suppress(OSError):
            write_durably(self._file, msgspec.json.encode(self._told))
        return True
