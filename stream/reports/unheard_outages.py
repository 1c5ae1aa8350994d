"""The audit's check that an outage which lasts is heard.

It believes the latch about what was open, and nothing about what was owed. An outage that has made no ping must have
one on its way, or a timer set for no later than the longest wait. Judging the plan and not only the result keeps
the gateway's own downtime from counting as a fault.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from protocols.incidents import Incident, Key, Pinged
from protocols.messages import Severity
from protocols.text import span
from stream.views.reader import Views

# These repeat the manual and not the latch's constants, so that a mistake there shows here.
_LONGEST_WAIT = {
    Severity.CRITICAL: timedelta(hours=1),
    Severity.HIGH: timedelta(hours=4),
    Severity.NORMAL: timedelta(hours=8),
}
_FLICKER = timedelta(minutes=5)

_ON_ITS_WAY = """
    SELECT 1 FROM undecided WHERE input = ?1
    UNION ALL SELECT 1 FROM members CROSS JOIN aggregates ON id = aggregate WHERE input = ?1 AND open
    UNION ALL SELECT 1 FROM members CROSS JOIN deliveries USING (aggregate) WHERE input = ?1 AND status = 'queued'"""


@dataclass(slots=True)
class _Outage:
    severity: Severity
    since: datetime
    """When its present wait began."""
    heard: int = Severity.LOW.rank
    """The highest rank that a ping has told of, or the owner has acknowledged."""
    ended_at: datetime | None = None
    owed: bool = False
    held: bool = False
    """The owner's rules ask for silence."""
    timer: datetime | None = None
    notice: int | None = None

    @property
    def due_at(self) -> datetime | None:
        waits = self.ended_at is None and not self.held and self.severity.rank > self.heard
        return self.since + _LONGEST_WAIT[self.severity] if waits else None


class UnheardOutages:
    def __init__(self) -> None:
        self._outages: dict[Key, _Outage] = {}
        self._problems: dict[Key, str] = {}

    def moved(self, incident: Incident, at: datetime) -> None:
        """Takes each state that the latch wrote, in order."""
        outage = self._outages.get(incident.key)
        if outage and (due := outage.due_at) and at > due and not outage.owed and (outage.timer or at) > due:
            self._report(incident.key, outage, at)
        # Before format 2 the daily cap could silence an outage, and states had no `outage`.
        if incident.status != "open" or incident.outage is None:
            if outage and incident.status == "resolved" and incident.closing:
                outage.ended_at = outage.ended_at or at
            elif outage:
                del self._outages[incident.key]
            return
        if outage is None or (outage.ended_at and at - outage.ended_at >= _FLICKER):
            self._outages[incident.key] = outage = _Outage(incident.severity, at)
            # Its ping may lie in history that has been pruned.
            if (told := incident.told) and told.status == "open" and told.aggregate_id >= incident.outage.first_id:
                outage.heard = told.severity.rank
        if incident.severity is not outage.severity:
            outage.severity, outage.since = incident.severity, at
        if incident.acknowledged:
            outage.heard = max(outage.heard, incident.severity.rank)
        if outage.held:
            outage.since = at
        outage.held = incident.held is not None and incident.held.cause != "wait"
        outage.since = max(outage.since, incident.snoozed_until or outage.since)
        outage.ended_at, outage.owed, outage.timer = None, incident.notice is not None, incident.check_at

    def noticed(self, key: Key, sequence: int) -> None:
        if outage := self._outages.get(key):
            outage.notice = sequence

    def pinged(self, key: Key, ping: Pinged, at: datetime) -> None:
        if outage := self._outages.get(key):
            said = ping.said
            outage.heard = max(outage.heard, said.severity.rank) if said.status == "open" else Severity.LOW.rank
            outage.since = at

    def problems(self, views: Views, now: datetime, patience: timedelta) -> Iterator[str]:
        for key, outage in self._outages.items():
            late = (due := outage.due_at) and now > due + patience
            if late and not (outage.owed and (outage.notice is None or views.value(_ON_ITS_WAY, outage.notice))):
                self._report(key, outage, now)
        yield from self._problems.values()

    def _report(self, key: Key, outage: _Outage, at: datetime) -> None:
        lasted = f"for {span(at - outage.since)} from {outage.since:%Y-%m-%d %H:%M} UTC"
        self._problems.setdefault(key, f"{': '.join(key)} was open and {outage.severity} {lasted}, and made no ping")
