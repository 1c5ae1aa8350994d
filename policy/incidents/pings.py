"""When an incident has earned a ping, and what each ping costs. No I/O.

Invariants:
- A day has three slots and a reserve. Every ping takes one, except an early reminder that the owner asked for.
- The reserve is spent only on saying "critical", so a lasting critical is never left behind better news.
- At most one ping is owed at a time. It holds no words, so it cannot arrive out of date.
"""

from datetime import date, datetime, timedelta

from msgspec.structs import replace

from config.calendar import DAY, local_day, next_digest, same_time_next_day
from config.settings import Settings
from protocols.incidents import Incident, Pinged, Slot
from protocols.messages import Severity

STALE_AFTER = timedelta(days=7)
_SLOTS: tuple[Slot, ...] = ("open", "change", "resolution")


def review(incident: Incident, settings: Settings, now: datetime, *, news: bool) -> Incident:
    """Grants, keeps or withdraws the ping that is owed. `news` is false when only time has passed."""
    claim = _claim(incident, settings, now, news)
    standing = _SLOTS if incident.notice and _still_worth_saying(incident, now) else ()
    slot = None
    if claim or standing:
        spent = _spent(incident, local_day(settings, now))
        slot = next((slot for slot in (*claim, *standing) if slot not in spent), None)
    if claim and not slot:
        overdue_at = next_digest(settings, now) if _worse_than_told(incident) else None
        incident = replace(incident, reopening=False, changed=False, snoozed_until=None, overdue_at=overdue_at)
    return replace(incident, notice=slot, check_at=_next_check(incident, settings, now))


def charge(incident: Incident, ping: Pinged, at: datetime, day: date) -> Incident:
    spent = _spent(incident, day)
    if ping.slot != "reminder":
        said_critical = ping.said.status == "open" and ping.said.severity is Severity.CRITICAL
        choices = (*sorted(_SLOTS, key=lambda slot: slot != ping.slot), *(("reserve",) if said_critical else ()))
        spent += tuple(slot for slot in choices if slot not in spent)[:1]
    return replace(
        incident,
        told=ping.said,
        told_at=at,
        pings=ping.ticket,
        day=day,
        slots_spent=spent,
        anchor=incident.anchor or ping.aggregate,
        newest=ping.aggregate,
        notice=None,
        reopening=incident.reopening and ping.said.aggregate_id != incident.aggregate_id,
        changed=incident.changed and ping.said != incident.displayed,
        snoozed_until=incident.snoozed_until if _hushed(incident, at) else None,
        overdue_at=None,
    )


def urgency(incident: Incident) -> Severity:
    """What pinged the owner does not end in the digest because it grew milder first."""
    told = incident.told
    was_louder = told is not None and told.status == "open" and told.severity is not Severity.LOW
    return Severity.NORMAL if incident.severity is Severity.LOW and was_louder else incident.severity


def needs_reminding(incident: Incident) -> bool:
    return incident.status == "open" and incident.severity is Severity.CRITICAL and not incident.acknowledged


def _claim(incident: Incident, settings: Settings, now: datetime, news: bool) -> tuple[Slot, ...]:
    """The slots on which it may ping now, best first. First match wins."""
    told = incident.told
    if incident.status != "open":
        resolved = news and incident.status == "resolved" and told and told.status == "open"
        return ("resolution",) if resolved else ()
    if _hushed(incident, now):
        return ()
    worse = _worse_than_told(incident)
    reserve: tuple[Slot, ...] = ("reserve",) if worse and incident.severity is Severity.CRITICAL else ()
    if told is None:
        return _SLOTS + reserve
    reminders = tuple(slot for slot, at in _reminders(incident, settings) if at <= now)
    if incident.reopening:
        return _SLOTS + reserve + reminders if _reopening_counts_at(incident) <= now else ()
    if reserve:
        return ("change", *_SLOTS, *reserve, *reminders)
    if incident.snoozed_until or (worse and incident.overdue_at and incident.overdue_at <= now):
        return _SLOTS + reminders
    rose = news and worse and told.status == "open"
    return ("change", *reminders) if rose or (incident.changed and told != incident.displayed) else reminders


def _still_worth_saying(incident: Incident, now: datetime) -> bool:
    told = incident.told
    if _hushed(incident, now) or (incident.reopening and told is not None and told.status == "open"):
        return False
    if incident.status != "open":
        return told != incident.displayed
    # New readings or a milder severity would not have earned a ping, so they do not keep one.
    return _worse_than_told(incident) or (incident.changed and told != incident.displayed)


def _worse_than_told(incident: Incident) -> bool:
    told = incident.told
    better_then = told is None or told.status != "open" or told.severity.rank < incident.severity.rank
    return incident.status == "open" and better_then


def _hushed(incident: Incident, now: datetime) -> bool:
    return incident.acknowledged or (incident.snoozed_until is not None and incident.snoozed_until > now)


def _spent(incident: Incident, day: date) -> tuple[Slot, ...]:
    # A clock that is set back over midnight must not hand out a day's slots twice.
    return incident.slots_spent if incident.day in (day, day + DAY) else ()


def _reopening_counts_at(incident: Incident) -> datetime:
    return incident.opened_at + timedelta(minutes=1 if incident.severity is Severity.CRITICAL else 10)


def _reminders(incident: Incident, settings: Settings) -> list[tuple[Slot, datetime]]:
    if not needs_reminding(incident) or incident.told_at is None:
        return []
    daily = same_time_next_day(settings, incident.told_at)
    early = settings.latch.remind_after
    return [("open", daily), ("reminder", incident.told_at + early.length)] if early else [("open", daily)]


def _next_check(incident: Incident, settings: Settings, now: datetime) -> datetime | None:
    if incident.status != "open":
        return None
    times = [
        # The timer that is already set stays if it is the earliest, so that a repeat moves no timer.
        incident.check_at,
        incident.overdue_at,
        incident.snoozed_until,
        _reopening_counts_at(incident) if incident.reopening else None,
        *(at for _, at in _reminders(incident, settings)),
    ]
    latest = now + DAY if needs_reminding(incident) else max(now, incident.seen_at + STALE_AFTER)
    return min([latest, *(at for at in times if at and at > now)])
