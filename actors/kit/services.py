"""What the wiring gives to every actor. All of it outlives any one of them."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple

from actors.kit.address import Address
from actors.kit.clock import Clock
from actors.kit.lease import Lease
from config.folder import DataFolder
from config.settings import LiveSettings
from protocols.judgment import ToAgent, ToDriver
from stream.schema import open_for_reading
from stream.store import Commit, Outcome
from stream.views import Views

WRITES = "writes"
DISK = "disk"


class Batch(NamedTuple):
    commits: Sequence[Commit]
    done: Future[list[Outcome]]


class JournalQueue:
    """The way to the one writer. Commits wait here, so they survive its restart."""

    def __init__(self) -> None:
        self.waiting: deque[Batch] = deque()
        self.backlog = 0
        """Inputs with no receipt yet."""
        self.disk_full = False
        self.served = False
        """A journal is running."""
        self._subscribers: dict[str, dict[str, Callable[[], None]]] = {}

    def submit(self, commits: Sequence[Commit]) -> Future[list[Outcome]]:
        batch = Batch(commits, Future())
        # Once handed over it will be written, so it cannot be cancelled.
        batch.done.set_running_or_notify_cancel()
        self.waiting.append(batch)
        self.notify([WRITES])
        return batch.done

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
    agent: Address[ToAgent] = field(default_factory=Address)
    driver: Address[ToDriver] = field(default_factory=Address)

    def open_views(self) -> Views:
        return Views(open_for_reading(self.folder.store))
