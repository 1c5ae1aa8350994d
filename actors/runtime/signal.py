"""Lets coroutines wait for something to appear in the store, without polling."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from actors.runtime.loop import call_on


class Signal:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._changed = asyncio.Event()
        self._closed = False

    def fire(self) -> None:
        """From any thread."""
        call_on(self._loop, self._release)

    def close(self) -> None:
        """Ends every wait, so that none holds up a restart."""
        self._closed = True
        self._release()

    async def until[T](self, look: Callable[[], Awaitable[T | None]], seconds: float) -> T | None:
        deadline = self._loop.time() + seconds
        while True:
            changed = self._changed  # Taken first, so that a change during the look is not missed.
            if (found := await look()) is not None or self._closed or self._loop.time() >= deadline:
                return found
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await changed.wait()

    def _release(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
