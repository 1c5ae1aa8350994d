"""Runs calls to a model on a separate event loop, so that the actor goes on reading its mailbox."""

from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Protocol

from actors.runtime.loop import SideLoop


class Closable(Protocol):
    async def close(self) -> None: ...


class Consultant[M: Closable]:
    def __init__(self, connect: Callable[[], M], finished: Callable[[], None]) -> None:
        """`connect` runs on the side loop: the SDK takes half a second to import, and a critical must not wait."""
        self._connect, self._finished = connect, finished
        self._loop = SideLoop("model")
        self._model: M | None = None
        self._loop.submit(self._connected())

    def ask[R](self, question: Callable[[M], Awaitable[R]]) -> Future[R]:
        answer = self._loop.submit(self._put(question))
        answer.add_done_callback(lambda _: self._finished())
        return answer

    def close(self) -> None:
        self._loop.submit(self._disconnect()).result()
        self._loop.close()

    async def _connected(self) -> M:
        self._model = self._model or self._connect()
        return self._model

    async def _put[R](self, question: Callable[[M], Awaitable[R]]) -> R:
        return await question(await self._connected())

    async def _disconnect(self) -> None:
        if self._model:
            await self._model.close()
