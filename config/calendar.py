"""The owner's days and hours. Everything returned is in UTC, where arithmetic ignores clock changes."""

from datetime import UTC, date, datetime, time, timedelta

from config.settings import Settings

DAY = timedelta(days=1)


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
    if (hours := settings.quiet_hours) is None:
        return None
    today = local_day(settings, now)
    for day in (today - DAY, today):
        end = _on(settings, day + DAY if hours.end < hours.start else day, hours.end)
        if _on(settings, day, hours.start) <= now < end:
            return end
    return None


def _on(settings: Settings, day: date, at: time) -> datetime:
    """A skipped time comes an hour later and a repeated one means the first, so each day has exactly one."""
    return datetime.combine(day, at, settings.timezone.info).astimezone(UTC)
