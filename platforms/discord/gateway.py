"""One gateway session, on discord.py's websocket but not its reconnect loop.

That loop reconnects at once and for ever, and past 1000 new sessions in a day Discord resets the bot's token.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

import aiohttp
from discord import Client, ConnectionClosed, Intents, VoiceClient
from discord.gateway import DiscordWebSocket, ReconnectWebSocket
from discord.http import Route

from platforms.discord.api import BAD_TOKEN, Api
from platforms.feed import BadCredentials, FeedError

_EVENTS = ("READY", "RESUMED", "MESSAGE_CREATE", "MESSAGE_UPDATE", "MESSAGE_REACTION_ADD", "INTERACTION_CREATE")
_FATAL = {
    4004: BAD_TOKEN,
    4010: "Discord refused the shard: give hushgate a bot of its own",
    4011: "the bot is in too many servers for one connection: give hushgate a bot of its own",
    4012: "Discord no longer speaks this version of its API: upgrade hushgate",
    4013: "Discord does not know the intents that were asked for: upgrade hushgate",
    4014: "Discord does not allow this bot its intents: see its Bot page in the Developer Portal",
}
_SESSIONS_AT_ONCE = 50
_SESSIONS_OVER_A_DAY = 600
_DAY_MS = 86_400_000
_RESUMES_A_MINUTE = 5
_CLOSE_SECONDS = 0.5

# Otherwise the first client warns that it cannot join voice calls, and each that it keeps no cache of servers.
VoiceClient.warn_nacl = VoiceClient.warn_dave = False
logging.getLogger("discord.state").setLevel(logging.ERROR)


class Session:
    def __init__(
        self, api: Api, on_event: Callable[[str, Any], None], heard: Callable[[], None], sees_text: bool
    ) -> None:
        self._api, self._on_event, self._heard = api, on_event, heard
        self._socket: DiscordWebSocket | None = None
        self._ready = False
        self._client = Client(intents=Intents(messages=True, reactions=True, message_content=sees_text))
        self._client.http, self._client.loop = api, asyncio.get_running_loop()
        # Raw events, in order. The library's parsers would fill caches, and start a task for each event.
        self._client._connection.parsers = {name: partial(self._dispatch, name) for name in _EVENTS}

    async def run(self) -> NoReturn:
        """Resumes after a break, which replays what was missed. Where that fails, it raises."""
        await self._check_allowance()
        resumed: deque[float] = deque(maxlen=_RESUMES_A_MINUTE)
        try:
            while True:
                try:
                    socket = await self._open()
                    while True:
                        await socket.poll_event()
                except ReconnectWebSocket as request:
                    if not (request.resume and self._ready):
                        raise FeedError("Discord ended the session") from None
                if len(resumed) == resumed.maxlen and time.monotonic() - resumed[0] < 60:
                    raise FeedError("the connection to Discord keeps breaking")
                resumed.append(time.monotonic())
        except ConnectionClosed as closed:
            if closed.code in _FATAL:
                raise BadCredentials(_FATAL[closed.code]) from None
            raise FeedError(f"Discord closed the connection with code {closed.code}") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise FeedError(f"the connection to Discord failed: {type(error).__name__}") from None
        finally:
            await self._close()

    async def _check_allowance(self) -> None:
        """Goes by Discord's own count, so it holds through crash loops and counts other programs too.

        The allowance grows through the day, so that a bad hour does not leave the rest of it deaf.
        """
        async with self._api.calling():
            limit = (await self._api.request(Route("GET", "/gateway/bot")))["session_start_limit"]
            used = limit["total"] - limit["remaining"]
            day_gone = min(1, max(0, 1 - limit["reset_after"] / _DAY_MS))
        if used >= _SESSIONS_AT_ONCE + _SESSIONS_OVER_A_DAY * day_gone:
            raise FeedError(f"the bot has started {used} sessions today; waiting, or Discord would reset its token")

    async def _open(self) -> DiscordWebSocket:
        session = self

        class Socket(DiscordWebSocket):
            def __init__(self, *args: Any, **kwargs: Any) -> None:
                super().__init__(*args, **kwargs)
                session._socket = self  # Set now, so that a socket that fails halfway is closed too.

            def log_receive(self, frame: object, /) -> None:
                if session._ready:  # Heartbeats are answered even on a connection that has no session.
                    session._heard()

        old, self._ready = self._socket, False
        async with self._api.calling():
            if old is None:
                return await Socket.from_client(self._client, initial=True)
            return await Socket.from_client(
                self._client, resume=True, gateway=old.gateway, session=old.session_id, sequence=old.sequence
            )

    def _dispatch(self, name: str, data: Any) -> None:
        if name in ("READY", "RESUMED"):
            self._ready = True
            self._heard()
        self._on_event(name, data)

    async def _close(self) -> None:
        if self._socket:
            with suppress(TimeoutError):  # A dead peer never answers.
                async with asyncio.timeout(_CLOSE_SECONDS):
                    await self._socket.close(code=1000)
