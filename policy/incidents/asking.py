"""Turns a ping that the owner is owed into a notice for the agent. No I/O."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from config.calendar import DAY
from policy.incidents import pings
from protocols.incidents import Incident, Notice
from protocols.messages import Severity

_CRITICAL_PAUSE = timedelta(hours=1)


def next_notice(before: Incident, incident: Incident, since: datetime, now: datetime) -> tuple[Incident, Notice | None]:
    """A ping that is on its way is asked for again to hurry it, or in case it was lost. Its ticket avoids a repeat."""
    if (slot := incident.notice) is None:
        if incident.notice_severity:
            incident = replace(incident, notice_severity=None, notice_at=None, ask_again_at=None)
        return incident, None
    severity, silent = pings.urgency(incident), slot == "recovery"
    notice = None
    on_its_way = before.notice and silent == (before.notice == "recovery")
    if not on_its_way or severity.rank > (before.notice_severity or Severity.LOW).rank:
        incident = replace(incident, notice_at=now, ask_again_at=None)
    if incident.ask_again_at is None or (incident.status == "open" and incident.ask_again_at <= now):
        status, asked_at = incident.displayed.status, incident.notice_at or now
        notice = Notice(incident.anomaly_id, severity, status, slot, incident.pings + 1, since, silent)
        # The pause grows with the ping's age, so that a long mute or platform outage collects few copies.
        pause = max(_CRITICAL_PAUSE if severity is Severity.CRITICAL else DAY, now - asked_at)
        incident = replace(incident, notice_severity=severity, notice_at=asked_at, ask_again_at=now + pause)
    if incident.status == "open" and incident.check_at and incident.ask_again_at:
        incident = replace(incident, check_at=min(incident.check_at, incident.ask_again_at))
    return incident, notice
