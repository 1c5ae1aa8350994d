"""An aggregate is a deadline with inputs attached, and its `reason` says what it is for.

Most are one outgoing message: the inputs in it, and when it goes. A few are only timers, and are never sent. The two
tables below say how each reason behaves, so that other code asks for a trait and compares no names.
"""

from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec import field
from msgspec.structs import replace

from protocols.record import Lane, Record


class Traits(NamedTuple):
    timer: bool = False
    lane: Lane = "agent"
    """Who decides its deadline."""
    cancellable: bool = False
    """The owner may cancel it. Others hold what was accepted as due now, which must arrive."""
    waiting: bool = True
    """While it is open, its members count as held for later."""
    sent_while_open: bool = False
    """Its deadline ends its life, and sends nothing."""
    lasting: bool = False
    """It outlasts a failure of the agent, so fallback does not mark it as raw."""
    regroups: bool = True
    """Its members may be moved into another message: a catch-up, or a hold."""
    speaks_for_members: bool = True
    """The pipeline is asked about each member, and not about the message."""
    hushed: bool = True
    """The pipeline may hold it or take its sound."""
    by_stage: bool = False
    """A stage holds it for a cause that may end early."""
    gathers: bool = False
    """The burst gate holds it."""
    single: bool = False
    """It shows one input."""
    takes_replies: bool = True
    """A reply to it goes to its senders."""
    gate_at_release: bool = False
    """Its members meet the burst gate only when it is due."""
    takes_riders: bool = False
    """What the daily budget holds goes out with it."""
    shown_to_model: bool = True
    """A briefing may list it among the recent pings."""
    dated: bool = False
    """Its deadline is a date and not a wait, so it stays when the clock is set back."""
    heading: str = "{source}"

    @property
    def held(self) -> bool:
        """It is a message that goes out at its deadline."""
        return not self.timer and not self.sent_while_open


_TIMER = Traits(timer=True, regroups=False, speaks_for_members=False)
TIMERS = {
    "not-before": _TIMER._replace(cancellable=True, lasting=True, dated=True),  # Hands its message on at its time.
    "drill": _TIMER._replace(cancellable=True),  # Keeps the time of the next drill.
    "batch": _TIMER._replace(lane="triage", waiting=False),  # Channel messages that triage will sort together.
    "nudge": _TIMER._replace(lane="triage", waiting=False),  # Mentions that may go unanswered.
    "follow-up": _TIMER._replace(waiting=False, lasting=True),  # Criticals that may go unacknowledged.
}
_OPEN_MESSAGE = Traits(waiting=False, sent_while_open=True, regroups=False, single=True)
MESSAGES = {
    "direct": Traits(single=True),
    "ask": _OPEN_MESSAGE._replace(shown_to_model=False, dated=True),
    "progress": _OPEN_MESSAGE._replace(lasting=True, hushed=False),
    "reply": Traits(regroups=False, hushed=False, takes_replies=False),
    "digest": Traits(
        lasting=True, regroups=False, speaks_for_members=False, takes_replies=False, shown_to_model=False, dated=True
    ),
    "group": Traits(gate_at_release=True),  # What the model holds together.
    "burst": Traits(gathers=True, takes_riders=True),
    "storm": Traits(gathers=True, heading="Several sources at once", takes_riders=True),
    "catch-up": Traits(shown_to_model=False),
    "together": Traits(takes_riders=True),  # What came in one request.
    "budget": Traits(heading="Gathered"),
    "reminder": Traits(heading="Reminder"),
    "escalation": Traits(heading="Escalated"),
    "quiet-hours": Traits(by_stage=True, heading="During quiet hours"),
    "silenced": Traits(by_stage=True, heading="After a silence", gate_at_release=True),
    "muted": Traits(by_stage=True, heading="{source}, while muted"),
}
TRAITS = TIMERS | MESSAGES
_HOLD = Traits(by_stage=True, heading="Held until now")
"""Any other reason is a stage of policy/pipeline.py, so a new stage needs no row."""

EVERY_SOURCE = ""
"""The name under which a mute, or the memory of storms, covers all sources."""
ANSWERED, EXPIRED, WITHDRAWN = "✅ Answered", "⌛ Expired", "⌛ Withdrawn"

# An aggregate is rendered in memory and attached as one file, so past these a successor takes over.
MAX_MEMBERS = 50_000
MAX_CHARACTERS = 8_000_000
EVIDENCE_READ = 5400
"""The most that is read of one message's evidence, so the most that it counts for."""

GAP_SECONDS = 300
"""Whatever has waited longer than this belongs in a catch-up message."""

LATEST_DIGEST = 0
"""Stands for an aggregate id where the writer cannot know which digest is the newest."""


class Aggregate(Record, frozen=True, kw_only=True):
    id: int
    """The sequence of the event that opened it."""
    reason: str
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
    """What is read of its plain messages to build it."""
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
    news: str | None = None
    """What is unusual, in a line that leads the message."""
    note: str | None = None
    """A line that ends the message."""
    followers: int = 0
    """Its newest members, which joined by an edit after it was queued."""
    steps_taken: int = 0
    """For a follow-up."""

    @property
    def traits(self) -> Traits:
        return TRAITS.get(self.reason, _HOLD)

    def part(self, size: int) -> Aggregate:
        """With only so many of its members, and their share of its characters."""
        whole = max(self.size, size, 1)
        characters, shown = self.characters * size // whole, self.incident_characters * size // whole
        return replace(self, size=size, characters=characters, incident_characters=shown, words=None)

    @property
    def full(self) -> bool:
        return self.size >= MAX_MEMBERS or self.characters + self.incident_characters >= MAX_CHARACTERS

    def reached(self, *, brought_forward: bool = False) -> AggregateDeadline:
        """Its deadline, as an input for the decider that holds it."""
        return AggregateDeadline(self.id, brought_forward, self.traits.lane)


class AggregateDeadline(Record, frozen=True):
    aggregate: int
    brought_forward: bool = False
    lane: Lane = "agent"


class HeldBack(Record, frozen=True):
    """These members may not ping by the time their message is sent. Its sequence is the id of their new aggregate."""

    delivery: int
    members: tuple[int, ...]
    aggregate: Aggregate
    why: str


class AggregateCancel(Record, frozen=True):
    aggregate: int


class Allowance(Record, frozen=True):
    pings: tuple[datetime, ...] = ()
    """The newest few, oldest first."""
    gathered: int = 0
    """Gathered messages so far in this burst or storm."""
    likenesses: tuple[int, ...] = ()
    """The sorts of critical that its pings have told of."""
    senders: dict[str, datetime] = {}
    """For a storm: the newest few, and when each sent."""

    @property
    def last_at(self) -> datetime:
        return max((*self.pings, *self.senders.values()))


class LastMessage(Record, frozen=True):
    fingerprint: str
    sequence: int
    first_at: datetime
    last_at: datetime
    renewals: int = 0
    """How often this run of repeats has pinged again."""


class Activity(Record, frozen=True):
    """What the daily budget and surges know of a source."""

    since: datetime | None = None
    """Its first notice."""
    pings: tuple[datetime, ...] = ()
    opened: tuple[datetime, ...] = ()
    """When its last few new conditions came."""
    crowded_at: datetime | None = None
    """When it last opened many in a minute."""
    surges: tuple[datetime, ...] = ()
    news: str | None = None
    """What is unusual about the last surge, until a ping has said it."""


class Lead(Record, frozen=True):
    """The worst incident in a recent ping about a host."""

    aggregate: int
    incident: tuple[str, str]
    rank: int
    """Of its severity."""
    at: datetime


_MAX_ALLOWANCES = 32


class SourceMemory(Record, frozen=True):
    """All that deciders remember about a source."""

    ordinary: Allowance = Allowance()
    critical: Allowance = Allowance()
    last: LastMessage | None = None
    others: dict[str, Allowance] = {}
    """Further allowances by name, such as one for each topic. The most recently used comes last."""
    questions: tuple[int, ...] = ()
    """Those sent in the past hour or so."""
    activity: Activity = Activity()
    leads: dict[str, Lead] = {}
    """Only in the memory of all sources together."""

    def allowance(self, name: str) -> Allowance:
        return getattr(self, name) if name in ("ordinary", "critical") else self.others.get(name, Allowance())

    def with_allowance(self, name: str, allowance: Allowance) -> SourceMemory:
        if name in ("ordinary", "critical"):
            return replace(self, **{name: allowance})
        # Senders choose their topics, and every receipt carries this memory, so it is kept small.
        since = allowance.last_at - timedelta(hours=2)
        kept = [(other, each) for other, each in self.others.items() if other != name and each.last_at > since]
        return replace(self, others=dict([*kept, (name, allowance)][-_MAX_ALLOWANCES:]))
