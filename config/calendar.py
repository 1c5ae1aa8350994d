"""Calendar arithmetic in the owner's time zone: days, digests and quiet hours. Every result is in UTC."""

from datetime import UTC, date, datetime, time, timedelta

from config.settings import Settings
from config.time_intervals import TimeInterval

DAY = timedelta(days=1)
_LONGEST_HOLD = 7 * DAY
_DAILY_BREAK = timedelta(minutes=15)


def local_day(settings: Settings, now: datetime) -> date:
    return now.astimezone(settings.timezone.info).date()


def same_time_next_day(settings: Settings, at: datetime) -> datetime:
    """Not always 24 hours later, which could skip a short day or stay within a long one."""
    local = at.astimezone(settings.timezone.info)
    return _on(settings, local.date() + DAY, local.time().replace(fold=0))


def next_digest(settings: Settings, after: datetime) -> datetime:
    """A digest that falls in quiet hours waits for their end."""
    today = local_day(settings, after)
    times = (_on(settings, today + days * DAY, settings.digest.at.time) for days in range(-1, 3))
    return next(at for at in (quiet_until(settings, at) or at for at in times) if at > after)


def quiet_until(settings: Settings, now: datetime) -> datetime | None:
    """The end of the quiet hours that `now` is in, if any."""
    if settings.quiet_hours is None:
        return None
    if (hours := settings.quiet_hours.hours) is None:
        return _quiet_interval_until(settings, now)
    today = local_day(settings, now)
    for day in (today - DAY, today):
        end = _on(settings, day + DAY if hours.end < hours.start else day, hours.end)
        if _on(settings, day, hours.start) <= now < end:
            return end
    return None


def next_quiet_start(settings: Settings, now: datetime) -> datetime | None:
    """For a moment outside quiet hours."""
    if settings.quiet_hours is None:
        return None
    if (hours := settings.quiet_hours.hours) is None:
        interval = _quiet_interval(settings)
        return now if interval.contains(now) else interval.next_change(now)
    starts = (_on(settings, local_day(settings, now) + days * DAY, hours.start) for days in range(3))
    return next(start for start in starts if start > now)


def _quiet_interval(settings: Settings) -> TimeInterval:
    return next(each for each in settings.time_intervals if each.name == str(settings.quiet_hours))


def _quiet_interval_until(settings: Settings, now: datetime) -> datetime | None:
    """While its end is over a week away, a short break each day at the digest's time lets out what is held."""
    interval = _quiet_interval(settings)
    if not interval.contains(now):
        return None
    end, today = interval.next_change(now), local_day(settings, now)
    starts = (_on(settings, today + days * DAY, settings.digest.at.time) for days in range(-1, 2))
    next_break = next(start for start in starts if now < start + _DAILY_BREAK)
    if end and end - next_break <= _LONGEST_HOLD:
        return end
    return next_break if now < next_break else None


def _on(settings: Settings, day: date, at: time) -> datetime:
    """A skipped time comes an hour later and a repeated one means the first, so each day has exactly one."""
    return datetime.combine(day, at, settings.timezone.info).astimezone(UTC)
