"""Lets a sender, which is a plain thread, call an asyncio SDK."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from platforms.base import PlatformError


class BlockingLoop:
    """An event loop that runs only during calls."""

    def __init__(self) -> None:
        self._runner = asyncio.Runner()
        self._task: asyncio.Task[object] | None = None

    def run[T](self, call: Callable[[], Awaitable[T]]) -> T:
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
        """From any thread."""
        if task := self._task:
            with suppress(RuntimeError):  # The loop has closed.
                task.get_loop().call_soon_threadsafe(task.cancel)

    def close(self, last_call: Callable[[], Awaitable[object]]) -> None:
        with self._runner:
            self.run(last_call)
