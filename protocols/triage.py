"""Other people's talk on Slack and Discord, and what triage makes of it."""

from datetime import datetime
from typing import Literal

from protocols.record import Lane, Repeatable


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


KINDS: dict[type, str] = {ChannelMessage: "channel.message.received"}
LANES: dict[type, Lane] = {ChannelMessage: "triage"}
