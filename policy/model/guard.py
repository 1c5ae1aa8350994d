"""Turns the model's verdicts into receipts, overruling whatever would break a promise. No I/O but reads.

Whatever the model says:
- An incident notice or a `high` message is delivered, within thirty minutes.
- Every ping passes quiet hours and the burst gate, and goes only to a platform that the owner listed.
- Its words hold no link that their inputs lack.
- A group ends. Closed is final, and a straggler opens a successor.
- What it drops is in the digest, in its sender's words.

What never reaches the model is settled in policy/judges.py, and a faulty answer in answer.py.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta

import msgspec
from msgspec.structs import replace

from policy import budget, deadlines, pipeline
from policy.decisions import DecisionBuilder, joined
from policy.model.answer import ModelAnswer, Verdict
from policy.model.briefing import MAX_GROUPS, message_of
from policy.model.conversation import answer_owner
from policy.model.links import adds_a_link
from policy.pipeline import NOTICE_HOLD
from policy.stage import Hold
from protocols.aggregates import Aggregate, AggregateDeadline
from protocols.events import Action, AgentInput, Event, Sendable
from protocols.inbound import OwnerMessage
from protocols.incidents import Notice
from protocols.messages import Message, Severity
from protocols.text import one_line

GROUP_LIFE = timedelta(hours=4)
_MAX_GROUP_SIZE = 500
_LEFT_FOR_THE_GATE = timedelta(minutes=5)
"""Of a notice's thirty minutes, since its group may yet have to gather with others."""


def enact(builder: DecisionBuilder, answer: ModelAnswer, inputs: list[Event[AgentInput]]) -> None:
    by_id = {event.sequence: event for event in inputs}
    due = []
    for verdict in answer.decisions:
        arrivals: list[Event[Sendable]] = []
        for event in (by_id[input_] for input_ in verdict.inputs):
            match payload := event.payload:
                case OwnerMessage():
                    answer_owner(builder, verdict, event.carrying(payload))
                case AggregateDeadline():
                    due.append((event.carrying(payload), verdict))
                case Message() | Notice():
                    arrivals.append(event.carrying(payload))
        if arrivals:
            _arrivals(builder, verdict, arrivals)
    # Last, so that whatever joins an aggregate in this turn is in it when it closes.
    for deadline, verdict in due:
        _deadline(builder, verdict, deadline)


def _arrivals(builder: DecisionBuilder, verdict: Verdict, events: list[Event[Sendable]]) -> None:
    for event in events:
        if isinstance(event.payload, Message):
            builder.end_repeats(event.source)
    # Only here has the id been checked. Elsewhere it may be any number at all.
    names_one = verdict.verb == "aggregate" and verdict.action != "open"
    target = builder.aggregate(verdict.aggregate) if names_one and verdict.aggregate else None
    words = _vetted_words(builder, verdict, events, target)
    routes = {builder.settings.platforms_of(event.source) for event in events}
    if verdict.verb in ("drop", "observe", "digest"):
        for event in events:
            _quietly(builder, verdict, event, words if len(events) == 1 else None)
    elif verdict.verb in ("route", "fanout"):
        _each_alone(builder, events, f"{verdict.verb} follows only from the owner's own message")
    elif len(routes) > 1:
        _each_alone(builder, events, "their sources go to different platforms")
    elif verdict.verb == "aggregate" and any(type(e.payload) is Notice and _at_the_gate(builder, e) for e in events):
        # Held here first, each would reach the gate with its thirty minutes nearly gone, and cut the gate's hold short.
        _each_alone(builder, events, "the burst gate is already gathering these")
    elif verdict.verb == "aggregate":
        _hold_together(builder, verdict, events, target, words)
    elif len(events) > 1:
        _join(builder, _new_group(builder, verdict, events[0]), "open", events, words, builder.now, final=True)
    else:
        how = _hold(builder, verdict, events[0], builder.now)
        builder.ping(events[0], since=builder.now, how=how, words=words)


def _at_the_gate(builder: DecisionBuilder, event: Event[Sendable]) -> bool:
    subject = builder.subject(event)._replace(due_since=builder.now)
    subject = subject._replace(arriving=event.payload if isinstance(event.payload, Notice) else None)
    return bool(budget.stage(builder, subject) or pipeline.storm(builder, subject) or pipeline.burst(builder, subject))


def _quietly(builder: DecisionBuilder, verdict: Verdict, event: Event[Sendable], words: str | None) -> None:
    if isinstance(event.payload, Notice):
        _each_alone(builder, [event], "an incident notice must be delivered")
    elif event.payload.severity is Severity.HIGH:
        _each_alone(builder, [event], "a high message must be delivered")
    elif verdict.verb == "digest":
        builder.hold(event, builder.digest_hold(), "it waits for the digest", words=words)
    else:
        builder.hold(event, builder.digest_hold(), "a model cannot drop it: it waits for the digest")


def _each_alone(builder: DecisionBuilder, events: list[Event[Sendable]], why: str) -> None:
    rationale, builder.rationale = builder.rationale, f"overruled, since {why}"
    for event in events:
        builder.ping(event, since=builder.now)
    builder.rationale = rationale


def _hold_together(
    builder: DecisionBuilder,
    verdict: Verdict,
    events: list[Event[Sendable]],
    target: Aggregate | None,
    words: str | None,
) -> None:
    closing = verdict.action == "close-deliver"
    asked = builder.now if closing else _after(builder, verdict)
    route = builder.settings.platforms_of(events[0].source) or builder.settings.deliver_to
    usable = target and not target.closed_at and target.size < _MAX_GROUP_SIZE and set(target.platforms) <= set(route)
    if target and usable:
        deadline = target.deadline if verdict.action == "join" else asked
        _join(builder, target, "join", events, words, deadline, final=closing)
    elif builder.groups_open() < MAX_GROUPS:
        _join(builder, _new_group(builder, verdict, events[0]), "open", events, words, asked, final=closing)
    else:
        _each_alone(builder, events, f"{MAX_GROUPS} aggregates are open already")


def _new_group(builder: DecisionBuilder, verdict: Verdict, first: Event[Sendable]) -> Aggregate:
    how = _hold(builder, verdict, first, builder.now)._replace(reason="group", key="group")
    return replace(builder.new_aggregate(first, how), life_ends_at=builder.now + GROUP_LIFE)


def _join(
    builder: DecisionBuilder,
    group: Aggregate,
    action: Action,
    events: list[Event[Sendable]],
    words: str | None,
    deadline: datetime,
    *,
    final: bool,
) -> None:
    """A final deadline is met with no further turn."""
    for event in events:
        group = joined(group, event, critical=False)
        life = group.life_ends_at or builder.now
        if isinstance(event.payload, Notice) or event.payload.severity is Severity.HIGH:
            due_by = min(filter(None, (group.notices_due_by, event.recorded_at + NOTICE_HOLD)))
            group, life = replace(group, notices_due_by=due_by), min(life, due_by - _LEFT_FOR_THE_GATE)
        # The older summary misses the new member, so with no new one each goes in its sender's words.
        group = replace(group, words=words, deadline=min(deadline, life), life_ends_at=deadline if final else life)
        what = "sent with others as one message" if final else "held with others"
        builder.record(event, "aggregate", what, action, aggregate=group, joined=True)
        action = "join"


def _deadline(builder: DecisionBuilder, verdict: Verdict, event: Event[AggregateDeadline]) -> None:
    held = builder.aggregate(event.payload.aggregate)
    words = _vetted_words(builder, verdict, [], held)
    life = held.life_ends_at if held and not held.closed_at else None
    if held and life and life > builder.now and verdict.action == "extend":
        builder.extend(event, held, min(_after(builder, verdict), life), "held for longer")
    else:
        # Its members were promised a message, so every other verb sends it.
        deadlines.deadline_reached(builder, event, words)


def _vetted_words(
    builder: DecisionBuilder, verdict: Verdict, events: list[Event[Sendable]], held: Aggregate | None
) -> str | None:
    words = (verdict.words or "").strip()
    builder.rationale = one_line(verdict.reason, 300)
    members = builder.views.member_events(held.id, newest=_MAX_GROUP_SIZE) if held and words else []
    if words and adds_a_link(words, _originals(builder, events + members)):
        builder.rationale += "; its words were refused, since they held a link that the inputs lack"
        return None
    return words or None


def _originals(builder: DecisionBuilder, events: list[Event[Sendable]]) -> Iterator[str]:
    for event in events:
        message = message_of(builder, event)
        yield from filter(None, (event.source, message.title, message.text, message.url))
        yield msgspec.json.encode(message.evidence).decode()


def _hold(builder: DecisionBuilder, verdict: Verdict, event: Event[Sendable], deadline: datetime) -> Hold:
    allowed = builder.settings.platforms_of(event.source) or builder.settings.deliver_to
    platforms = tuple(sorted(allowed, key=lambda platform: platform != verdict.platform))
    return Hold("direct", None, deadline, platforms, everywhere=verdict.verb == "escalate")


def _after(builder: DecisionBuilder, verdict: Verdict) -> datetime:
    # Written so that a NaN gives the shortest wait.
    minutes = 10 if verdict.minutes is None else max(1, min(verdict.minutes, GROUP_LIFE.total_seconds() / 60))
    return builder.now + timedelta(minutes=minutes)
