"""What the owner's rules and inhibit rules decided for a message or an incident. It is stored with them."""

from datetime import datetime
from typing import Literal

from protocols.record import Record
from protocols.reminders import Step

RuleAction = Literal["digest", "drop", "ping", "expect"]
Side = Literal["inhibitor", "target", "both"]
Role = tuple[str, Side]
"""A group of alerts that one inhibit rule sees as being about the same thing, and this alert's side of that rule."""
Quieter = tuple[Literal["rule", "inhibit rule", "silence"], str]
"""What kept something quiet, and its name."""


class Ruling(Record, frozen=True):
    rules: tuple[str, ...] = ()
    """The names of those that applied."""
    action: RuleAction | None = None
    action_by: str = ""
    platforms: tuple[str, ...] = ()
    binds: bool = False
    """They said what becomes of it, so no model is asked."""
    escalation: tuple[Step, ...] = ()


class Held(Record, frozen=True):
    """Why an open incident is owed no ping."""

    cause: Literal["drop", "digest", "inhibited", "for", "wait", "grace"]
    """A possible target must "wait" for its inhibitor, and has a "grace" after that has ended."""
    by: str = ""
    """The name of the rule."""
    until: datetime | None = None

    @property
    def lasting(self) -> bool:
        """The others only put a ping off."""
        return self.cause in ("drop", "digest", "inhibited")
