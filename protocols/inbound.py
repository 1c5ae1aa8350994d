"""What comes from the owner's side, and what the gateway makes of it."""

from datetime import datetime
from typing import Literal

from protocols.messages import Message
from protocols.record import Record

Via = Literal["tap", "reply", "reaction", "routed"]


class Inbound(Record, frozen=True, kw_only=True):
    platform: str
    id: str
    """The same however often, and by whatever path, the platform delivers it."""
    kind: Literal["message", "tap", "reaction"]
    author: str
    """The platform's id for them."""
    by_owner: bool
    addressed: bool
    """A DM with the bot, a mention of it, or a reply, reaction or tap on one of its messages. Otherwise ambient."""
    text: str
    """A message without the bot's mention or any quote; a button's data; or a reaction's emoji."""
    target: str | None = None
    """The id that `send` returned for the message that this replies to, reacts to or taps."""


class Cursor(Record, frozen=True):
    """Where a listener's catch-up starts. Only its feed can read it."""

    platform: str
    position: str


class Answer(Record, frozen=True):
    answer: str
    via: Via
    platform: str


class AskClosed(Record, frozen=True):
    why: Literal["expired", "withdrawn"]


class AskWithdrawal(Record, frozen=True):
    pass


class AskReoffer(Record, frozen=True):
    """The owner may have tapped while nobody was listening."""

    aggregate: int
    platform: str
    gap_seconds: float


class OwnerMessage(Record, frozen=True):
    text: str
    platform: str


class Mutes(Record, frozen=True):
    until: dict[str, datetime]
    """By source. The empty name stands for every source."""


class CallbackRequested(Record, frozen=True):
    answer: Answer
    message_id: str | None = None
    anomaly_id: str | None = None


class WorkRequested(Record, frozen=True):
    worker: str
    task: str
    platform: str


class JobTried(Record, frozen=True):
    """A worker has started, or a callback has failed and will be tried again."""

    job: int
    error: str | None = None
    retry_at: datetime | None = None


class JobFinished(Record, frozen=True):
    job: int
    error: str | None = None


class WorkResult(Record, frozen=True):
    """It answers the owner, so it is never gathered or dropped."""

    message: Message
    platform: str
