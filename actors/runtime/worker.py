"""The base of actors that find their work in the store.

A worker's only mail is a wake-up, from the journal or from its own alarm. It then reads the views, does one piece of
work, and appends the result. Since nothing waits in its mailbox, a successor carries on where it crashed.
"""

import math
from abc import abstractmethod
from collections.abc import Coroutine, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from typing import Any

from actors.runtime.actor import Actor, StartContext
from actors.runtime.clock import Cancel
from actors.runtime.loop import SideLoop
from actors.runtime.services import Services
from config.settings import Settings
from protocols.events import HOST, Draft, Origin, new_flow_id
from protocols.mail import Wake
from protocols.messages import Evidence, Message, Severity
from protocols.record import GATEWAY
from stream.store import Commit, LostRace, Outcome, Refused, Unavailable
from stream.views.reader import Views

_STORE_RETRY_SECONDS = 1.0
_STOP_CHECK_SECONDS = 0.05


class Worker(Actor[Wake]):
    topic: str | None = None
    """The journal wakes it when a commit touches this."""
    works_when_deposed = False

    def __init__(self, context: StartContext, services: Services) -> None:
        super().__init__(context)
        self.services = services
        self.clock = services.clock
        self.resources = ExitStack()
        self.origin = Origin("internal", f"{self.generation.name}#{self.generation.number}", HOST)
        self._side_loop: SideLoop | None = None
        self._woken = False
        self._clock_steps: int | None = None
        self._alarm_at = math.inf
        self._cancel_alarm: Cancel = lambda: None

    @abstractmethod
    def work(self) -> float | None:
        """Does one piece of work. Returns the seconds until there is more, or None to wait for a wake-up."""

    @property
    def settings(self) -> Settings:
        return self.services.settings.current

    @cached_property
    def views(self) -> Views:
        # The queue is first in, first out: once this returns, a predecessor's last commit is visible.
        self.append([])
        return self.resources.enter_context(closing(self.services.open_views()))

    def commit(self, commits: Sequence[Commit]) -> list[Outcome]:
        """Waits through a restart of the journal, unless told to stop: that restart may be waiting for us."""
        journal = self.services.journal
        done = journal.submit(commits, self._clock_steps)
        while journal.served or not self.stopping:
            with suppress(TimeoutError):
                return done.result(_STOP_CHECK_SECONDS)
        raise Unavailable("the journal is down")

    def append(self, drafts: Sequence[Draft], read_at: int | None = None) -> None:
        """Returns once the events are on disk."""
        (outcome,) = self.commit([Commit(drafts, self.origin, self.generation, read_at)])
        if isinstance(outcome, Refused):
            raise outcome

    def report(self, anomaly_id: str, text: str, severity: Severity | None) -> None:
        """Tells the owner of trouble in the gateway itself, as an incident so that it cannot nag. None: all is well."""
        key = GATEWAY, anomaly_id
        known = self.views.incident(key)
        if severity != (known.severity if known and known.status == "open" else None):
            evidence = Evidence(anomaly_id, "open" if severity else "resolved")
            message = Message(text, severity=severity or Severity.NORMAL, evidence=evidence)
            self.append([Draft(GATEWAY, new_flow_id(), message)])

    def run_beside[T](self, call: Coroutine[Any, Any, T]) -> Future[T]:
        """For a slow call, which must not hold up the mailbox. Its end is a wake-up."""
        if self._side_loop is None:
            self._side_loop = self.resources.enter_context(closing(SideLoop(f"{self.generation.name}-loop")))
        result = self._side_loop.submit(call)
        result.add_done_callback(lambda _: self.wake())
        return result

    def wake(self) -> None:
        if not self._woken:
            self._woken = True
            self.tell(Wake())

    def setup(self) -> None:
        if self.topic:
            self.services.journal.subscribe(self.topic, self.generation.name, self.wake)
        self.wake()

    def handle(self, message: Wake) -> None:
        self._woken, self._clock_steps = False, self.services.journal.clock_steps
        # Edits and callbacks write nothing first, so the store's refusal of writes would not stop them.
        if self.services.deposed and not self.works_when_deposed:
            return
        try:
            wait = self.work()
        except LostRace:
            wait = 0
        except Unavailable:
            wait = _STORE_RETRY_SECONDS
        if wait is not None and wait <= 0:
            self.wake()
        elif wait is not None:
            self._wake_within(wait)

    def teardown(self) -> None:
        self._cancel_alarm()
        self.resources.close()

    def _wake_within(self, seconds: float) -> None:
        # An earlier alarm stays: waking too soon is harmless, and setting one is not free.
        at = self.clock.monotonic() + seconds
        if at < self._alarm_at - 0.005:
            self._cancel_alarm()
            self._alarm_at = at
            self._cancel_alarm = self.clock.alarm(seconds, self._ring)

    def _ring(self) -> None:
        self._alarm_at = math.inf
        self.wake()
