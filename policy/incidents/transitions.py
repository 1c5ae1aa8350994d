"""Every way in which an input moves an incident. No I/O."""

from datetime import datetime, timedelta
from typing import Any, NamedTuple

from msgspec.structs import replace

from config.calendar import local_day
from config.settings import Settings
from policy.incidents import pings
from protocols.aggregates import LATEST_DIGEST
from protocols.events import Action, Event, Verb, fingerprint
from protocols.incidents import DisplayedState, Expiry, Incident, IncidentAction, Notice, Pinged
from protocols.messages import Evidence, Message, Severity

_LONGEST_LAPSE = timedelta(hours=1)


class Transition(NamedTuple):
    incident: Incident | None
    verb: Verb
    reason: str
    action: Action | None = None
    notice: Notice | None = None
    edits: tuple[int, ...] = ()


def rule(stored: Incident | None, event: Event[Any], settings: Settings, now: datetime) -> Transition:
    payload = event.payload
    if isinstance(payload, Message):
        transition = _observed(stored, event, payload.evidence or Evidence(), settings, now)
    elif stored is None:
        return Transition(None, "drop", "there is no such incident")
    elif isinstance(payload, Pinged):
        transition = _pinged(stored, event, settings)
    elif isinstance(payload, IncidentAction):
        transition = _acted_on(stored, payload, now)
    else:
        transition = _timer_fired(stored, now)
    if transition.incident is None or transition.verb == "drop" or transition.incident is stored:
        return transition
    incident = pings.review(transition.incident, settings, now, news=isinstance(payload, Message | Pinged))
    shown = payload.said if isinstance(payload, Pinged) else stored and stored.displayed
    edits = _edits(incident) if stored and shown and _reads_differently(stored, shown, incident, payload) else ()
    incident, notice = _notice(transition.incident, incident, event.written_at)
    reason = transition.reason
    if notice:
        reason += f"; the owner should hear ({notice.slot} slot)"
    elif edits:
        reason += "; its message is edited, with no ping"
    return Transition(incident, transition.verb, reason, transition.action, notice, edits)


def _observed(
    stored: Incident | None, event: Event[Message], evidence: Evidence, settings: Settings, now: datetime
) -> Transition:
    observed_at = min(evidence.observed_at or event.written_at, event.recorded_at)
    # A last observation that lies in the future means that our own clock was set back.
    if stored and observed_at < stored.last_observed_at <= event.recorded_at:
        return Transition(stored, "observe", "older than the last observation, so nothing changes")

    severity = settings.severity_of(event.source, event.payload.severity)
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
    lapsed_at = stored.watch and stored.watch.lapsed_at
    if stored.status == "open" and lapsed_at and evidence.state != "resolved" and now - lapsed_at > _LONGEST_LAPSE:
        # It may well have ended unseen and come again, and that must not pass for a repeat.
        stored = replace(_closed(stored, now), status="stale")
    seen = replace(stored, last_observed_at=observed_at, seen_at=now, watch=_watch(stored, event.flow_id, evidence))

    if evidence.state == "resolved":
        if stored.status == "all-good":
            seen = replace(seen, closed_at=now, firing=event.sequence)
            return Transition(seen, "aggregate", "all good, and never open: it joins the daily digest", "join")
        if stored.status == "resolved":
            return Transition(seen, "drop", "already resolved")
        return Transition(replace(_closed(seen, now), closing=event.sequence), "aggregate", "resolved", "close")

    if stored.status == "open":
        seen = replace(
            seen,
            severity=severity,
            evidence_hash=evidence_hash,
            firing=event.sequence,
            reading=None,
            repeat_count=stored.repeat_count + 1,
        )
        # A change that is no news is forgotten, or the next repeat's readings would pass for one.
        if stored.changed or evidence.state == "changed":
            seen = replace(seen, changed=seen.displayed != stored.told)
        if severity.rank > stored.severity.rank:
            seen = replace(seen, acknowledged=False, snoozed_until=None)
            return Transition(seen, "aggregate", f"rose to {severity}", "join")
        reason = "changed" if evidence.state == "changed" else "a repeat of an open incident"
        return Transition(seen, "aggregate", reason, "join")

    opened = replace(
        seen,
        flow_id=event.flow_id,
        aggregate_id=event.sequence,
        follows=None if stored.status == "all-good" else stored.aggregate_id,
        status="open",
        severity=severity,
        evidence_hash=evidence_hash,
        repeat_count=0,
        first_observed_at=min(evidence.started_at or observed_at, observed_at),
        opened_at=now,
        closed_at=None,
        firing=event.sequence,
        reading=None,
        closing=None,
        reopening=stored.status == "resolved",
        # What the owner heard a week ago no longer counts, so a recurrence pings at once.
        told=None if stored.status == "stale" else stored.told,
    )
    return Transition(opened, "aggregate", "open again" if opened.follows else "a new incident", "open")


def _watch(stored: Incident, flow_id: str, evidence: Evidence) -> Expiry | None:
    promised = stored.watch.ends_at if stored.watch and stored.status == "open" else None
    # An end never comes nearer. From a clock that is ahead of ours, a resolution looks like an end a moment away.
    ends_at = max(promised, evidence.ends_at) if promised and evidence.ends_at else promised or evidence.ends_at
    return Expiry(flow_id, ends_at) if ends_at else None


def _pinged(stored: Incident, event: Event[Pinged], settings: Settings) -> Transition:
    if event.payload.ticket <= stored.pings:
        return Transition(stored, "observe", "a copy of a ping that is already counted")
    at = event.recorded_at
    return Transition(
        pings.charge(stored, event.payload, at, local_day(settings, at)), "observe", "the ping is counted"
    )


def _acted_on(stored: Incident, request: IncidentAction, now: datetime) -> Transition:
    if stored.status != "open":
        return Transition(stored, "drop", "the incident is not open")
    if request.action == "ack":
        return Transition(replace(stored, acknowledged=True, snoozed_until=None), "observe", "acknowledged")
    if request.action == "snooze":
        until = now + timedelta(seconds=request.seconds)
        return Transition(replace(stored, acknowledged=False, snoozed_until=until), "observe", "snoozed")
    closed = _closed(stored, now)
    # The owner closed it, so the owner knows.
    return Transition(replace(closed, told=closed.displayed), "aggregate", "closed by the owner", "close")


def _timer_fired(stored: Incident, now: datetime) -> Transition:
    silent = stored.status == "open" and now >= stored.seen_at + pings.STALE_AFTER
    if silent and not pings.needs_reminding(stored):
        stale = replace(_closed(stored, now), status="stale")
        return Transition(stale, "aggregate", "no observation for seven days: closed as stale", "close")
    return Transition(replace(stored, check_at=None), "observe", "its timer came due")


def _closed(incident: Incident, now: datetime) -> Incident:
    return replace(
        incident,
        status="resolved",
        closed_at=now,
        reopening=False,
        changed=False,
        overdue_at=None,
        acknowledged=False,
        snoozed_until=None,
    )


def _notice(before: Incident, incident: Incident, since: datetime) -> tuple[Incident, Notice | None]:
    """A ping that is already on its way is asked for again only to hurry it."""
    if incident.notice is None:
        return (replace(incident, notice_severity=None) if incident.notice_severity else incident), None
    severity = pings.urgency(incident)
    if before.notice and severity.rank <= (before.notice_severity or Severity.LOW).rank:
        return incident, None
    notice = Notice(incident.anomaly_id, severity, incident.status, incident.notice, incident.pings + 1, since)
    return replace(incident, notice_severity=severity), notice


def _reads_differently(stored: Incident, shown: DisplayedState, incident: Incident, payload: object) -> bool:
    """Live readings in a plain repeat are no difference, or every repeat would be an edit."""
    if (shown.status, shown.severity) != (incident.status, incident.severity):
        return True
    if isinstance(payload, Pinged):
        # A ping does not record whether it showed an ack or a snooze. An edit that changes nothing makes no call.
        return shown != incident.displayed or stored.acknowledged or stored.snoozed_until is not None
    changed = isinstance(payload, Message) and payload.evidence and payload.evidence.state == "changed"
    hushed_before = (stored.acknowledged, stored.snoozed_until)
    return bool(changed and shown != incident.displayed) or hushed_before != (
        incident.acknowledged,
        incident.snoozed_until,
    )


def _edits(incident: Incident) -> tuple[int, ...]:
    return (*sorted({id_ for id_ in (incident.anchor, incident.newest) if id_}), LATEST_DIGEST)
