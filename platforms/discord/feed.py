"""Listens to Discord. It does not resend what we missed, so each connection catches up from the DM's history."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from discord import ApplicationFlags
from discord.http import Route

from actors.runtime.clock import Clock
from config import platforms
from platforms.base import PlatformError
from platforms.bookmark import Bookmark
from platforms.chatter import Chatter
from platforms.discord.api import NO_MENTIONS, NO_PREVIEWS, PAGE, Api
from platforms.discord.chatter import DiscordChatter
from platforms.discord.events import Reader
from platforms.discord.gateway import Session
from platforms.discord.markdown import inert
from platforms.feed import BadCredentials, Feed, FeedError, Inbox
from platforms.tasks import Tasks, until_one_ends
from protocols.inbound import Inbound
from protocols.text import clip

log = logging.getLogger("hushgate")
_MAY_READ_TEXT = ApplicationFlags(gateway_message_content=True, gateway_message_content_limited=True).value
_BUTTON_TAP = 3
_ANSWER, _ANSWER_LATER = 4, 5
_ONLY_FOR_THEM = 1 << 6
_VERDICT_SECONDS = 1.5
"""Discord wants an answer to a tap within three seconds, the way there and back included."""
_LAST_VERDICTS_SECONDS = 2
_LONGEST_WAIT_SECONDS = 10


class DiscordFeed(Feed):
    # With the jitter, under 700 attempts a day. The session checks Discord's own count as well.
    longest_backoff_seconds = 170

    def __init__(self, config: platforms.Discord, clock: Clock) -> None:
        self._config, self._clock = config, clock
        self._listening: _Listening | None = None

    @property
    def backlog(self) -> int:
        return self._listening.backlog if self._listening else 0

    async def run(self, inbox: Inbox) -> None:
        api = Api(self._config)
        try:
            try:
                bot, dm = await api.log_in()
            except PlatformError as error:
                if error.fault == "blocked":
                    raise BadCredentials(str(error)) from None
                raise
            # Asking for the text of servers' messages without leave would have the whole session refused.
            sees_text = bool((await api.fetch(dict, api.application_info)).get("flags", 0) & _MAY_READ_TEXT)
            reader = Reader(str(self._config.owner_id), str(bot), str(dm))
            self._listening = _Listening(api, reader, inbox, self._clock, sees_text)
            await self._listening.run()
        except PlatformError as error:
            raise FeedError(str(error), error.retry_after) from None
        finally:
            await api.close()


class _Listening:
    """The socket is read without pause, so that heartbeats go on. One task stores what is addressed, in order."""

    def __init__(self, api: Api, reader: Reader, inbox: Inbox, clock: Clock, sees_text: bool) -> None:
        self._api, self._reader, self._inbox, self._clock = api, reader, inbox, clock
        self._session = Session(api, self._on_event, inbox.heard, sees_text)
        self._bookmark = Bookmark(inbox, reader.dm)
        self._chatter = Chatter(self._bookmark, clock)
        self._servers = DiscordChatter(api, reader, self._chatter, clock, sees_text=sees_text)
        self._steps: asyncio.Queue[Callable[[], Awaitable[None]] | None] = asyncio.Queue()
        self._unfinished = 0
        self._ready = asyncio.Event()
        self._caught_up = False
        self._first_live = math.inf
        """The id of the first message that the socket brought in the DM."""
        self._verdicts = Tasks()

    @property
    def backlog(self) -> int:
        return self._unfinished + self._chatter.backlog

    async def run(self) -> None:
        if not self._bookmark.in_dm:
            newest = [message["id"] for message in await self._history(limit=1)]
            await self._bookmark.store([], next(iter(newest), self._reader.dm), int(self._clock.now().timestamp()))
        await until_one_ends(self._hear_owner(), self._hear_chatter())

    async def _hear_chatter(self) -> None:
        await self._ready.wait()
        await self._chatter.run(partial(self._servers.missed, self._inbox.awaiting_answer()))

    async def _hear_owner(self) -> None:
        reading = asyncio.create_task(self._session.run())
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
                self._unfinished -= not failure
            await self._verdicts.wait(_LAST_VERDICTS_SECONDS)
            if failure:
                raise FeedError(f"cannot read what was missed: {failure}")
            await reading
        finally:
            reading.cancel()
            await asyncio.gather(reading, self._verdicts.aclose(), return_exceptions=True)

    def _on_event(self, name: str, data: Any) -> None:
        server = data and data.get("guild_id")
        if name == "READY":
            self._then(self._catch_up)
            self._ready.set()
        elif name == "MESSAGE_CREATE" and (item := self._reader.message(data, in_dm=not server)):
            if data["channel_id"] == self._reader.dm:
                self._first_live = min(self._first_live, int(data["id"]))
                self._then(partial(self._store_from_dm, item, data["id"]))
            else:
                self._then(partial(self._inbox.store, [item]))
        elif name == "MESSAGE_CREATE" and server:
            self._chatter.take(partial(self._servers.message, data, server))
        elif name == "MESSAGE_UPDATE" and server:
            self._chatter.take(partial(self._servers.edit, data))
        elif name == "MESSAGE_REACTION_ADD" and server:
            self._chatter.take(partial(self._servers.reaction, data))
        elif name == "MESSAGE_REACTION_ADD" and (item := self._reader.reaction(data)):
            self._then(partial(self._inbox.store, [item]))
        elif name == "INTERACTION_CREATE" and data["type"] == _BUTTON_TAP:
            verdict: asyncio.Future[str] = asyncio.get_running_loop().create_future()
            self._then(partial(self._store_tap, self._reader.tap(data), verdict))
            self._verdicts.start(self._show(verdict, data))

    def _then(self, step: Callable[[], Awaitable[None]]) -> None:
        self._unfinished += 1
        self._steps.put_nowait(step)

    async def _store_from_dm(self, item: Inbound, message_id: str) -> None:
        # If the catch-up failed, the next one brings this too, and in order.
        if self._caught_up:
            await self._bookmark.store([item], max(message_id, self._bookmark.in_dm, key=int))

    async def _store_tap(self, tap: Inbound, verdict: asyncio.Future[str]) -> None:
        verdict.set_result(await self._inbox.tap(tap))

    async def _catch_up(self) -> None:
        while not self._caught_up:
            page = await self._history(after=self._bookmark.in_dm)
            # What came live is waiting its turn, among the taps and reactions.
            missed = sorted((each for each in page if int(each["id"]) < self._first_live), key=lambda m: int(m["id"]))
            if missed:
                items = [item for each in missed if (item := self._reader.message(each, in_dm=True))]
                await self._bookmark.store(items, missed[-1]["id"])
            self._caught_up = len(missed) < PAGE

    async def _history(self, limit: int = PAGE, after: str | None = None) -> list[Any]:
        """The DM's history. It waits through a few short rate limits, since starting over would cost a session."""
        waits = 0
        while True:
            try:
                return list(
                    await self._api.fetch(list, lambda: self._api.logs_from(self._reader.dm, limit, after=after))
                )
            except PlatformError as error:
                waits += 1
                if error.fault != "throttled" or error.retry_after > _LONGEST_WAIT_SECONDS or waits > 3:
                    raise
                await asyncio.sleep(error.retry_after)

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
