"""What the chat platforms' stand-ins share: a loopback server on a thread of its own, and faults to inject."""

import asyncio
import math
import socket
import threading
import time
from dataclasses import dataclass
from typing import NamedTuple

from aiohttp import web

PAGES = {
    "502-html": {"status": 502, "text": "<html><h1>502 Bad Gateway</h1></html>", "content_type": "text/html"},
    "502-binary": {"status": 502, "body": b"Passerelle erron\xe9e", "content_type": "text/plain"},
    "429-html": {"status": 429, "text": "error code: 1015", "headers": {"Retry-After": "3600"}},
    "403-html": {"status": 403, "text": "<html>Sorry, you have been blocked</html>", "content_type": "text/html"},
    "200-html": {"text": "<html>Sign in to this network</html>", "content_type": "text/html"},
}
BROKEN_CONNECTIONS = {"drop", "accept-then-drop", "hang", "accept-then-hang"}


class CachedAlert(NamedTuple):
    """A person's message."""

    id: object
    reply_to: object = None
    channel: object = None


class Attachment(NamedTuple):
    name: str
    content: bytes
    is_picture: bool
    """The app shows it in the chat."""


def shown_by_name(name, content):
    """Slack and Discord go by the extension."""
    return Attachment(name, content, name.lower().endswith((".png", ".jpg", ".jpeg", ".gif", ".webp")))


@dataclass
class Fault:
    kind: str
    times: float
    method: str | None = None
    containing: str | None = None
    skip: int = 0
    error: tuple = ()


class Bucket:
    """A rate limit. With no rate there is none."""

    def __init__(self, monotonic, rate, burst):
        self.rate, self.burst, self.tokens = rate, burst, burst
        self._monotonic, self._refilled = monotonic, monotonic()

    def spend(self):
        """Returns the seconds to wait if it is empty."""
        if self.rate is None:
            return 0
        now = self._monotonic()
        self.tokens = min(self.burst, self.tokens + (now - self._refilled) * self.rate)
        self._refilled = now
        # The margin keeps float rounding from refusing a client that waited exactly long enough.
        if (missing := 1 - self.tokens - 1e-6) > 0:
            return missing / self.rate
        self.tokens -= 1
        return 0


class Echo:
    """A websocket's ping. Its pong shows that the client has read all that was sent before."""

    def __init__(self):
        self._asked = self._answered = 0

    def ask(self):
        self._asked += 1
        return str(self._asked).encode()

    def answer(self, data):
        self._answered = int(data or 0)

    async def came_back(self, is_open):
        wanted = self._asked
        while self._answered < wanted and is_open():
            await asyncio.sleep(0.001)
        return is_open()


class StandIn:
    """Serves inside a `with` block. A subclass gives `name`, `errors`, `methods`, `writes` and `_add_routes`."""

    command_prefix = "!"
    shutdown_seconds = 1

    def __init__(self):
        self.messages = []
        self.refusals: list[tuple[str, int, str]] = []
        self.calls: list[str] = []
        self._faults: list[Fault] = []
        self._changed = threading.Condition()
        self._server, self._revoked = None, False
        # Bound but never listening: keeps the port ours while connections are refused. Sharing is
        # turned on after the bind, or the kernel could hand out another stand-in's port.
        self._reservation = socket.socket()
        self._reservation.bind(("127.0.0.1", 0))
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self._port = self._reservation.getsockname()[1]

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name=f"fake-{self.name}", daemon=True)
        self._thread.start()
        self._run(self._set_up())
        self.come_up()
        return self

    def __exit__(self, *exc_info):
        try:
            self.go_down()
            self._run(self._tear_down())
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
            self._reservation.close()

    def go_down(self):
        self._run(self._close())

    def come_up(self):
        self._run(self._listen())

    def owner_commands(self, command, reply_to=None):
        return self.owner_says(self.command_prefix + command, reply_to)

    def revoke_token(self):
        self._revoked = True
        self.drop_listeners()

    def restore_token(self):
        self._revoked = False

    @property
    def pings(self):
        with self._changed:
            return [message for message in self.messages if not message.silent]

    def wait_for(self, predicate, timeout=30):
        deadline = time.monotonic() + timeout
        with self._changed:
            while not (result := predicate()):
                if time.monotonic() >= deadline:
                    shown = "\n".join(map(repr, self.messages + self.refusals)) or "(nothing)"
                    raise AssertionError(f"still false after {timeout} s; {self.name} has:\n{shown}")
                # Short waits, since a predicate may also read state that changes without a request.
                self._changed.wait(0.01)
            return result

    def inject(self, fault, times=1, method=None, containing=None, skip=0):
        """Fails the next `times` matching requests (None: all), after letting `skip` of them through.

        With no `method`, it matches those that post or edit.
        """
        if fault not in {*self.errors, *PAGES, *BROKEN_CONNECTIONS} or method not in {None, *self.methods}:
            raise ValueError(f"unknown fault or method: {fault!r}, {method!r}")
        times = math.inf if times is None else times
        with self._changed:
            self._faults.append(Fault(fault, times, method, containing, skip, self.errors.get(fault, ())))

    @property
    def attachments(self):
        return [attachment for message in self.messages for attachment in message.attachments]

    def clear_faults(self):
        with self._changed:
            self._faults.clear()

    def _take_fault(self, method, text):
        for fault in self._faults:
            matches = method == fault.method if fault.method else method in self.writes
            if not (matches and fault.times > 0 and (fault.containing or "") in text):
                continue
            if fault.skip:
                fault.skip -= 1
                continue
            fault.times -= 1
            return fault
        return None

    async def _misbehave(self, request, fault, as_error):
        if fault.kind.endswith("drop") and request.transport:
            request.transport.abort()
        if fault.kind in BROKEN_CONNECTIONS:
            await asyncio.Future()
        return web.Response(**PAGES[fault.kind]) if fault.kind in PAGES else as_error(*fault.error)

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    def _at_once(self, call, *arguments):
        async def on_the_loop():
            return call(*arguments)

        return self._run(on_the_loop())

    async def _set_up(self):
        app = web.Application(client_max_size=100 << 20)
        self._add_routes(app.router)
        # With handler_cancellation a hung handler ends when its connection does.
        self._runner = web.AppRunner(
            app, handler_cancellation=True, access_log=None, shutdown_timeout=self.shutdown_seconds
        )
        await self._runner.setup()

    async def _tear_down(self):
        await self._runner.cleanup()
        await self._loop.shutdown_default_executor()

    async def _listen(self):
        if self._server is None:
            self._server = await self._loop.create_server(self._runner.server, "127.0.0.1", self._port, reuse_port=True)

    async def _close(self):
        if self._server is None:
            return
        # A socket accepted just now takes a few turns of the loop to show up in `connections`.
        self._loop.remove_reader(self._server.sockets[0].fileno())
        await _a_few_turns()
        self._server.close()
        self._server = None
        for connection in self._runner.server.connections:
            if connection.transport:
                connection.transport.abort()
        await _a_few_turns()  # The sockets close, and their handlers end.


async def _a_few_turns():
    for _ in range(5):
        await asyncio.sleep(0)
