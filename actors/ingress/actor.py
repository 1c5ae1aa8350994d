"""Serves the API on an event loop that runs on the actor's own thread."""

import asyncio
import socket
import threading
from collections.abc import Callable
from typing import Any

import uvloop
from aiohttp import web

from actors.ingress import alertmanager_api, check_pings, hooks, metrics, ntfy, prometheus
from actors.ingress.api import Api
from actors.ingress.connections import Connections
from actors.ingress.phones import Phones
from actors.ingress.reception import Reception, TreeControl
from actors.runtime.actor import Actor, StartContext
from actors.runtime.loop import call_on
from actors.runtime.services import Services
from actors.runtime.signal import Signal
from actors.runtime.writer import Writer
from protocols.intake import MAX_REQUEST_BYTES
from protocols.mail import Serve
from stream.views.fold import ANSWERS

_DRAIN_SECONDS = 2
_REQUEST_SECONDS = 0.25
AddRoutes = Callable[[web.Application, Reception], None]


class Ingress(Actor[Serve]):
    exclusive = True

    def __init__(
        self,
        context: StartContext,
        services: Services,
        tree_control: TreeControl,
        listener: socket.socket,
        page: AddRoutes,
    ) -> None:
        super().__init__(context)
        self._add_page = page
        self._services, self._tree_control, self._listener = services, tree_control, listener
        self._runner = asyncio.Runner(loop_factory=uvloop.new_event_loop)
        self._loop: asyncio.AbstractEventLoop | None = None
        self._stop_serving = asyncio.Event()
        self._server: web.AppRunner | None = None
        self._connections = Connections()

    def setup(self) -> None:
        self._loop = self._runner.get_loop()
        writer = Writer(self._services.journal, self.generation)
        self._answers = Signal(self._loop)
        self._services.journal.subscribe(ANSWERS, self.generation.name, self._answers.fire)
        reception = Reception(self._services, self._tree_control, writer)
        app = web.Application(client_max_size=MAX_REQUEST_BYTES, middlewares=[self._connections.track])
        Api(reception, self._answers).add_to(app)
        for routes in (prometheus, alertmanager_api, hooks, check_pings, metrics):
            routes.add_routes(app, reception)
        (phones := Phones(reception)).add_to(app)
        if config := self._services.settings.current.platforms.ntfy:
            ntfy.add_routes(app, phones, config)
        self._add_page(app, reception)
        self._runner.run(self._listen(app))
        self.tell(Serve())

    async def _listen(self, app: web.Application) -> None:
        self._server = web.AppRunner(app, shutdown_timeout=_DRAIN_SECONDS)
        await self._server.setup()
        # The gateway keeps the original open, so during a restart connections wait and none is refused.
        await self._connections.listen(self._server, self._listener.dup())

    def handle(self, message: Serve) -> None:
        self._runner.run(self._stop_serving.wait())

    def teardown(self) -> None:
        with self._runner:
            if self._server:
                self._runner.run(self._close(self._server))

    async def _close(self, server: web.AppRunner) -> None:
        self._connections.stop_listening()
        self._answers.close()
        await asyncio.sleep(0)
        # aiohttp drops a connection whose request is still on its way, and many senders never retry.
        if self._connections:
            await asyncio.sleep(_REQUEST_SECONDS)
        await server.cleanup()

    def probe(self) -> None:
        self.probed = True
        call_on(self._loop, lambda: setattr(self, "probed", False))

    def request_stop(self) -> None:
        super().request_stop()
        call_on(self._loop, self._stop_serving.set)

    def stack(self) -> list[str]:
        calls = super().stack()
        idle = calls and calls[-1].endswith(" in run") and "asyncio" in calls[-1]
        return [] if idle or threading.current_thread() is self.thread else calls

    def describe(self) -> dict[str, Any]:
        return {"port": self._listener.getsockname()[1], "connections": len(self._connections)}
