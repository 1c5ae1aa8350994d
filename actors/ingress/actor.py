"""Serves the API on an event loop that runs on the actor's own thread."""

import asyncio
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import uvloop
from aiohttp import web

from actors.ingress.api import Api, Overseer
from actors.kit.actor import Actor, Birth
from actors.kit.services import Services
from actors.kit.signal import Signal
from actors.kit.writer import Writer
from stream.fold import ANSWERS

_DRAIN_SECONDS = 2


class Serve:
    pass


class Ingress(Actor[Serve]):
    exclusive = True

    def __init__(self, birth: Birth, services: Services, overseer: Overseer, listener: socket.socket) -> None:
        super().__init__(birth)
        self._services, self._overseer, self._listener = services, overseer, listener
        self._runner = asyncio.Runner(loop_factory=uvloop.new_event_loop)
        self._loop: asyncio.AbstractEventLoop | None = None
        self._stop_serving = asyncio.Event()
        self._server: web.AppRunner | None = None

    def setup(self) -> None:
        self._loop = self._runner.get_loop()
        writer = Writer(self._services.journal, self.tenure)
        self._answers = Signal(self._loop)
        self._services.journal.subscribe(ANSWERS, self.tenure.name, self._answers.fire)
        api = Api(self._services, self._overseer, writer, self._answers, self._services.folder.token())
        self._runner.run(self._listen(api))
        self.tell(Serve())

    async def _listen(self, api: Api) -> None:
        self._server = web.AppRunner(api.application(), access_log=None, shutdown_timeout=_DRAIN_SECONDS)
        await self._server.setup()
        # The gateway keeps the original open, so during a restart connections wait and none is refused.
        await web.SockSite(self._server, self._listener.dup(), backlog=1024).start()

    def handle(self, message: Serve) -> None:
        self._runner.run(self._stop_serving.wait())

    def teardown(self) -> None:
        with self._runner:
            if self._server:
                self._answers.close()
                self._runner.run(self._server.cleanup())

    def probe(self) -> None:
        self.probed = True
        self._on_loop(lambda: setattr(self, "probed", False))

    def request_stop(self) -> None:
        super().request_stop()
        self._on_loop(self._stop_serving.set)

    def stack(self) -> list[str]:
        calls = super().stack()
        idle = calls and calls[-1].endswith(" in run") and "asyncio" in calls[-1]
        return [] if idle or threading.current_thread() is self.thread else calls

    def describe(self) -> dict[str, Any]:
        return {"port": self._listener.getsockname()[1]}

    def _on_loop(self, callback: Callable[[], None]) -> None:
        if self._loop:
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(callback)
