"""Listens to Discord. It takes no acknowledgement and keeps nothing for us, so its history is the only safety net."""

import asyncio
import logging
import math
import re
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from discord.http import Route

from actors.platforms.base import PlatformError
from actors.platforms.discord_api import NO_MENTIONS, NO_PREVIEWS, Api
from actors.platforms.discord_gateway import Session
from actors.platforms.discord_markdown import inert
from actors.platforms.feed import BadCredentials, Feed, FeedError, Inbox
from config import platforms
from protocols.inbound import Inbound
from protocols.text import clip

T = TypeVar("T")
log = logging.getLogger("hushgate")
_PAGE = 100
_PLAIN, _REPLY = 0, 19
_BUTTON_TAP = 3
_ANSWER, _ANSWER_LATER = 4, 5
_ONLY_FOR_THEM = 1 << 6
_VERDICT_SECONDS = 1.5
"""Discord wants an answer to a tap within three seconds, the way there and back included."""
_LAST_VERDICTS_SECONDS = 2
_LONGEST_WAIT_SECONDS = 10
_QUOTE = re.compile(r"^>>> (?s:.*)|^> .*\n?", re.MULTILINE)


class DiscordFeed(Feed):
    # With the jitter, under 700 attempts a day. The session checks Discord's own count as well.
    longest_backoff_seconds = 170

    def __init__(self, config: platforms.Discord) -> None:
        self._config = config

    async def run(self, inbox: Inbox) -> None:
        api = Api(self._config)
        try:
            try:
                bot, dm = await api.log_in()
            except PlatformError as error:
                if error.fault == "blocked":
                    raise BadCredentials(str(error)) from None
                raise
            await _Listening(api, inbox, bot=bot, owner=self._config.owner_id, dm=dm).run()
        except PlatformError as error:
            raise FeedError(str(error)) from None
        finally:
            await api.close()


class _Listening:
    """The socket is read without pause, so that heartbeats go on. One task stores what it brings, in order."""

    def __init__(self, api: Api, inbox: Inbox, *, bot: int, owner: int, dm: int) -> None:
        self._api, self._inbox = api, inbox
        self._bot, self._owner, self._dm = str(bot), str(owner), str(dm)
        self._position = 0
        """A message id. Ids are timestamps, so one serves for every channel."""
        self._steps: asyncio.Queue[Callable[[], Awaitable[None]] | None] = asyncio.Queue()
        self._came_live: dict[str, int] | None = {}
        """The first message that the socket brought in each channel. None once the catch-up is over."""
        self._verdicts: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        await self._find_position()
        reading = asyncio.create_task(Session(self._api, self._on_event, self._inbox.heard).run())
        # Behind all that it brought, so that none of that is lost with the connection.
        reading.add_done_callback(lambda _: self._steps.put_nowait(None))
        try:
            failure = None
            while step := await self._steps.get():
                try:
                    await step()
                except PlatformError as error:
                    failure = error
                    reading.cancel()
            if self._verdicts:
                await asyncio.wait(self._verdicts, timeout=_LAST_VERDICTS_SECONDS)
            if failure:
                raise FeedError(f"cannot read what was missed: {failure}")
            await reading
        finally:
            tasks = [reading, *self._verdicts]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _on_event(self, name: str, data: Any) -> None:
        if name == "READY":
            self._steps.put_nowait(self._catch_up)
        elif name == "MESSAGE_CREATE":
            if self._came_live is not None:
                self._came_live.setdefault(data["channel_id"], int(data["id"]))
            if item := self._message(data, in_dm="guild_id" not in data):
                self._steps.put_nowait(partial(self._store_live, item, data))
        elif name == "MESSAGE_REACTION_ADD" and (item := self._reaction(data)):
            self._steps.put_nowait(partial(self._inbox.store, [item]))
        elif name == "INTERACTION_CREATE" and data["type"] == _BUTTON_TAP:
            verdict: asyncio.Future[str] = asyncio.get_running_loop().create_future()
            self._steps.put_nowait(partial(self._store_tap, self._tap(data), verdict))
            task = asyncio.create_task(self._show(verdict, data))
            self._verdicts.add(task)
            task.add_done_callback(self._verdicts.discard)

    async def _store(self, items: Sequence[Inbound], position: int) -> None:
        self._position = max(self._position, position)
        await self._inbox.store(items, f"{self._dm}:{self._position}")

    async def _store_live(self, item: Inbound, message: Any) -> None:
        if self._came_live is None:
            await self._store([item], int(message["id"]))
        elif message["channel_id"] != self._dm:
            # The catch-up failed, so the cursor stays. The next one brings the DM, and in order.
            await self._inbox.store([item])

    async def _store_tap(self, tap: Inbound, verdict: asyncio.Future[str]) -> None:
        verdict.set_result(await self._inbox.tap(tap))

    async def _find_position(self) -> None:
        """With no cursor, or one from another bot or owner, all that has been said so far is passed over."""
        dm, _, position = (self._inbox.cursor or "").partition(":")
        if dm == self._dm and position.isdecimal():
            self._position = int(position)
            return
        newest = [int(message["id"]) for message in await self._history(self._dm, limit=1)]
        await self._store([], max([int(self._dm), *newest, *(await self._server_channels()).values()]))

    async def _catch_up(self) -> None:
        missed = []
        for channel, newest in (await self._server_channels()).items():
            if newest > self._position:
                # Only the latest page, or a busy server would hold up the DM.
                missed += await self._unless_forbidden(self._history(channel))
        after = self._position
        while page := await self._history(self._dm, after=after):
            missed += page
            after = max(int(message["id"]) for message in page)
            if len(page) < _PAGE:
                break
        # What came live is waiting its turn, among the taps and reactions.
        live = self._came_live or {}
        missed = [each for each in missed if self._position < int(each["id"]) < live.get(each["channel_id"], math.inf)]
        missed.sort(key=lambda message: int(message["id"]))
        for start in range(0, len(missed), _PAGE):
            batch = missed[start : start + _PAGE]
            # The history does not name a message's server, but the only DM read here is the owner's.
            items = [self._message(each, in_dm=each["channel_id"] == self._dm) for each in batch]
            await self._store([item for item in items if item], int(batch[-1]["id"]))
        self._came_live = None

    async def _server_channels(self) -> dict[str, int]:
        """The id of the newest message in each."""
        channels = []
        for server in await self._read(lambda: self._api.get_guilds(200)):
            channels += await self._unless_forbidden(
                self._read(partial(self._api.get_all_guild_channels, server["id"]))
            )
            channels += await self._unless_forbidden(self._read(partial(self._threads, server["id"])))
        return {channel["id"]: int(channel.get("last_message_id") or 0) for channel in channels}

    async def _threads(self, server: str) -> list[Any]:
        return (await self._api.get_active_threads(server))["threads"]

    async def _history(self, channel: str, limit: int = _PAGE, after: int | None = None) -> list[Any]:
        return await self._read(lambda: self._api.logs_from(channel, limit, after=after))

    async def _read(self, call: Callable[[], Awaitable[Any]]) -> list[Any]:
        """Sits out a few short rate limits, since starting over would cost a session."""
        waits = 0
        while True:
            try:
                async with self._api.calling():
                    answer = await call()
                    if not isinstance(answer, list):
                        raise TypeError
                    return answer
            except PlatformError as error:
                waits += 1
                if error.fault != "throttled" or error.retry_after > _LONGEST_WAIT_SECONDS or waits > 3:
                    raise
                await asyncio.sleep(error.retry_after)

    async def _unless_forbidden(self, reading: Awaitable[list[T]]) -> list[T]:
        """A server lists channels that the bot may not read, and kinds that hold no messages."""
        try:
            return await reading
        except PlatformError as error:
            if error.fault in ("blocked", "rejected"):
                return []
            raise

    def _message(self, message: Any, *, in_dm: bool) -> Inbound | None:
        author = message["author"]
        # Other types are Discord's own notes, such as that of a pin, in the name of whoever caused them.
        if author.get("bot") or author.get("system") or message["type"] not in (_PLAIN, _REPLY):
            return None
        by_owner, target = author["id"] == self._owner, self._replied_to(message)
        mentioned = any(user["id"] == self._bot for user in message.get("mentions", ()))
        addressed = in_dm or mentioned or target is not None
        if not (by_owner or addressed):
            return None
        text = re.sub(rf"<@!?{self._bot}> ?", "", _QUOTE.sub("", message["content"])).strip() if by_owner else ""
        return Inbound(
            platform="discord",
            id=f"message:{message['id']}",
            kind="message",
            author=author["id"],
            by_owner=by_owner,
            addressed=addressed,
            text=text,
            target=target,
        )

    def _replied_to(self, message: Any) -> str | None:
        if message["type"] != _REPLY:
            return None
        # Discord leaves out an original that is deleted, or that it could not fetch.
        original = message.get("referenced_message")
        ours = original["author"]["id"] == self._bot if original else message["channel_id"] == self._dm
        return message.get("message_reference", {}).get("message_id") if ours else None

    def _reaction(self, reaction: Any) -> Inbound | None:
        user, target, emoji = reaction["user_id"], reaction["message_id"], reaction["emoji"]
        if user == self._bot or reaction["channel_id"] != self._dm:
            return None
        if reaction.get("message_author_id", self._bot) != self._bot:
            return None
        # Anyone can name a custom emoji "yes", so it keeps its colons.
        text = f":{emoji['name']}:" if emoji.get("id") else emoji["name"]
        return Inbound(
            platform="discord",
            id=f"reaction:{target}:{user}:{text}",
            kind="reaction",
            author=user,
            by_owner=user == self._owner,
            addressed=True,
            text=text,
            target=target,
        )

    def _tap(self, interaction: Any) -> Inbound:
        user = (interaction.get("member") or interaction)["user"]["id"]
        return Inbound(
            platform="discord",
            id=f"tap:{interaction['id']}",
            kind="tap",
            author=user,
            by_owner=user == self._owner,
            addressed=True,
            text=interaction["data"]["custom_id"],
            target=interaction["message"]["id"],
        )

    async def _show(self, verdict: asyncio.Future[str], interaction: Any) -> None:
        """A verdict that is slow, behind a catch-up or a full disk, is promised in time and filled in later."""

        async def call(method: str, path: str, about: str, body: object) -> None:
            async with self._api.calling():
                route = Route(method, path, webhook_id=interaction[about], webhook_token=interaction["token"])
                await self._api.request(route, json=body)

        def words() -> dict[str, object]:
            return {"content": inert(clip(verdict.result(), 490)), "allowed_mentions": NO_MENTIONS}

        answer = partial(call, "POST", "/interactions/{webhook_id}/{webhook_token}/callback", "id")
        await asyncio.wait([verdict], timeout=_VERDICT_SECONDS)
        try:
            if verdict.done():
                await answer({"type": _ANSWER, "data": words() | {"flags": _ONLY_FOR_THEM | NO_PREVIEWS}})
                return
            await answer({"type": _ANSWER_LATER, "data": {"flags": _ONLY_FOR_THEM}})
            await asyncio.wait([verdict])
            await call("PATCH", "/webhooks/{webhook_id}/{webhook_token}/messages/@original", "application_id", words())
        except PlatformError as error:
            log.info("could not answer a tap on Discord, which still counts: %s", error)
