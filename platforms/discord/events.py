"""Turns what Discord reports into what is addressed to the gateway."""

import re
from dataclasses import dataclass
from typing import Any

from platforms.feed import BaseReader
from protocols.inbound import Inbound

PLAIN, REPLY = 0, 19
"""Most other types of message are Discord's own notes, such as that of a pin, in the name of whoever caused them."""
_QUOTE = re.compile(r"^>>> (?s:.*)|^> .*\n?", re.MULTILINE)


@dataclass(frozen=True)
class Reader(BaseReader[str]):
    platform = "discord"
    dm: str
    """The owner's with the bot."""

    def message(self, message: Any, *, in_dm: bool) -> Inbound | None:
        author = message["author"]
        if author.get("bot") or author.get("system") or message["type"] not in (PLAIN, REPLY):
            return None
        by_owner = author["id"] == self.owner
        if not (in_dm or (by_owner and any(user["id"] == self.bot for user in message.get("mentions", ())))):
            return None
        text = re.sub(rf"<@!?{self.bot}> ?", "", _QUOTE.sub("", message["content"])).strip() if by_owner else ""
        return self._inbound(f"message:{message['id']}", "message", author["id"], text, self._replied_to(message))

    def reaction(self, reaction: Any) -> Inbound | None:
        user, target, text = reaction["user_id"], reaction["message_id"], emoji(reaction)
        if user == self.bot or reaction["channel_id"] != self.dm:
            return None
        if reaction.get("message_author_id", self.bot) != self.bot:
            return None
        return self._inbound(f"reaction:{target}:{user}:{text}", "reaction", user, text, target)

    def tap(self, interaction: Any) -> Inbound:
        user = (interaction.get("member") or interaction)["user"]["id"]
        data, target = interaction["data"]["custom_id"], interaction["message"]["id"]
        return self._inbound(f"tap:{interaction['id']}", "tap", user, data, target)

    def _replied_to(self, message: Any) -> str | None:
        if message["type"] != REPLY or message["channel_id"] != self.dm:
            return None
        # Discord leaves out an original that is deleted, or that it could not fetch.
        original = message.get("referenced_message")
        ours = not original or original["author"]["id"] == self.bot
        return message.get("message_reference", {}).get("message_id") if ours else None


def emoji(reaction: Any) -> str:
    """Anyone can name a custom emoji "yes", so it keeps its colons."""
    name = reaction["emoji"]["name"]
    return f":{name}:" if reaction["emoji"].get("id") else str(name)
