"""Picks who decides an input of the agent: the rules judge, the model, or fallback.

If two decide it at once, the store accepts only the first receipt.
"""

from datetime import datetime, timedelta
from typing import Literal

from policy.decisions import DecisionBuilder
from policy.pipeline import silence_on
from policy.release import hold_on_whole
from policy.severity import settled
from protocols.aggregates import GAP_SECONDS, AggregateDeadline
from protocols.events import AgentInput, Event
from protocols.inbound import OwnerMessage
from protocols.incidents import Notice
from protocols.label_view import announces_unsent
from protocols.messages import Message, Severity
from protocols.record import GATEWAY
from protocols.triage import is_private

Judge = Literal["rules", "model", "fallback"]

FALLBACK_AFTER = timedelta(minutes=10)
_MODEL_BACKLOG = timedelta(minutes=8)
"""A model that is well but slow hands its oldest inputs to the rules before fallback would take them raw."""


def judge_for(
    builder: DecisionBuilder, event: Event[AgentInput], *, heartbeat: bool, model: bool, ageing: bool = False
) -> Judge:
    """`ageing` is false just after a start or a sleep, when an input's age is nobody's fault."""
    age = builder.now - event.recorded_at
    if not heartbeat or (ageing and age >= FALLBACK_AFTER):
        return "fallback"
    return "model" if model and age < _MODEL_BACKLOG and _open_to_judgment(builder, event) else "rules"


def _open_to_judgment(builder: DecisionBuilder, event: Event[AgentInput]) -> bool:
    """What a model never sees, it cannot hide or delay."""
    if (
        builder.silences
        and isinstance(said := event.payload, Message | Notice)
        and silence_on(builder, builder.subject(event.carrying(said)))
    ):
        return False
    match event.payload:
        case Message() as message if not is_private(message) and not announces_unsent(message):
            if message.ruling and message.ruling.binds:
                return False
            if settled(builder.settings, event.source, message) is not message:
                return False  # Stored with no override applied, so only the rules would see its severity.
            critical = message.severity is Severity.CRITICAL
            timed = message.early(event.recorded_at) or message.expired(builder.now)
            timed |= _after_a_gap(event, event.due_at)
            return not (critical or timed or message.kind in ("ask", "progress") or event.source == GATEWAY)
        case OwnerMessage():
            return True
        case Notice(severity=severity, since=since) as notice:
            if builder.settings.rules and (ruling := builder.subject(event.carrying(notice)).ruling) and ruling.binds:
                return False
            ordinary = severity in (Severity.NORMAL, Severity.HIGH)
            return ordinary and event.source != GATEWAY and not _after_a_gap(event, since)
        case AggregateDeadline(id_):
            held = builder.aggregate(id_)
            if held is None or held.closed_at or hold_on_whole(builder, held) or held.deadline > event.recorded_at:
                return False
            if held.notices_due_by and event.recorded_at + FALLBACK_AFTER > held.notices_due_by:
                return False  # Its notices cannot afford another wait for the model.
            extensible = held.life_ends_at is not None and held.deadline < held.life_ends_at
            return extensible or (held.reason == "digest" and held.characters > 0)
    return False


def _after_a_gap(event: Event[AgentInput], due_at: datetime) -> bool:
    """It belongs in the catch-up, which the rules judge makes."""
    return (event.recorded_at - due_at).total_seconds() > GAP_SECONDS
