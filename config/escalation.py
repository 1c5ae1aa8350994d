"""The settings for a critical that nobody acknowledges. What they mean is in policy/reminders.py."""

from datetime import timedelta
from typing import Annotated

from msgspec import Meta

from config.section import Section
from config.values import Duration


class RemindAfter(Duration):
    """A duration, or `off`, whose length is zero."""

    def __init__(self, text: str) -> None:
        if text.lower() in ("off", "false"):
            self._text, self.length = "off", timedelta()
        else:
            super().__init__(text)


class EscalationStep(Section, frozen=True):
    after: Duration
    platforms: Annotated[tuple[str, ...], Meta(min_length=1)]

    def __post_init__(self) -> None:
        if self.after.length > timedelta(days=1):
            raise ValueError("`after` is one day at most")


Escalation = Annotated[tuple[EscalationStep, ...], Meta(max_length=10)]


def platforms_in(steps: Escalation) -> tuple[str, ...]:
    return tuple(name for step in steps for name in step.platforms)
