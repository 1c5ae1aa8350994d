"""Every way in which an input moves an incident. No I/O.

An input is an observation, the owner's action, a timer, or word that a ping arrived. `rule` applies it to the stored
incident, asks `pings.review` whether the owner is now owed a ping, and works out which sent messages need an edit.
"""

from datetime import datetime, timedelta
from typing import Literal, NamedTuple, assert_never

from msgspec.structs import replace

from config.calendar import DAY, local_day
from config.settings import Settings
from policy.incidents import episodes, expected, outages, pings, rates, reminders
from policy.incidents.asking import next_notice
from policy.incidents.edits import reads_differently, superseded
from policy.incidents.holds import Holds, Matched, explained
from policy.notices import once_a_day
from protocols.aggregates import LATEST_DIGEST
from protocols.events import Action, Event, IncidentInput, Verb, fingerprint, key_of
from protocols.incidents import Expiry, Incident, IncidentAction, IncidentDeadline, Notice, Pinged
from protocols.messages import Evidence, Message, Severity
from protocols.quiet_causes import why_quiet
from protocols.rulings import Quieter
from protocols.text import one_line

_STEADY = timedelta(hours=1)
_LONGEST_DOUBT = timedelta(minutes=5)
_AFTER_ITS_LEAD = timedelta(minutes=2)


class Transition(NamedTuple):
    incident: Incident | None
    verb: Verb
    reason: str
    action: Action | None = None
    notice: Notice | None = None
    edits: tuple[int, ...] = ()
    report: Message | None = None
    """A message of the gateway's own that follows from this input."""
    quieted: tuple[Quieter, ...] = ()


def rule(
    stored: Incident | None, event: Event[IncidentInput], settings: Settings, now: datetime, holds: Holds | None = None
) -> Transition:
    """Applies one input to an incident. `holds` may be left out only if the config has no rules."""
    payload, stored = event.payload, stored and stored.upgraded()
    holds = holds if holds and holds.concern(stored) else None
    match payload:
        case Message():
            matched = holds.match(key_of(event), payload) if holds else None
            transition = _observed(
                stored, event.carrying(payload), payload.evidence or Evidence(), settings, now, matched
            )
        case _ if stored is None:
            return Transition(None, "drop", "there is no such incident")
        case Pinged():
            transition = _pinged(stored, event.carrying(payload), settings)
        case IncidentAction():
            transition = _acted_on(stored, payload, now)
        case IncidentDeadline():
            transition = _timer_fired(stored, payload, now)
        case _:
            assert_never(payload)
    if transition.incident is None or transition.verb == "drop" or transition.incident is stored:
        return transition
    if holds:
        fresh = payload if isinstance(payload, Message) and transition.incident.firing == event.sequence else None
        transition = _under_rules(stored, transition, fresh, holds, now)
    if transition.incident is None or transition.incident.status == "expected":
        return transition
    incident = pings.review(transition.incident, settings, now, news=isinstance(payload, Message | Pinged))
    shown = payload.said if isinstance(payload, Pinged) else stored and stored.displayed
    edits = _edits(incident) if stored and shown and reads_differently(stored, shown, incident, payload) else ()
    incident, notice = next_notice(transition.incident, incident, event.written_at, now)
    if stored and incident.severity.rank > stored.severity.rank:
        incident = replace(incident, rose_in=event.sequence)
    reason = transition.reason
    if notice:
        notice = replace(notice, reminder=reminders.mark(incident, settings, now), leap=incident.leap)
        reason += f"; the owner should hear ({notice.slot} slot)"
    elif edits or transition.action in ("open", "close"):
        reason += _with_no_ping(incident, payload, now.astimezone(settings.timezone.info), edited=bool(edits))
    edits += transition.edits
    return Transition(
        incident, transition.verb, reason, transition.action, notice, edits, transition.report, transition.quieted
    )


def _with_no_ping(incident: Incident, payload: object, now: datetime, *, edited: bool) -> str:
    """For the receipt, which names a rule's hold already."""
    cause = why_quiet(incident, now) if isinstance(payload, Message) and not incident.held else None
    because = f", because of {cause.words}" if cause else ""
    return f"; its message is edited, with no ping{because}" if edited else because and f"; no ping{because}"


def _under_rules(
    stored: Incident | None, transition: Transition, fresh: Message | None, holds: Holds, now: datetime
) -> Transition:
    incident = transition.incident
    assert incident
    if incident.status != "open":
        incident = replace(incident, inhibitor=None)
    elif (matched := holds.match_newest(incident, fresh)).outcome.action == "expect":
        return _of_expected(incident, *expected.timer_fired(incident, now, now))
    else:
        earlier = stored.held if stored and transition.action != "open" else None
        incident = holds.applied(_at_severity(incident, matched.severity, now), matched, earlier)
        transition = transition._replace(reason=transition.reason + explained(incident))
        if (held := incident.held) and held != earlier and held.lasting:
            kind: Literal["rule", "inhibit rule"] = "inhibit rule" if held.cause == "inhibited" else "rule"
            transition = transition._replace(quieted=((kind, held.by),))
    if stored and (held := stored.held) and held.cause == "for" and transition.action == "close":
        transition = transition._replace(quieted=(("rule", held.by),))
    # An inhibitor's message counts what it holds back.
    if changed := {stored.inhibitor if stored else None} ^ {incident.inhibitor}:
        inhibitors = filter(None, map(holds.inhibitors.incident, filter(None, changed)))
        transition = transition._replace(edits=tuple(sorted(each.newest for each in inhibitors if each.newest)))
    return transition._replace(incident=incident)


def _at_severity(incident: Incident, severity: Severity, now: datetime) -> Incident:
    """For an open incident. What grows worse is no longer acknowledged or snoozed."""
    if severity is incident.severity:
        return incident
    if severity.rank > incident.severity.rank:
        incident = replace(incident, acknowledged=False, snoozed_until=None)
    return replace(
        incident, severity=severity, outage=incident.outage and outages.at_severity(incident.outage, severity, now)
    )


def _observed(
    stored: Incident | None,
    event: Event[Message],
    evidence: Evidence,
    settings: Settings,
    now: datetime,
    matched: Matched | None,
) -> Transition:
    observed_at = min(evidence.observed_at or event.written_at, event.recorded_at)
    stated = settings.severity_of(event.source, event.payload.severity)
    severity = matched.severity if matched else stated
    # A last observation that lies in the future means that our own clock was set back.
    is_late = stored and observed_at < stored.last_observed_at <= event.recorded_at
    if stored and is_late and (ignored := _ignored_as_late(stored, evidence, severity, event.written_at)):
        return Transition(ignored, "observe", "older than the last observation, so nothing changes")
    if stored and stored.status in ("open", "expected") and episodes.resolves_an_older(stored, evidence):
        return Transition(stored, "observe", "it resolves an earlier episode, so nothing changes")

    evidence_hash = fingerprint(event.payload.text if evidence.evidence is None else evidence.evidence)
    if stored is None:
        stored = Incident(
            source=event.source,
            anomaly_id=evidence.anomaly_id or "",
            flow_id=event.flow_id,
            aggregate_id=event.sequence,
            status="all-good",
            severity=severity,
            evidence_hash=evidence_hash,
            first_observed_at=observed_at,
            last_observed_at=observed_at,
            opened_at=now,
            seen_at=now,
            firing=event.sequence,
        )
    firing = evidence.state != "resolved"
    by_rule = matched and matched.outcome.action == "expect"
    must_fire = by_rule or expected.is_expected(stored.anomaly_id, stated, event.payload.labels)
    if must_fire or (stored.pulse and not firing):
        return _expected(stored, event, evidence, observed_at, now)

    another = False
    if stored.status == "open" and firing:
        if episodes.long_lapsed(stored, now):
            stored = replace(_closed(stored, now, until=stored.seen_at), status="stale")
        elif another := episodes.begins_another(stored, evidence, now):
            stored = _cut_short(stored, evidence, settings, now)
    seen = _seen(stored, event, evidence, observed_at, now)

    if not firing:
        if stored.status in ("all-good", "resolved"):
            return _resolved_again(replace(seen, missed=episodes.missed(stored, evidence)), event, severity, settings)
        flickering = stored.status == "open" and pings.may_be_flicker(stored, local_day(settings, now))
        closed = replace(_closed(seen, now), closing=event.sequence, flickering=flickering)
        return Transition(closed, "aggregate", "resolved", "close")

    # A monitor's resends say how often it looks, and nothing about the condition.
    rate = None if evidence.ends_at or event.payload.format else rates.counted(stored.rate, observed_at)
    rose = severity.rank > stored.severity.rank
    seen = replace(
        seen,
        severity=severity,
        evidence_hash=evidence_hash,
        firing=event.sequence,
        reading=None,
        repeat_count=stored.repeat_count + 1,
        rate=rate,
        episode=episodes.noted(stored.episode if stored.status == "open" else None, evidence),
        acknowledged=stored.acknowledged and not rose,
        snoozed_until=None if rose else stored.snoozed_until,
    )
    if stored.status != "open":
        started_at = min(evidence.started_at or observed_at, observed_at)
        opened = _opened(seen, event, started_at, settings, now, another=another)
        reason = "a new episode" if another else "open again" if opened.follows else "a new incident"
        return Transition(opened, "aggregate", reason, "open")

    if seen.outage and severity is not stored.severity:
        seen = replace(seen, outage=outages.at_severity(seen.outage, severity, now))
    if rate and rates.leaps(rate) and severity is not Severity.LOW:
        # A ping that is on its way is asked for again, since it may be in a long hold.
        seen = replace(seen, leap=rate.count, ask_again_at=None)
        return Transition(seen, "aggregate", f"{rate.count:,} reports in a minute, far past its history", "join")
    # A change that is no news is forgotten, or the next repeat's readings would pass for one.
    if stored.changed or evidence.state == "changed":
        seen = replace(seen, changed=seen.displayed != stored.told)
    reason = "changed" if evidence.state == "changed" else "a repeat of an open incident"
    return Transition(seen, "aggregate", f"rose to {severity}" if rose else reason, "join")


def _resolved_again(seen: Incident, event: Event[Message], severity: Severity, settings: Settings) -> Transition:
    report = None
    if episodes.arrives_already_over(seen, event.payload.evidence or Evidence()):
        text = (
            f"{one_line(event.payload.text, 200)}\nThis is firing, but the clock or the queue of "
            f"{one_line(event.source, 100)} is so far behind that its alerts look resolved. Others may be firing too."
        )
        subject = f"behind-{event.source}-{severity}"
        report = once_a_day(subject, local_day(settings, seen.seen_at), text, severity).payload
    if seen.status == "resolved":
        return Transition(seen, "drop", "already resolved", report=report)
    seen = replace(seen, closed_at=seen.seen_at, firing=event.sequence)
    return Transition(seen, "aggregate", "all good, and never open: it joins the daily digest", "join", report=report)


def _ignored_as_late(stored: Incident, evidence: Evidence, severity: Severity, at: datetime) -> Incident | None:
    """None once late bad news has kept coming: then its sender's clock is wrong, and the outage is real."""
    if evidence.state == "resolved" or (stored.status == "open" and severity.rank <= stored.severity.rank):
        return stored
    if stored.late_since is None:
        return replace(stored, late_since=at)
    return stored if at - stored.late_since < _LONGEST_DOUBT else None


def _seen(stored: Incident, event: Event[Message], evidence: Evidence, at: datetime, now: datetime) -> Incident:
    watch = _watch(stored, event.flow_id, evidence)
    return replace(stored, last_observed_at=at, seen_at=now, watch=watch, late_since=None)


def _expected(stored: Incident, event: Event[Message], evidence: Evidence, at: datetime, now: datetime) -> Transition:
    seen = replace(_seen(stored, event, evidence, at, now), firing=event.sequence, reading=None)
    if evidence.state == "resolved":
        return _of_expected(stored, *expected.stopped(seen, "has ended", now))
    episode = None if episodes.begins_another(stored, evidence, now) else stored.episode
    return _of_expected(stored, *expected.fired(stored, replace(seen, episode=episodes.noted(episode, evidence))))


def _of_expected(stored: Incident, incident: Incident, report: Message | None) -> Transition:
    stopped = incident.pulse and incident.pulse.stopped
    reason = f"it must keep firing, and {'has stopped' if stopped else 'is not overdue'}"
    if stored.status == "open":
        return Transition(incident, "aggregate", reason, "close", edits=_edits(incident), report=report)
    return Transition(incident, "observe", reason, report=report)


def _cut_short(stored: Incident, evidence: Evidence, settings: Settings, now: datetime) -> Incident:
    """Ends the run of an episode whose resolution never came. `flickering` says whether its outage goes on."""
    # If each new episode restarted the wait, a quick series of them would never be heard.
    waiting = stored.outage is not None and not stored.outage.pinged and not pings.hushed(stored, now)
    brief = (evidence.started_at or now) - stored.last_observed_at < outages.FLICKER and now - stored.seen_at < _STEADY
    goes_on = waiting or (brief and pings.capped(stored, local_day(settings, now)))
    return replace(_closed(stored, now, until=stored.seen_at), flickering=goes_on)


def _opened(
    seen: Incident, event: Event[Message], started_at: datetime, settings: Settings, now: datetime, *, another: bool
) -> Incident:
    outage, since_last = seen.outage, now - seen.opened_at
    recent = seen.closed_at is not None and now - seen.closed_at < outages.FLICKER
    if outage and recent and (seen.flickering or (seen.closing and not outage.pinged)):
        outage = outages.at_severity(replace(outage, runs=outage.runs + 1), seen.severity, now)
        started_at = seen.first_observed_at if seen.flickering and not another else started_at
    else:
        outage = outages.begin(event.sequence, seen.severity, now)
        seen = replace(seen, unheard=outages.tally_unheard(seen, settings), acknowledged=False, snoozed_until=None)
    return replace(
        seen,
        flow_id=event.flow_id,
        aggregate_id=event.sequence,
        follows=None if seen.status in ("all-good", "expected") else seen.aggregate_id,
        last_closed_at=seen.closed_at,
        status="open",
        repeat_count=0,
        first_observed_at=started_at,
        opened_at=now,
        closed_at=None,
        closing=None,
        check_at=None,  # The wait for its recovery to hold is over.
        pulse=None,
        outage=outage,
        flickering=False,
        flaps=seen.flaps + 1 if seen.status == "resolved" and since_last < _STEADY else 0,
        called_flapping_in=seen.called_flapping_in if since_last < DAY else None,
        reopening=seen.status == "resolved" and not outage.heard,
        # What the owner heard a week ago no longer counts, so a recurrence pings at once.
        told=seen.told if seen.status == "resolved" else None,
    )


def _watch(stored: Incident, flow_id: str, evidence: Evidence) -> Expiry | None:
    promised = stored.watch.ends_at if stored.watch and stored.status in ("open", "expected") else None
    # An end never comes nearer. From a clock that is ahead of ours, a resolution looks like an end a moment away.
    ends_at = max(promised, evidence.ends_at) if promised and evidence.ends_at else promised or evidence.ends_at
    return Expiry(flow_id, ends_at) if ends_at else None


def _pinged(stored: Incident, event: Event[Pinged], settings: Settings) -> Transition:
    ping, outage = event.payload, stored.outage
    if ping.slot == "escalation":
        escalated = replace(stored, outage=outage and outages.shown_in(outage, ping.aggregate))
        return Transition(escalated, "observe", "the escalation has arrived")
    if ping.ticket <= stored.pings:
        return Transition(stored, "observe", "a copy of a ping that is already counted")
    if ping.folded:
        # A later outage owes its own ping.
        if outage and ping.said.aggregate_id >= outage.first_id:
            outage = replace(outages.shown_in(outage, ping.aggregate), folded=ping.folded)
        folded = replace(stored, outage=outage, pings=ping.ticket, notice=None)
        return Transition(folded, "observe", "it is shown with its host's outage, and pings if it outlasts that")
    charged = pings.charge(stored, ping, event.recorded_at, settings)
    return Transition(charged, "observe", "the ping is counted", edits=superseded(stored, ping))


def _acted_on(stored: Incident, request: IncidentAction, now: datetime) -> Transition:
    if not stored.ongoing:
        return Transition(stored, "drop", "the incident is not open")
    if request.seen is not None and stored.worsened_in > request.seen:
        return Transition(stored, "drop", "it has grown worse since the message that the owner saw")
    if request.action == "ack":
        return Transition(replace(stored, acknowledged=True, snoozed_until=None), "observe", "acknowledged")
    if request.action == "snooze":
        until = now + timedelta(seconds=request.seconds)
        return Transition(replace(stored, acknowledged=False, snoozed_until=until), "observe", "snoozed")
    # The owner closed it, so the owner knows.
    closed = _closed(stored, now)
    closed = replace(closed, closing=None, outage=closed.outage and replace(closed.outage, pinged=True))
    return Transition(replace(closed, told=closed.displayed), "aggregate", "closed by the owner", "close")


def _timer_fired(stored: Incident, deadline: IncidentDeadline, now: datetime) -> Transition:
    if stored.pulse or (stored.status == "open" and expected.is_expected(stored.anomaly_id, stored.severity, {})):
        return _of_expected(stored, *expected.timer_fired(stored, deadline.listening_since, now))
    if deadline.lead_recovered_at and stored.outage and (folded := stored.folded):
        folded = replace(folded, ping_at=min(folded.ping_at, deadline.lead_recovered_at + _AFTER_ITS_LEAD))
        alone = replace(stored, outage=replace(stored.outage, folded=folded))
        return Transition(alone, "observe", "its host's outage is over, so it pings soon if it stays open")
    silent = stored.status == "open" and now >= stored.seen_at + pings.STALE_AFTER
    if silent and not reminders.needed(stored):
        stale = replace(_closed(stored, now, until=stored.seen_at), status="stale")
        return Transition(stale, "aggregate", "no observation for seven days: closed as stale", "close")
    if stored.flickering and stored.closed_at and now >= stored.closed_at + outages.FLICKER:
        return Transition(replace(stored, check_at=None, flickering=False), "observe", "the recovery has held")
    return Transition(replace(stored, check_at=None), "observe", "its timer came due")


def _closed(incident: Incident, now: datetime, until: datetime | None = None) -> Incident:
    """An Ack or a snooze stays, in case this is a flicker. `until` is when it was last known to be down."""
    outage = incident.outage
    if outage and incident.status == "open":
        outage = outages.after_run(outage, (until or now) - incident.opened_at, now)
    return replace(
        incident, status="resolved", closed_at=now, outage=outage, flickering=False, reopening=False, changed=False
    )


def _edits(incident: Incident) -> tuple[int, ...]:
    return (*incident.shown_in, LATEST_DIGEST)
