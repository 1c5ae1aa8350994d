"""What a turn shows the model. Every list and text is bounded, so a prompt's size does not depend on history."""

from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from policy.decisions import DecisionBuilder
from policy.model.answer import CONTRACT, Scope
from policy.wording.commands import command_mark
from protocols.aggregates import Aggregate, AggregateDeadline
from protocols.deliveries import Delivery
from protocols.events import AgentInput, Event, Sendable
from protocols.inbound import OwnerMessage
from protocols.incidents import Notice
from protocols.judgment import Handoff
from protocols.messages import Message, Severity
from protocols.text import clip, one_line
from protocols.triage import is_private
from stream.views.reader import Member

MAX_GROUPS = 10
_MAX_INCIDENTS = 15
_MAX_SENT = 8
_MAX_TEXT = 1200
_MAX_MEMBERS = 30


class Briefing(NamedTuple):
    system: str
    """The same from turn to turn, and first, so that servers can cache it."""
    user: str
    scope: Scope


def brief(builder: DecisionBuilder, inputs: list[Event[AgentInput]], policy: str) -> Briefing:
    views, settings = builder.views, builder.settings
    groups = views.open_groups(MAX_GROUPS)
    incidents = views.incidents_by_status("open", None, _MAX_INCIDENTS)
    shown = shown_sent(builder)
    talking = any(isinstance(event.payload, OwnerMessage) for event in inputs)
    handoff = views.latest(Handoff)
    turn = {
        "platforms": settings.deliver_to,
        "openAggregates": [_group(builder, group, members=3) for group in groups],
        "openIncidents": [
            {"untrustedName": one_line(f"{i.source}: {i.anomaly_id}", 120), "severity": i.severity}
            for i in incidents
            if i.severity is not Severity.CRITICAL
        ],
        **{
            key: [
                {"aggregate": a.id, "minutesAgo": _minutes(d.sent_at, builder.now), "untrustedText": d.gist}
                for d, a in shown
                if a.raw == raw
            ]
            for key, raw in (("lastSent", False), ("wentOutRaw", True))
        },
        **(_conversation(builder, inputs) if talking else {}),
        # It was written after reading other people's text.
        "untrustedHandoff": handoff.payload.note if handoff else None,
        "now": f"{builder.now.astimezone(settings.timezone.info):%A %Y-%m-%d %H:%M}",
        "inputs": [{"id": event.sequence, **_input(builder, event)} for event in inputs],
    }
    scope = Scope(
        inputs=frozenset(event.sequence for event in inputs),
        deadlines=frozenset(event.sequence for event in inputs if isinstance(event.payload, AggregateDeadline)),
        aggregates=frozenset(group.id for group in groups),
        platforms=frozenset(settings.deliver_to).union(*(settings.platforms_of(event.source) for event in inputs)),
        workers=frozenset(settings.workers),
    )
    return Briefing(f"{policy}\n\n{CONTRACT}", msgspec.json.encode(turn).decode(), scope)


def shown_sent(builder: DecisionBuilder) -> list[tuple[Delivery, Aggregate]]:
    sent = ((delivery, builder.views.aggregate(delivery.aggregate)) for delivery in builder.views.last_pings(_MAX_SENT))
    return [(delivery, aggregate) for delivery, aggregate in sent if aggregate and routable(aggregate)]


def routable(aggregate: Aggregate) -> bool:
    """The others may hold what the model must never see, so it can neither read nor answer them."""
    unshown = aggregate.critical or aggregate.private or not aggregate.traits.shown_to_model
    return aggregate.closed_at is not None and not unshown


def _conversation(builder: DecisionBuilder, inputs: list[Event[AgentInput]]) -> dict[str, Any]:
    current = {event.sequence for event in inputs}
    return {
        "workers": {name: worker.description for name, worker in builder.settings.workers.items()},
        "lastExchanges": [
            {"owner" if isinstance(event.payload, OwnerMessage) else "untrustedReply": clip(event.payload.text, 300)}
            for event in builder.views.exchanges(_MAX_SENT)
            if event.sequence not in current
        ],
    }


def probe_briefing(policy: str) -> Briefing:
    """A whole turn, since a model can answer a greeting and still fail at this."""
    made_up = {"id": 1, "type": "message", "untrusted": {"source": "cron", "text": "The nightly backup finished."}}
    scope = Scope(frozenset([1]), frozenset(), frozenset(), frozenset())
    return Briefing(f"{policy}\n\n{CONTRACT}", msgspec.json.encode({"inputs": [made_up]}).decode(), scope)


def message_of(builder: DecisionBuilder, event: Event[Sendable]) -> Message:
    """A notice holds no words, so it stands for its incident's last observation."""
    if not isinstance(event.payload, Notice):
        return event.payload
    (incident,) = builder.views.incidents_of([event])
    if incident.severity is Severity.CRITICAL:
        return Message("It has since become critical, and the owner is being told.")
    observed: Message = builder.views.events([incident.closing or incident.firing])[0].payload
    return observed if incident.closing else incident.worded(observed)


def _input(builder: DecisionBuilder, event: Event) -> dict[str, Any]:
    payload = event.payload
    if isinstance(payload, AggregateDeadline):
        held = builder.aggregate(payload.aggregate)
        assert held is not None, "only the deadline of an open aggregate goes to the model"
        return {"type": "digest" if held.reason == "digest" else "deadline", **_group(builder, held, _MAX_MEMBERS)}
    if isinstance(payload, OwnerMessage):
        return {"type": "owner", "text": _ends(payload.text), "commandMark": command_mark(payload.platform)}
    assert isinstance(payload, Message | Notice), "no other input goes to the model"
    message = message_of(builder, event.carrying(payload))
    facts = message.evidence and message.evidence.evidence
    theirs = {
        "source": clip(event.source, 80),
        "condition": clip(payload.anomaly_id, 120) if isinstance(payload, Notice) else None,
        "title": message.title and clip(message.title, 200),
        "text": _ends(message.text),
        "url": message.url and clip(message.url, 300),
        "evidence": clip(msgspec.json.encode(facts).decode(), 300) if facts else None,
    }
    if isinstance(payload, Notice):
        ours = {"type": "incident", "state": payload.status, "severity": payload.severity}
    else:
        ours = {"type": "message", "kind": message.kind, "severity": message.severity}
    return {**ours, "untrusted": {key: value for key, value in theirs.items() if value}}


def _group(builder: DecisionBuilder, group: Aggregate, members: int) -> dict[str, Any]:
    newest = builder.views.members(group.id, newest=members)
    return {
        "aggregate": group.id,
        "size": group.size,
        "minutesOpen": _minutes(group.opened_at, builder.now),
        "untrustedNewestMembers": [_gist(member) for member in newest if not is_private(member.event.payload)],
    }


def _gist(member: Member) -> str:
    payload = member.event.payload
    said = f"{payload.anomaly_id} is {payload.status}" if isinstance(payload, Notice) else payload.text
    return one_line(f"{member.event.source}: {member.words or said}", 160)


def _ends(text: str) -> str:
    """A long log usually says what went wrong at its end."""
    half = _MAX_TEXT // 2
    return text if len(text) <= _MAX_TEXT else f"{text[:half]} […] {text[-half:]}"


def _minutes(then: datetime | None, now: datetime) -> int:
    return round((now - (then or now)).total_seconds() / 60)
