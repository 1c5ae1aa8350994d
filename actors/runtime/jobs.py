"""The base of actors that make slow calls, such as callbacks, for jobs in the store. Several run at once."""

from abc import abstractmethod
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any

from actors.runtime.actor import StartContext
from actors.runtime.services import Services
from actors.runtime.worker import Worker
from protocols.events import Draft
from stream.views.jobs import Job


class JobRunner[R](Worker):
    def __init__(self, context: StartContext, services: Services) -> None:
        super().__init__(context, services)
        self.running: dict[int, tuple[Job, Future[R]]] = {}

    @abstractmethod
    def outcome(self, job: Job, result: Future[R]) -> list[Draft]:
        """What to append for a call that has ended."""

    def begin(self, job: Job, call: Coroutine[Any, Any, R]) -> None:
        self.running[job.event.sequence] = job, self.run_beside(call)

    def record_ended(self) -> None:
        for id_, (job, result) in list(self.running.items()):
            if result.done():
                self.append(self.outcome(job, result))
                del self.running[id_]

    def describe(self) -> dict[str, Any]:
        return {"running": len(self.running)}
