"""Runs another program, and sees to it that nothing of it outlives its time or this process."""

import asyncio
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from typing import NamedTuple

from protocols.intake import MAX_TEXT_BYTES

_DRAIN_SECONDS = 2
# Its standard input ends when this process does, even by `kill -9`.
_REAPER = "import os, signal, sys; sys.stdin.read(); os.killpg(int(sys.argv[1]), signal.SIGKILL)"


class Ended(NamedTuple):
    status: int | None
    """Negative for a signal. None if it was stopped."""
    output: str
    errors: str


class _Tail:
    """Takes it all, so that the program never blocks, and keeps as much as a message holds."""

    def __init__(self) -> None:
        self._kept, self._cut = bytearray(), False

    def add(self, data: bytes) -> None:
        self._kept += data
        self._cut |= len(self._kept) > MAX_TEXT_BYTES
        del self._kept[:-MAX_TEXT_BYTES]

    def __str__(self) -> str:
        return f"(only the last {MAX_TEXT_BYTES >> 10} KiB)\n" * self._cut + self._kept.decode(errors="replace")


class _Watch(asyncio.SubprocessProtocol):
    """Unlike `Process.wait`, it sees an exit while some child still holds the pipes."""

    def __init__(self) -> None:
        self.tails = {1: _Tail(), 2: _Tail()}
        self.exited, self.drained = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.tails[fd].add(data)

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


async def run(command: Sequence[str], text: str, env: dict[str, str], cwd: str | None, stop: asyncio.Event) -> Ended:
    """`text` goes in on standard input. Raises OSError or ValueError if it cannot start."""
    loop = asyncio.get_running_loop()
    async with AsyncExitStack() as running:
        program, watch = await loop.subprocess_exec(_Watch, *command, env=env, cwd=cwd, start_new_session=True)
        running.push_async_callback(_end, program, watch)
        argv = (sys.executable, "-I", "-S", "-c", _REAPER, str(program.get_pid()))
        reaper = await loop.subprocess_exec(_Watch, *argv, env=env, start_new_session=True)
        running.push_async_callback(_end, *reaper)

        stdin = program.get_pipe_transport(0)
        assert isinstance(stdin, asyncio.WriteTransport)
        stdin.write(text.encode())
        stdin.close()
        waits = [loop.create_task(event.wait()) for event in (watch.exited, stop)]
        for wait in waits:
            running.callback(wait.cancel)
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        status = program.get_returncode()
    return Ended(status, str(watch.tails[1]), str(watch.tails[2]))


async def _end(process: asyncio.SubprocessTransport, watch: _Watch) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.get_pid(), signal.SIGKILL)
    # A child that has left the group may hold the pipes for ever.
    with suppress(TimeoutError):
        await asyncio.wait_for(watch.drained.wait(), _DRAIN_SECONDS)
    process.close()
