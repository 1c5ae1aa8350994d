"""The settings under `checks`."""

from config.section import Section


class Check(Section, frozen=True):
    cron: str | None = None
    period_m: float | None = None
    grace_m: float = 30
