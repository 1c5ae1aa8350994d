"""Times as people type them: `30m`, `22:00`, `tomorrow 9am`, `Friday, 7:30pm`, a date, or a Unix time."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo

from protocols.record import moment

_TERM = re.compile(r"(\d{1,5}(?:\.\d{1,3})?) *([smhdw])(?:ec(?:ond)?|in(?:ute)?|our|r|ay|eek)?s? *")
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
# 1/2 is in January or February by country, and the 9 of "Saturday 9" could be an hour, a day or a month.
_AMBIGUOUS = re.compile(
    r"\A-|\d/\d|\d\.\d+\.\d|\A\d\d?-\d|\A(?:(?:mon|tue|wed|thu|fri|sat|sun|to)[a-z]*,? *)?(?:at )?\d+\Z"
)
_LONGEST = 60


def parse_duration(words: str) -> timedelta | None:
    """Such as `90s`, `1h30m` or `2 weeks`."""
    words = words.strip().lower()
    if not 0 < len(words) <= _LONGEST or _TERM.sub("", words):
        return None
    return timedelta(seconds=sum(float(count) * _UNIT_SECONDS[unit] for count, unit in _TERM.findall(words)))


def parse_time(words: str, after: datetime, zone: tzinfo) -> datetime | None:
    """In UTC, or None if the words are no time or could be two.

    A duration counts from `after`. A clock time or a weekday is the next one after it, on the clocks of `zone`.
    """
    written = words.strip().lower()
    with suppress(ValueError, OverflowError):
        if re.fullmatch(r"[0-9]{10}", written):
            return moment(int(written))
        if (duration := parse_duration(written.removeprefix("in "))) is not None:
            return (after + duration).astimezone(UTC)
        if len(written) > _LONGEST or _AMBIGUOUS.search(written):
            return None
        import dateparser  # type: ignore[import-untyped]

        # It is given the local clock as if that were UTC, and the zone is put on afterwards, with that day's offset.
        base = after.astimezone(zone).replace(tzinfo=None)
        options = {"RELATIVE_BASE": base, "PREFER_DATES_FROM": "future", "TIMEZONE": "UTC"}
        if time := dateparser.parse(words, languages=["en"], settings=options):
            found: datetime = time if time.tzinfo else time.replace(tzinfo=zone)
            return found.astimezone(UTC)
    return None
