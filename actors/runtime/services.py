"""What all actors share, such as the clock, the settings and the journal's queue. It survives their restarts."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from actors.runtime.address import Address
from actors.runtime.clock import Clock
from actors.runtime.lease import Lease
from actors.runtime.listener_lag import ListenerLag
from config.settings import LiveSettings
from config.state.folder import DataFolder
from policy import admission
from protocols.mail import ToAgent, ToDriver
from stream.files import FileStore
from stream.schema import open_for_reading
from stream.store import Commit, Outcome, Store, Unavailable
from stream.views.reader import Views

if TYPE_CHECKING:
    from stream.standby.term import Term

WRITES = "writes"
DISK = "disk"

# In real time, which is what a sender waits in.
_DOWN_SECONDS = 3
_WEDGED_SECONDS = 10
_OWN_WRITE_SECONDS = 30


@dataclass(eq=False)
class Batch:
    commits: Sequence[Commit]
    done: Future[list[Outcome]]
    clock_steps: int | None = None
    """The queue's count when a worker began the work that this came from."""


class JournalQueue:
    """The way to the one writer. Commits wait here, so they survive its restart."""

    def __init__(self, on_refused: Callable[[Sequence[Commit]], None] = lambda _: None) -> None:
        """`on_refused` is given whatever could not be written, from any thread."""
        self._on_refused = on_refused
        self._taken: list[Batch] = []
        self.waiting: deque[Batch] = deque()
        self.backlog = 0
        """Inputs with no receipt yet."""
        self.disk_full = False
        self.clock_steps = 0
        """How often the clock has been set back."""
        self.trouble: str | None = None
        """Why the last write failed."""
        self.damage: str | None = None
        """Why nothing may be written until the store has been salvaged."""
        self.abandoned: Store | None = None
        """The damaged store, left open: what was deleted can be read in no other way."""
        self.served = False
        """A journal is running."""
        self.occupied_since: float | None = time.monotonic()
        """When the journal went down, or began the write that it is in."""
        self.refusal: Callable[[], str] | None = None
        """Why no journal will come: this host is the standby."""
        self._subscribers: dict[str, dict[str, Callable[[], None]]] = {}

    def only_criticals(self, *, can_wait: bool) -> str | None:
        """Why other messages are not taken in just now."""
        return admission.refusal(disk_full=self.disk_full, backlog=self.backlog, can_wait=can_wait)

    def submit(self, commits: Sequence[Commit], clock_steps: int | None = None) -> Future[list[Outcome]]:
        batch = Batch(commits, Future(), clock_steps)
        # Once handed over it will be written, so it cannot be cancelled.
        batch.done.set_running_or_notify_cancel()
        if self.refusal:
            self.fail(batch, Unavailable(self.refusal()))
        else:
            self.waiting.append(batch)
            self.notify([WRITES])
        return batch.done

    def take(self) -> list[Batch]:
        batches = []
        with suppress(IndexError):  # One was withdrawn meanwhile.
            for _ in range(len(self.waiting)):
                batches.append(self.waiting.popleft())
        self._taken = batches
        return batches

    def fail(self, batch: Batch, error: Exception) -> None:
        batch.done.set_exception(error)
        self._on_refused(batch.commits)

    def give_up_if_stalled(self, done: Future[list[Outcome]]) -> None:
        """For a writer whose sender is waiting. Withdraws its batch and raises Unavailable, or returns to wait on."""
        seconds = time.monotonic() - (self.occupied_since or time.monotonic())
        if seconds < (_WEDGED_SECONDS if self.served else _DOWN_SECONDS):
            return
        for batch in [batch for batch in self.waiting.copy() if batch.done is done]:
            with suppress(ValueError):  # The journal has just taken it.
                self.waiting.remove(batch)
                self._on_refused(batch.commits)
                raise Unavailable(f"the journal is {'stuck' if self.served else 'down'}; nothing was stored")
        if seconds >= _OWN_WRITE_SECONDS:
            self._on_refused([commit for batch in self._taken.copy() if batch.done is done for commit in batch.commits])
            raise Unavailable("the journal is stuck; this may yet be stored")

    def subscribe(self, topic: str, name: str, wake: Callable[[], None]) -> None:
        """A successor takes the place of the actor of its name."""
        self._subscribers[topic] = {**self._subscribers.get(topic, {}), name: wake}

    def notify_all(self) -> None:
        self.notify(list(self._subscribers))

    def notify(self, topics: Iterable[str]) -> None:
        for topic in topics:
            for wake in self._subscribers.get(topic, {}).values():
                wake()


@dataclass(frozen=True)
class Services:
    settings: LiveSettings
    folder: DataFolder
    clock: Clock
    lease: Lease
    journal: JournalQueue = field(default_factory=JournalQueue)
    platforms_down: set[str] = field(default_factory=set)
    listener_lag: ListenerLag = field(default_factory=ListenerLag)
    agent: Address[ToAgent] = field(default_factory=Address)
    driver: Address[ToDriver] = field(default_factory=Address)
    term: Term | None = None
    """With `stream.backend: redis`, this host's time as the owner."""
    files: FileStore = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "files", FileStore(self.folder))

    @property
    def deposed(self) -> bool:
        """Another host may hold the lease by now, so this one must do nothing more."""
        return self.term is not None and not self.term.held

    def open_views(self) -> Views:
        return Views(open_for_reading(self.folder.store))
