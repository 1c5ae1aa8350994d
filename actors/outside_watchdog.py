"""Pings `watchdog_url` while the gateway is healthy, so that something outside notices its death."""

from collections.abc import Callable
from concurrent.futures import Future
from datetime import datetime
from typing import Any

from actors.runtime.actor import StartContext
from actors.runtime.http_call import Failure, call
from actors.runtime.services import Services
from actors.runtime.worker import Worker
from protocols.events import KINDS, Configured
from protocols.reports import Problem

_EVERY_SECONDS = 60
# Not at once, or a gateway that dies on every start would look alive.
_FIRST_AFTER_SECONDS = 5


class OutsideWatchdog(Worker):
    topic = KINDS[Configured]

    def __init__(self, context: StartContext, services: Services, problems: Callable[[], list[Problem]]) -> None:
        super().__init__(context, services)
        self._gateway_problems = problems
        self._due_at = self.clock.monotonic() + _FIRST_AFTER_SECONDS
        self._call: Future[Failure | None] | None = None
        self._trouble: Failure | None = None
        self._answered_at: datetime | None = None

    def work(self) -> float | None:
        if self._call and self._call.done():
            self._trouble, self._call = self._call.result(), None
            self._answered_at = self._answered_at if self._trouble else self.clock.now()
        if (url := self.settings.watchdog_url) is None:
            self._trouble = None
            return None
        if (now := self.clock.monotonic()) >= self._due_at:
            self._due_at = now + _EVERY_SECONDS
            if self._call is None and not any(problem.serious for problem in self._gateway_problems()):
                self._call = self.run_beside(call("GET", url.reveal()))
        return self._due_at - now

    def describe(self) -> dict[str, Any]:
        return {"lastAnsweredAt": self._answered_at, "calling": self._call is not None}

    def problems(self) -> list[Problem]:
        return [Problem(f"cannot ping `watchdog_url`: {self._trouble.why}")] if self._trouble else []
