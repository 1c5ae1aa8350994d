"""Owns every timer. Deadlines live in the stream, so overdue ones fire once after a restart."""

from datetime import datetime
from typing import Any

from actors.kit.worker import BATCH, Worker
from protocols.aggregates import AggregateDeadline
from protocols.events import Draft
from protocols.incidents import IncidentDeadline
from stream.fold import TIMERS
from stream.views import Views

# Alarms count monotonic time, which misses sleep and clock corrections, so the wall clock is read this often.
_LONGEST_WAIT_SECONDS = 10.0


def due(views: Views, now: datetime) -> list[Draft[Any]]:
    return [
        *(Draft(a.source, a.flow_id, AggregateDeadline(a.id), a.id) for a in views.due_aggregates(now, BATCH)),
        *(Draft(i.source, i.flow_id, IncidentDeadline(i.anomaly_id)) for i in views.due_incidents(now, BATCH)),
    ]


class Scheduler(Worker):
    topic = TIMERS
    _next: datetime | None = None

    def work(self) -> float | None:
        self._next, now = self.views.next_timer(), self.clock.now()
        if self._next is None:
            return None
        if self._next > now:
            return min((self._next - now).total_seconds(), _LONGEST_WAIT_SECONDS)
        self.append(due(self.views, now))
        return 0

    def describe(self) -> dict[str, Any]:
        return {"nextTimer": self._next}
