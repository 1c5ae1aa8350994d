"""An incident's state, and the events that move it. The rules are in policy/incidents."""

from datetime import date, datetime
from typing import Literal

from msgspec.structs import replace

from protocols.messages import Message, Severity
from protocols.record import Record
from protocols.reminders import Reminder
from protocols.rulings import Held, Role, Ruling

Status = Literal["open", "resolved", "stale", "all-good", "expected"]
Slot = Literal["open", "change", "resolution", "reserve", "reminder", "waited", "recovery", "escalation", "folded"]
"""What pays for a message. The first three are the daily cap, and "reserve" is a fourth that only format 1 had.

Outside the cap: a "reminder" or "escalation" of a critical, a ping that an outage "waited" for, a silent "recovery",
and an opening that was "folded" into another's message.
"""
_FLAPPING = 4
Key = tuple[str, str]
"""(source, anomaly id)"""


class DisplayedState(Record, frozen=True):
    """What a message says about an incident."""

    status: Status
    severity: Severity
    evidence_hash: str
    aggregate_id: int


class Expiry(Record, frozen=True):
    """Kept for an incident whose sender repeats it for as long as it fires."""

    flow_id: str
    """Of the newest observation, which resends name."""
    ends_at: datetime
    lapsed_at: datetime | None = None
    """When it ran out with no resend. From then on its true state is unknown."""


class Spell(Record, frozen=True):
    """A stretch of an outage at this severity or a worse one."""

    severity: Severity
    since: datetime
    left_at: datetime | None = None
    heard: bool = False


class Folded(Record, frozen=True):
    """It was shown in an edit of another incident's message, and its own ping is put off: see policy/causes.py."""

    lead: Key
    severity: Severity
    ping_at: datetime


class Rate(Record, frozen=True):
    """Reports a minute: see policy/incidents/rates.py."""

    minute: datetime
    count: int
    settled_at: datetime
    recent: int = 0
    """The busiest minute since `settled_at`."""
    peak: float = 0
    """The busiest before then."""
    known: bool = False
    """It has enough history to be compared with."""


class Outage(Record, frozen=True):
    """Runs of an incident with only flickers between them: see policy/incidents/outages.py."""

    first_id: int
    """The `aggregate_id` of its first run."""
    spells: tuple[Spell, ...]
    runs: int = 1
    seconds_down: int = 0
    """In the runs that have ended."""
    pinged: bool = False
    waited: bool = False
    reminders: int | None = None
    """How many have followed its first ping as a critical."""
    remind_at: datetime | None = None
    folded: Folded | None = None
    also_in: tuple[int, ...] = ()
    """The last few messages that show it, besides its incident's first and newest."""

    @property
    def heard(self) -> bool:
        return any(spell.heard for spell in self.spells)


class Unheard(Record, frozen=True):
    """Outages that made no ping, and ended from `first_at` to `last_at`."""

    first_at: datetime
    last_at: datetime
    runs: int
    seconds_down: int

    def __add__(self, later: Unheard) -> Unheard:
        return Unheard(self.first_at, later.last_at, self.runs + later.runs, self.seconds_down + later.seconds_down)


class Episode(Record, frozen=True):
    """The starts that its sender gave, by the sender's clock."""

    start: datetime
    latest_start: datetime
    cause: str | None = None


class Pulse(Record, frozen=True):
    """Kept for an alert that must keep firing."""

    gaps: tuple[int, ...] = ()
    """Seconds between its last few repeats."""
    stopped: bool = False


class Incident(Record, frozen=True, kw_only=True):
    source: str
    anomaly_id: str
    flow_id: str
    aggregate_id: int
    """The observation that opened this run. A reopening is a successor, which `follows` it."""
    follows: int | None = None
    last_closed_at: datetime | None = None
    """When the run that it follows ended."""
    status: Status
    severity: Severity
    evidence_hash: str
    repeat_count: int = 0
    first_observed_at: datetime
    last_observed_at: datetime
    # From here on, times are by the gateway's clock.
    opened_at: datetime
    seen_at: datetime
    closed_at: datetime | None = None
    aliases: tuple[str, ...] = ()
    """The names of the alerts that took its first one's place: see policy/incidents/succession.py."""
    watch: Expiry | None = None
    episode: Episode | None = None
    missed: tuple[datetime, datetime] | None = None
    """The start, and the first end given, of an episode that was never seen firing."""
    pulse: Pulse | None = None
    outage: Outage | None = None
    """The present one, or the last."""
    flickering: bool = False
    """Resolved, but too lately for the outage to count as over."""
    flaps: int = 0
    """Reopenings in a row, each within an hour of the opening before."""
    unheard: tuple[Unheard, ...] = ()
    """Earlier outages, in a tally for each of the last few digests."""
    late_since: datetime | None = None
    """Since when bad news has been ignored for being older than the last observation."""
    rate: Rate | None = None
    leap: int = 0
    """Reports in a minute, if that is far past its history and no ping has said so."""
    rose_in: int = 0
    """The input at which its severity last rose."""

    # Sequences of the observations whose words a message shows.
    firing: int
    closing: int | None = None
    reading: str | None = None
    """The text of a resend since, in place of that of `firing`."""

    # What the owner has heard.
    told: DisplayedState | None = None
    told_at: datetime | None = None
    pings: int = 0
    day: date | None = None
    slots_spent: tuple[Slot, ...] = ()
    waits: tuple[Severity, ...] = ()
    """The severities of the day's pings that were earned by waiting."""
    called_flapping_in: int | None = None
    anchor: int | None = None
    """The aggregate that first named it. Later pings reply to that message."""
    newest: int | None = None

    # What the owner is owed.
    notice: Slot | None = None
    """Set while a ping is on its way."""
    notice_severity: Severity | None = None
    notice_at: datetime | None = None
    """When that ping was first asked for."""
    ask_again_at: datetime | None = None
    reopening: bool = False
    """Open again, and no ping has said so yet."""
    changed: bool = False
    """Its sender reported a change that no ping has covered."""
    overdue_at: datetime | None = None
    """Only format 1 set this, for a ping that the cap refused."""
    acknowledged: bool = False
    snoozed_until: datetime | None = None
    check_at: datetime | None = None

    # What the owner's rules make of it, or made of it when it closed.
    ruling: Ruling | None = None
    held: Held | None = None
    inhibitor: Key | None = None
    roles: tuple[Role, ...] | None = None
    """None if it has never had any, which spares the index a look."""
    unvouched: bool = False
    """Its sender gave no end and has not repeated it for a day."""

    @property
    def live_roles(self) -> tuple[Role, ...]:
        """It inhibits only for as long as its sender vouches for it."""
        if not self.roles or self.status != "open":
            return ()
        if self.unvouched or (self.watch and self.watch.lapsed_at):
            return tuple((group, "target") for group, side in self.roles if side != "inhibitor")
        return self.roles

    @property
    def key(self) -> Key:
        return self.source, self.anomaly_id

    @property
    def folded(self) -> Folded | None:
        return self.outage.folded if self.outage else None

    @property
    def shown_in(self) -> list[int]:
        """The messages that are kept up to date."""
        others = self.outage.also_in if self.outage else ()
        return sorted({id_ for id_ in (self.anchor, self.newest, *others) if id_})

    @property
    def worsened_in(self) -> int:
        """A message that has not read this far into the stream shows it as milder than it is."""
        return max(self.rose_in, self.outage.first_id if self.outage else 0)

    @property
    def ongoing(self) -> bool:
        return self.status == "open" or self.flickering

    @property
    def between_runs(self) -> bool:
        """Up at this moment, but a message that called it resolved would mislead."""
        return self.flickering and (self.notice == "waited" or (self.outage is not None and self.outage.runs > 1))

    @property
    def flapping(self) -> bool:
        return self.flaps >= _FLAPPING

    @property
    def displayed(self) -> DisplayedState:
        status = "open" if self.between_runs else self.status
        return DisplayedState(status, self.severity, self.evidence_hash, self.aggregate_id)

    @property
    def unheard_now(self) -> Unheard | None:
        """Its last outage, if that has ended with no ping."""
        outage, at = self.outage, self.closed_at
        return Unheard(at, at, outage.runs, outage.seconds_down) if outage and at and not outage.pinged else None

    def upgraded(self) -> Incident:
        """Format 1 kept no outage, so it is worked out from what the owner was last told."""
        if self.outage or self.status not in ("open", "resolved"):
            return self
        told = self.told if self.told and self.told.aggregate_id == self.aggregate_id else None
        heard = told is not None and told.severity.rank >= self.severity.rank
        down = round(((self.closed_at or self.opened_at) - self.opened_at).total_seconds())
        spell = Spell(self.severity, self.opened_at, self.closed_at, heard)
        outage = Outage(self.aggregate_id, (spell,), seconds_down=down, pinged=told is not None)
        return replace(self, outage=outage, reopening=self.status == "open" and bool(self.told) and not told)

    def worded(self, firing: Message) -> Message:
        """Its newest words, given the message that `firing` names."""
        return replace(firing, text=self.reading) if self.reading else firing

    @property
    def at_rest(self) -> bool:
        """Its newest observation, said again, would move only its count, last-seen time, end and reading."""
        lapsed = self.watch and self.watch.lapsed_at
        # A repeat looks for a slot again, so it can change a ping that was refused or that follows an earlier one.
        seeks_slot = self.overdue_at or (self.notice and self.told)
        return self.status == "open" and not (lapsed or seeks_slot or self.unvouched)


class Notice(Record, frozen=True):
    """The owner should hear about an incident. It holds no words: they are chosen when it is sent."""

    anomaly_id: str
    severity: Severity
    status: Status
    slot: Slot
    ticket: int
    """Which of the incident's pings this would be. Notices that share a ticket ping once."""
    since: datetime
    silent: bool = False
    """Told without sound: the recovery from an outage that came past the daily cap."""
    reminder: Reminder | None = None
    leap: int = 0


class Pinged(Record, frozen=True):
    """A platform took a message that said this about an incident."""

    anomaly_id: str
    ticket: int
    slot: Slot
    said: DisplayedState
    aggregate: int
    flapping: bool = False
    """The message called it flapping."""
    edited_in: bool = False
    """It was no new message, but an edit of one about the same host."""
    folded: Folded | None = None


class IncidentDeadline(Record, frozen=True):
    anomaly_id: str
    listening_since: datetime | None = None
    """Before this the gateway may have missed observations."""
    lead_recovered_at: datetime | None = None
    """Set when the incident into whose message it was folded has ended."""


class IncidentAction(Record, frozen=True):
    anomaly_id: str
    action: Literal["ack", "snooze", "close"]
    seconds: float = 3600
    seen: int | None = None
    """How far into the stream the message that the owner acted on had read."""
