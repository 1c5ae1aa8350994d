"""When a critical that nobody has acknowledged pings again. No I/O.

By default that is 15 minutes and an hour after its first ping, and an incident then pings daily. With `remind_after`
the waits start there and double. An incident keeps its count on its outage, so a crash loop does not start it afresh.
Plain messages follow the same waits: see policy/reminders.py.
"""

from datetime import datetime, timedelta

from msgspec.structs import replace

from config.calendar import same_time_next_day
from config.escalation import Escalation
from config.settings import Settings
from protocols.incidents import Incident, Outage, Pinged, Slot
from protocols.messages import Severity
from protocols.reminders import Reminder, Step

_DEFAULT_WAITS = (timedelta(minutes=15), timedelta(minutes=45))
_LONGEST_WAIT = timedelta(hours=4)
_MOST_COUNTED = 20


def wait_after(sent: int, settings: Settings) -> timedelta | None:
    """Until the next reminder, when so many have been sent. None: only the daily one is left."""
    if (first := settings.latch.remind_after) is None:
        return _DEFAULT_WAITS[sent] if sent < len(_DEFAULT_WAITS) else None
    doubled = min(first.length, _LONGEST_WAIT) * (1 << min(sent, _MOST_COUNTED))
    return max(first.length, min(doubled, _LONGEST_WAIT)) or None


def head_start(wait: timedelta) -> timedelta:
    """A reminder is asked for this much early and held, so that those due soon after it share its message."""
    return min(wait / 15, timedelta(minutes=1))


def escalation_steps(written: Escalation) -> tuple[Step, ...]:
    return tuple(Step(step.after.length.total_seconds(), step.platforms) for step in written)


def needed(incident: Incident) -> bool:
    return incident.status == "open" and incident.severity is Severity.CRITICAL and not incident.acknowledged


def start_afresh(incident: Incident) -> bool:
    """Whether its next ping is the first to call this outage critical, or the first after a snooze."""
    told, outage = incident.told, incident.outage
    if told is None or outage is None or incident.snoozed_until:
        return True
    return (told.status, told.severity) != ("open", Severity.CRITICAL) or told.aggregate_id < outage.first_id


def times(incident: Incident, settings: Settings) -> list[tuple[Slot, datetime]]:
    """When each kind of reminder is to be asked for, and the slot that pays for it."""
    if not needed(incident) or incident.told_at is None:
        return []
    daily: tuple[Slot, datetime] = "open", same_time_next_day(settings, incident.told_at)
    early = _next(incident, settings)
    return [daily, ("reminder", early[0] - early[1])] if early else [daily]


def mark(incident: Incident, settings: Settings, now: datetime) -> Reminder | None:
    """What marks the incident's next notice as a reminder. None if that notice has news for the owner."""
    if incident.notice not in ("open", "reminder") or not needed(incident) or start_afresh(incident):
        return None
    due_at, early = _next(incident, settings) or (now, timedelta())
    return Reminder((due_at - now).total_seconds() if now < due_at <= now + early else 0)


def after_ping(before: Incident, outage: Outage, ping: Pinged, settings: Settings, at: datetime) -> Outage:
    if (ping.said.status, ping.said.severity) != ("open", Severity.CRITICAL):
        return outage
    due_at, early = _next(before, settings) or (at, timedelta())
    if start_afresh(before):
        sent, due_at = 0, at
    elif at < due_at - early:
        return outage
    else:
        sent = min(_sent(outage) + 1, _MOST_COUNTED)
    wait = wait_after(sent, settings)
    return replace(outage, reminders=sent, remind_at=max(at, due_at) + wait if wait else None)


def _sent(outage: Outage) -> int:
    # Format 1 kept no count. Its criticals are old news, so they go on at the longest wait.
    return _MOST_COUNTED if outage.reminders is None else outage.reminders


def _next(incident: Incident, settings: Settings) -> tuple[datetime, timedelta] | None:
    """When the next early reminder is due, and its head start."""
    outage, told_at = incident.outage, incident.told_at
    if outage is None or told_at is None or start_afresh(incident):
        return None
    wait = wait_after(_sent(outage), settings)
    return (outage.remind_at or told_at + wait, head_start(wait)) if wait else None
