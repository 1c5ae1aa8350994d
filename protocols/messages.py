"""What a sender asks the gateway to pass on."""

from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

from protocols.record import Record

Kind = Literal["alert", "ask", "receipt", "digest", "progress"]
State = Literal["open", "changed", "resolved"]


class Severity(StrEnum):
    LOW = "low"
    NORMAL = "normal"
    HIGH = "high"
    CRITICAL = "critical"

    @property
    def rank(self) -> int:
        return _RANKS[self]

    @staticmethod
    def from_word(word: str) -> Severity:
        return SEVERITY_WORDS.get(word.strip().lower(), Severity.NORMAL)


_RANKS = {severity: rank for rank, severity in enumerate(Severity)}

SEVERITY_WORDS = {
    word: severity
    for severity, words in {
        Severity.LOW: "low info informational debug",
        Severity.NORMAL: "normal warning warn",
        Severity.HIGH: "high error err",
        Severity.CRITICAL: "critical crit urgent page fatal emergency emerg",
    }.items()
    for word in words.split()
}


class Evidence(Record, frozen=True):
    """With an `anomaly_id`, the message is one observation of an incident."""

    anomaly_id: str | None = None
    state: State = "open"
    observed_at: datetime | None = None
    evidence: Any = None
    started_at: datetime | None = None
    """When the condition began, if its sender says. It orders nothing: an alert may fire again with its old start."""
    ends_at: datetime | None = None
    """Its sender promises to say it again before then. Running out is no resolution."""


class Message(Record, frozen=True):
    text: str
    id: str | None = None
    title: str | None = None
    url: str | None = None
    severity: Severity = Severity.NORMAL
    kind: Kind = "alert"
    topic: str | None = None
    choices: tuple[str, ...] = ()
    expires_at: datetime | None = None
    not_before: datetime | None = None
    evidence: Evidence | None = None
    labels: dict[str, str] = {}
    """Its sender's labels, such as `alertname`, `instance` or ntfy's `topic`."""

    @property
    def anomaly_id(self) -> str | None:
        return self.evidence.anomaly_id if self.evidence else None

    def expired(self, now: datetime) -> bool:
        return self.expires_at is not None and self.expires_at <= now

    def early(self, now: datetime) -> bool:
        return self.not_before is not None and self.not_before > now


class DueMessage(Message, frozen=True):
    """A message handed on by a decider, such as one whose `not_before` has come."""
