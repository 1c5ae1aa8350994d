"""The one source of time."""

import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Protocol

Cancel = Callable[[], object]


class Clock(Protocol):
    def now(self) -> datetime: ...

    def monotonic(self) -> float:
        """Never steps, and stands still while the machine sleeps."""

    def alarm(self, seconds: float, ring: Callable[[], None]) -> Cancel: ...


class SystemClock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    def monotonic(self) -> float:
        return time.monotonic()

    def alarm(self, seconds: float, ring: Callable[[], None]) -> Cancel:
        timer = threading.Timer(seconds, ring)
        timer.daemon = True
        timer.start()
        return timer.cancel


class SimulatedClock:
    """Moves only when told to. `replay` and the tests run on it."""

    def __init__(self, start: datetime) -> None:
        self._now = start
        self._elapsed = 0.0
        self._alarms: dict[object, tuple[float, Callable[[], None]]] = {}
        self._lock = threading.Lock()

    def now(self) -> datetime:
        return self._now

    def monotonic(self) -> float:
        return self._elapsed

    def alarm(self, seconds: float, ring: Callable[[], None]) -> Cancel:
        ticket = object()
        with self._lock:
            self._alarms[ticket] = (self._elapsed + seconds, ring)
        return lambda: self._alarms.pop(ticket, None)

    def next_alarm(self) -> float | None:
        """Seconds from now."""
        return min((at - self._elapsed for at, _ in list(self._alarms.values())), default=None)

    def advance(self, seconds: float) -> None:
        with self._lock:
            self._now += timedelta(seconds=seconds)
            self._elapsed += seconds
            # Within the microsecond that a datetime can tell apart.
            due = [ticket for ticket, (at, _) in list(self._alarms.items()) if at <= self._elapsed + 1e-6]
        for ticket in due:
            if alarm := self._alarms.pop(ticket, None):
                alarm[1]()

    def jump(self, seconds: float) -> None:
        """The wall clock alone, as after sleep or a correction."""
        self._now += timedelta(seconds=seconds)
