"""Has the week's advice worked out, for the next digest to offer.

That is many replays of a fortnight, so another process does it: here it would hold the interpreter's lock against
every other actor.
"""

import asyncio
import base64
import os
import pickle
import sys
from concurrent.futures import Future
from datetime import timedelta
from typing import Any

import msgspec

from actors.runtime import program
from actors.runtime.actor import log
from actors.runtime.worker import Worker
from protocols.advice import FEWEST_DAYS, FEWEST_PINGS, PERIOD, Advised, flow_of_offer
from protocols.events import Draft
from protocols.record import GATEWAY
from stream.reports import history
from stream.reports.advice import days_and_pings

_EVERY = timedelta(days=7)
_LOOK_SECONDS = 3600
_RETRY_SECONDS = 86400
_LONGEST_SECONDS = 3600
_COMMAND = (sys.executable, "-P", "-m", "hushgate.advice.weekly")


class Advisor(Worker):
    _running: Future[program.Ended] | None = None
    _not_before = 0.0

    def work(self) -> float | None:
        if self._running is None:
            if not self._is_due():
                return _LOOK_SECONDS
            self._running = self.run_beside(_run(pickle.dumps((self.settings, self.clock.now()))))
        if not self._running.done():
            return None
        if (error := self._running.exception()) or (ended := self._running.result()).status != 0:
            log.error("cannot work out the week's advice: %r", error or ended.errors[-2000:] or ended.status)
            self._not_before = self.clock.monotonic() + _RETRY_SECONDS
        elif digest := self.views.open_aggregate("digest"):
            self.append([Draft(GATEWAY, flow_of_offer(digest.id), msgspec.json.decode(ended.output, type=Advised))])
        self._running = None
        return _LOOK_SECONDS

    def _is_due(self) -> bool:
        if self.clock.monotonic() < self._not_before or self.services.journal.disk_full or not self.views.head():
            return False
        now, last = self.clock.now(), self.views.latest(Advised)
        if abs(now - (last.recorded_at if last else history.extent(self.views)[0])) < _EVERY:
            return False
        days, pings = days_and_pings(self.views, now - PERIOD)
        return days >= FEWEST_DAYS and pings >= FEWEST_PINGS

    def describe(self) -> dict[str, Any]:
        return {"advising": self._running is not None}


async def _run(request: bytes) -> program.Ended:
    # It must import this very code, however that was found.
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    async with asyncio.timeout(_LONGEST_SECONDS):
        return await program.run(_COMMAND, base64.b64encode(request).decode(), environment, None, asyncio.Event())
