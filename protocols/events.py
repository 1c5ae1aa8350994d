"""The envelope of everything in the stream, the receipt, and the table of kinds."""

import hashlib
import itertools
import os
import socket
import time
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

import msgspec

from protocols import bridge, checks, deliveries, inbound, prometheus, triage, upkeep
from protocols.aggregates import Aggregate, AggregateCancel, AggregateDeadline, HeldBack, SourceMemory
from protocols.clock import ClockSetBack
from protocols.incidents import Incident, IncidentAction, IncidentDeadline, Notice, Pinged
from protocols.judgment import DrillFinished, DrillRequested, Handoff, TokensSpent, Turn
from protocols.messages import DueMessage, Message
from protocols.record import Lane, Record, Repeatable

Verb = Literal["deliver", "aggregate", "drop", "observe", "escalate", "route", "fanout"]
Action = Literal["open", "join", "extend", "close-deliver", "close"]

HOST = socket.gethostname()
_FLOWS = itertools.count(int.from_bytes(os.urandom(5)))


class Origin(Record, frozen=True):
    route: str
    sender: str
    host: str
    queued_at: datetime | None = None
    """When the sender wrote it, if it then waited in the spool."""


class Draft[P](Record, frozen=True):
    """An event that the stream has yet to number."""

    source: str
    flow_id: str
    payload: P
    aggregate: int | None = None
    """Set on events that concern every member of an aggregate, so that each one's trace shows them."""


class Event[P](Record, frozen=True):
    sequence: int
    kind: str
    source: str
    flow_id: str
    recorded_at: datetime
    origin: Origin
    payload: P
    aggregate: int | None = None

    @property
    def written_at(self) -> datetime:
        return min(self.origin.queued_at or self.recorded_at, self.recorded_at)

    @property
    def due_at(self) -> datetime:
        """When a message began to wait on the gateway."""
        not_before: datetime | None = getattr(self.payload, "not_before", None)
        # One that was held until its time is written again on release, however late that is.
        if not_before and (type(self.payload) is DueMessage or not_before > self.written_at):
            return not_before
        return self.written_at


class Decision(Record, frozen=True):
    """The one receipt of each of its inputs. It carries the state that it leaves, so views need no policy."""

    inputs: Sequence[int]
    decided_by: str
    verb: Verb
    reason: str
    action: Action | None = None
    aggregate: Aggregate | None = None
    joined: bool = False
    """The inputs are now members of `aggregate`."""
    successor: Aggregate | None = None
    """Opened as `aggregate` closes."""
    absorbed: Aggregate | None = None
    """Its members moved to `aggregate`. It is closed, unless `moved` names only some."""
    moved: tuple[int, ...] = ()
    words: str | None = None
    """The model's wording of the inputs."""
    repeat_of: int | None = None
    """The inputs are counted on this member."""
    edits: tuple[int, ...] = ()
    """Aggregates whose sent messages are now out of date."""
    incident: Incident | None = None
    incidents: tuple[Incident, ...] = ()
    """In place of `incident`, for an input that concerns many."""
    counted: prometheus.Counted | None = None
    memory: SourceMemory | None = None
    storms: SourceMemory | None = None
    """The same for all sources together."""
    told: str | None = None
    """What whoever tapped is told."""
    turn: Turn | None = None
    """The model's turn that this came from."""


class Configured(Record, frozen=True):
    """The gateway started, or took up a new config."""

    timezone: str


KINDS: dict[type, str] = {
    Configured: "gateway.configured",
    ClockSetBack: "gateway.clock.set_back",
    Message: "message.requested",
    DueMessage: "message.due",
    Decision: "gateway.decision.recorded",
    Notice: "incident.notice",
    Pinged: "incident.pinged",
    IncidentAction: "incident.action.requested",
    IncidentDeadline: "incident.deadline.reached",
    AggregateDeadline: "aggregate.deadline.reached",
    AggregateCancel: "aggregate.cancel.requested",
    HeldBack: "delivery.held",
    deliveries.DeliveryRequested: "delivery.requested",
    deliveries.CatchUp: "delivery.merged",
    deliveries.DeliveryAttempted: "delivery.attempted",
    deliveries.DeliveryResumed: "delivery.resumed",
    deliveries.DeliverySetAside: "delivery.set.aside",
    deliveries.DeliveryFailed: "delivery.failed",
    deliveries.PartConfirmed: "delivery.part.confirmed",
    deliveries.DeliveryConfirmed: "delivery.confirmed",
    deliveries.DeliverySkipped: "delivery.skipped",
    deliveries.DeliveryEdited: "delivery.edited",
    deliveries.FallbackDelivered: "fallback.delivered",
    deliveries.DeliveryMoved: "delivery.moved",
    inbound.Inbound: "inbound.received",
    inbound.Cursor: "inbound.cursor.moved",
    inbound.Answer: "answer.recorded",
    inbound.AskClosed: "ask.closed",
    inbound.AskWithdrawal: "ask.withdrawal.requested",
    inbound.AskReoffer: "ask.reoffer.requested",
    inbound.OwnerMessage: "owner.message",
    inbound.Reply: "reply.requested",
    inbound.Mutes: "mutes.changed",
    inbound.CallbackRequested: "callback.requested",
    inbound.WorkRequested: "work.requested",
    inbound.JobTried: "job.tried",
    inbound.JobFinished: "job.finished",
    Handoff: "gateway.handoff",
    TokensSpent: "model.tokens.spent",
    DrillRequested: "drill.requested",
    DrillFinished: "drill.finished",
    **triage.KINDS,
    **prometheus.KINDS,
    **checks.KINDS,
    **bridge.KINDS,
    **upkeep.KINDS,
}

_LANES: dict[type, Lane] = {
    Configured: "agent",
    Notice: "agent",
    AggregateCancel: "agent",
    DrillFinished: "agent",
    inbound.OwnerMessage: "agent",
    inbound.AskWithdrawal: "agent",
    inbound.Inbound: "router",
    inbound.Reply: "router",
    inbound.AskReoffer: "router",
    Pinged: "latch",
    IncidentAction: "latch",
    IncidentDeadline: "latch",
    **triage.LANES,
    **prometheus.LANES,
    **checks.LANES,
    **bridge.LANES,
}


def lane_of(event: Event[Any]) -> Lane | None:
    """Who must decide this event. None: it is not an input."""
    payload = event.payload
    if type(payload) is Message or type(payload) is DueMessage:
        return "latch" if payload.anomaly_id and not payload.early(event.recorded_at) else "agent"
    return payload.lane if type(payload) is AggregateDeadline else _LANES.get(type(payload))


def repeat_id(payload: object) -> str | None:
    """A second event with this id, from the same source, is a repeat and is not appended."""
    if type(payload) is Message:
        return payload.id
    return payload.repeat_id() if isinstance(payload, Repeatable) else None


_ENVELOPES = msgspec.json.Decoder(list[Event[msgspec.Raw]])
_PAYLOADS = {kind: msgspec.json.Decoder[Any](payload) for payload, kind in KINDS.items()}


def decode_events(array: str | bytes) -> list[Event[Any]]:
    events: list[Event[Any]] = _ENVELOPES.decode(array)
    for event in events:
        msgspec.structs.force_setattr(event, "payload", _PAYLOADS[event.kind].decode(event.payload))
    return events


def new_flow_id() -> str:
    """Time first, so that the index of flows grows at one end however large it gets. Unique, but no secret."""
    return f"{time.time_ns() // 1_000_000:011x}{next(_FLOWS):012x}"


def fingerprint(value: object) -> str:
    return hashlib.blake2b(msgspec.json.encode(value, order="deterministic"), digest_size=8).hexdigest()
