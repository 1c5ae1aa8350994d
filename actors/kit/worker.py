"""Actors that find their work in the store. Their only mail is a wake-up."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from typing import Any, ClassVar

from actors.kit.actor import Actor, Birth
from actors.kit.clock import Cancel
from actors.kit.services import Services
from config.settings import Settings
from protocols.events import HOST, Draft, Event, Lane, Origin
from stream.store import AlreadyDecided, Commit, Outcome, Refused, Unavailable
from stream.views import Views

BATCH = 1024
_STORE_RETRY_SECONDS = 1.0
_STOP_CHECK_SECONDS = 0.05


class Wake:
    pass


class Worker(Actor[Wake]):
    topic: str | None = None
    """The journal wakes it when a commit touches this."""

    def __init__(self, birth: Birth, services: Services) -> None:
        super().__init__(birth)
        self.services = services
        self.clock = services.clock
        self.resources = ExitStack()
        self.origin = Origin("internal", f"{self.tenure.name}#{self.tenure.generation}", HOST)
        self._views: Views | None = None
        self._woken = False
        self._alarm_at = math.inf
        self._cancel_alarm: Cancel = lambda: None

    @abstractmethod
    def work(self) -> float | None:
        """Does one piece of work. Returns the seconds until there is more, or None to wait for a wake-up."""

    @property
    def settings(self) -> Settings:
        return self.services.settings.current

    # Not a cached_property: on Python 3.11 its one lock would let a stuck actor hold up all the others.
    @property
    def views(self) -> Views:
        if self._views is None:
            # The queue is first in, first out: once this returns, a predecessor's last commit is visible.
            self.append([])
            self._views = self.resources.enter_context(closing(self.services.open_views()))
        return self._views

    def commit(self, commits: Sequence[Commit]) -> list[Outcome]:
        """Waits through a restart of the journal, unless told to stop: that restart may be waiting for us."""
        journal = self.services.journal
        done = journal.submit(commits)
        while journal.served or not self.stopping:
            with suppress(TimeoutError):
                return done.result(_STOP_CHECK_SECONDS)
        raise Unavailable("the journal is down")

    def append(self, drafts: Sequence[Draft[Any]]) -> None:
        """Returns once the events are on disk."""
        (outcome,) = self.commit([Commit(drafts, self.origin, self.tenure)])
        if isinstance(outcome, Refused):
            raise outcome

    def wake(self) -> None:
        if not self._woken:
            self._woken = True
            self.tell(Wake())

    def setup(self) -> None:
        if self.topic:
            self.services.journal.subscribe(self.topic, self.wake)
        self.wake()

    def handle(self, message: Wake) -> None:
        self._woken = False
        try:
            wait = self.work()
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


class Decider(Worker):
    """Gives each input in its lane a receipt."""

    lane: ClassVar[Lane]

    def __init__(self, birth: Birth, services: Services) -> None:
        super().__init__(birth, services)
        self.topic = self.lane

    @abstractmethod
    def decide(self, inputs: list[Event[Any]]) -> list[Draft[Any]]: ...

    def work(self) -> float | None:
        with self.views.snapshot():
            inputs = self.views.undecided(self.lane, BATCH)
            drafts = self.decide(inputs) if inputs else []
        if not drafts:
            return None
        # Losing a race for a receipt is no fault: what is left is read again.
        with suppress(AlreadyDecided):
            self.append(drafts)
        return 0
