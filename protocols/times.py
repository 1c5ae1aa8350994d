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
FOR_GOOD = datetime(2200, 1, 1, tzinfo=UTC)
"""The end of what has none. Go's clients cannot count much further."""
_LONGEST = 60
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_CLOCK = r"(\d\d?)(?=:| ?[ap]m)(?::(\d\d))? ?([ap]m)?"
_PLAIN = re.compile(rf"(?:([a-z]{{3,9}}),? +(?:at )?)?{_CLOCK}")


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
        if plain := _plain_time(written, after.astimezone(zone)):
            return plain.astimezone(UTC)
        import dateparser  # type: ignore[import-untyped]

        # It is given the local clock as if that were UTC, and the zone is put on afterwards, with that day's offset.
        base = after.astimezone(zone).replace(tzinfo=None)
        options = {"RELATIVE_BASE": base, "PREFER_DATES_FROM": "future", "TIMEZONE": "UTC"}
        if time := dateparser.parse(words, languages=["en"], settings=options):
            found: datetime = time if time.tzinfo else time.replace(tzinfo=zone)
            return found.astimezone(UTC)
    return None


def parse_period(
    start: str | None, end: str | None, length: str | None, now: datetime, zone: tzinfo
) -> tuple[datetime, datetime] | None:
    """With no start it begins now. So does one that is under way, as 22:00 to 23:00 is at 22:10."""
    if (begins := parse_time(start, now, zone) if start else now) is None:
        return None
    if end is None:
        if (length := (length or "").strip().lower()) in ("good", "ever", "forever"):
            return begins, FOR_GOOD
        return (begins, begins + duration) if (duration := parse_duration(length)) and begins < FOR_GOOD else None
    clock_times = all(re.fullmatch(_CLOCK, words.strip().lower()) for words in (start or "", end))
    if clock_times and (sooner := parse_time(end, now, zone)) and sooner < begins:
        return now, sooner
    # In "22:00 until tomorrow 9am", tomorrow counts from now.
    ends = parse_time(end, now if "tomorrow" in end.lower() else max(begins, now), zone)
    return (begins, ends) if ends else None


def _plain_time(written: str, local: datetime) -> datetime | None:
    """The commonest forms, since dateparser takes longer to import than a whole command may."""
    if re.match(r"\d{4}-\d\d-\d\d", written):
        with suppress(ValueError):
            dated = datetime.fromisoformat(written.upper())
            return dated if dated.tzinfo else dated.replace(tzinfo=local.tzinfo)
    if not (said := _PLAIN.fullmatch(written)):
        return None
    day, hour, half = said[1], int(said[2]), said[4]
    if half and not 1 <= hour <= 12:
        return None
    hour = hour % 12 + 12 * (half == "pm") if half else hour
    time = local.replace(hour=hour, minute=int(said[3] or 0), second=0, microsecond=0, fold=0)
    ahead = {name: (number - local.weekday()) % 7 for number, whole in enumerate(_DAYS) for name in (whole, whole[:3])}
    days = {None: int(time <= local), "today": 0, "tomorrow": 1}.get(day, ahead.get(day))
    if days is None:
        return None
    return time + timedelta(days=7 if day in ahead and not days and time <= local else days)
