"""Takes the steps of a follow-up timer that have come due. See policy/reminders.py.

A step sends nothing itself. It hands each member that is still unacknowledged to the agent again, marked as a
reminder, so silences apply to it and the trace shows it on the member's own flow.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta

from msgspec.structs import replace

from policy.decisions import DecisionBuilder
from policy.incidents.pings import hushed
from policy.reminders import asked_after
from protocols.aggregates import Aggregate
from protocols.events import Draft, Event
from protocols.incidents import Notice
from protocols.messages import DueMessage, Message, Severity
from protocols.reminders import FollowUp, Reminder, Step
from protocols.text import clip, one_line, plural
from stream.views.acknowledged import acknowledged, can_be_acknowledged
from stream.views.excerpts import Excerpts

_MOST_REPEATED = 20
_MAX_TEXT = 1000
_ON_TIME = timedelta(minutes=1)


def take_steps(builder: DecisionBuilder, event: Event, timer: Aggregate) -> None:
    follow_up: FollowUp = builder.views.events([timer.id])[0].payload
    first = follow_up.steps[0]
    if not first.platforms and builder.views.deliveries_with(follow_up.members, "queued"):
        builder.extend(event, timer, builder.now + asked_after(first), "its first ping has not arrived yet")
        return
    if not (first.platforms or timer.steps_taken) and (due_at := _after_arrival(builder, follow_up)):
        builder.extend(event, timer, due_at, "its first ping arrived late")
        return
    members = Excerpts(builder.views).events(follow_up.members)
    messages, notices = _unacknowledged(builder, timer, members), _still_critical(builder, members)
    if not first.platforms:
        messages = [each for each in messages if not _storm_goes_on(builder, each.source, timer)]
    # Counted from the deadline and not from the start, which a clock that is set back would move differently.
    elapsed = asked_after(follow_up.steps[timer.steps_taken]) + max(timedelta(), builder.now - timer.deadline)
    due = [step for step in follow_up.steps[timer.steps_taken :] if asked_after(step) <= elapsed]
    later = follow_up.steps[timer.steps_taken + len(due) :]
    waiting = len(messages) + len(notices)
    reason = f"{plural(waiting, 'critical')} not acknowledged" if waiting else "acknowledged, or over"
    if waiting and later:
        timer = replace(timer, steps_taken=timer.steps_taken + len(due))
        builder.extend(event, timer, builder.now + asked_after(later[0]) - elapsed, reason)
    else:
        builder.close(event, timer, reason)
    # After downtime several steps are due, and each destination hears once.
    for step in {step.platforms: step for step in due}.values():
        if reminder := _reminder(builder, timer, step, elapsed.total_seconds()):
            for draft in _again(builder, timer, messages, notices, reminder):
                builder.receipts.derive(draft)


def _after_arrival(builder: DecisionBuilder, follow_up: FollowUp) -> datetime | None:
    """When the first reminder is due, if the owner has not had the ping for that long yet."""
    sent = builder.views.deliveries_with(follow_up.members, "sent")
    arrived, wanted = min(((each.sent_at, each.due_at) for each in sent if each.sent_at), default=(builder.now,) * 2)
    if arrived - wanted <= _ON_TIME or arrived > builder.now:
        return None
    due_at = arrived + asked_after(follow_up.steps[0])
    return due_at if due_at > builder.now + _ON_TIME else None


def _storm_goes_on(builder: DecisionBuilder, source: str, timer: Aggregate) -> bool:
    """In a burst of criticals each gathered message reminds of those before, and only the last needs reminders."""
    allowance = builder.memory(source).critical
    return allowance.gathered > 0 and allowance.pings[-1] > timer.opened_at


def _reminder(builder: DecisionBuilder, timer: Aggregate, step: Step, elapsed_s: float) -> Reminder | None:
    platforms = tuple(name for name in step.platforms if name in builder.settings.platforms.configured)
    if step.platforms and not platforms:
        return None
    due_in_s = max(0, step.after_s - elapsed_s)
    return Reminder(due_in_s, platforms, (builder.now - timer.opened_at).total_seconds() + due_in_s)


def _unacknowledged(builder: DecisionBuilder, timer: Aggregate, members: list[Event]) -> list[Event[Message]]:
    plain = [each.carrying(each.payload) for each in members if isinstance(each.payload, Message)]
    seen = acknowledged(builder.views, [timer.flow_id, *(each.flow_id for each in plain)])
    if timer.flow_id in seen:
        return []
    live = (each for each in plain if can_be_acknowledged(each.payload) and not each.payload.expired(builder.now))
    return [each for each in live if each.flow_id not in seen]


def _still_critical(builder: DecisionBuilder, members: list[Event]) -> list[Event[Notice]]:
    notices = {(e.source, e.payload.anomaly_id): e.carrying(e.payload) for e in members if type(e.payload) is Notice}
    found = []
    for key, (incident, *_) in builder.views.incidents(notices).items():
        same_outage = incident.outage is not None and incident.outage.first_id < notices[key].sequence
        down = incident.ongoing and incident.severity is Severity.CRITICAL
        # An inhibitor does not stop it: the owner may have slept through that too.
        ruled_out = incident.held is not None and incident.held.cause in ("drop", "digest")
        if same_outage and down and not (ruled_out or hushed(incident, builder.now)):
            found.append(notices[key])
    return found


def _again(
    builder: DecisionBuilder,
    timer: Aggregate,
    messages: list[Event[Message]],
    notices: list[Event[Notice]],
    reminder: Reminder,
) -> Iterator[Draft]:
    for notice in notices if reminder.platforms else ():
        # It has no ticket, so it takes the place of no ping that the latch owes.
        name, critical = notice.payload.anomaly_id, Severity.CRITICAL
        again = Notice(name, critical, "open", "escalation", 0, builder.now, reminder=reminder)
        yield Draft(notice.source, notice.flow_id, again)
    for event in messages[:_MOST_REPEATED]:
        said = event.payload
        copy = DueMessage(
            clip(said.text, _MAX_TEXT),
            title=said.title,
            url=said.url,
            severity=Severity.CRITICAL,
            expires_at=said.expires_at,
            labels=said.labels,
            ruling=said.ruling,
            reminder=reminder,
        )
        yield Draft(event.source, event.flow_id, copy)
    if rest := messages[_MOST_REPEATED:]:
        sources = one_line(", ".join(dict.fromkeys(each.source for each in rest)), 200)
        text = f"{plural(len(rest), 'more critical message')} from {sources}"
        more = DueMessage(text, severity=Severity.CRITICAL, ruling=rest[0].payload.ruling, reminder=reminder)
        yield Draft(timer.source, timer.flow_id, more)
