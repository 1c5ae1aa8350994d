"""When an incident has earned a ping, and what each ping costs. No I/O.

A day has three slots, and a ping that goes at once takes one. With none left, an outage earns its ping by lasting: see
`WAITS`. So a flapping condition cannot nag, and no history can silence one that stays down.

Invariants:
- An open incident above low has been heard at its severity, is hushed by the owner, is held by a rule, is owed a
  ping, or has a timer.
- At most one ping is owed at a time. It holds no words, so it cannot arrive out of date.
"""

from datetime import date, datetime, time, timedelta

from msgspec.structs import replace

from config.calendar import DAY, local_day
from config.settings import Settings
from policy.incidents import outages, reminders
from protocols.incidents import Incident, Pinged, Slot, Spell
from protocols.messages import Severity

STALE_AFTER = timedelta(days=7)
_SLOTS: tuple[Slot, ...] = ("open", "change", "resolution")
# The first wait of a day, and the longest. Each ping that is earned by waiting doubles it.
WAITS = {
    Severity.CRITICAL: (timedelta(minutes=5), timedelta(hours=1)),
    Severity.HIGH: (timedelta(minutes=30), timedelta(hours=4)),
    Severity.NORMAL: (timedelta(hours=2), timedelta(hours=8)),
}
_MOST_DOUBLINGS = 4


def review(incident: Incident, settings: Settings, now: datetime, *, news: bool) -> Incident:
    """Grants, keeps or withdraws the ping that is owed. `news` is false when only time has passed."""
    slot = None
    standing = _standing(incident, now)
    claim: tuple[Slot, ...]
    if incident.status == "open" and incident.held:
        claim = ()
    elif incident.status == "open":
        claim = standing if "waited" in standing else _claim(incident, settings, now) + standing
    else:
        claim = _claim_when_over(incident, standing, news)
    if claim:
        spent = incident.slots_spent and _spent(incident, local_day(settings, now))
        slot = next((slot for slot in claim if slot not in spent), None) if spent else claim[0]
    # A change with no slot left today edits the message, and does not ping.
    changed, leap = incident.changed and bool(slot or not claim), incident.leap if slot else 0
    if (slot, changed, leap, None) != (incident.notice, incident.changed, incident.leap, incident.overdue_at):
        incident = replace(incident, notice=slot, changed=changed, leap=leap, overdue_at=None)
    check_at = _next_check(incident, settings, now)
    return incident if check_at is incident.check_at else replace(incident, check_at=check_at)


def charge(incident: Incident, ping: Pinged, at: datetime, settings: Settings) -> Incident:
    day = local_day(settings, at)
    spent, waits, said = _spent(incident, day), _waits(incident, day), ping.said
    if ping.slot == "waited":
        severity = incident.notice_severity or said.severity
        waits += (severity,) * (waits.count(severity) < _MOST_DOUBLINGS)
    elif ping.slot not in ("reminder", "recovery"):
        spent += tuple(slot for slot in sorted(_SLOTS, key=lambda slot: slot != ping.slot) if slot not in spent)[:1]
    outage = incident.outage and outages.after_ping(incident.outage, ping, at)
    if outage and not reminders.start_afresh(incident):
        outage = outages.shown_in(outage, incident.newest)
    outage = outage and reminders.after_ping(incident, outage, ping, settings, at)
    return replace(
        incident,
        told=said,
        told_at=at,
        pings=ping.ticket,
        day=day,
        slots_spent=spent,
        waits=waits,
        anchor=incident.anchor or ping.aggregate,
        newest=ping.aggregate,
        called_flapping_in=ping.aggregate if ping.flapping else incident.called_flapping_in,
        notice=None,
        leap=0,
        check_at=None,
        outage=outage,
        flickering=incident.flickering and said != replace(incident.displayed, status="resolved"),
        reopening=incident.reopening and not (outage and outage.heard),
        changed=incident.changed and said != incident.displayed,
        snoozed_until=incident.snoozed_until if hushed(incident, at) else None,
    )


def may_be_flicker(incident: Incident, day: date) -> bool:
    """Whether the recovery of this open incident must hold for a while before it counts."""
    outage, told = incident.outage, incident.told
    if outage is None or urgency(incident) is Severity.LOW:
        return False
    if outage.runs > 1 or outage.waited or incident.notice == "waited":
        return True
    return told is not None and (told.status != "open" or "resolution" in _spent(incident, day))


def is_waiting(incident: Incident) -> bool:
    """Whether it will earn a ping just by staying as it is."""
    held = incident.held and incident.held.lasting
    return not (incident.notice or incident.acknowledged or held) and bool(_unheard_spells(incident))


def capped(incident: Incident, day: date) -> bool:
    return set(_SLOTS) <= set(_spent(incident, day))


def urgency(incident: Incident) -> Severity:
    """What pinged the owner does not end in the digest because it grew milder first."""
    told = incident.told
    was_louder = told is not None and told.status == "open" and told.severity is not Severity.LOW
    return Severity.NORMAL if incident.severity is Severity.LOW and was_louder else incident.severity


def hushed(incident: Incident, now: datetime) -> bool:
    snoozed = incident.snoozed_until is not None and incident.snoozed_until > now
    return incident.ongoing and (incident.acknowledged or snoozed)


def _claim(incident: Incident, settings: Settings, now: datetime) -> tuple[Slot, ...]:
    """The slots on which an open incident may ping now, best first."""
    if hushed(incident, now):
        return ()
    if incident.snoozed_until:
        # The owner asked to hear again now, so the cap does not stand in the way.
        return (*_SLOTS, "reminder")
    folded = incident.folded
    if folded and now < folded.ping_at and incident.severity.rank <= folded.severity.rank and not incident.leap:
        return ()
    told, earned_at = incident.told, _earned_at(incident, settings, now)
    waited: tuple[Slot, ...] = ("waited",) if earned_at and earned_at <= now else ()
    if told is None:
        return _SLOTS + waited
    if incident.reopening:
        return _SLOTS + waited if _reopening_counts_at(incident) <= now else ()
    later = waited + tuple([slot for slot, at in reminders.times(incident, settings) if at <= now])
    worse = _worse_than_told(incident)
    if worse and (incident.severity is Severity.CRITICAL or told.status != "open"):
        return ("change", *_SLOTS, *later)
    return ("change", *later) if worse or incident.leap or (incident.changed and told != incident.displayed) else later


def _claim_when_over(incident: Incident, standing: tuple[Slot, ...], news: bool) -> tuple[Slot, ...]:
    if incident.status != "resolved" or incident.flickering or incident.closing is None:
        return standing
    if incident.told and incident.told.status == "open":
        at_once = news and not (incident.outage and incident.outage.waited) and "recovery" not in standing
        return ("resolution", *standing, "recovery") if at_once else (*standing, "recovery")
    unsaid = incident.flapping and incident.called_flapping_in is None and incident.severity is not Severity.LOW
    return (*standing, "recovery") if unsaid and not incident.held else standing


def _standing(incident: Incident, now: datetime) -> tuple[Slot, ...]:
    """The slots that a ping already on its way may keep. None, if it is no longer worth sending."""
    notice, told = incident.notice, incident.told
    if notice is None or hushed(incident, now):
        return ()
    if notice == "recovery":
        return () if incident.ongoing else (notice,)
    if incident.between_runs or (notice == "waited" and (incident.status == "open" or told != incident.displayed)):
        return (notice,)
    if incident.status != "open":
        return _SLOTS if told != incident.displayed else ()
    if incident.reopening and told is not None and told.status == "open":
        return ()
    # New readings or a milder severity would not have earned a ping, so they do not keep one.
    return _SLOTS if _worse_than_told(incident) or (incident.changed and told != incident.displayed) else ()


def _worse_than_told(incident: Incident) -> bool:
    told = incident.told
    return told is None or told.status != "open" or told.severity.rank < incident.severity.rank


def _is_today(incident: Incident, day: date) -> bool:
    # A clock that is set back over midnight must not hand out a day's slots twice.
    return incident.day in (day, day + DAY)


def _spent(incident: Incident, day: date) -> tuple[Slot, ...]:
    return incident.slots_spent if _is_today(incident, day) else ()


def _waits(incident: Incident, day: date) -> tuple[Severity, ...]:
    return incident.waits if _is_today(incident, day) else ()


def _unheard_spells(incident: Incident) -> list[Spell]:
    spells = incident.outage.spells if incident.outage else ()
    return [spell for spell in spells if not spell.heard and spell.left_at is None and spell.severity in WAITS]


def _earned_at(incident: Incident, settings: Settings, now: datetime) -> datetime | None:
    """When what the owner has not heard will have lasted long enough to ping with no slot."""
    times = []
    for spell in _unheard_spells(incident):
        wait, longest = WAITS[spell.severity]
        if incident.waits:
            wait = min(wait * 2 ** _waits(incident, local_day(settings, now)).count(spell.severity), longest)
        times.append(spell.since + wait)
    return min(times) if times else None


def _reopening_counts_at(incident: Incident) -> datetime:
    """In a crash loop no run lasts long enough, so the outage as a whole counts too."""
    wait = timedelta(minutes=1 if incident.severity is Severity.CRITICAL else 10)
    spells = incident.outage.spells if incident.outage else ()
    return min([incident.opened_at + wait, *(spell.since + max(wait, outages.FLICKER) for spell in spells)])


def _next_check(incident: Incident, settings: Settings, now: datetime) -> datetime | None:
    if incident.status != "open":
        return incident.closed_at + outages.FLICKER if incident.flickering and incident.closed_at else None
    times = [
        # The timer that is already set stays if it is the earliest, so that a repeat moves no timer.
        incident.check_at,
        incident.snoozed_until,
        incident.folded.ping_at if incident.folded else None,
        _reopening_counts_at(incident) if incident.reopening else None,
        *[at for _, at in reminders.times(incident, settings)],
    ]
    if is_waiting(incident):
        # Midnight brings new slots, and the first wait again.
        midnight = datetime.combine(local_day(settings, now) + DAY, time(), settings.timezone.info)
        times += [_earned_at(incident, settings, now), midnight.astimezone(now.tzinfo)]
    latest = now + DAY if reminders.needed(incident) else max(now, incident.seen_at + STALE_AFTER)
    return min([latest, *[at for at in times if at and at > now]])
