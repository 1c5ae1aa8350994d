"""Turns what a sender wrote into messages, or into an error that names the field."""

import difflib
import json
import re
import unicodedata
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple, cast, get_args

import msgspec

from protocols.encoding import as_utf8
from protocols.label_limits import kept_labels
from protocols.messages import Evidence, Kind, Message, State, rate

MAX_TEXT_BYTES = 256 * 1024
MAX_REQUEST_BYTES = 25 * 1024 * 1024
MAX_DEPTH = 64
MAX_VALUES = 2_000_000

_Name = Annotated[str, msgspec.Meta(min_length=1, max_length=256)]
Time = Annotated[datetime, msgspec.Meta(tz=True)]
_EARLIEST, _LATEST = datetime(1970, 1, 1, tzinfo=UTC), datetime(3000, 1, 1, tzinfo=UTC)
_INCIDENT_FIELDS = {"anomalyId", "state", "severity", "observedAt", "evidence"}
_KINDS, _STATES = get_args(Kind), get_args(State)
_SURROGATE_ESCAPE, _SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]"), re.compile(r"[\ud800-\udfff]")


class BadInput(Exception):
    status = 400


class TooLarge(BadInput):
    status = 413


class Submission(NamedTuple):
    source: str
    message: Message


class Body(msgspec.Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    """One message as senders write it."""

    text: str
    source: _Name | None = None
    id: _Name | None = None
    title: Annotated[str, msgspec.Meta(max_length=1024)] | None = None
    url: Annotated[str, msgspec.Meta(max_length=8192)] | None = None
    severity: str | None = None
    kind: str | None = None
    topic: _Name | None = None
    choices: Annotated[tuple[_Name, ...], msgspec.Meta(max_length=25)] | None = None
    expires_at: Time | None = None
    not_before: Time | None = None
    evidence: dict[str, Any] | None = None
    labels: dict[str, str | int | float | bool | None] | None = None


class _Observation(msgspec.Struct, rename="camel"):
    anomaly_id: Annotated[str, msgspec.Meta(min_length=1, max_length=512)]
    state: str | None = None
    severity: str | None = None
    observed_at: Time | None = None
    evidence: Any = None


_REQUEST: msgspec.json.Decoder[Body | list[Body]] = msgspec.json.Decoder(Body | list[Body])


def read_request(data: bytes, fixed_source: str | None = None) -> Submission | list[Submission]:
    parsed = decode(data, _REQUEST)
    if isinstance(parsed, Body):
        return submission(parsed, fixed_source)
    return [submission(body, fixed_source, f"$[{index}]") for index, body in enumerate(parsed)]


def count_values(data: bytes) -> None:
    """Roughly, and before parsing, since 25 MiB of `{},` would take a gigabyte to hold."""
    if len(data) > MAX_VALUES and sum(map(data.count, b",{[")) > MAX_VALUES:
        raise TooLarge(f"the body is over the limit of {MAX_VALUES:,} values")


def decode[T](data: bytes, decoder: msgspec.json.Decoder[T]) -> T:
    count_values(data)
    try:
        return decoder.decode(as_utf8(data))
    except msgspec.ValidationError as error:
        raise BadInput(_with_suggestion(str(error)[:400])) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if field := _with_half_a_character(data):
            raise BadInput(f"`{field}` holds half of a character; was it cut in the middle of an emoji?") from None
        raise BadInput(f"not valid UTF-8 JSON: {error}") from None
    except RecursionError:
        raise BadInput(f"nested deeper than the limit of {MAX_DEPTH} levels") from None


def _with_half_a_character(data: bytes) -> str | None:
    """The field with a lone surrogate. msgspec says only that the input was truncated, which misleads."""
    if len(data) > 4 * MAX_TEXT_BYTES or not _SURROGATE_ESCAPE.search(data):
        return None
    try:
        pending = [("$", json.loads(data))]
    except ValueError, RecursionError:
        return None
    while pending:
        path, value = pending.pop()
        if isinstance(value, dict):
            pending += [(f"{path}.{name}"[:400], child) for name, child in value.items()] + [(path, "".join(value))]
        elif isinstance(value, list):
            pending += [(f"{path}[{index}]"[:400], child) for index, child in enumerate(value)]
        elif isinstance(value, str) and _SURROGATE.search(value):
            return path
    return None


def submission(body: Body, fixed_source: str | None = None, path: str = "$") -> Submission:
    source = fixed_source or normal_name(body.source or "")
    if not source:
        raise BadInput(f"`{path}.source` is required")
    if not body.text or body.text.isspace():
        raise BadInput(f"`{path}.text` is empty")
    if len(body.text.encode()) > MAX_TEXT_BYTES:
        raise TooLarge(f"`{path}.text` is over the limit of {MAX_TEXT_BYTES // 1024} KiB")
    if any(choice.isspace() for choice in body.choices or ()):
        raise BadInput(f"`{path}.choices` holds a blank one, which no button can show")
    expires_at = body.expires_at and in_range(body.expires_at, path, "expiresAt")
    not_before = body.not_before and in_range(body.not_before, path, "notBefore")
    if expires_at and not_before and expires_at <= not_before:
        raise BadInput(f"`{path}.expiresAt` must be after `notBefore`, or it could never be sent")
    evidence, evidence_severity = _evidence(body.evidence, path) if body.evidence else (None, None)
    if evidence and evidence.anomaly_id and (body.choices or (body.kind or "").lower() == "ask"):
        raise BadInput(f"`{path}.evidence.anomalyId` makes it an incident, which cannot also be a question")
    labels = kept_labels({name: _label(value) for name, value in body.labels.items()}) if body.labels else {}
    severity, unknown_severity = rate(body.severity or labels.get("severity"), evidence_severity)
    # `warning` and `ok` are both normal, but the one is no repeat of the other.
    word = (body.severity or severity)[:40].strip().lower()
    synonym: dict[str, str | tuple[int, int]] = {} if word == severity else {"severity": word}
    return Submission(
        source,
        Message(
            text=body.text,
            id=body.id,
            title=body.title or None,
            url=body.url or None,
            severity=severity,
            kind=cast(Kind, _one_of(body.kind or ("ask" if body.choices else None), _KINDS, path, "kind")),
            topic=body.topic,
            choices=body.choices or (),
            expires_at=expires_at,
            not_before=not_before,
            evidence=evidence,
            labels=labels,
            stored_annotations=synonym,
            unknown_severity=unknown_severity,
        ),
    )


def _label(value: str | float | None) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


def _evidence(fields: dict[str, Any], path: str) -> tuple[Evidence, str | None]:
    path += ".evidence"
    # Depth first, since encoding recurses.
    if deeper_than(fields, MAX_DEPTH - 1):
        raise BadInput(f"`{path}` is nested deeper than the limit of {MAX_DEPTH} levels")
    if len(msgspec.json.encode(fields)) > MAX_TEXT_BYTES:
        raise TooLarge(f"`{path}` is over the limit of {MAX_TEXT_BYTES // 1024} KiB")
    if fields.get("anomalyId") is None:
        for name in fields:
            if name != "anomalyId" and name.lower().replace("_", "").replace("-", "") == "anomalyid":
                raise BadInput(f"`{path}.{name}` would not be latched; did you mean `anomalyId`?")
        severity = fields.get("severity")
        return Evidence(evidence=fields), severity if isinstance(severity, str) else None
    try:
        seen = msgspec.convert(fields, _Observation)
    except msgspec.ValidationError as error:
        raise BadInput(str(error).replace("`$", f"`{path}")) from None
    if not (anomaly_id := normal_name(seen.anomaly_id)):
        raise BadInput(f"`{path}.anomalyId` is empty")
    facts = seen.evidence
    if extra := {name: value for name, value in fields.items() if name not in _INCIDENT_FIELDS}:
        facts = extra if facts is None else {**extra, "evidence": facts}
    state = cast(State, _one_of(seen.state, _STATES, path, "state"))
    observed_at = seen.observed_at and in_range(seen.observed_at, path, "observedAt")
    return Evidence(anomaly_id, state, observed_at, facts), seen.severity


def normal_name(written: str) -> str:
    """Names that look the same are the same, or a resolution could miss its incident."""
    return unicodedata.normalize("NFC", written.strip())


def deeper_than(value: dict[str, Any], levels: int) -> bool:
    layer: list[Any] = [value]
    for _ in range(levels):
        layer = [
            child
            for node in layer
            for child in (node.values() if isinstance(node, dict) else node)
            if isinstance(child, dict | list)
        ]
        if not layer:
            return False
    return True


def _one_of(word: str | None, allowed: tuple[str, ...], path: str, field: str) -> str:
    """The first allowed word is the default."""
    if word is None:
        return allowed[0]
    if (folded := word.strip().lower()) not in allowed:
        raise BadInput(f"`{path}.{field}` must be one of {', '.join(allowed)}")
    return folded


def in_range(time: datetime, path: str, field: str) -> datetime:
    if not _EARLIEST <= time < _LATEST:
        raise BadInput(f"`{path}.{field}` must be between the years {_EARLIEST.year} and {_LATEST.year}")
    return time.astimezone(UTC)


def plausible(time: datetime | None) -> datetime | None:
    """None for a time that stands for no time, such as Go's year 1, or that has no zone."""
    return time.astimezone(UTC) if time and time.tzinfo and _EARLIEST < time < _LATEST else None


def _with_suggestion(complaint: str) -> str:
    unknown = re.search(r"unknown field `([^`]*)`", complaint)
    close = unknown and difflib.get_close_matches(unknown[1].lower(), Body.__struct_encode_fields__, n=1)
    return f"{complaint}; did you mean `{close[0]}`?" if close else complaint
