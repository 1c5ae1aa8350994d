"""Turns each stored deadline that has come due into an input for its decider.

Deadlines live in the stream and not in memory, so overdue ones fire once after a restart. The scheduler also knows
since when the gateway has been able to hear senders, so that its own downtime is not taken for their silence.
"""

from datetime import datetime, timedelta
from typing import Any

from actors.runtime.worker import Worker
from protocols.checks import CHECKS, CheckDeadline
from protocols.events import Draft, new_flow_id
from protocols.incidents import IncidentDeadline
from protocols.prometheus import AlertsDeadline
from stream.sql import TIMERS
from stream.views.reader import BATCH, Views

# Alarms count monotonic time, which misses sleep and clock corrections, so the wall clock is read this often.
_LONGEST_WAIT_SECONDS = 10.0
_FAR_TOO_LATE = timedelta(minutes=1)
_SWAMPED_BACKLOG = 100_000


def due(views: Views, now: datetime, listening_since: datetime | None = None) -> list[Draft]:
    return [
        *(Draft(a.source, a.flow_id, a.reached(), a.id) for a in views.due_aggregates(now, BATCH)),
        *(
            Draft(i.source, i.flow_id, IncidentDeadline(i.anomaly_id, listening_since))
            for i in views.due_incidents(now, BATCH)
        ),
        *(Draft(source, new_flow_id(), AlertsDeadline(listening_since)) for source in views.due_reporters(now)),
        *(Draft(CHECKS, new_flow_id(), CheckDeadline(c.slug, listening_since)) for c in views.due_checks(now)),
    ]


class Scheduler(Worker):
    topic = TIMERS
    _next: datetime | None = None

    def setup(self) -> None:
        self._listening_since = self._looked_at = self.clock.now()
        super().setup()

    def work(self) -> float | None:
        now = self.clock.now()
        if self._may_have_missed_senders(now) or now < self._listening_since:
            self._listening_since = now
        self._next, self._looked_at = self.views.next_timer(), now
        if self._next is None:
            return None
        if self._next > now:
            return min((self._next - now).total_seconds(), _LONGEST_WAIT_SECONDS)
        self.append(due(self.views, now, self._listening_since))
        return 0

    def _may_have_missed_senders(self, now: datetime) -> bool:
        """A sender's silence counts only while the gateway could have heard it."""
        journal = self.services.journal
        frozen = self._next is not None and now - max(self._next, self._looked_at) > _FAR_TOO_LATE
        return self.services.lease.just_woke() or frozen or journal.disk_full or journal.backlog > _SWAMPED_BACKLOG

    def describe(self) -> dict[str, Any]:
        return {"nextTimer": self._next}
