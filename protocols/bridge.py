"""What crosses the Redis bridge."""

from datetime import datetime

from protocols.messages import Message
from protocols.record import Record, Repeatable

ROUTE = "redis"
"""In the origin of all that came over the bridge."""


class Observed(Repeatable, frozen=True):
    """Published for another gateway. It is decided in shadow mode, and nothing is sent."""

    message: Message

    def repeat_id(self) -> str:
        # Not the message's own id, or seeing an event would make its later push a repeat.
        return f"observed/{self.message.id}"


class WouldSend(Record, frozen=True):
    """A ping that shadow mode would have sent, on the flow of an observed event that it carried."""

    text: str
    at: datetime
    copy: bool = False
    """Another flow has the one that counts."""


class Exported(Record, frozen=True):
    """An outlet has been given every outcome up to this sequence."""

    outlet: str
    through: int
