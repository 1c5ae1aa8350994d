"""The base of everything that is stored or sent as JSON."""

from datetime import UTC, datetime
from typing import Literal

import msgspec

Lane = Literal["latch", "triage", "agent", "router", "bridge", "checks"]
"""Who decides an input."""

GATEWAY = "hushgate"
"""The source of the gateway's own events, and of messages that mix several sources."""


class Record(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """Immutable and acyclic, so the garbage collector need not track it."""


class Repeatable(Record, frozen=True):
    """A second one with the same id, from the same source, is a repeat and is not appended."""

    def repeat_id(self) -> str | None:
        raise TypeError(f"{type(self).__name__} must say what its id is")


class Report(msgspec.Struct, frozen=True, rename="camel"):
    """Read by other people's programs, so every field is always present."""


def moment(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)
