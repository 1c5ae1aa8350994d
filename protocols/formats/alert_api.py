"""What Prometheus posts to an Alertmanager. Every field stays raw until it is known to be new."""

import math
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from protocols import intake
from protocols.formats.alerts import alert_message, alert_words
from protocols.intake import BadInput, TooLarge
from protocols.messages import Message, Severity
from protocols.prometheus import NEVER
from protocols.record import moment

_MAX_ALERTS = 50_000
_NULL = Raw(b"null")
_NEVER = int(NEVER.timestamp())


class Posted(msgspec.Struct, gc=False):
    labels: Raw = _NULL
    annotations: Raw = _NULL
    starts_at: Raw = msgspec.field(default=_NULL, name="startsAt")
    ends_at: Raw = msgspec.field(default=_NULL, name="endsAt")
    url: Raw = msgspec.field(default=_NULL, name="generatorURL")


# Anything may stand in the array, so that one bad item does not cost the others.
_BATCH = msgspec.json.Decoder(list[Posted | list[Raw] | str | float | bool | None])
_PAIRS: msgspec.json.Decoder[dict[str, str] | None] = msgspec.json.Decoder(dict[str, str] | None)
_TIME: msgspec.json.Decoder[datetime | None] = msgspec.json.Decoder(datetime | None)
_TEXT: msgspec.json.Decoder[str | None] = msgspec.json.Decoder(str | None)


def read_batch(body: bytes) -> list[Any]:
    if len(alerts := intake.decode(body, _BATCH)) > _MAX_ALERTS:
        raise TooLarge(f"the request is over the limit of {_MAX_ALERTS:,} alerts")
    return alerts


def read_end(ends_at: Raw, now: datetime) -> tuple[int, bool]:
    """In whole seconds from 1970, and whether it has passed: that is how this protocol says "resolved"."""
    end = _time(ends_at, "endsAt")
    # Go writes the year 1 for no time.
    if end is None or end.year == 1 or end >= NEVER:
        return _NEVER, False
    return max(0, math.ceil(end.timestamp())), end <= now


def read_alert(alert: Posted, ends_at: int, resolved: bool) -> Message:
    """Too many or too long labels and annotations are cut, since a refusal would hide an outage."""
    message = alert_message(
        *_pairs(alert), _time(alert.starts_at, "startsAt"), _field(alert.url, _TEXT, "generatorURL"), resolved=resolved
    )
    assert message.evidence
    return replace(message, format="prometheus", evidence=replace(message.evidence, ends_at=moment(ends_at)))


def read_words(alert: Posted) -> tuple[str, Severity]:
    return alert_words(*_pairs(alert))


def _pairs(alert: Posted) -> tuple[dict[str, str], dict[str, str]]:
    return _field(alert.labels, _PAIRS, "labels") or {}, _field(alert.annotations, _PAIRS, "annotations") or {}


def _time(raw: Raw, name: str) -> datetime | None:
    """One with no zone is in UTC."""
    time = _field(raw, _TIME, name)
    return time.replace(tzinfo=UTC) if time and not time.tzinfo else time


def _field[T](raw: Raw, decoder: msgspec.json.Decoder[T], name: str) -> T:
    try:
        return decoder.decode(raw)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadInput(f"`{name}`: {error}") from None
