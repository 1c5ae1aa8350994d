"""The settings under `checks`."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

from msgspec import Meta

from config.section import Section
from config.values import SeverityWord, Value, Zone

_Minutes = Annotated[float, Meta(gt=0, le=366 * 24 * 60)]


_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


class Cron(Value):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        if self.next(datetime.now(UTC)) is None:
            raise ValueError(f"{text!r} never comes")

    def next(self, after: datetime) -> datetime | None:
        """It is read in the time zone of `after`."""
        from cronsim import CronSim, CronSimError  # Slow to import, and most configs have no schedule.

        try:
            run = next(CronSim(_NICKNAMES.get(self._text, self._text), after), None)
        except CronSimError as error:
            raise ValueError(f"{self._text!r} is not a cron schedule ({error}); write one like 0 3 * * *") from None
        return run and run.astimezone(UTC)


class Check(Section, frozen=True):
    cron: Cron | None = None
    timezone: Zone | None = None
    period_m: _Minutes | None = None
    grace_m: _Minutes = 30
    severity: SeverityWord = SeverityWord("high")
    source: str | None = None

    def __post_init__(self) -> None:
        if (self.cron is None) == (self.period_m is None):
            raise ValueError("a check needs either `cron` or `period_m`")
        if self.timezone and not self.cron:
            raise ValueError("a check's `timezone` is for its `cron`")

    @property
    def grace(self) -> timedelta:
        return timedelta(minutes=self.grace_m)

    def next_run(self, after: datetime, owners_zone: Zone) -> datetime | None:
        if self.cron:
            return self.cron.next(after.astimezone((self.timezone or owners_zone).info))
        return after + timedelta(minutes=self.period_m or 0)
