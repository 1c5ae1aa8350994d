"""What the executor needs of a platform."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from protocols.deliveries import Fault, Part


class PlatformError(Exception):
    def __init__(self, fault: Fault, reason: str, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.fault = fault
        self.retry_after = retry_after


class Limits(NamedTuple):
    text: int
    """In UTF-16 units, which is safe however the platform counts."""
    per_second: float | None = None
    burst: int = 1


class Platform(ABC):
    """Calls block, are made from one thread, and raise only PlatformError."""

    limits = Limits(text=1 << 30)

    @abstractmethod
    def send(self, part: Part, *, silent: bool, reply_to: str | None) -> str:
        """Returns the platform's id for the message."""

    @abstractmethod
    def edit(self, message_id: str, part: Part) -> None: ...

    def connect(self) -> None:  # noqa: B027
        """Checks that the platform answers, without sending anything."""

    def interrupt(self) -> None:  # noqa: B027
        """From any thread: ends the call in progress."""

    def close(self) -> None:  # noqa: B027
        pass
