"""What the stream holds: events, each an envelope around one payload.

Some payloads are inputs. An input waits in a lane until that lane's decider appends a `Decision`, its receipt. To add
a payload, name it in `Payload` and, if it is an input, in its lane's union: mypy then fails until the decider handles
it. A bare `Event` or `Draft` may carry any `Payload`.
"""

import hashlib
import itertools
import os
import socket
import time
from collections.abc import Sequence
from datetime import datetime
from types import UnionType
from typing import Annotated, Any, Literal, TypeAliasType, cast, get_args

import msgspec

from protocols import advice, bridge, checks, deliveries, inbound, prometheus, triage, upkeep
from protocols.aggregates import Aggregate, AggregateCancel, AggregateDeadline, HeldBack, SourceMemory
from protocols.clock import ClockSetBack
from protocols.incidents import Incident, IncidentAction, IncidentDeadline, Key, Notice, Pinged
from protocols.judgment import DrillFinished, DrillRequested, Handoff, TokensSpent, Turn
from protocols.messages import DueMessage, Message
from protocols.record import Lane, Record, Repeatable
from protocols.reminders import Acknowledged, FollowUp
from protocols.rulings import Quieter
from protocols.silences import Silence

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


class Draft[P = Payload](Record, frozen=True):
    """An event that the stream has yet to number."""

    source: str
    flow_id: str
    payload: P
    aggregate: int | None = None
    """Set on events that concern every member of an aggregate, so that each one's trace shows them."""


class Event[P = Payload](Record, frozen=True):
    sequence: int
    kind: str
    source: str
    flow_id: str
    recorded_at: datetime
    origin: Origin
    payload: P
    aggregate: int | None = None

    def carrying[Q](self, payload: Q) -> Event[Q]:
        """A copy with another payload. Given its own, as a `match` has narrowed it, the same event with that type."""
        same = payload is cast(object, self.payload)
        return cast("Event[Q]", self if same else msgspec.structs.replace(self, payload=payload))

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
    cause: str | None = None
    """What holds the inputs, in the words of the stage that does."""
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
    memories: dict[str, SourceMemory] = {}
    """The same for further sources, whose messages went out with these."""
    told: str | None = None
    """What whoever tapped is told."""
    turn: Turn | None = None
    """The model's turn that this came from."""
    quieted: tuple[Quieter, ...] = ()
    """Each of these counts a hit for each input."""


class Configured(Record, frozen=True):
    """The gateway started, or took up a new config."""

    timezone: str
    splits_hours: bool = False
    """Its days do not begin on a whole hour of UTC, so from here on tallies are by the quarter."""


type Payload = (
    Annotated[Configured, "gateway.configured"]
    | Annotated[ClockSetBack, "gateway.clock.set_back"]
    | Annotated[Message, "message.requested"]
    | Annotated[DueMessage, "message.due"]
    | Annotated[Decision, "gateway.decision.recorded"]
    | Annotated[Notice, "incident.notice"]
    | Annotated[Pinged, "incident.pinged"]
    | Annotated[IncidentAction, "incident.action.requested"]
    | Annotated[IncidentDeadline, "incident.deadline.reached"]
    | Annotated[AggregateDeadline, "aggregate.deadline.reached"]
    | Annotated[AggregateCancel, "aggregate.cancel.requested"]
    | Annotated[FollowUp, "message.followed"]
    | Annotated[Acknowledged, "message.acknowledged"]
    | Annotated[HeldBack, "delivery.held"]
    | Annotated[deliveries.DeliveryRequested, "delivery.requested"]
    | Annotated[deliveries.CatchUp, "delivery.merged"]
    | Annotated[deliveries.DeliveryAttempted, "delivery.attempted"]
    | Annotated[deliveries.DeliveryResumed, "delivery.resumed"]
    | Annotated[deliveries.DeliverySetAside, "delivery.set.aside"]
    | Annotated[deliveries.DeliveryFailed, "delivery.failed"]
    | Annotated[deliveries.PartConfirmed, "delivery.part.confirmed"]
    | Annotated[deliveries.DeliveryConfirmed, "delivery.confirmed"]
    | Annotated[deliveries.DeliveryUnfetched, "delivery.unfetched"]
    | Annotated[deliveries.DeliveryFetched, "delivery.fetched"]
    | Annotated[deliveries.DeliverySkipped, "delivery.skipped"]
    | Annotated[deliveries.DeliveryEdited, "delivery.edited"]
    | Annotated[deliveries.UploadAttempted, "upload.attempted"]
    | Annotated[deliveries.UploadFinished, "upload.finished"]
    | Annotated[deliveries.FallbackDelivered, "fallback.delivered"]
    | Annotated[deliveries.DeliveryMoved, "delivery.moved"]
    | Annotated[inbound.Inbound, "inbound.received"]
    | Annotated[inbound.Cursor, "inbound.cursor.moved"]
    | Annotated[inbound.Answer, "answer.recorded"]
    | Annotated[inbound.AskClosed, "ask.closed"]
    | Annotated[inbound.AskWithdrawal, "ask.withdrawal.requested"]
    | Annotated[inbound.AskReoffer, "ask.reoffer.requested"]
    | Annotated[inbound.OwnerMessage, "owner.message"]
    | Annotated[inbound.Reply, "reply.requested"]
    | Annotated[inbound.Mutes, "mutes.changed"]
    | Annotated[Silence, "silence.changed"]
    | Annotated[advice.Advised, "advice.offered"]
    | Annotated[advice.AppliedAdvice, "advice.applied.changed"]
    | Annotated[inbound.CallbackRequested, "callback.requested"]
    | Annotated[inbound.WorkRequested, "work.requested"]
    | Annotated[inbound.JobTried, "job.tried"]
    | Annotated[inbound.JobFinished, "job.finished"]
    | Annotated[Handoff, "gateway.handoff"]
    | Annotated[TokensSpent, "model.tokens.spent"]
    | Annotated[DrillRequested, "drill.requested"]
    | Annotated[DrillFinished, "drill.finished"]
    | Annotated[triage.ChannelMessage, "channel.message.received"]
    | Annotated[triage.Triaged, "channel.message.triaged"]
    | Annotated[triage.Relayed, "channel.message.relayed"]
    | Annotated[triage.Noted, "triage.noted"]
    | Annotated[triage.Reported, "triage.reported"]
    | Annotated[triage.Preference, "triage.preference.changed"]
    | Annotated[triage.Correction, "triage.correction.filed"]
    | Annotated[prometheus.Resent, "alerts.resent"]
    | Annotated[prometheus.AlertsDeadline, "alerts.deadline.reached"]
    | Annotated[prometheus.Reporter, "alerts.reviewed"]
    | Annotated[checks.CheckPinged, "check.pinged"]
    | Annotated[checks.CheckDeadline, "check.deadline.reached"]
    | Annotated[checks.CheckState, "check.armed"]
    | Annotated[checks.CheckRemoved, "check.removed"]
    | Annotated[checks.UnknownCheck, "check.unknown"]
    | Annotated[bridge.Observed, "bridge.observed"]
    | Annotated[bridge.WouldSend, "bridge.would.send"]
    | Annotated[bridge.Exported, "bridge.exported"]
    # Version 0.1.0 stops at any kind that it does not know, and shows this name as its reason.
    | Annotated[upkeep.FormatRequired, "hushgate.upgrade.required"]
    | Annotated[upkeep.SnapshotPart, "stream.snapshot.part"]
    | Annotated[upkeep.Snapshot, "stream.snapshot"]
    | Annotated[upkeep.Pruned, "stream.pruned"]
)
"""All that the stream can hold, each with the kind that it is stored under."""

type IncidentInput = Message | Pinged | IncidentAction | IncidentDeadline
type LatchInput = IncidentInput | prometheus.Resent | prometheus.AlertsDeadline
type Sendable = Message | triage.Relayed | Notice
type Housekeeping = AggregateDeadline | AggregateCancel | inbound.AskWithdrawal | Configured | DrillFinished | Silence
type AgentInput = Sendable | Housekeeping | inbound.OwnerMessage
type RouterInput = inbound.Inbound | inbound.Reply | inbound.AskReoffer
type TriageInput = triage.ChannelMessage | AggregateDeadline
type ChecksInput = checks.CheckPinged | checks.CheckDeadline
type BridgeInput = bridge.Observed


def _members(union: object) -> list[Any]:
    if isinstance(union, TypeAliasType):
        return _members(union.__value__)
    return [each for part in get_args(union) for each in _members(part)] if isinstance(union, UnionType) else [union]


KINDS: dict[type, str] = dict(map(get_args, _members(Payload)))
_INPUTS: dict[Lane, object] = {
    "latch": LatchInput,
    "agent": AgentInput,
    "router": RouterInput,
    "triage": TriageInput,
    "checks": ChecksInput,
    "bridge": BridgeInput,
}
_LANES = {payload: lane for lane, inputs in _INPUTS.items() for payload in _members(inputs)}


def lane_of(event: Event) -> Lane | None:
    """Who must decide this event. None: it is not an input. Messages and deadlines belong to two lanes."""
    payload = event.payload
    if type(payload) is Message or type(payload) is DueMessage:
        return "latch" if payload.anomaly_id and not payload.early(event.recorded_at) else "agent"
    return payload.lane if type(payload) is AggregateDeadline else _LANES.get(type(payload))


def key_of(event: Event[IncidentInput] | Event[Notice]) -> Key:
    return event.source, event.payload.anomaly_id or ""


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
