"""Stores *chatter*, other people's messages in channels, for triage.

It has a queue of its own, so that a flood, a slow look-up of a name or a long history never delays what the owner says.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from datetime import datetime, timedelta
from typing import NoReturn

from actors.runtime.backoff import backoff
from actors.runtime.clock import Clock
from platforms.base import PlatformError
from platforms.bookmark import Bookmark
from platforms.feed import FeedError, Item
from platforms.tasks import until_one_ends
from protocols.triage import ChannelMessage

Reading = Callable[[], Awaitable[Item | None]]
Missed = Callable[[datetime], AsyncIterator[list[Reading]]]
log = logging.getLogger("hushgate")

_BATCH = 500
_MAX_WAITING = 20_000
_FURTHEST_BACK = timedelta(days=7)
_BOOKMARK_STEP_SECONDS = 60
"""Each move is an event. What a lagging bookmark brings twice is known by its id."""
_HISTORY_TRIES = 5
_NAME_SECONDS, _NAME_LIFE_SECONDS, _NAME_PAUSE_SECONDS = 5, 600, 30
_MAX_NAMES = 10_000


class Chatter:
    def __init__(self, bookmark: Bookmark, clock: Clock) -> None:
        self._bookmark, self._clock = bookmark, clock
        self._waiting: asyncio.Queue[tuple[Reading, Callable[[], Awaitable[None]] | None]] = asyncio.Queue()
        self._newest = 0
        self._caught_up = self._left_a_hole = False
        self.backlog = 1
        """The catch-up counts as one."""

    def take(self, read: Reading, acknowledge: Callable[[], Awaitable[None]] | None = None) -> None:
        if self.backlog > _MAX_WAITING:
            raise FeedError("messages come faster than they can be stored; the history will bring the rest")
        self.backlog += 1
        self._waiting.put_nowait((read, acknowledge))

    async def run(self, missed: Missed) -> None:
        """Start it once connected, so that nothing falls between the history and what comes live."""
        await until_one_ends(self._store_live(), self._catch_up(missed))

    async def from_history[T](self, call: Callable[[], Awaitable[T]]) -> T | None:
        """None if it may not be read, or keeps failing. In the second case the next connection tries again."""
        failures = 0
        while True:
            try:
                return await call()
            except PlatformError as error:
                if error.fault in ("blocked", "rejected"):
                    return None
                if (failures := failures + (error.fault != "throttled")) == _HISTORY_TRIES:
                    log.warning("could not read all that was missed in the channels: %s", error)
                    self._left_a_hole = True
                    return None
                await asyncio.sleep(error.retry_after or backoff(failures, 0.25, 10))

    async def _store_live(self) -> NoReturn:
        while True:
            batch = [await self._waiting.get()]
            batch += (self._waiting.get_nowait() for _ in range(min(_BATCH, self._waiting.qsize())))
            await self._store(read for read, _ in batch)
            for _, acknowledge in batch:
                if acknowledge:
                    await acknowledge()
            self.backlog -= len(batch)

    async def _catch_up(self, missed: Missed) -> None:
        now = self._clock.now()
        since = max(datetime.fromtimestamp(self._bookmark.chatter, now.tzinfo), now - _FURTHEST_BACK)
        async for readings in missed(since):
            for start in range(0, len(readings), _BATCH):
                await self._store(readings[start : start + _BATCH])
        self._caught_up = not self._left_a_hole
        await self._store([])
        self.backlog -= 1
        await asyncio.Future()

    async def _store(self, readings: Iterable[Reading]) -> None:
        items = []
        for read in readings:
            try:
                item = await read()
            except LookupError, TypeError, ValueError, AttributeError:
                # It would come again with every catch-up, and keep all that follows it out.
                log.exception("passed over a channel message of an unknown shape")
                continue
            items += [item] if item else []
        times = [int(item.sent_at.timestamp()) for item in items if isinstance(item, ChannelMessage)]
        newest = max([self._newest, *times])
        moves = self._caught_up and newest >= self._bookmark.chatter + _BOOKMARK_STEP_SECONDS
        await self._bookmark.store(items, chatter=newest if moves else 0)
        self._newest = max(self._newest, newest)


class Directory:
    """Remembers what was looked up about people, channels and groups. A failure costs a name, never a message."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._known: dict[str, tuple[float, object]] = {}
        self._paused_until = 0.0

    async def find[T](self, key: str, look_up: Callable[[], Awaitable[T]]) -> T | None:
        now = self._clock.monotonic()
        fresh_until, found = self._known.get(key, (0, None))
        if now >= max(fresh_until, self._paused_until):
            pause = 0.0
            try:
                async with asyncio.timeout(_NAME_SECONDS):
                    found = await look_up()
            except TimeoutError:
                pause = _NAME_PAUSE_SECONDS
            except PlatformError as error:
                pause = 0 if error.fault in ("blocked", "rejected") else max(_NAME_PAUSE_SECONDS, error.retry_after)
            self._remember(key, found, now + (pause or _NAME_LIFE_SECONDS))
            self._paused_until = now + pause
        return found  # type: ignore[return-value]

    def _remember(self, key: str, found: object, until: float) -> None:
        self._known.pop(key, None)
        self._known[key] = until, found
        if len(self._known) > _MAX_NAMES:
            del self._known[next(iter(self._known))]


def with_files(text: str, names: Iterable[str]) -> str:
    return "\n".join(filter(None, (text.strip(), *(f"[file: {name}]" for name in names))))
