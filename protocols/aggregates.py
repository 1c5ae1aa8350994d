"""An aggregate is one outgoing message: the inputs in it, and when it goes."""

from datetime import datetime
from typing import Literal

from msgspec import field

from protocols.record import Lane, Record

Reason = Literal[
    "direct", "ask", "reply", "progress",
    "burst", "quiet-hours", "muted", "not-before", "digest", "catch-up", "group", "drill",
    "batch", "nudge",
]  # fmt: skip
"""A group is what the model holds together. A drill has no members: it only keeps the time of the next.

A batch and a nudge are triage's, and are never sent themselves: what they come to is handed to the agent.
"""

# An aggregate is rendered in memory and attached as one file, so past these a successor takes over.
MAX_MEMBERS = 50_000
MAX_CHARACTERS = 8_000_000

GAP_SECONDS = 300
"""Whatever has waited longer than this belongs in a catch-up message."""

LATEST_DIGEST = 0
"""Stands for an aggregate id where the writer cannot know which digest is the newest."""


class Aggregate(Record, frozen=True, kw_only=True):
    id: int
    """The sequence of the event that opened it."""
    reason: Reason
    source: str
    flow_id: str
    opened_at: datetime
    deadline: datetime
    key: str | None = None
    """Later inputs with this key join it while it is open."""
    closed_at: datetime | None = None
    critical: bool = False
    high: bool = False
    """It has a `high` member, or answers the owner."""
    platforms: tuple[str, ...] = ()
    """Empty means `deliver_to`."""
    size: int = 0
    characters: int = 0
    """All that is stored of its plain messages, evidence included."""
    incident_characters: int = 0
    """The same for the reports whose words its incidents show."""
    everywhere: bool = False
    """It goes to all of its platforms at once."""
    raw: bool = False
    """Fallback handled it, so it goes in its senders' words behind a warning."""
    private: bool = False
    """It holds text that no model may see."""
    words: str | None = None
    """The model's account of its members."""
    life_ends_at: datetime | None = None
    """The model may move the deadline no further."""
    notices_due_by: datetime | None = None
    outcome: str | None = None
    """For an ask, which is open until it is answered: how it ended, in words for its message."""
    dropped: dict[str, int] = field(default_factory=dict)
    """For a digest: what the model dropped, by source."""

    @property
    def cancellable(self) -> bool:
        """What else is held was accepted as due now, and must arrive."""
        return self.reason in ("not-before", "drill")

    @property
    def full(self) -> bool:
        return self.size >= MAX_MEMBERS or self.characters + self.incident_characters >= MAX_CHARACTERS

    def reached(self, *, brought_forward: bool = False) -> AggregateDeadline:
        """Its deadline, as an input for the decider that holds it."""
        return AggregateDeadline(self.id, brought_forward, "triage" if self.reason in ("batch", "nudge") else "agent")


class AggregateDeadline(Record, frozen=True):
    aggregate: int
    brought_forward: bool = False
    lane: Lane = "agent"


class AggregateCancel(Record, frozen=True):
    aggregate: int


class Allowance(Record, frozen=True):
    pings: tuple[datetime, ...] = ()
    """The newest few, oldest first."""
    gathered: int = 0
    """Gathered messages so far in this storm."""


class LastMessage(Record, frozen=True):
    fingerprint: str
    sequence: int
    first_at: datetime
    last_at: datetime


class SourceMemory(Record, frozen=True):
    """All that deciders remember about a source."""

    ordinary: Allowance = Allowance()
    critical: Allowance = Allowance()
    last: LastMessage | None = None
