"""Turns what Slack reports into what is addressed to the gateway."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass

from platforms.feed import BaseReader
from platforms.slack.api import Json, is_ts, objects_at, text_at, unescape
from protocols.inbound import Inbound

SAID_BY_A_PERSON = ("", "thread_broadcast", "file_share", "me_message")
SLACKBOT = "USLACKBOT"
_QUOTED_LINE = re.compile(r"^&gt;(?: .*)?$\n?", re.MULTILINE)
REFERENCE = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
# The usual reactions whose names in Slack are not their names in Unicode.
_EMOJI = {
    "+1": "👍",
    "thumbsup": "👍",
    "-1": "👎",
    "thumbsdown": "👎",
    "ok_hand": "👌",
    "pray": "🙏",
    "tada": "🎉",
    "white_check_mark": "✅",
    "heavy_check_mark": "✔️",
    "x": "❌",
    "heart": "❤️",
    "100": "💯",
    "clap": "👏",
}


@dataclass(frozen=True)
class Reader(BaseReader[str]):
    platform = "slack"
    dm: str
    """The owner's with the bot."""

    def event(self, payload: Json) -> Inbound | None:
        event = payload.get("event")
        if not isinstance(event, dict):
            return None
        if event.get("type") == "reaction_added":
            return self._reaction(event)
        if event.get("type") not in ("message", "app_mention"):
            return None
        channel, direct = text_at(event, "channel"), event.get("channel_type") in ("im", "mpim")
        # With the owner's token their DMs with colleagues arrive too, and look the same but for this.
        seen_by_bot = any(each.get("is_bot") for each in objects_at(payload, "authorizations"))
        with_bot = seen_by_bot and event.get("channel_type") == "im"
        return self.message(event, channel, direct=direct, with_bot=with_bot)

    def message(self, message: Json, channel: str, *, direct: bool = False, with_bot: bool = False) -> Inbound | None:
        author, ts, thread = (text_at(message, key) for key in ("user", "ts", "thread_ts"))
        if author in ("", self.bot, SLACKBOT) or message.get("bot_id") or not is_ts(ts):
            return None
        # Editing a mention in a channel raises `app_mention` anew, with no subtype.
        if text_at(message, "subtype") not in SAID_BY_A_PERSON or (channel != self.dm and "edited" in message):
            return None
        by_owner, at_home = author == self.owner, channel == self.dm
        said = _QUOTED_LINE.sub("", text_at(message, "text"))
        said, mentions = re.subn(rf"<@{re.escape(self.bot)}(?:\|[^<>]*)?>[:,]? ?", "", said)
        # In a DM with a colleague, the owner is speaking of the bot and not to it.
        if not (at_home or (mentions and not direct if by_owner else with_bot)):
            return None
        text = unescape(REFERENCE.sub(as_typed, said)).strip() if by_owner else ""
        target = thread if at_home and thread not in ("", ts) else None
        # Not the event's id: one post is a `message`, an `app_mention` and a line of history.
        return self._inbound(f"{channel}:{ts}", "message", author, text, target)

    def tap(self, payload: Json) -> Inbound | None:
        author, ts = text_at(payload, "user", "id"), text_at(payload, "container", "message_ts")
        action = next(iter(objects_at(payload, "actions")), None)
        if payload.get("type") != "block_actions" or not (author and ts and (data := text_at(action, "value"))):
            return None
        channel = text_at(payload, "channel", "id")
        id_ = f"{channel}:{ts}:{author}:{text_at(action, 'action_ts')}"
        return self._inbound(id_, "tap", author, data, ts if channel == self.dm else None)

    def _reaction(self, event: Json) -> Inbound | None:
        author, ts, name = text_at(event, "user"), text_at(event, "item", "ts"), text_at(event, "reaction")
        on_ours = text_at(event, "item", "channel") == self.dm and text_at(event, "item_user") in ("", self.bot)
        if not (on_ours and ts and name) or author in ("", self.bot):
            return None
        id_ = f"{self.dm}:{ts}:{author}:{name}:{text_at(event, 'event_ts')}"
        return self._inbound(id_, "reaction", author, emoji(name), ts)


def as_typed(reference: re.Match[str], name: str = "") -> str:
    """Slack wraps every link and mention, even a host name typed as an answer."""
    target, label = reference[1], reference[2] or ""
    if target[0] in "@#!":
        return target[0].replace("!", "@") + (name or label.lstrip("@") or target[1:])
    if not label:
        return target
    return label if target.endswith(label) else f"{label} ({target})"


def emoji(name: str) -> str:
    name = name.partition("::")[0]  # What follows is a skin tone.
    if name in _EMOJI:
        return _EMOJI[name]
    with suppress(KeyError):
        character = unicodedata.lookup(name.replace("_", " "))
        if unicodedata.category(character[0]) == "So":
            return character
    return f":{name}:"
