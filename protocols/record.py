"""The base of everything that is stored or sent as JSON."""

from datetime import UTC, datetime

import msgspec

GATEWAY = "hushgate"
"""The source of the gateway's own events, and of messages that mix several sources."""


class Record(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """Immutable and acyclic, so the garbage collector need not track it."""


class Report(msgspec.Struct, frozen=True, rename="camel"):
    """Read by other people's programs, so every field is always present."""


def moment(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)
