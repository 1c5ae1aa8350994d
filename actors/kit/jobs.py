"""Actors whose work is slow calls that the stream asks for. Several run at once, beside the mailbox."""

from abc import abstractmethod
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import closing
from typing import Any, Generic, TypeVar

from actors.kit.actor import Birth
from actors.kit.loop import SideLoop
from actors.kit.services import Services
from actors.kit.worker import Worker
from protocols.events import Draft
from stream.views import Job

R = TypeVar("R")


class JobRunner(Worker, Generic[R]):
    def __init__(self, birth: Birth, services: Services) -> None:
        super().__init__(birth, services)
        self.running: dict[int, tuple[Job, Future[R]]] = {}
        self._loop: SideLoop | None = None

    @abstractmethod
    def outcome(self, job: Job, result: Future[R]) -> list[Draft[Any]]:
        """What to append for a call that has ended."""

    def begin(self, job: Job, call: Coroutine[Any, Any, R]) -> None:
        self._loop = self._loop or self.resources.enter_context(closing(SideLoop(f"{self.tenure.name}-loop")))
        result = self._loop.submit(call)
        self.running[job.event.sequence] = job, result
        result.add_done_callback(lambda _: self.wake())

    def record_ended(self) -> None:
        for id_, (job, result) in list(self.running.items()):
            if result.done():
                self.append(self.outcome(job, result))
                del self.running[id_]

    def describe(self) -> dict[str, Any]:
        return {"running": len(self.running)}
