"""An incident's state, and the events that move it."""

from datetime import date, datetime
from typing import Literal

from msgspec.structs import replace

from protocols.messages import Message, Severity
from protocols.record import Record

Status = Literal["open", "resolved", "stale", "all-good"]
Slot = Literal["open", "change", "resolution", "reserve", "reminder", "waited"]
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


class Incident(Record, frozen=True, kw_only=True):
    source: str
    anomaly_id: str
    flow_id: str
    aggregate_id: int
    """The observation that opened this episode. A reopening is a successor, which `follows` it."""
    follows: int | None = None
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
    watch: Expiry | None = None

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
    anchor: int | None = None
    """The aggregate that first named it. Later pings reply to that message."""
    newest: int | None = None

    # What the owner is owed.
    notice: Slot | None = None
    """Set while a ping is on its way."""
    notice_severity: Severity | None = None
    reopening: bool = False
    """Open again, and not yet for long enough to earn a ping."""
    changed: bool = False
    """Its sender reported a change that no ping has covered."""
    overdue_at: datetime | None = None
    """When to try again a ping that the day's cap refused."""
    acknowledged: bool = False
    snoozed_until: datetime | None = None
    check_at: datetime | None = None

    @property
    def key(self) -> Key:
        return self.source, self.anomaly_id

    @property
    def displayed(self) -> DisplayedState:
        return DisplayedState(self.status, self.severity, self.evidence_hash, self.aggregate_id)

    def worded(self, firing: Message) -> Message:
        """Its newest words, given the message that `firing` names."""
        return replace(firing, text=self.reading) if self.reading else firing

    @property
    def at_rest(self) -> bool:
        """Its newest observation, said again, would move only its count, last-seen time, end and reading."""
        lapsed = self.watch and self.watch.lapsed_at
        # A repeat looks for a slot again, so it can change a ping that was refused or that follows an earlier one.
        seeks_slot = self.overdue_at or (self.notice and self.told)
        return self.status == "open" and not lapsed and not seeks_slot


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


class Pinged(Record, frozen=True):
    """A platform took a message that said this about an incident."""

    anomaly_id: str
    ticket: int
    slot: Slot
    said: DisplayedState
    aggregate: int


class IncidentDeadline(Record, frozen=True):
    anomaly_id: str


class IncidentAction(Record, frozen=True):
    anomaly_id: str
    action: Literal["ack", "snooze", "close"]
    seconds: float = 3600
