"""Dead-man checks: jobs that must report in on a schedule."""

from datetime import datetime
from typing import Literal

from protocols.record import Record

CHECKS = "checks"
"""The source of every check's incident."""

MAX_UNKNOWN = 50
"""How many slugs that no check has are remembered."""

Signal = Literal["success", "start", "fail", "log"]


class CheckPinged(Record, frozen=True):
    slug: str
    signal: Signal
    exit_status: int | None = None
    output: str = ""


class CheckDeadline(Record, frozen=True):
    slug: str
    listening_since: datetime | None = None
    """Before this the gateway may have missed pings."""


class CheckState(Record, frozen=True, kw_only=True):
    slug: str
    flow_id: str
    schedule: str
    """A mark of the settings that it was armed with."""
    expected_at: datetime | None
    started_at: datetime | None = None
    """Of a run that has not finished."""
    succeeded_at: datetime | None = None
    late_at: datetime | None = None
    down: bool = False
    excuses: int = 0
    """Runs in a row whose ping may have come during a short gap in the gateway's listening."""


class CheckRemoved(Record, frozen=True):
    slug: str


class UnknownCheck(Record, frozen=True):
    """Someone with a token called the URL of a check that is not declared."""

    slug: str
