"""What comes from the owner's side, and what the gateway makes of it."""

from datetime import datetime
from typing import Literal

from protocols.aggregates import Aggregate
from protocols.matchers import Matchers
from protocols.messages import Message
from protocols.record import Record, Repeatable, Report

Via = Literal["tap", "reply", "reaction", "routed"]


class Inbound(Repeatable, frozen=True, kw_only=True):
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

    def repeat_id(self) -> str:
        return f"{self.platform}/{self.id}"


class Cursor(Record, frozen=True):
    """Where a listener's catch-up starts. Only its feed can read it."""

    platform: str
    position: str


class Answer(Record, frozen=True):
    answer: str
    via: Via
    platform: str
    comment: str | None = None
    """What the owner typed after a no."""


class ReplyReport(Report, frozen=True):
    """One thing that the owner said to a sender's message."""

    id: str
    """The message's own."""
    flow_id: str
    at: datetime
    answer: str
    via: Via


class AskClosed(Record, frozen=True):
    why: Literal["expired", "withdrawn"]


class AskWithdrawal(Record, frozen=True):
    pass


class AskReoffer(Record, frozen=True):
    """The owner may have tapped while nobody was listening."""

    aggregate: int
    platform: str
    gap_seconds: float
    requested: bool = False
    """It was never sent, and the owner has asked to see it."""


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


class SilenceOffer(Record, frozen=True):
    label: str
    matchers: Matchers
    seconds: int | None
    """None: for good."""


class Reply(Message, frozen=True, kw_only=True):
    """It answers the owner, so it goes where they wrote and is never held, gathered or dropped."""

    platform: str
    silent: bool = False
    in_conversation: bool = False
    """The model may see it again. What commands show may hold what it must never see."""
    offers: dict[str, SilenceOffer] = {}
    """Its buttons, by action."""


INCIDENT_BUTTONS = {"ack": "Ack", "snooze": "Snooze 1 h", "close": "Close"}
SILENCE_BUTTON = {"silence": "Silence…"}


def sequence_in(part: str) -> int:
    """Reads a number from a tap's data, which may be anything. Anything else gives 0, which no event has."""
    return int(part) if part.isdecimal() and len(part) < 18 else 0


def button_data(aggregate: Aggregate, action: str, seen: int = 0) -> str:
    """The flow's end is there so that a button from another data folder means nothing in this one.

    `seen` is how far into the stream the message has read.
    """
    return f"{aggregate.id}:{aggregate.flow_id[-8:]}:{f'{seen}:' * bool(seen)}{action}"
