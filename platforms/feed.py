"""The interface for listening to a platform. A `Feed` is one connection, and hands what it hears to an `Inbox`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Protocol

from protocols.inbound import Inbound
from protocols.triage import ChannelMessage

Item = Inbound | ChannelMessage
_Kind = Literal["message", "tap", "reaction"]


class FeedError(Exception):
    """The connection failed or ended. The listener opens a new one, with backoff."""

    def __init__(self, reason: str, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class BadCredentials(FeedError):
    """Only the owner can mend it, so they are told once and it is retried slowly. The text says how."""


@dataclass(frozen=True)
class BaseReader[Id]:
    """Turns a platform's reports into `Inbound`. Who counts as the owner is decided here, by the platform's ids."""

    platform: ClassVar[str]
    owner: Id
    bot: Id

    def _inbound(
        self, id_: str, kind: _Kind, author: Id, text: str, target: str | None, *, addressed: bool = True
    ) -> Inbound:
        return Inbound(
            platform=self.platform,
            id=id_,
            kind=kind,
            author=str(author),
            by_owner=author == self.owner,
            addressed=addressed,
            text=text,
            target=target,
        )


class Inbox(Protocol):
    """A feed's way into the gateway. Call it only on the feed's own event loop."""

    @property
    def cursor(self) -> str | None:
        """The last one stored, by any run."""

    async def store(self, items: Sequence[Item], cursor: str | None = None) -> None:
        """Returns once all is on disk, and only then may the platform be acknowledged.

        An item whose id is known is ignored. While the store cannot write, it waits.
        """

    async def tap(self, tap: Inbound) -> str:
        """Stores a tap, and returns within two seconds what to tell whoever tapped."""

    def awaiting_answer(self) -> list[ChannelMessage]:
        """Recent mentions and DMs with no answer. No history lists the reactions that they got while we were away."""

    def heard(self) -> None:
        """The platform has just shown, on the receiving connection, that it is there: a poll's end, or a pong."""

    def rival(self, what: str, /) -> None:
        """A sign that another process listens with our token. Several within minutes are trouble."""


class Feed(ABC):
    """Made afresh, on the listener's event loop, for each connection."""

    deaf_after_seconds = 90
    """With no `heard` for this long, the listener is replaced. A quiet but live connection must call it sooner."""

    longest_backoff_seconds = 30

    trouble: str | None = None
    """What only the owner can mend, though the connection works. Set it before the first `heard`."""

    @property
    def backlog(self) -> int:
        """How much it has received, or is reading from the history, and has not yet stored."""
        return 0

    @abstractmethod
    async def run(self, inbox: Inbox) -> None:
        """Connects, catches up from the cursor, and listens until it is cancelled or raises FeedError.

        However it ends, it leaves no connection or task behind.
        """
