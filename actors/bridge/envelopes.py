"""Turns an event of the bus into a message. No I/O."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec

from actors.bridge.outcomes import OUTCOME_TYPES
from protocols import intake
from protocols.intake import BadInput, Body, Submission, TooLarge
from protocols.messages import Message, Severity
from protocols.record import GATEWAY
from protocols.text import clip

MAX_EVENT_BYTES = 1024 * 1024
_TEXT_FIELDS = ("text", "message", "prompt")
_OPTIONS = frozenset(Body.__struct_encode_fields__) - {"text", "source", "id", "labels"}
_OBSERVATION = ("anomalyId", "state", "observedAt", "evidence")
_STATES = {
    **dict.fromkeys(("firing", "alerting", "triggered", "active", "down"), "open"),
    **dict.fromkeys(("ok", "recovered", "cleared", "closed", "up"), "resolved"),
}
_LONGEST_ID = 256
_LATEST_SECONDS = 1e11
"""A larger timestamp is in milliseconds."""
_OBJECT = msgspec.json.Decoder(dict[str, Any])


class BusEvent(NamedTuple):
    source: str
    message: Message
    written_at: datetime | None


class _Envelope(msgspec.Struct):
    type: str
    source: str | None = None
    id: str | int | None = None
    data: dict[str, Any] | None = None
    payload: dict[str, Any] | None = None
    timestamp: Any = None
    ts: Any = None


def read(item: bytes, own_name: str) -> BusEvent | None:
    """None for our own events, and for any gateway's outcomes: answering those would echo for ever."""
    if len(item) > MAX_EVENT_BYTES:
        raise TooLarge(f"over the limit of {MAX_EVENT_BYTES >> 20} MiB")
    whole = intake.decode(item, _OBJECT)
    envelope = _convert(whole, _Envelope)
    if envelope.source == own_name or envelope.type in OUTCOME_TYPES:
        return None
    data, written_at = envelope.data or envelope.payload or {}, _time(envelope.timestamp or envelope.ts)
    named: dict[str, Any] = {"source": envelope.source or "redis", "id": _id(envelope, whole)}
    named |= {"topic": envelope.type[:256] or None, "labels": {"type": envelope.type, **_labels(data)}}
    texts = (fields.get(name) for fields in (data, whole) for name in _TEXT_FIELDS)
    text = next((text for text in texts if isinstance(text, str) and text.strip()), None)
    options = _options(data, written_at)
    if text is not None:
        return BusEvent(*_with_what_fits(named | {"text": text}, options), written_at)
    summary = {**named, "text": clip(envelope.type.strip(), 256) or "an event", "evidence": {"data": data}}
    # Words or none, a resolution must close its incident, and a critical cannot wait for the morning.
    source, message = _with_what_fits(summary, options)
    if message.anomaly_id or message.severity is Severity.CRITICAL:
        return BusEvent(source, message, written_at)
    return BusEvent(*_submission(summary | {"kind": "digest"}), written_at)


def _labels(data: dict[str, Any]) -> dict[str, Any]:
    """Those that are plain values, so that an odd one costs no other."""
    stated = data["labels"] if isinstance(data.get("labels"), dict) else {}
    return {name: value for name, value in stated.items() if not isinstance(value, dict | list)}


def _options(data: dict[str, Any], written_at: datetime | None) -> dict[str, Any]:
    options = {name: data[name] for name in sorted(_OPTIONS.intersection(data))}
    if "anomalyId" in data:
        options["evidence"] = {name: data[name] for name in _OBSERVATION if name in data}
    if isinstance(evidence := options.get("evidence"), dict) and "anomalyId" in evidence:
        options["evidence"] = _observation(evidence, written_at)
    return options


def _observation(fields: dict[str, Any], written_at: datetime | None) -> dict[str, Any]:
    # The lists and the channel keep no order among them, so the latch needs the producer's time.
    ours = {"observedAt": written_at, **fields} if written_at else dict(fields)
    if type(fields["anomalyId"]) is int:
        ours["anomalyId"] = str(fields["anomalyId"])
    if isinstance(state := fields.get("state"), str):
        ours["state"] = _STATES.get(state.lower(), state)
    return ours


def _with_what_fits(required: dict[str, Any], options: dict[str, Any]) -> Submission:
    """Producers did not write for us. If their `kind` or `url` means something else, the text must still arrive."""
    with suppress(BadInput):
        return _submission(required | options)
    for name, value in (*_lesser_evidence(options.get("evidence")), *options.items()):
        with suppress(BadInput):
            _submission(required | {name: value})
            required = required | {name: value}
    return _submission(required)


def _lesser_evidence(evidence: object) -> Iterator[tuple[str, object]]:
    """Worst first. One odd field must not cost a critical its severity, nor an odd time a condition its latch."""
    if isinstance(evidence, dict):
        yield "evidence", {name: evidence[name] for name in evidence.keys() & {"severity"}} | {"data": evidence}
        yield "evidence", {name: value for name, value in evidence.items() if name != "observedAt"}


def _submission(fields: dict[str, Any]) -> Submission:
    source, message = intake.submission(_convert(fields, Body))
    # Under the gateway's own name it could resolve the gateway's incidents, or use up the ids of its notices.
    return Submission(f"redis-{source}" if source == GATEWAY else source, message)


def _convert[T](fields: dict[str, Any], kind: type[T]) -> T:
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        raise BadInput(str(error)[:400]) from None


def _id(envelope: _Envelope, whole: dict[str, Any]) -> str:
    stated = "" if envelope.id is None else str(envelope.id)
    if 0 < len(stated) <= _LONGEST_ID:
        return stated
    try:
        # Sorted, since a producer may serialise the push and the publish apart.
        return hashlib.blake2b(msgspec.json.encode(stated or whole, order="sorted"), digest_size=16).hexdigest()
    except RecursionError:
        raise BadInput(f"nested deeper than the limit of {intake.MAX_DEPTH} levels") from None


def _time(stated: object) -> datetime | None:
    with suppress(ValueError, OverflowError, OSError, BadInput):
        if isinstance(stated, int | float) and stated > 0:
            return intake.in_range(
                datetime.fromtimestamp(stated / 1000 if stated > _LATEST_SECONDS else stated, UTC), "$", "ts"
            )
        return intake.in_range(msgspec.convert(stated, intake.Time), "$", "timestamp")
    return None
