"""Turns what Telegram reports into what concerns the gateway. Only the fields that are used are checked."""

import re
from dataclasses import dataclass
from typing import Any

import msgspec

from platforms.feed import BaseReader
from protocols.inbound import Inbound

KINDS = ("message", "callback_query", "message_reaction")
_QUOTES = ("blockquote", "expandable_blockquote")


class _Party(msgspec.Struct):
    id: int = 0


class _Entity(msgspec.Struct):
    type: str
    offset: int
    length: int


class _Posted(msgspec.Struct, kw_only=True):
    message_id: int
    chat: _Party
    author: _Party = msgspec.field(name="from", default_factory=_Party)


class _Message(_Posted, kw_only=True):
    text: str = ""
    entities: tuple[_Entity, ...] = ()
    caption: str = ""
    caption_entities: tuple[_Entity, ...] = ()
    reply_to_message: _Posted | None = None
    forward_origin: object = None
    pinned_message: object = None


class _Tap(msgspec.Struct, kw_only=True):
    id: str
    author: _Party = msgspec.field(name="from")
    message: _Posted | None = None
    data: str = ""


class _Emoji(msgspec.Struct):
    emoji: str = ""


class _Reaction(msgspec.Struct):
    chat: _Party
    message_id: int
    user: _Party
    date: int
    old_reaction: list[_Emoji]
    new_reaction: list[_Emoji]


class _Update(msgspec.Struct):
    update_id: int
    message: _Message | None = None
    callback_query: _Tap | None = None
    message_reaction: _Reaction | None = None


@dataclass(frozen=True)
class Reader(BaseReader[int]):
    """The owner's id is also that of their chat with the bot."""

    platform = "telegram"
    bot_name: str

    def read(self, raw: dict[str, Any]) -> list[Inbound]:
        try:
            update = msgspec.convert(raw, _Update)
        except msgspec.ValidationError:
            return []
        if tap := update.callback_query:
            data = tap.data.encode(errors="replace").decode()
            return [self._inbound(tap.id, "tap", tap.author.id, data, self._target(tap.message))]
        if reaction := update.message_reaction:
            return self._reactions(update.update_id, reaction)
        return self._message(update.message) if update.message else []

    def _message(self, message: _Message) -> list[Inbound]:
        by_owner, replied = message.author.id == self.owner, message.reply_to_message
        said, mentions = re.subn(rf"@{re.escape(self.bot_name)}\b[:,]?", "", _own_words(message), flags=re.IGNORECASE)
        answers_us = replied is not None and replied.author.id == self.bot
        addressed = message.chat.id == message.author.id or answers_us or bool(mentions)
        if message.author.id == self.bot or message.pinned_message or not (by_owner or addressed):
            return []
        # Each bot numbers a chat's messages from one.
        id_ = f"{self.bot}:{message.chat.id}:{message.message_id}"
        target = self._target(replied) if answers_us else None
        text = said.strip() if by_owner else ""
        return [self._inbound(id_, "message", message.author.id, text, target, addressed=addressed)]

    def _reactions(self, update_id: int, reaction: _Reaction) -> list[Inbound]:
        if reaction.chat.id != self.owner:
            return []
        added = (each.emoji for each in reaction.new_reaction if each.emoji and each not in reaction.old_reaction)
        target = str(reaction.message_id)
        return [
            self._inbound(f"{update_id}:{reaction.date}:{emoji}", "reaction", reaction.user.id, emoji, target)
            for emoji in added
        ]

    def _target(self, message: _Posted | None) -> str | None:
        return str(message.message_id) if message and message.chat.id == self.owner else None


def _own_words(message: _Message) -> str:
    """What is forwarded or quoted was written by someone else, and must not pass for the owner's order."""
    if message.forward_origin:
        return ""
    units = (message.text or message.caption).encode("utf-16-le", errors="replace")
    quotes = [entity for entity in message.entities + message.caption_entities if entity.type in _QUOTES]
    for quote in sorted(quotes, key=lambda entity: -entity.offset):
        units = units[: 2 * quote.offset] + units[2 * (quote.offset + quote.length) :]
    return units.decode("utf-16-le", errors="replace")
