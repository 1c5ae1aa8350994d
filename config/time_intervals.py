"""The settings under `time_intervals`, which are Alertmanager's.

An interval is a list of periods, any of which may hold. A period holds when each field that it gives does, read on
the wall clock of its `location`. So a period of 01:00-02:00 comes twice on the night when that hour does.
"""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import ClassVar

from config.section import Section
from config.values import Value, Zone

HORIZON = timedelta(days=400)
"""How far ahead a change is looked for."""
_MINUTE, _DAY = timedelta(minutes=1), timedelta(days=1)


class ClockTime(Value):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        if not re.fullmatch(r"([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00", text):
            raise ValueError(f"{text!r} is not a time of day; write one from 00:00 to 24:00")
        self.minute = int(text[:-3]) * 60 + int(text[-2:])


class Times(Section, frozen=True):
    start_time: ClockTime
    end_time: ClockTime

    def __post_init__(self) -> None:
        if self.start_time.minute >= self.end_time.minute:
            raise ValueError("`start_time` must be before `end_time`; to cross midnight, write one range for each side")


class _Range(Value):
    """`first:last`, with both included, or one alone."""

    example: ClassVar[str]
    words: ClassVar[tuple[str, ...]] = ()
    numbers: ClassVar[range] = range(0)

    def __init__(self, text: str) -> None:
        super().__init__(text)
        ends = [self._number(end.strip().lower()) for end in text.split(":", 1)]
        self.first, self.last = ends[0], ends[-1]
        if self._is_backwards():
            raise ValueError(f"{text!r} ends before it starts; write {self.example}")

    def _number(self, word: str) -> int:
        if word in self.words:
            return self.words.index(word) + 1
        if re.fullmatch(r"-?[0-9]{1,4}", word) and int(word) and int(word) in self.numbers:
            return int(word)
        raise ValueError(f"{word!r} is not understood; write {self.example}")

    def _is_backwards(self) -> bool:
        return self.first > self.last


class Weekdays(_Range):
    example = "a day or a range like monday:friday, in a week that starts on sunday"
    words = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")


class Months(_Range):
    example = "a month or a range, like june:august or 6:8"
    words = (
        *("january", "february", "march", "april", "may", "june"),
        *("july", "august", "september", "october", "november", "december"),
    )
    numbers = range(1, 13)


class Years(_Range):
    example = "a year or a range, like 2030:2032"
    numbers = range(1, 10_000)


class DaysOfMonth(_Range):
    example = "a day or a range, like 1:5, or -3:-1 for the last three"
    numbers = range(-31, 32)

    def _is_backwards(self) -> bool:
        first, last = (day if day > 0 else 28 + day for day in (self.first, self.last))
        return self.first < 0 < self.last or first > last

    def holds(self, local: datetime) -> bool:
        length = ((local.replace(day=28) + 4 * _DAY).replace(day=1) - _DAY).day
        first, last = (day if day > 0 else length + 1 + day for day in (self.first, self.last))
        return first <= local.day <= last


class Location(Zone):
    def __init__(self, text: str) -> None:
        if text == "Local":
            import tzlocal  # Slow to import.

            self._text, self.info = text, tzlocal.get_localzone()
        else:
            super().__init__(text)


class Period(Section, frozen=True):
    times: tuple[Times, ...] | None = None
    weekdays: tuple[Weekdays, ...] | None = None
    days_of_month: tuple[DaysOfMonth, ...] | None = None
    months: tuple[Months, ...] | None = None
    years: tuple[Years, ...] | None = None
    location: Location | None = None

    def contains(self, at: datetime) -> bool:
        local = self._local(at)
        minute, weekday = local.hour * 60 + local.minute, local.isoweekday() % 7 + 1
        return (
            (self.times is None or any(each.start_time.minute <= minute < each.end_time.minute for each in self.times))
            and (self.days_of_month is None or any(each.holds(local) for each in self.days_of_month))
            and all(
                ranges is None or any(each.first <= number <= each.last for each in ranges)
                for ranges, number in ((self.weekdays, weekday), (self.months, local.month), (self.years, local.year))
            )
        )

    def next_edge(self, at: datetime) -> datetime:
        """The next whole minute at which `contains` could change: an end of its times, midnight, or a clock change."""
        local = self._local(at)
        minute = local.hour * 60 + local.minute
        ends = (end.minute for each in self.times or () for end in (each.start_time, each.end_time))
        edge = at + (min((end for end in ends if end > minute), default=24 * 60) - minute) * _MINUTE
        while self._local(edge - _MINUTE).utcoffset() != local.utcoffset():
            edge -= _MINUTE
        return edge

    def _local(self, at: datetime) -> datetime:
        return at.astimezone(self.location.info if self.location else UTC)


class TimeInterval(Section, frozen=True, cache_hash=True):
    name: str
    time_intervals: tuple[Period, ...] = ()

    def contains(self, at: datetime) -> bool:
        return _state(self, int(at.timestamp() // 60))[0]

    def next_change(self, after: datetime) -> datetime | None:
        """When `contains` next gives the other answer, in UTC. None if that is beyond the horizon."""
        return _state(self, int(after.timestamp() // 60))[1]

    def never_ends(self) -> bool:
        """Judged on a leap year and without `years`, so that a config which loads today also loads tomorrow."""
        yearly = TimeInterval(self.name, tuple(period for period in self.time_intervals if period.years is None))
        start = datetime(2024, 1, 1, tzinfo=UTC)
        return yearly.contains(start) and yearly.next_change(start) is None


@lru_cache(maxsize=1024)
def _state(interval: TimeInterval, minute: int) -> tuple[bool, datetime | None]:
    """Every message asks, and the answer holds for the whole minute."""
    start = at = datetime.fromtimestamp(minute * 60, UTC)
    periods = interval.time_intervals
    inside = any(period.contains(at) for period in periods)
    while periods and at - start < HORIZON:
        at = min(period.next_edge(at) for period in periods)
        if any(period.contains(at) for period in periods) != inside:
            return inside, at
    return inside, None
