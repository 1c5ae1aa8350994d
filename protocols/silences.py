"""A silence: matchers, a start and an end. What it holds back is in policy/silences.py.

Each change is one event that carries the whole silence. Its times are dates, so they stay when the clock is set back.
"""

from datetime import UTC, datetime
from typing import Literal, Self

from msgspec.structs import replace

from protocols.matchers import ApiMatcher, Matchers
from protocols.record import Record, Report
from protocols.times import FOR_GOOD

HOST_LABEL = "__host__"
"""Only silences see it: the host that a message is about, whichever label names it."""

SilenceState = Literal["active", "pending", "expired"]


class Silence(Record, frozen=True):
    id: str
    matchers: Matchers
    starts_at: datetime
    ends_at: datetime
    updated_at: datetime
    created_by: str = ""
    comment: str = ""
    annotations: dict[str, str] = {}
    regex_size: int = 0
    """In RE2's instructions, which count towards a limit."""
    was_ending: datetime | None = None
    """Its end before this change, by which what it holds is found."""
    ended_by_hand: bool = False
    """So a clock that is set back cannot revive it."""

    @property
    def short_id(self) -> str:
        return self.id[:8]

    @property
    def for_good(self) -> bool:
        return self.ends_at >= FOR_GOOD

    def state(self, now: datetime) -> SilenceState:
        if self.ended_by_hand or self.ends_at <= now:
            return "expired"
        return "pending" if now < self.starts_at else "active"

    def expired(self, now: datetime) -> Silence:
        now = to_millisecond(now)
        ended = replace(self, ends_at=now, updated_at=now, was_ending=self.ends_at, ended_by_hand=True)
        return replace(ended, starts_at=min(self.starts_at, now))


def to_millisecond(at: datetime) -> datetime:
    """As precise as Alertmanager's clients are. A time with no zone is in UTC."""
    return at.replace(microsecond=at.microsecond // 1000 * 1000, tzinfo=at.tzinfo or UTC).astimezone(UTC)


class PostedSilence(Report, frozen=True):
    """The JSON of Alertmanager's API."""

    matchers: list[ApiMatcher]
    starts_at: datetime
    ends_at: datetime
    created_by: str
    comment: str
    id: str | None = None
    annotations: dict[str, str] | None = None


class ListedSilence(PostedSilence, frozen=True, kw_only=True):
    updated_at: datetime
    status: dict[str, SilenceState]

    @classmethod
    def of(cls, silence: Silence, now: datetime) -> Self:
        return cls(
            list(map(ApiMatcher.of, silence.matchers)),
            silence.starts_at,
            silence.ends_at,
            silence.created_by,
            silence.comment,
            silence.id,
            silence.annotations,
            updated_at=silence.updated_at,
            status={"state": silence.state(now)},
        )
