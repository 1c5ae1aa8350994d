"""What became of a message, and the one sentence that says so.

stream/reports/verdicts.py finds the facts, as a `Fate`. Causes are noun phrases, such as "quiet hours", so that they
read true both while a message waits and long after.
"""

from datetime import UTC, datetime
from typing import Literal, NamedTuple

from protocols.deliveries import Fault
from protocols.record import Report
from protocols.text import as_time

Outcome = Literal["told", "edited", "digest", "set-aside", "waiting", "failing", "not-told"]
"""
told       a platform took a message that shows it
edited     a message that had been sent was changed to show it
digest     a digest that was sent has it
set-aside  only a short form could be sent
waiting    it may yet be told
failing    it is due, and its platform does not work, or no phone has fetched it
not-told   nothing will be sent for it
"""

_PLATFORMS = {"console": "the console", "push": "Web Push", "ntfy": "ntfy"}
_FAULTS: dict[Fault, str] = {
    "unreachable": "a failure to reach {}",
    "unknown": "an error or a timeout at {}",
    "throttled": "the rate limit of {}",
    "blocked": "a token or a chat that {} refuses",
    "rejected": "a refusal of this message by {}",
}


class Verdict(Report, frozen=True):
    outcome: Outcome
    sentence: str
    at: datetime | None
    """When it was told, edited in or sent in a digest."""
    platform: str | None
    silent: bool
    """It was told without sound."""
    cause: str | None
    """What delays it, delayed it or kept it quiet."""
    until: datetime | None

    @property
    def label(self) -> str:
        """A word or two, for a tag."""
        return "In the digest" if self.outcome == "digest" else self.outcome.replace("-", " ").capitalize()


class Fate(NamedTuple):
    outcome: Outcome
    at: datetime | None = None
    platform: str | None = None
    silent: bool = False
    cause: str | None = None
    until: datetime | None = None
    may_last: bool = False
    """`until` is only the earliest that the cause can end."""
    remark: str | None = None
    """A clause that ends the sentence."""
    in_doubt: bool = False
    """An attempt was never confirmed, and may have arrived."""
    as_of: int = 0
    """What was sent shows all that had been decided by this sequence."""

    def verdict(self, now: datetime) -> Verdict:
        """`now` is in the reader's time zone."""
        return Verdict(self.outcome, f"{self.words(now)}.", self.at, self.platform, self.silent, self.cause, self.until)

    def for_sender(self, now: datetime) -> Verdict:
        """Without causes, platforms or the owner's time zone, which can tell of other sources or of the owner."""
        bare = Fate("waiting") if self.outcome == "failing" else Fate(self.outcome, self.at)
        return bare.verdict(now.astimezone(UTC))

    def words(self, now: datetime) -> str:
        place = self.place(now)
        until = f"{'at least ' * self.may_last}until {as_time(self.until, now)}" if self.until else None
        because = self.cause and f"because of {self.cause}"
        delayed = self.cause and f"delayed by {self.cause}"
        parts: tuple[str | None, ...]
        match self.outcome:
            case "told":
                parts = f"Told{place}", "without sound" * self.silent, delayed
            case "edited":
                parts = f"Shown as an edit{place}", "with no ping", because, until
            case "digest":
                parts = f"In the digest sent{place}", because
            case "set-aside":
                parts = f"Set aside, and told only in a short form{place}", delayed
            case "failing" if self.at:
                parts = f"Left{place}", "but no phone fetched it"
            case "waiting" | "failing":
                parts = "Not told yet", because, until
            case "not-told":
                parts = "Not told", because, until
        said = [part for part in parts if part]
        remark = f"{';' if len(said) > 1 or place else ':'} {self.remark}" if self.remark else ""
        doubt = ", though an unconfirmed attempt may have arrived" * (self.in_doubt and self.outcome == "not-told")
        return ", ".join(said) + remark + doubt

    def place(self, now: datetime) -> str:
        """Such as " at 07:00 on Telegram"."""
        when = f" at {as_time(self.at, now)}" if self.at else ""
        return when + (f" on {platform_name(self.platform)}" if self.at and self.platform else "")


def platform_name(platform: str) -> str:
    return _PLATFORMS.get(platform, platform.capitalize())


def fault_cause(fault: Fault, platform: str) -> str:
    return _FAULTS[fault].format(platform_name(platform))
