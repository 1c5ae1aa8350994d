"""What a sender asks the gateway to pass on."""

import re
import unicodedata
from datetime import datetime
from enum import StrEnum
from functools import lru_cache
from typing import Any, Literal

from protocols.files import File
from protocols.record import Record
from protocols.reminders import Reminder
from protocols.rulings import Ruling
from protocols.text import one_line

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
    def from_word(word: str) -> Severity | None:
        """In any spelling: `SEV-1`, `LOG_CRIT`, `Not classified`, `P2 (high)`. None if it is not understood."""
        return _SEVERITY_WORDS.get(word) or _spelt_otherwise(word[:100])


_RANKS = {severity: rank for rank, severity in enumerate(Severity)}

# A bare number is left out: 1 is nearly the worst in syslog, and nearly the mildest in Zabbix.
# kube-prometheus gives `none` to the alerts that are meant for no person.
_SEVERITY_WORDS = {
    word: severity
    for severity, words in {
        Severity.LOW: "low lowest info information informational debug trace none p4 p5",
        Severity.NORMAL: "normal warning warn notice average minor medium moderate default ticket p3 "
        "unknown indeterminate notclassified unclassified ok up cleared",
        Severity.HIGH: "high error err major severe failure unreachable p2",
        Severity.CRITICAL: "critical crit urgent page fatal emergency emerg panic alert disaster security down "
        "highest blocker p0 p1",
    }.items()
    for word in words.split()
}
_NUMBERING = re.compile(r"(?<![a-z])(?:severity|sev|s|priority|prio|pri|p)[\W_]*0?(\d)(?!\d)")
_FILLERS = {"log", "level", "severity", "sev", "priority", "urgency", "state"}


@lru_cache(maxsize=256)
def _spelt_otherwise(written: str) -> Severity | None:
    spelt = _NUMBERING.sub(r" p\1 ", unicodedata.normalize("NFKC", written).casefold())
    words = [word for word in re.findall(r"[^\W_]+", spelt) if word not in _FILLERS and not word.isdigit()]
    if whole := _SEVERITY_WORDS.get("".join(words)):
        return whole
    # Every word must be known, or `non-critical` would be critical and `disk low` would be low.
    levels = [_SEVERITY_WORDS.get(word) for word in words if word != "alert"]
    return max(filter(None, levels), key=_RANKS.__getitem__) if levels and all(levels) else None


def rate(*words: str | None, default: Severity = Severity.NORMAL) -> tuple[Severity, str | None]:
    """The severity that a sender's words state, and a word that was not understood and so counted as the default.

    Where the words disagree the loudest wins: a missed page costs more than a spare one.
    """
    loudest = unknown = None
    for word in words:
        if word and not word.isspace():
            if (level := Severity.from_word(word)) is None:
                level, unknown = default, one_line(word, 40)
            if loudest is None or level.rank > loudest.rank:
                loudest = level
    return loudest or default, unknown


class Evidence(Record, frozen=True):
    """With an `anomaly_id`, the message is one observation of an incident."""

    anomaly_id: str | None = None
    state: State = "open"
    observed_at: datetime | None = None
    evidence: Any = None
    started_at: datetime | None = None
    """When the condition began, if its sender says. It tells episodes apart: see policy/incidents/episodes.py."""
    ends_at: datetime | None = None
    """Its sender promises to say it again before then. Running out is no resolution."""
    ended_by: str | None = None
    """Set on a resolution that is no recovery, to words such as "its data stopped". It is not good news."""
    ended_at: datetime | None = None
    """When the episode that this resolves ended, if its sender says."""
    cause: str | None = None
    """Why it fired, from a sender that may give one episode a second start."""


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
    stored_annotations: dict[str, str | tuple[int, int]] = {}
    """Read them through `annotations`. A pair is the range of the lines of `text` that hold the value."""
    unknown_severity: str | None = None
    """A severity word that was not understood, for `diagnose` to name."""
    format: Literal["prometheus"] | None = None
    """Set on an alert from Prometheus or Alertmanager, since only those fall under imported rules."""

    @property
    def annotations(self) -> dict[str, str]:
        """What else its sender said, such as an alert's `summary` and `runbook_url`."""
        lines = self.text.split("\n") if self.stored_annotations else []
        return {
            name: value if isinstance(value, str) else "\n".join(lines[slice(*value)])
            for name, value in self.stored_annotations.items()
        }

    stated_severity: Severity | None = None
    """What its sender said, if the config overrode it: see policy/severity.py."""
    files: tuple[File, ...] = ()
    ruling: Ruling | None = None
    """What the rules said of a plain message as it was stored. An incident has its own."""
    is_test: bool = False
    """From a sender's test button, so someone is waiting for it."""

    @property
    def anomaly_id(self) -> str | None:
        return self.evidence.anomaly_id if self.evidence else None

    def expired(self, now: datetime) -> bool:
        return self.expires_at is not None and self.expires_at <= now

    def early(self, now: datetime) -> bool:
        return self.not_before is not None and self.not_before > now


class DueMessage(Message, frozen=True):
    """A message handed on by a decider, such as one whose `not_before` has come."""

    reminder: Reminder | None = None
