"""What follows a critical that nobody has acknowledged. The rules are in policy/reminders.py."""

from protocols.aggregates import Aggregate
from protocols.record import Record


class Step(Record, frozen=True):
    after_s: float
    """Counted from the first ping."""
    platforms: tuple[str, ...] = ()
    """With platforms it is an escalation. Without, a reminder where the first ping went."""
    early_s: float = 0
    """It is asked for this much sooner, so that others can share its message."""


class Reminder(Record, frozen=True):
    """Marks a notice or a message as one that the owner has been sent before."""

    due_in_s: float = 0
    """It was asked for this much early, and waits that long for others to share its message."""
    platforms: tuple[str, ...] = ()
    """Set for an escalation."""
    waited_s: float = 0
    """How long ago a plain message was first sent."""


class FollowUp(Record, frozen=True):
    """Starts the timer for the criticals of one message. Its sequence is the id of that timer."""

    members: tuple[int, ...]
    steps: tuple[Step, ...]
    timer: Aggregate


class Acknowledged(Record, frozen=True):
    """The owner has seen the plain message of this flow."""

    shown_in: tuple[int, ...] = ()
    """The messages that are now out of date."""
