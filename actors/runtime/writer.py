"""Lets coroutines append to the stream, in batches, without blocking their event loop."""

import asyncio
from collections.abc import Sequence

from actors.runtime.services import JournalQueue
from protocols.events import Draft, Origin
from stream.store import Commit, Generation, Outcome, Unavailable


class Writer:
    """Requests that arrive while one batch is being written form the next, and cross threads together."""

    def __init__(self, journal: JournalQueue, generation: Generation) -> None:
        self._journal, self._generation = journal, generation
        self._waiting: list[tuple[Commit, asyncio.Future[list[str]]]] = []
        self._flusher: asyncio.Task[None] | None = None

    def append(self, drafts: Sequence[Draft], origin: Origin) -> asyncio.Future[list[str]]:
        """Resolves to the flows once they are on disk, or raises Unavailable."""
        loop = asyncio.get_running_loop()
        stored: asyncio.Future[list[str]] = loop.create_future()
        self._waiting.append((Commit(drafts, origin, self._generation), stored))
        if self._flusher is None:
            self._flusher = loop.create_task(self._flush())
        return stored

    async def _flush(self) -> None:
        try:
            while batch := self._waiting:
                self._waiting = []
                outcomes: Sequence[list[str] | Exception]
                try:
                    outcomes = await self._written([commit for commit, _ in batch])
                except Exception as error:  # Whatever it is, nobody may be left waiting.
                    outcomes = [error] * len(batch)
                for (_, stored), outcome in zip(batch, outcomes, strict=True):
                    if stored.done():
                        continue
                    if isinstance(outcome, Exception):
                        stored.set_exception(Unavailable(str(outcome)))
                    else:
                        stored.set_result(outcome)
        finally:
            self._flusher = None

    async def _written(self, commits: Sequence[Commit]) -> list[Outcome]:
        done = self._journal.submit(commits)
        written = asyncio.wrap_future(done)
        while not (await asyncio.wait([written], timeout=0.25))[0]:
            self._journal.give_up_if_stalled(done)
        return written.result()
