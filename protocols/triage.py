"""Other people's talk on Slack and Discord, and what triage makes of it."""

from datetime import datetime
from typing import Literal

from protocols.messages import Message
from protocols.record import Record, Repeatable
from protocols.text import one_line

Category = Literal["noise", "fyi", "actionable", "mention"]


class ChannelMessage(Repeatable, frozen=True, kw_only=True):
    """Whatever a listener hears that is not addressed to the gateway."""

    platform: str
    id: str
    """The same however often, and by whichever token or path, it is delivered. Each edit has its own."""
    kind: Literal["message", "edit", "reaction"] = "message"
    """Only the owner's reactions are taken."""
    message_id: str
    """The message itself, or the one that is edited or reacted to. Unique within its channel."""
    channel_id: str
    channel: str = ""
    """Its name, with no #. For a Discord thread, the id and name are its parent's. Empty for a DM."""
    direct: bool = False
    """A DM or group DM between the owner and other people."""
    thread: str | None = None
    """The `message_id` of the thread's first message."""
    reply_to: str | None = None
    """The `message_id` that it answers, outside a thread."""
    author_id: str
    author_names: tuple[str, ...] = ()
    """The name to show first, then any other that they go by."""
    by_bot: bool = False
    by_owner: bool = False
    mentions_owner: bool = False
    """By name or through a group or role of theirs, but not by @here, @channel or @everyone."""
    text: str = ""
    """As a reader sees it, with names in place of ids. A file share names its files."""
    link: str | None = None
    sent_at: datetime

    def repeat_id(self) -> str:
        return f"{self.platform}/{self.id}"

    @property
    def place(self) -> str:
        """Its channel or DM, among those of every platform."""
        return f"{self.platform}/{self.channel_id}"

    @property
    def person(self) -> str:
        return f"{self.platform}/{self.author_id}"

    @property
    def personal(self) -> bool:
        """It is meant for the owner, so it is never lost and no model sees it."""
        return self.direct or self.mentions_owner

    @property
    def conversation(self) -> str:
        """Within its place. A DM is one conversation, and any other message is in a thread or may start one."""
        return "" if self.direct else self.thread or self.message_id

    @property
    def author(self) -> str:
        return one_line(next(iter(self.author_names), self.author_id), 40)

    @property
    def where(self) -> str:
        return "a DM" if self.direct else f"#{one_line(self.channel or self.channel_id, 40)}"


class Triaged(Record, frozen=True):
    category: Category
    why: str
    always: bool = False
    """The owner asked that it be delivered, so no model may judge it."""


class Relayed(Message, frozen=True, kw_only=True):
    """What triage hands to the agent."""

    about: int
    """The sequence of the channel message that its buttons act on."""
    private: bool = False
    """No model may see it."""
    nudge: bool = False
    """It is not sent if the owner has answered `about` by then."""
    direct: bool = False
    """A DM with no mention. The same holds for it, but only if it had to wait."""


def is_private(payload: object) -> bool:
    return isinstance(payload, Relayed) and payload.private


FROM_BOTS = "bots"
"""Stands for the place of what bots wrote to the owner, which their channel's other talk would bury."""


class Shelved(Record, frozen=True):
    """Messages of one thread, or of a channel's top level, that only the digest speaks of."""

    place: str
    thread: str
    where: str
    fyi: int = 0
    noise: int = 0
    newest: int = 0
    """The sequence of the newest fyi."""
    by_model: bool = False
    """The model called that one fyi, so the owner may correct it."""


class Passed(Record, frozen=True):
    """A channel message that the owner is told of."""

    message: int
    place: str
    message_id: str
    conversation: str
    threaded: bool
    personal: bool
    sent_at: datetime


TOP_LEVEL = "top-level"


class OwnerAct(Record, frozen=True):
    place: str
    answers: str
    """A conversation, a message's id, or TOP_LEVEL for all in the channel that is in no thread."""
    at: datetime


class Noted(Record, frozen=True):
    """What one round of sorting leaves in triage's views. Chatter comes in floods, so it is one event."""

    shelved: tuple[Shelved, ...] = ()
    passed: tuple[Passed, ...] = ()
    acts: tuple[OwnerAct, ...] = ()


class Reported(Record, frozen=True):
    """All that was noted so far belongs to this digest."""

    digest: int


class Preference(Record, frozen=True):
    """Set by a tap: mute a `place`, or always deliver a `person`."""

    rule: Literal["mute", "always"]
    subject: str
    on: bool


class Correction(Record, frozen=True):
    message: int
    category: Category
