"""Removes history that is past `retention_days`, once a day. It has one small commit under way at most.

It also removes the files that no message names any more.
"""

from collections.abc import Generator
from contextlib import suppress
from datetime import timedelta
from sqlite3 import ProgrammingError
from typing import Any

from actors.runtime.worker import Worker
from protocols.events import Draft, Payload
from protocols.record import GATEWAY
from protocols.upkeep import FLOW
from stream import retention

_LOOK_SECONDS = 3600
_EVERY = timedelta(days=1)


class Pruner(Worker):
    _steps: Generator[Payload | None] | None = None
    _unwritten: Payload | None = None

    def work(self) -> float:
        # Pruning writes too, and would spend the room that a full disk keeps for criticals.
        if self.services.journal.disk_full:
            self._stop_pruning()
            return _LOOK_SECONDS
        if self._steps is None:
            self.services.files.sweep(self.views)
            self._steps = self._if_due()
            return 0 if self._steps else _LOOK_SECONDS
        try:
            self._unwritten = self._unwritten or next(self._steps)
        except StopIteration:
            self._steps = None
            self.services.files.sweep(self.views)
            return _LOOK_SECONDS
        if self._unwritten is None:
            return 1
        self.append([Draft(GATEWAY, FLOW, self._unwritten)])
        self._unwritten = None
        return 0

    def _if_due(self) -> Generator[Payload | None] | None:
        now, last = self.clock.now(), retention.last_snapshot(self.views)
        if last and abs(now - last.recorded_at) < _EVERY:
            return None
        before = retention.believed_time(self.views, now) - timedelta(days=self.settings.retention_days)
        cut = retention.last_event_before(self.views, before, now)
        return retention.steps(self.views, before, cut) if cut else None

    def _stop_pruning(self) -> None:
        if self._steps:
            self._steps.close()
        self._steps = self._unwritten = None

    def teardown(self) -> None:
        self._stop_pruning()
        super().teardown()

    def interrupt(self) -> None:
        with suppress(ProgrammingError):  # It has closed.
            if "views" in vars(self):
                self.views.db.interrupt()

    def describe(self) -> dict[str, Any]:
        return {"pruning": self._steps is not None}
