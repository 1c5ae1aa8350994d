"""Requests `watchdog_url` while the gateway is healthy, so that an outside service notices its death."""

import re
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
_REFUSALS = {
    # Healthchecks answers 200 to any ping by UUID, and adds the reason if it ignored it.
    rb"OK \(not found\)": "the service has no such check",
    rb"OK \(rate limited\)": "the service ignored the ping as too frequent",
    # Uptime Kuma's form of refusal.
    rb'\{.*"ok"\s*:\s*false': "the service refused the ping",
    # A dashboard, a sign-in page, or an app that serves its front page for every unknown path.
    rb"<!doctype html|<html": "it answered with a web page, so it is not a ping URL",
}


def _not_counted(body: bytes) -> Failure | None:
    """Why a ping that got a 2xx answer was not counted all the same."""
    found = (why for sign, why in _REFUSALS.items() if re.match(sign, body.lstrip(), re.IGNORECASE | re.DOTALL))
    return next(map(Failure, found), None)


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
                self._call = self.run_beside(call("GET", url.reveal(), judge=_not_counted))
        return self._due_at - now

    def describe(self) -> dict[str, Any]:
        return {"lastAnsweredAt": self._answered_at, "calling": self._call is not None}

    def problems(self) -> list[Problem]:
        return [Problem(f"cannot ping `watchdog_url`: {self._trouble.why}")] if self._trouble else []
