"""What the API and the commands report."""

from datetime import datetime
from typing import Any, Literal

from protocols.deliveries import Fault
from protocols.incidents import Status as IncidentStatus
from protocols.messages import Severity
from protocols.record import Report

MAX_DIAGNOSIS_HOURS = 24 * 366
ActorStatus = Literal["starting", "running", "wedged", "restarting", "stopped"]


class ActorReport(Report, frozen=True):
    name: str
    status: ActorStatus
    generation: int
    restarts: int
    last_error: str | None
    crashed_at: list[datetime]
    """The last few times."""
    mailbox: int
    busy_seconds: float
    state: dict[str, Any]
    stack: list[str]
    """Where it is, innermost call last. Empty while it waits for work."""
    children: list[ActorReport]

    def walk(self) -> list[ActorReport]:
        return [self, *(actor for child in self.children for actor in child.walk())]


class Problem(Report, frozen=True):
    what: str
    serious: bool = False
    """The gateway cannot accept or cannot deliver."""
    fault: Fault | None = None
    """How a platform fails, if that is the problem."""


class ShadowPing(Report, frozen=True):
    at: datetime
    flow_id: str
    text: str


class Counts(Report, frozen=True):
    head: int
    cursor: int
    undecided: int
    oldest_undecided_at: datetime | None
    open_incidents: int
    held: int
    queued: dict[str, int]
    refused: int
    pings_last_day: int
    would_ping_last_day: int
    """For what the bridge only observes."""
    would_send: list[ShadowPing]
    """The newest few."""


class Judgment(Report, frozen=True):
    judge: Literal["rules", "model", "fallback"]
    """Who takes the next ordinary message."""
    model: str | None
    heartbeat: bool
    tokens_today: int


class Status(Report, frozen=True):
    healthy: bool
    problems: list[Problem]
    pid: int
    url: str
    started_at: datetime
    deliver_to: tuple[str, ...]
    agent: Judgment
    counts: Counts
    standby: str | None = None
    """Why this host accepts and sends nothing. None: it is the owner."""


class Finding(Report, frozen=True):
    code: str
    what: str
    fix: str
    mended: bool = False
    """It went wrong in the period, and is over. It leaves `ok` true."""


class Diagnosis(Report, frozen=True):
    ok: bool
    running: bool
    """False: the gateway did not answer, so this is only what its store shows."""
    hours: int
    inputs: int
    pings: int
    tokens: int
    findings: list[Finding]


class OpenIncident(Report, frozen=True):
    source: str
    anomaly_id: str
    state: IncidentStatus
    severity: Severity
    text: str
    first_observed_at: datetime
    last_observed_at: datetime
    repeat_count: int
    acknowledged: bool
    snoozed_until: datetime | None
    last_pinged_at: datetime | None
    flow_id: str
    labels: dict[str, str] = {}


class Scheduled(Report, frozen=True):
    id: int
    due_at: datetime
    reason: str
    source: str
    messages: int
    flow_id: str


class Audit(Report, frozen=True):
    ok: bool
    events: int
    inputs: int
    deliveries: int
    pending: int
    problems: list[str]


class ReplayedMessage(Report, frozen=True):
    at: datetime
    ping: bool
    text: str
    anomaly_ids: list[str]


class Replay(Report, frozen=True):
    inputs: int
    pings: int
    days: float
    messages: list[ReplayedMessage]
