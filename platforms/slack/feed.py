"""Listens to Slack in Socket Mode.

The socket is read here and not by the SDK's SocketModeClient, which handles envelopes in any order, hides
pongs, reconnects out of the listener's sight, and retries a bad token for ever.
"""

import asyncio
import json
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing, suppress
from functools import partial

import aiohttp
from slack_sdk.socket_mode.response import SocketModeResponse

from actors.runtime.clock import Clock
from config import platforms
from platforms.bookmark import Bookmark
from platforms.chatter import Chatter, Directory
from platforms.feed import BadCredentials, Feed, FeedError, Inbox
from platforms.slack.api import (
    PAGE,
    TIMEOUT_SECONDS,
    Api,
    Json,
    Method,
    SlackError,
    escape,
    field,
    moment,
    objects_at,
    paged,
    plain,
    text_at,
)
from platforms.slack.chatter import SlackChatter
from platforms.slack.events import Reader
from platforms.tasks import Tasks, until_one_ends
from protocols.inbound import Inbound
from protocols.text import one_line

_PING_SECONDS = 20
_RECOUNT_SECONDS = 30
"""Slack counts connections only in its hello, and may count a dead one of ours. So a rival is checked again."""
_COMPARE_SECONDS = 120
_UNDER_WAY_SECONDS = 10
"""A message younger than this may be in the history and still on its way to the socket."""
_RECENT_MESSAGES = 200
"""How far before the cursor a message's thread is still checked for replies."""
_RENEWALS_A_MINUTE = 20
_LONGEST_WAIT_SECONDS = 60
_RENEW: Json = {"type": "disconnect", "reason": "refresh_requested"}
_CLOSED: Json = {"type": "disconnect", "reason": "the connection closed"}


class SlackFeed(Feed):
    def __init__(self, config: platforms.Slack, clock: Clock) -> None:
        self._config, self._clock = config, clock
        self._run: _Run | None = None

    @property
    def backlog(self) -> int:
        return self._run.backlog if self._run else 0

    async def run(self, inbox: Inbox) -> None:
        if not self._config.app_token:
            raise BadCredentials("listening needs `platforms.slack.app_token`")
        api = Api(self._config)
        try:
            bot = await api.call(api.web.auth_test())
            reader = Reader(self._config.owner_id, field(bot, "user_id"), await api.open_dm())
            if fault := await self._check_user_token(api):
                self.trouble = f"Your Slack DMs and mentions are not being seen: {fault}"
            self._run = _Run(api, reader, inbox, self._clock, self._config.app_token.reveal(), field(bot, "url"))
            await self._run.listen()
        except SlackError as error:
            raise (BadCredentials if error.fault == "blocked" else FeedError)(str(error), error.retry_after) from None
        finally:
            await api.session.close()

    async def _check_user_token(self, api: Api) -> str | None:
        """A bad one must not stop the owner's answers, which do not need it."""
        if not self._config.user_token:
            return None
        client = api.client(self._config.user_token)
        try:
            user = field(await api.call(client.auth_test(), token="user_token"), "user_id")
        except SlackError as error:
            if error.fault != "blocked":
                raise
            return str(error)
        if user != self._config.owner_id:
            return "`platforms.slack.user_token` is not that of `owner_id`"
        api.for_owner = client
        return None


class _Run:
    def __init__(self, api: Api, reader: Reader, inbox: Inbox, clock: Clock, app_token: str, site: str) -> None:
        self._api, self._reader, self._inbox, self._clock, self._app_token = api, reader, inbox, clock, app_token
        self._bookmark = Bookmark(inbox, reader.dm)
        self._chatter = Chatter(self._bookmark, clock)
        self._channels = SlackChatter(api, reader, self._chatter, Directory(clock), site)
        self._connected = asyncio.Event()
        self._caught_up = False
        self._unhandled = 0
        self._toasts = Tasks()
        self._came_live: deque[str] = deque(maxlen=5 * PAGE)
        self._compared_to, self._compare_at = "", 0.0

    @property
    def backlog(self) -> int:
        return self._unhandled + self._chatter.backlog + (not self._caught_up)

    async def listen(self) -> None:
        if not self._bookmark.in_dm:
            await self._start_from_now()
        async with aclosing(self._toasts):
            await until_one_ends(self._stay_connected(), self._hear_chatter())

    async def _hear_chatter(self) -> None:
        await self._connected.wait()
        await self._chatter.run(partial(self._channels.missed, self._inbox.awaiting_answer()))

    async def _stay_connected(self) -> None:
        opened: deque[float] = deque(maxlen=_RENEWALS_A_MINUTE)
        while len(opened) < _RENEWALS_A_MINUTE or self._clock.monotonic() - opened[0] > 60:
            opened.append(self._clock.monotonic())
            await self._until_renewal()
        raise FeedError("Slack keeps asking for a new connection")

    async def _until_renewal(self) -> None:
        """Slack asks for a new connection every few hours, which is no failure."""
        self._caught_up, self._unhandled = False, 0
        frames: asyncio.Queue[Json] = asyncio.Queue()
        async with await self._dial() as socket, aclosing(Tasks()) as tasks:
            tasks.start(self._receive(socket, frames, tasks))
            tasks.start(_keep_pinging(socket))
            try:
                async with asyncio.timeout(TIMEOUT_SECONDS):
                    hello = await frames.get()
            except TimeoutError:
                raise FeedError("Slack sent no hello") from None
            if hello.get("type") != "hello":
                raise _ended(hello)
            if isinstance(count := hello.get("num_connections"), int) and count > 1:
                self._inbox.rival(f"Slack has {count} connections for this app, and gives each event to only one")
                tasks.start(_recount_later(frames))
            # After connecting, so that nothing falls between the two. What comes meanwhile waits its turn.
            await self._catch_up()
            self._caught_up, self._compare_at = True, self._clock.monotonic() + _COMPARE_SECONDS
            self._connected.set()
            self._inbox.heard()
            ending = None
            while not (ending and frames.empty()):
                frame = await frames.get()
                if frame.get("type") == "disconnect":
                    ending = ending or frame
                else:
                    await self._handle(frame, socket)
                    self._unhandled -= 1
        if ending.get("reason") not in ("warning", "refresh_requested"):
            raise _ended(ending)

    async def _dial(self) -> aiohttp.ClientWebSocketResponse:
        request = self._api.web.apps_connections_open(app_token=self._app_token)
        url = field(await self._api.call(request, token="app_token"), "url")
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                patience = aiohttp.ClientWSTimeout(ws_close=1)
                return await self._api.session.ws_connect(url, autoping=False, timeout=patience)
        except (aiohttp.ClientError, OSError) as error:
            # Not the error's own words, which hold the address and so its ticket.
            raise FeedError(f"cannot open Slack's socket ({type(error).__name__})") from None

    async def _receive(
        self, socket: aiohttp.ClientWebSocketResponse, frames: asyncio.Queue[Json], tasks: Tasks
    ) -> None:
        """Apart from the handling, so that pings are answered while the store is slow."""
        try:
            async for message in socket:
                if message.type is aiohttp.WSMsgType.ERROR:
                    return
                # Not before: a catch-up that fails every time must not pass for a working connection.
                if self._caught_up:
                    self._inbox.heard()
                    if (now := self._clock.monotonic()) >= self._compare_at:
                        self._compare_at = now + _COMPARE_SECONDS
                        tasks.start(self._compare_with_history(frames))
                if message.type is aiohttp.WSMsgType.PING:
                    with suppress(aiohttp.ClientError, OSError):
                        await socket.pong(message.data)
                elif message.type is aiohttp.WSMsgType.TEXT:
                    with suppress(ValueError):
                        if isinstance(frame := json.loads(message.data), dict):
                            self._unhandled += frame.get("type") != "hello"
                            frames.put_nowait(frame)
                            if text_at(frame, "payload", "event", "channel") == self._reader.dm:
                                self._came_live.append(text_at(frame, "payload", "event", "ts"))
        finally:
            frames.put_nowait(_CLOSED)

    async def _compare_with_history(self, frames: asyncio.Queue[Json]) -> None:
        """A rival that connects after us shows only in what it takes, such as the echoes of our own messages."""
        with suppress(SlackError):
            oldest = _as_oldest(self._compared_to)
            request = self._api.web.conversations_history(channel=self._reader.dm, oldest=oldest, limit=PAGE)
            listed = reversed(objects_at(await self._api.call(request), "messages"))
            until = (self._clock.now().timestamp() - _UNDER_WAY_SECONDS) * 1_000_000
            settled = {ts: each for each in listed if 0 < moment(ts := text_at(each, "ts")) < until}
            self._compared_to = max([self._compared_to, *settled], key=moment)
            if taken := [each for ts, each in settled.items() if ts not in self._came_live]:
                await self._inbox.store(self._addressed(taken))
                frames.put_nowait(_RENEW)

    async def _handle(self, envelope: Json, socket: aiohttp.ClientWebSocketResponse) -> None:
        """A retry is handled like any other envelope: it may be the only copy that we get."""
        kind, payload = envelope.get("type"), envelope.get("payload")
        if not isinstance(payload, dict):
            payload = {}
        acknowledge = partial(_acknowledge, socket, text_at(envelope, "envelope_id"))
        if kind == "events_api" and (item := self._reader.event(payload)):
            in_dm = item.kind == "message" and text_at(payload, "event", "channel") == self._reader.dm
            await self._bookmark.store([item], self._read_to(text_at(payload, "event", "ts")) if in_dm else "")
        elif kind == "events_api" and isinstance(payload.get("event"), dict):
            self._chatter.take(partial(self._channels.event, payload), acknowledge)
            return
        elif kind == "interactive" and (tap := self._reader.tap(payload)) and (verdict := await self._inbox.tap(tap)):
            self._toasts.start(self._toast(text_at(payload, "channel", "id"), tap.author, verdict))
        await acknowledge()

    async def _toast(self, channel: str, user: str, verdict: str) -> None:
        text = escape(verdict[:500])
        blocks = [{"type": "section", "text": plain(text)}]
        with suppress(SlackError):
            await self._api.call(
                self._api.web.chat_postEphemeral(channel=channel, user=user, text=text, blocks=blocks, parse="none")
            )

    def _read_to(self, *seen: str) -> str:
        return max(self._bookmark.in_dm or "0.000000", *seen, "", key=moment)

    async def _start_from_now(self) -> None:
        """In the DM, where an old command would be obeyed, that is by Slack's clock, which ours need not match."""
        latest = await self._recent(lambda _: True)
        seen = (text_at(message, key) for message in latest for key in ("ts", "latest_reply"))
        await self._bookmark.store([], self._read_to(*seen), int(self._clock.now().timestamp()))

    async def _catch_up(self) -> None:
        since = moment(self._bookmark.in_dm)
        history = {each["ts"]: each for each in await self._recent(lambda message: moment(message["ts"]) <= since)}
        threads = {ts for ts, message in history.items() if moment(text_at(message, "latest_reply")) > since}
        # A recent ping may hang under a message that is not recent.
        threads |= {text_at(message, "thread_ts") for message in history.values()} - {"", *history}
        for thread in sorted(threads):
            try:
                async for page in self._pages(
                    partial(self._api.web.conversations_replies, ts=thread, oldest=_as_oldest(self._bookmark.in_dm))
                ):
                    history |= {message["ts"]: message for message in page}
            except SlackError as error:
                if error.code != "thread_not_found":
                    raise
        if new := sorted((ts for ts in history if moment(ts) > since), key=moment):
            await self._bookmark.store(self._addressed(history[ts] for ts in new), new[-1])
        self._compared_to = self._bookmark.in_dm

    def _addressed(self, history: Iterable[Json]) -> list[Inbound]:
        return [item for message in history if (item := self._reader.message(message, self._reader.dm))]

    async def _recent(self, is_old: Callable[[Json], bool]) -> list[Json]:
        """The DM's new messages, and enough old ones. History lists no replies, only when each thread last had one."""
        messages: list[Json] = []
        async with aclosing(self._pages(self._api.web.conversations_history)) as pages:
            async for page in pages:
                messages += page
                if sum(map(is_old, messages)) >= _RECENT_MESSAGES:
                    break
        return messages

    def _pages(self, method: Method) -> AsyncGenerator[list[Json]]:
        async def fetch(cursor: str | None) -> Json:
            read = partial(method, channel=self._reader.dm, limit=PAGE, cursor=cursor)
            try:
                return await self._api.call(read())
            except SlackError as error:
                if error.fault != "throttled" or error.retry_after > _LONGEST_WAIT_SECONDS:
                    raise
                # Starting again would spend the next allowance on the same pages.
                await asyncio.sleep(error.retry_after)
            return await self._api.call(read())

        return paged(fetch)


def _as_oldest(ts: str) -> str | None:
    """An empty DM's bookmark is zero, which Slack refuses as `oldest`."""
    return ts if moment(ts) else None


async def _acknowledge(socket: aiohttp.ClientWebSocketResponse, envelope_id: str) -> None:
    # If the socket has closed, what it brought was still worth storing.
    with suppress(aiohttp.ClientError, OSError):
        if envelope_id:
            await socket.send_json(SocketModeResponse(envelope_id).to_dict())


async def _keep_pinging(socket: aiohttp.ClientWebSocketResponse) -> None:
    with suppress(aiohttp.ClientError, OSError):
        while True:
            await asyncio.sleep(_PING_SECONDS)
            await socket.ping()


async def _recount_later(frames: asyncio.Queue[Json]) -> None:
    await asyncio.sleep(_RECOUNT_SECONDS)
    frames.put_nowait(_RENEW)


def _ended(frame: Json) -> FeedError:
    if (reason := text_at(frame, "reason")) == "link_disabled":
        return BadCredentials("Socket Mode is off: turn it on in the Slack app's settings")
    return FeedError(f"Slack disconnected: {one_line(reason, 80) or 'it gave no reason'}")
