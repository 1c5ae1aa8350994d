"""Decides what depends only on time: deadlines that come due, and messages that are early or expired.

None of it needs the model, so every aggregate closes whoever is deciding.
"""

from collections.abc import Container
from datetime import datetime, timedelta
from typing import Literal

from msgspec.structs import asdict, replace

from config.calendar import next_digest
from policy import budget, follow_ups, pipeline, release
from policy.decisions import DIGEST, DecisionBuilder
from policy.stage import Hold
from protocols.aggregates import EXPIRED, WITHDRAWN, Aggregate, AggregateCancel, AggregateDeadline
from protocols.events import Draft, Event
from protocols.inbound import AskClosed, AskWithdrawal
from protocols.judgment import DrillFinished, DrillRequested
from protocols.messages import DueMessage, Message, Severity
from protocols.silences import Silence
from protocols.triage import Reported
from stream.reports.digest import digest_facts
from stream.reports.queries import trace

_DRILL_EVERY = timedelta(days=7)


def settled_by_time(builder: DecisionBuilder, event: Event[Message]) -> bool:
    """Decides the message if it is early, expired or withdrawn."""
    match event.payload:
        case Message() as message if message.not_before and message.early(event.recorded_at):
            builder.hold(event, Hold("not-before", None, message.not_before), "held until its notBefore")
        case Message() as message if message.expired(builder.now) and not _told_even_so(message):
            builder.record(event, "drop", "it expired before it could be sent")
            builder.receipts.derive(Draft(event.source, event.flow_id, AskClosed("expired")))
        case DueMessage(kind="ask") if any(
            type(e.payload) is AskWithdrawal for e in trace(builder.views, event.flow_id)
        ):
            # Between the end of its hold and now, a withdrawal finds nothing open.
            builder.record(event, "drop", "it was withdrawn as it came due")
            builder.receipts.derive(Draft(event.source, event.flow_id, AskClosed("withdrawn")))
        case _:
            return False
    return True


def _told_even_so(expired: Message) -> bool:
    reminds = isinstance(expired, DueMessage) and expired.reminder
    return expired.severity is Severity.CRITICAL and expired.kind != "ask" and not reminds


def deadline_reached(builder: DecisionBuilder, event: Event[AggregateDeadline], words: str | None = None) -> None:
    aggregate = builder.aggregate(event.payload.aggregate)
    if aggregate and words:
        aggregate = replace(aggregate, words=words)
    if aggregate is None or aggregate.closed_at:
        builder.record(event, "observe", "it is already closed")
    elif aggregate.deadline > event.recorded_at and not event.payload.brought_forward:
        # Either it was moved or the clock was. In the second case only a deadline that differs fires again.
        builder.extend(event, aggregate, aggregate.deadline + timedelta.resolution, "its deadline is still ahead")
    elif aggregate.reason == "progress":
        builder.close(event, aggregate, "a day old: the next update starts a new message")
    elif aggregate.reason == "follow-up":
        follow_ups.take_steps(builder, event, aggregate)
    elif aggregate.reason == "ask":
        _end_ask(builder, event, aggregate, "expired")
    elif aggregate.reason == "not-before":
        builder.close(event, aggregate, "its time has come")
        for member, *_ in builder.views.members(aggregate.id):
            builder.receipts.derive(Draft(member.source, member.flow_id, _come_due(member)))
    elif aggregate.traits.speaks_for_members:
        release.release(builder, event, aggregate)
    elif hold := release.hold_on_whole(builder, aggregate):
        release.extend(builder, event, aggregate, hold)
    elif aggregate.reason == "drill":
        builder.close(event, aggregate, "the weekly drill is due")
        builder.receipts.derive(Draft(aggregate.source, aggregate.flow_id, DrillRequested(arm_weekly=True)))
    else:
        digest_due(builder, event, aggregate)


def _come_due(held: Event[Message]) -> DueMessage:
    due = DueMessage(**asdict(held.payload))
    # It was observed when it was sent, so a resolution that came meanwhile is the later word.
    if due.evidence and due.anomaly_id and not due.evidence.observed_at:
        return replace(due, evidence=replace(due.evidence, observed_at=held.written_at))
    return due


def cancel(builder: DecisionBuilder, event: Event[AggregateCancel]) -> None:
    aggregate = builder.aggregate(event.payload.aggregate)
    if aggregate and aggregate.traits.cancellable and not aggregate.closed_at:
        builder.record(event, "drop", "cancelled by the owner", aggregate=replace(aggregate, closed_at=builder.now))
        builder.receipts.derive(Draft(aggregate.source, aggregate.flow_id, AskClosed("withdrawn")))
    else:
        builder.record(event, "observe", "it is not waiting for a set time, so it cannot be cancelled")


def withdraw(builder: DecisionBuilder, event: Event) -> None:
    if waiting := [held for held in builder.open_on_flow(event.flow_id) if held.reason in ("ask", "not-before")]:
        _end_ask(builder, event, waiting[0], "withdrawn")
    else:
        builder.record(event, "observe", "no question is open on this flow")


def _end_ask(builder: DecisionBuilder, event: Event, ask: Aggregate, why: Literal["expired", "withdrawn"]) -> None:
    ended = replace(ask, outcome=EXPIRED if why == "expired" else WITHDRAWN)
    builder.close(event, ended, f"the question is {why}", edits=(ask.id,))
    builder.receipts.derive(Draft(ask.source, ask.flow_id, AskClosed(why)))


def arm_digest(builder: DecisionBuilder, event: Event) -> None:
    """A digest is always open, and its deadline follows the config."""
    digest, due = builder.open_aggregate(DIGEST), next_digest(builder.settings, builder.now)
    if digest is None:
        builder.record(event, "aggregate", "the digest is set", "open", aggregate=_new_digest(builder, event))
    elif builder.now < digest.deadline != due:
        builder.extend(event, digest, due, "the digest moves to its new time")
    else:
        builder.record(event, "observe", "the digest is already set")


def review_holds(builder: DecisionBuilder, ended: Container[datetime] = ()) -> None:
    """Asks the pipeline again about all that it holds, after a change that may end a hold early.

    `ended` has the old end times, by which a message that was put off whole is recognised.
    """
    for held in builder.views.open_aggregates():
        put_off = held.deadline in ended and held.traits.held
        if put_off or held.traits.by_stage:
            builder.receipts.derive(Draft(held.source, held.flow_id, held.reached(brought_forward=True), held.id))


def arm_drill(builder: DecisionBuilder, event: Event[DrillFinished]) -> None:
    if not event.payload.armed:
        builder.record(event, "observe", "no drill is armed by this one")
        return
    due = builder.now + _DRILL_EVERY
    armed = builder.open_aggregate("drill") or builder.new_aggregate(event, Hold("drill", "drill", due, shared=True))
    builder.record(event, "aggregate", "the next drill is in a week", "open", aggregate=replace(armed, deadline=due))


def digest_due(builder: DecisionBuilder, event: Event, digest: Aggregate) -> bool:
    """Returns whether there was anything to say."""
    newest = builder.open_aggregate(DIGEST)
    successor = None if newest and newest.id != digest.id else _new_digest(builder, event)
    facts = digest_facts(builder.views, digest, builder.now)
    if digest.size or digest.dropped or facts.news:
        release.send(builder, event, digest, successor, budget.waiting(builder))
        if any(facts.chatter):
            builder.receipts.derive(Draft(digest.source, digest.flow_id, Reported(digest.id)))
        return True
    builder.close(event, digest, "nothing to say, so no digest", successor=successor)
    return False


def _new_digest(builder: DecisionBuilder, event: Event) -> Aggregate:
    return builder.new_aggregate(event, Hold("digest", DIGEST, next_digest(builder.settings, builder.now), shared=True))


def silence_changed(builder: DecisionBuilder, event: Event[Silence]) -> None:
    """A new silence needs nothing done: what waits elsewhere meets it at its release."""
    silence = event.payload
    builder.record(event, "observe", f"the silence {silence.short_id} is {silence.state(builder.now)}")
    for held in builder.views.open_aggregates() if silence.was_ending else ():
        if silence.was_ending and pipeline.may_be_held_for(held.key or "", silence.was_ending):
            builder.receipts.derive(Draft(held.source, held.flow_id, held.reached(brought_forward=True), held.id))
