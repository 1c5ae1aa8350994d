"""What is said in Discord's servers that is not addressed to the gateway, with names in place of ids."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import datetime
from functools import partial
from typing import Any

from discord.utils import snowflake_time, time_snowflake
from msgspec.structs import replace

from actors.runtime.clock import Clock
from platforms.chatter import Chatter, Directory, Reading, with_files
from platforms.discord.api import PAGE, Api
from platforms.discord.events import PLAIN, REPLY, Reader, emoji
from platforms.feed import Item
from protocols.triage import ChannelMessage

_COMMAND_RESULTS = (20, 23)
_THREADS = (10, 11, 12)
_REFERENCE = re.compile(r"<(@&|@|#)!?(\d+)>|<a?(:\w+:)\d+>")
_NAMES_A_MESSAGE = 30
_MAX_PAGES = 10
_HIDDEN = "(Discord hides the text until the bot's Message Content Intent is turned on)"


class DiscordChatter:
    def __init__(self, api: Api, reader: Reader, chatter: Chatter, clock: Clock, *, sees_text: bool) -> None:
        self._api, self._reader, self._chatter, self._clock, self._sees_text = api, reader, chatter, clock, sees_text
        self._directory = Directory(clock)

    async def message(self, message: Any, server: str) -> ChannelMessage | None:
        author, where = message["author"], message["channel_id"]
        if author["id"] == self._reader.bot or message["type"] not in (PLAIN, REPLY, *_COMMAND_RESULTS):
            return None
        by_owner, mentions_owner = author["id"] == self._reader.owner, await self._mentions_owner(message, server)
        if not (self._sees_text or by_owner or mentions_owner):
            return None
        files = (each["filename"] for each in message.get("attachments", ()))
        text = with_files(await self._readable(message, server), files)
        channel_id, channel, thread = await self._place(where)
        return ChannelMessage(
            platform="discord",
            id=f"message:{message['id']}",
            message_id=message["id"],
            channel_id=channel_id,
            channel=channel,
            thread=thread if thread != message["id"] else None,
            reply_to=message["message_reference"].get("message_id") if message["type"] == REPLY else None,
            author_id=author["id"],
            author_names=_names(author, message.get("member")),
            by_bot=bool(author.get("bot") or author.get("system")),
            by_owner=by_owner,
            mentions_owner=mentions_owner,
            text=text if self._sees_text else text or _HIDDEN,
            link=f"https://discord.com/channels/{server}/{where}/{message['id']}",
            sent_at=snowflake_time(int(message["id"])),
        )

    async def edit(self, message: Any) -> ChannelMessage | None:
        # A link's preview, or a pin, updates a message too.
        if not (edited := message.get("edited_timestamp")):
            return None
        item = await self.message(message, message["guild_id"])
        return item and replace(item, id=f"{item.id}:{edited}", kind="edit", sent_at=datetime.fromisoformat(edited))

    async def reaction(self, reaction: Any) -> ChannelMessage | None:
        if reaction["user_id"] != self._reader.owner:
            return None
        channel_id, channel, thread = await self._place(reaction["channel_id"])
        return ChannelMessage(
            platform="discord",
            id=f"reaction:{reaction['message_id']}:{self._reader.owner}:{emoji(reaction)}",
            kind="reaction",
            message_id=reaction["message_id"],
            channel_id=channel_id,
            channel=channel,
            thread=thread,
            author_id=self._reader.owner,
            by_owner=True,
            text=emoji(reaction),
            sent_at=self._clock.now(),
        )

    async def missed(self, awaiting: list[ChannelMessage], since: datetime) -> AsyncIterator[list[Reading]]:
        oldest, reactions = time_snowflake(since), list[Reading]()
        for server in (each["id"] for each in await self._list(partial(self._api.get_guilds, 200))):
            channels = await self._list(partial(self._api.get_all_guild_channels, server))
            found = []
            for channel in channels + await self._list(partial(self._threads, server)):
                if int(channel.get("last_message_id") or 0) >= oldest:
                    found += await self._history(channel["id"], oldest)
            yield [partial(self._past, each, server) for each in sorted(found, key=lambda each: int(each["id"]))]
            reactions += (partial(self._reaction_to_a_mention, each, server) for each in found if each.get("reactions"))
        # Last, since each costs calls that would hold up a mention.
        yield reactions + [partial(self._reaction_to_awaited, asked) for asked in awaiting]

    async def _reaction_to_awaited(self, asked: ChannelMessage) -> ChannelMessage | None:
        # A forum's post is in a thread that has its id.
        for where in [asked.thread] if asked.thread else [asked.channel_id, asked.message_id]:
            get = partial(self._api.get_message, where, asked.message_id)
            if message := await self._chatter.from_history(partial(self._api.fetch, dict, get)):
                return await self._owners_reaction(message)
        return None

    async def _reaction_to_a_mention(self, message: Any, server: str) -> ChannelMessage | None:
        return await self._owners_reaction(message) if await self._mentions_owner(message, server) else None

    async def _owners_reaction(self, message: Any) -> ChannelMessage | None:
        """A message counts its reactions, and only a further call for each says whose they are."""
        where, id_, owner = message["channel_id"], message["id"], self._reader.owner
        for sign in (each["emoji"] for each in message.get("reactions", ())):
            name = f"{sign['name']}:{sign['id']}" if sign.get("id") else sign["name"]
            users = await self._list(partial(self._api.get_reaction_users, where, id_, name, PAGE, int(owner) - 1))
            if any(user["id"] == owner for user in users):
                found = await self.reaction({"user_id": owner, "channel_id": where, "message_id": id_, "emoji": sign})
                # Its time is not known, and must not be taken for one after a later mention in the thread.
                return found and replace(found, sent_at=snowflake_time(int(id_)))
        return None

    async def _past(self, message: Any, server: str) -> Item | None:
        return self._reader.message(message, in_dm=False) or await self.message(message, server)

    async def _history(self, channel: str, oldest: int) -> list[Any]:
        """From the newest back."""
        found: list[Any] = []
        for _ in range(_MAX_PAGES):
            page = await self._list(partial(self._api.logs_from, channel, PAGE, found[-1]["id"] if found else None))
            found += (new := [each for each in page if int(each["id"]) >= oldest])
            if len(new) < PAGE:
                break
        return found

    async def _threads(self, server: str) -> list[Any]:
        return (await self._api.get_active_threads(server))["threads"]

    async def _list(self, call: Callable[[], Awaitable[Any]]) -> list[Any]:
        return await self._chatter.from_history(partial(self._api.fetch, list, call)) or []

    async def _mentions_owner(self, message: Any, server: str) -> bool:
        if any(user["id"] == self._reader.owner for user in message.get("mentions", ())):
            return True
        if not (roles := message.get("mention_roles")):
            return False
        owner = await self._find(dict, self._api.get_member, server, self._reader.owner)
        # If Discord will not say which roles are the owner's, a needless ping is the smaller harm.
        return owner is None or not set(roles).isdisjoint(owner["roles"])

    async def _readable(self, message: Any, server: str) -> str:
        # A bot often says its piece in embeds. Under a person's message those are only previews.
        embeds = message.get("embeds", ()) if message["author"].get("bot") else ()
        forwarded = (each["message"].get("content") for each in message.get("message_snapshots", ()))
        embedded = (embed.get(key) for embed in embeds for key in ("title", "description"))
        said = "\n".join(filter(None, (message["content"], *forwarded, *embedded)))
        names = {user["id"]: _names(user, user.get("member"))[0] for user in message.get("mentions", ())}
        for kind, id_, _ in list(dict.fromkeys(_REFERENCE.findall(said)))[:_NAMES_A_MESSAGE]:
            if kind == "#":
                names[id_] = (await self._channel(id_)).get("name") or id_
            elif kind == "@&":
                names |= {
                    role["id"]: role["name"] for role in await self._find(list, self._api.get_roles, server) or ()
                }
        text = _REFERENCE.sub(lambda found: found[3] or found[1][0] + names.get(found[2], found[2]), said)
        return text.encode(errors="replace").decode()

    async def _place(self, where: str) -> tuple[str, str, str | None]:
        """The channel's id and name, and the thread, which Discord treats as a channel of its own."""
        place, thread = await self._channel(where), None
        if place.get("type") in _THREADS:
            where, thread = place["parent_id"], where
            place = await self._channel(where)
        return where, place.get("name") or "", thread

    async def _channel(self, id_: str) -> Any:
        return await self._find(dict, self._api.get_channel, id_) or {}

    async def _find(self, shape: type, method: Callable[..., Awaitable[Any]], *ids: str) -> Any:
        look_up = partial(self._api.fetch, shape, partial(method, *ids))
        return await self._directory.find(f"{method.__name__}{ids}", look_up)


def _names(user: Any, member: Any) -> tuple[str, ...]:
    names = ((member or {}).get("nick"), user.get("global_name"), user.get("username") or user["id"])
    return tuple(dict.fromkeys(filter(None, names)))
