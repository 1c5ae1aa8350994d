"""Sends straight to a platform, for when the store cannot be written and so nothing goes the usual way.

It carries two things: the news of the fault, and the criticals that were refused because of it. It needs no actor,
no store and no room on the disk. Its thread starts at the first need, so a slow platform holds up nobody.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from actors.runtime.actor import log
from actors.runtime.clock import Clock
from config.settings import LiveSettings
from config.state.folder import DataFolder, write_durably
from platforms.base import Envelope, Host, Platform, PlatformError, marked_as_repeat
from platforms.registry import open_platform
from policy.refused_criticals import RefusedCriticals
from protocols.checks import CHECKS, CheckPinged
from protocols.deliveries import Part
from protocols.events import new_flow_id
from protocols.messages import Evidence, Message, Severity
from protocols.record import GATEWAY, Record

_PINGS_A_DAY = 3
_LASTING_SECONDS = 1800
"""Past its pings for the day, a fault is an edit at first, and a ping once it has lasted this long."""
_LOOK_SECONDS = 0.5
_RETRY_SECONDS = 30
_TRIES_IN_DOUBT = 3


class _Told(Record, frozen=True):
    """What the owner knows of one fault. It is kept in a file if that can be, so that a restart does not tell again."""

    down: bool = False
    platform: str = ""
    message_id: str = ""
    pinged_at: tuple[float, ...] = ()
    fresh: bool = False
    """This outage had a ping of its own."""
    at: float = 0


@dataclass
class _News:
    text: str
    down: bool
    must_tell: bool = False
    """Even if it is over before the owner has heard of it."""
    not_before: float = 0
    doubts: int = 0
    severity: Severity = Severity.HIGH


class DirectLine:
    """Any thread may call it, and no call but `close` waits."""

    def __init__(
        self, settings: LiveSettings, folder: DataFolder, clock: Clock, redact: Callable[[str], str] = str
    ) -> None:
        self._settings, self._file, self._clock, self._redact = settings, folder.path / "faults-told", clock, redact
        self._told: dict[str, _Told] = {}
        with suppress(OSError, msgspec.DecodeError):
            self._told = msgspec.json.decode(self._file.read_bytes(), type=dict[str, _Told])
        self._news: dict[str, _News] = {}
        self._criticals = RefusedCriticals()
        self._unsent: _News | None = None
        self._retry_at = 0.0
        self._lock, self._stopping = threading.Lock(), threading.Event()
        self._thread: threading.Thread | None = None

    def close(self) -> None:
        self._stopping.set()
        if self._thread:
            self._thread.join(3)

    def fault(self, name: str, text: str, *, after: float = 0) -> None:
        """The owner hears once, if it lasts for `after` seconds of real time. A text's first line is its heading."""
        if (news := self._news.get(name)) is None or not news.down:
            self._news[name] = _News(self._redact(text), down=True, not_before=time.monotonic() + after)
            self._start()

    def mended(self, name: str, text: str, *, must_tell: bool = False) -> None:
        news = self._news.get(name)
        if must_tell or (news.down if news else self._told.get(name, _Told()).down):
            self._news[name] = _News(self._redact(text), down=False, must_tell=must_tell)
            self._start()

    def pass_on(self, payloads: Iterable[tuple[str, object]]) -> None:
        """Takes the sources and payloads of events that could not be stored or acted on, and sends the criticals."""
        settings, now = self._settings.current, self._clock.monotonic()
        for sender, payload in payloads:
            source, message = self._as_message(sender, payload)
            if message is None or source == GATEWAY or message.early(self._clock.now()):
                continue
            if message.anomaly_id and message.evidence and message.evidence.state == "resolved":
                with self._lock:
                    self._criticals.resolved(source, message.anomaly_id, now)
            elif settings.severity_of(source, message.severity) is Severity.CRITICAL:
                with self._lock:
                    self._criticals.add(source, message, now)
                self._start()

    def _as_message(self, source: str, payload: object) -> tuple[str, Message | None]:
        checks = self._settings.current.checks
        if isinstance(payload, CheckPinged) and payload.signal == "fail" and (check := checks.get(payload.slug)):
            text = f"{payload.slug} failed.\n{payload.output[-500:]}".strip()
            return CHECKS, Message(text, severity=check.severity.level, evidence=Evidence(payload.slug))
        return source, payload if isinstance(payload, Message) else None

    def _start(self) -> None:
        with self._lock:
            if self._thread is None and not self._stopping.is_set():
                self._thread = threading.Thread(target=self._run, name="direct-line", daemon=True)
                self._thread.start()

    def _run(self) -> None:
        stopping = False
        while not stopping:
            stopping = self._stopping.wait(_LOOK_SECONDS)
            try:
                self.send_what_is_due()
            except Exception:  # Nothing supervises this thread, and it is the last way to the owner.
                log.exception("cannot send straight to a platform")
                self._retry_at = self._clock.monotonic() + _RETRY_SECONDS

    def send_what_is_due(self) -> None:
        if self._clock.monotonic() < self._retry_at:
            return
        if not all([self._send_criticals(), *(self._tell(name, news) for name, news in self._news.copy().items())]):
            self._retry_at = self._clock.monotonic() + _RETRY_SECONDS

    # Each of these returns False if it must be tried again.

    def _send_criticals(self) -> bool:
        with self._lock:
            if self._unsent is None and (text := self._criticals.take_due(self._clock.monotonic())):
                self._unsent = _News(text, down=True, severity=Severity.CRITICAL)
        if self._unsent and (self._ping(self._unsent) or self._unsent.doubts >= _TRIES_IN_DOUBT):
            self._unsent = None
        return self._unsent is None

    def _tell(self, name: str, news: _News) -> bool:
        told, now = self._told.get(name, _Told()), self._clock.now().timestamp()
        recent = tuple(at for at in told.pinged_at if abs(now - at) < 86400)
        lasting = news.down and told.down and not told.fresh and abs(now - told.at) > _LASTING_SECONDS
        if time.monotonic() < news.not_before or (news.down == told.down and not news.must_tell and not lasting):
            return True
        if lasting or (not told.down and len(recent) < _PINGS_A_DAY):
            if (sent := self._ping(news)) is None and news.doubts < _TRIES_IN_DOUBT:
                return False
            # Each try that got no answer may have arrived, so it counts.
            pings = (now,) * (news.doubts + bool(sent))
            told = _Told(news.down, *(sent or ("", "")), (*recent, *pings), fresh=news.down, at=now)
        elif told.platform not in self._settings.current.platforms.configured or self._correct(told, news):
            told = replace(told, down=news.down, fresh=False, at=now)
        else:
            return False
        self._told[name], news.must_tell = told, False
        with suppress(OSError):
            write_durably(self._file, msgspec.json.encode(self._told))
        return True

    def _correct(self, told: _Told, news: _News) -> bool:
        try:
            with self._connected(told.platform) as platform:
                if platform.limits.edits:
                    platform.edit(told.message_id, _part(news))
                elif told.fresh:
                    platform.send(_part(news), Envelope(_key(), silent=True))
        except PlatformError as error:
            return error.fault == "rejected"  # The owner deleted it, say.
        return True

    def _ping(self, news: _News) -> tuple[str, str] | None:
        """Returns the platform that took it, and its id there."""
        settings, taken = self._settings.current, None
        for name in settings.deliver_to:
            with suppress(PlatformError), self._connected(name) as platform:
                try:
                    part = marked_as_repeat(_part(news)) if news.doubts else _part(news)
                    taken = name, platform.send(part, Envelope(_key(), severity=news.severity))
                    # Nothing here can wait to see whether a phone fetches it, so the next platform gets it too.
                    if name not in settings.platforms.hosted:
                        break
                except PlatformError as error:
                    news.doubts += error.fault == "unknown"
        return taken

    @contextmanager
    def _connected(self, name: str) -> Iterator[Platform]:
        with closing(open_platform(name, Host(self._settings, self._clock))) as platform:
            platform.connect()
            yield platform


def _part(news: _News) -> Part:
    return Part(news.text, bold=news.text.index("\n"))


def _key() -> str:
    return new_flow_id()[-16:]
