"""The one source of time, and of alarms. Actors are handed a clock, so that tests and `replay` can move it."""

import heapq
import itertools
import logging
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
    """All alarms wait in one heap and ring on one thread, so a ring must not block. The thread ends with the last."""

    def __init__(self) -> None:
        self._alarms: list[tuple[float, int, Callable[[], None]]] = []
        self._tiebreaks = itertools.count()
        self._changed = threading.Condition()
        self._has_thread = False

    def now(self) -> datetime:
        return datetime.now(UTC)

    def monotonic(self) -> float:
        return time.monotonic()

    def alarm(self, seconds: float, ring: Callable[[], None]) -> Cancel:
        alarm = time.monotonic() + seconds, next(self._tiebreaks), ring
        with self._changed:
            heapq.heappush(self._alarms, alarm)
            if not self._has_thread:
                threading.Thread(target=self._ring_all, name="timers", daemon=True).start()
                self._has_thread = True
            self._changed.notify()

        def cancel() -> None:
            with self._changed:
                if alarm in self._alarms:
                    self._alarms.remove(alarm)
                    heapq.heapify(self._alarms)
                    self._changed.notify()

        return cancel

    def _ring_all(self) -> None:
        while ring := self._wait_for_next():
            try:
                ring()
            except Exception:  # Every other alarm depends on this thread.
                logging.getLogger("hushgate").exception("an alarm failed")

    def _wait_for_next(self) -> Callable[[], None] | None:
        with self._changed:
            while self._alarms:
                if (seconds := self._alarms[0][0] - time.monotonic()) <= 0:
                    return heapq.heappop(self._alarms)[2]
                self._changed.wait(min(seconds, threading.TIMEOUT_MAX))
            self._has_thread = False
            return None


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
