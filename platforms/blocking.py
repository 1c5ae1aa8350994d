"""Lets a sender, which is a plain thread, call an asyncio SDK."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from platforms.base import Platform, PlatformError


class BlockingPlatform(Platform):
    """It has an event loop that runs only during calls."""

    def __init__(self) -> None:
        self._runner = asyncio.Runner()
        self._task: asyncio.Task[object] | None = None

    def _run[T](self, call: Callable[[], Awaitable[T]]) -> T:
        async def after_catching_up() -> T:
            self._task = asyncio.current_task()
            # Let the loop first notice connections that closed since the last call,
            # or a send on one would count as a possible repeat.
            for _ in range(3):
                await asyncio.sleep(0)
            return await call()

        try:
            return self._runner.run(after_catching_up())
        except asyncio.CancelledError:
            raise PlatformError("unknown", "the call was interrupted") from None

    def interrupt(self) -> None:
        if task := self._task:
            with suppress(RuntimeError):  # The loop has closed.
                task.get_loop().call_soon_threadsafe(task.cancel)

    def close(self) -> None:
        with self._runner:
            self._run(self._disconnect)

    async def _disconnect(self) -> None:
        pass
