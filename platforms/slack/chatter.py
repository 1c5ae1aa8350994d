"""What is said on Slack that is not addressed to the gateway, with names in place of ids."""

import asyncio
import re
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from functools import partial
from typing import Any

from msgspec.structs import replace

from platforms.chatter import Chatter, Directory, Reading, with_files
from platforms.feed import Item
from platforms.slack.api import PAGE, Api, Json, Method, is_ts, moment, objects_at, text_at, unescape
from platforms.slack.events import REFERENCE, SAID_BY_A_PERSON, SLACKBOT, Reader, as_typed, emoji
from protocols.triage import ChannelMessage

_GROUP = "!subteam^"
_NAMES_A_MESSAGE = 30
_MAX_PAGES = 5
_UNPACED_CALLS, _PACE_SECONDS = 40, 1.5
"""Slack allows about fifty reads of history a minute, and sending needs some of them."""


class SlackChatter:
    def __init__(self, api: Api, reader: Reader, chatter: Chatter, directory: Directory, site: str) -> None:
        self._api, self._reader, self._chatter, self._directory, self._site = api, reader, chatter, directory, site
        self._calls = 0

    async def event(self, payload: Json) -> ChannelMessage | None:
        event = payload["event"]
        if text_at(event, "type") == "reaction_added":
            by_owner = text_at(event, "user") == self._reader.owner
            where, ts = text_at(event, "item", "channel"), text_at(event, "item", "ts")
            return await self._reaction(where, ts, text_at(event, "reaction"), event["event_ts"]) if by_owner else None
        where, direct = text_at(event, "channel"), event.get("channel_type") in ("im", "mpim")
        seen_by = {text_at(each, "user_id") for each in objects_at(payload, "authorizations")}
        # The bot's own DMs are not the owner's, and nor are those of anyone else who has installed the app.
        if text_at(event, "type") != "message" or (direct and self._reader.owner not in seen_by):
            return None
        if event.get("subtype") != "message_changed":
            return await self._message(event, where, direct)
        message = event["message"]
        # A link's preview, or a thread's first reply, changes a message too.
        if not (edited := text_at(message, "edited", "ts")) or message.get("text") == text_at(
            event, "previous_message", "text"
        ):
            return None
        item = await self._message(message, where, direct)
        return item and replace(item, id=f"{item.id}:edit:{edited}", kind="edit", sent_at=_time(edited))

    async def missed(self, awaiting: list[ChannelMessage], since: datetime) -> AsyncIterator[list[Reading]]:
        web, oldest = self._api.for_owner, int(since.timestamp() * 1_000_000)
        kinds = "public_channel" if web is self._api.web else "public_channel,private_channel,mpim,im"
        places = await self._read(partial(web.users_conversations, types=kinds, exclude_archived=True), "channels")
        for place in sorted(places, key=lambda place: not _is_direct(place)):
            if (where := text_at(place, "id")) == self._reader.dm:
                continue
            history = await self._read(partial(web.conversations_history, channel=where), "messages", oldest)
            # History lists no replies, only when each thread last had one.
            for parent in [each for each in history if moment(text_at(each, "latest_reply")) >= oldest]:
                replies = partial(web.conversations_replies, channel=where, ts=parent["ts"])
                history += await self._read(partial(replies, oldest=f"{since.timestamp() - 1:.6f}"), "messages")
            yield self._past(history, where, _is_direct(place), oldest)
        for asked in awaiting:
            where, ts = asked.channel_id, asked.message_id
            replies = partial(web.conversations_replies, channel=where, ts=asked.thread or ts)
            thread = await self._read(partial(replies, oldest=f"{float(ts) - 1:.6f}"), "messages")
            for message in (each for each in thread if text_at(each, "ts") == ts):
                yield self._owners_reactions(message, where)
            yield self._past(thread, where, asked.direct, oldest)

    def _past(self, history: list[Json], where: str, direct: bool, oldest: int) -> list[Reading]:
        async def read(message: Json) -> Item | None:
            return self._reader.message(message, where, direct=direct) or await self._message(message, where, direct)

        new = {ts: each for each in history if moment(ts := text_at(each, "ts")) >= oldest}
        readings: list[Reading] = []
        for ts in sorted(new, key=moment):
            readings += [partial(read, new[ts]), *self._owners_reactions(new[ts], where)]
        return readings

    def _owners_reactions(self, message: Json, where: str) -> list[Reading]:
        ts, reactions = message["ts"], objects_at(message, "reactions")
        names = (text_at(each, "name") for each in reactions if self._reader.owner in each.get("users", ()))
        return [partial(self._reaction, where, ts, name, ts) for name in names]

    async def _read(self, method: Method, key: str, down_to: int = 0) -> list[Json]:
        found: list[Json] = []
        cursor = None
        for _ in range(_MAX_PAGES):
            self._calls += 1
            await asyncio.sleep(_PACE_SECONDS if self._calls > _UNPACED_CALLS else 0)
            page = await self._chatter.from_history(partial(self._call, method, limit=PAGE, cursor=cursor))
            found += objects_at(page, key)
            cursor = text_at(page, "response_metadata", "next_cursor")
            if not cursor or (found and moment(text_at(found[-1], "ts")) < down_to):
                break
        return found

    async def _message(self, message: Json, where: str, direct: bool) -> ChannelMessage | None:
        ts, thread, user, bot = (text_at(message, key) for key in ("ts", "thread_ts", "user", "bot_id"))
        spoken = text_at(message, "subtype") in (*SAID_BY_A_PERSON, "bot_message")
        if not (spoken and is_ts(ts) and (user or bot)) or user == self._reader.bot or where == self._reader.dm:
            return None
        by_owner, thread = user == self._reader.owner, thread if thread != ts else ""
        said = (not bot and text_at(message, "text")) or _all_text(message)
        targets = list(dict.fromkeys(reference[1] for reference in REFERENCE.finditer(said)))
        names = {target: await self._name(target) for target in targets[:_NAMES_A_MESSAGE]}
        text = unescape(REFERENCE.sub(lambda reference: as_typed(reference, names.get(reference[1], "")), said))
        bot_name = text_at(message, "username") or text_at(message, "bot_profile", "name")
        link = f"{self._site}archives/{where}/p{ts.replace('.', '')}"
        return ChannelMessage(
            platform="slack",
            id=f"{where}:{ts}",
            message_id=ts,
            channel_id=where,
            channel="" if direct else text_at(await self._channel(where), "name"),
            direct=direct,
            thread=thread or None,
            author_id=user or bot,
            author_names=(bot_name,) if bot_name else await self._person(user),
            by_bot=(bool(bot) or user == SLACKBOT) and not by_owner,
            by_owner=by_owner,
            mentions_owner=await self._mentions_owner(targets),
            text=with_files(text, (text_at(file, "name") or "unnamed" for file in objects_at(message, "files"))),
            link=f"{link}?thread_ts={thread}&cid={where}" if thread else link,
            sent_at=_time(ts),
        )

    async def _reaction(self, where: str, ts: str, name: str, at: str) -> ChannelMessage | None:
        if where == self._reader.dm or not is_ts(ts):
            return None
        place = await self._channel(where)
        direct = where.startswith("D") or _is_direct(place)
        return ChannelMessage(
            platform="slack",
            id=f"{where}:{ts}:reaction:{name}",
            kind="reaction",
            message_id=ts,
            channel_id=where,
            channel="" if direct else text_at(place, "name"),
            direct=direct,
            author_id=self._reader.owner,
            by_owner=True,
            text=emoji(name),
            sent_at=_time(at),
        )

    async def _mentions_owner(self, targets: list[str]) -> bool:
        owner = self._reader.owner
        if f"@{owner}" in targets:
            return True
        if not (named := {target.removeprefix(_GROUP) for target in targets if target.startswith(_GROUP)}):
            return False
        # If Slack will not say who is in a group, a needless ping is the smaller harm.
        groups = await self._groups()
        return groups is None or any(
            each.get("id") in named and owner in each.get("users", ()) for each in objects_at(groups, "usergroups")
        )

    async def _name(self, target: str) -> str:
        if re.fullmatch(r"@\w+", target):
            return next(iter(await self._person(target[1:])), "")
        if re.fullmatch(r"#\w+", target):
            return text_at(await self._channel(target[1:]), "name")
        groups = objects_at(await self._groups(), "usergroups") if target.startswith(_GROUP) else []
        return next((text_at(each, "handle") for each in groups if target == f"{_GROUP}{each.get('id')}"), "")

    async def _person(self, user: str) -> tuple[str, ...]:
        async def look_up() -> tuple[str, ...]:
            found = (await self._call(self._api.web.users_info, user=user)).get("user")
            paths = (("profile", "display_name"), ("profile", "real_name"), ("name",))
            return tuple(dict.fromkeys(filter(None, (text_at(found, *path) for path in paths))))

        return (user and await self._directory.find(user, look_up)) or ()

    async def _channel(self, where: str) -> Json:
        look_up = partial(self._call, self._api.for_owner.conversations_info, channel=where)
        place: Json = (await self._directory.find(where, look_up) or {}).get("channel", {})
        return place

    async def _groups(self) -> Json | None:
        look_up = partial(self._call, self._api.web.usergroups_list, include_users=True)
        return await self._directory.find("groups", look_up)

    async def _call(self, method: Method, **arguments: Any) -> Json:
        return await self._api.call(method(**arguments))


def _all_text(message: Json) -> str:
    """A bot or a forward may say its piece in attachments or blocks. Under a person's words they are previews."""
    attached = (
        text_at(each, "text") or text_at(each, "fallback") or text_at(each, "title")
        for each in objects_at(message, "attachments")
    )
    blocks = (text_at(block, "text", "text") for block in objects_at(message, "blocks"))
    return "\n".join(dict.fromkeys(filter(None, (text_at(message, "text"), *blocks, *attached))))


def _is_direct(place: Json) -> bool:
    return bool(place.get("is_im") or place.get("is_mpim"))


def _time(ts: str) -> datetime:
    return datetime.fromtimestamp(float(ts), UTC)
