"""Slack's side of Socket Mode: connections, envelopes, acknowledgements and retries. Runs on the server's loop."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

from aiohttp import WSMsgType, web

from tests.support.standins.server import Echo

ACK_SECONDS = 3
RETRY_AFTER = (0, 60, 300)


@dataclass(eq=False)
class _Connection:
    socket: web.WebSocketResponse
    transport: asyncio.Transport
    deaf: bool = False
    echo: Echo = field(default_factory=Echo)


@dataclass(eq=False)
class _Item:
    kind: str
    payload: dict
    due: float
    attempts: int = 0


class SocketMode:
    def __init__(self, monotonic):
        self.open: list[_Connection] = []
        self.held: list[_Item] = []
        self.most = self.opened = self.rivals = self.pongs = 0
        self.rival_shown = self.rival_takes_all = False
        self._monotonic = monotonic
        self._envelopes: dict[str, _Item] = {}
        self._tickets = set()
        self._numbers = count(1)
        self._in_order = asyncio.Lock()

    def ticket(self):
        self._tickets.add(ticket := f"ticket-{next(self._numbers)}")
        return ticket

    async def serve(self, request):
        if request.query.get("ticket") not in self._tickets:
            raise web.HTTPUnauthorized
        self._tickets.remove(request.query["ticket"])
        await self._send_what_is_due()  # Retries that fell due before this connection do not reach it.
        socket = web.WebSocketResponse(autoping=False)
        await socket.prepare(request)
        await socket.send_json({"type": "hello", "num_connections": len(self.open) + self.rivals + 1})
        self.open.append(connection := _Connection(socket, request.transport))
        self.opened += 1
        self.rival_shown = bool(self.rivals)
        self.most = max(self.most, len(self.open))
        try:
            async for message in socket:
                if connection.deaf:
                    continue
                if message.type is WSMsgType.PING:
                    await socket.pong(message.data)
                elif message.type is WSMsgType.PONG:
                    self.pongs += 1
                    connection.echo.answer(message.data)
                elif message.type is WSMsgType.TEXT:
                    with suppress(KeyError, ValueError):
                        self.held.remove(self._envelopes[message.json()["envelope_id"]])
        finally:
            self.open.remove(connection)
        return socket

    async def offer(self, kind, payload):
        if not self.rival_takes_all:
            self.held.append(_Item(kind, payload, self._monotonic()))
        await self._send_what_is_due()

    async def keep_retrying(self):
        """Polls, because the clock may be a simulated one."""
        while True:
            await asyncio.sleep(0.02)
            await self._send_what_is_due()

    async def say(self, text):
        for connection in self._live():
            with suppress(ConnectionError):
                await connection.socket.send_str(text)

    async def ping(self):
        for connection in self._live():
            with suppress(ConnectionError):
                await connection.socket.ping(connection.echo.ask())

    async def drained(self):
        await self._send_what_is_due()
        await self.ping()
        connection = self.open[-1] if self.open else None
        return bool(connection) and (
            connection.deaf or await connection.echo.came_back(lambda: connection in self.open)
        )

    async def go_deaf(self):
        for connection in self.open:
            connection.deaf = True

    async def drop(self):
        dropped = list(self.open)
        for connection in dropped:
            connection.transport.abort()
        while any(connection in self.open for connection in dropped):
            await asyncio.sleep(0)

    def _live(self):
        return [connection for connection in self.open if not connection.deaf]

    async def _send_what_is_due(self):
        async with self._in_order:
            now = self._monotonic()
            for item in list(self.held):
                while item in self.held and item.due <= now:
                    await self._attempt(item, now)

    async def _attempt(self, item, now):
        waits = RETRY_AFTER if item.kind == "events_api" else ()  # A tap gets one chance.
        if item.attempts > len(waits):
            self.held.remove(item)
            return
        retry, item.attempts = item.attempts, item.attempts + 1
        wait = waits[retry] if retry < len(waits) else 0
        if not self.open:
            item.due += wait
            return
        connection = self.open[-1]
        item.due = (item.due if connection.deaf else now) + max(wait, ACK_SECONDS)
        if connection.deaf:
            return
        self._envelopes[name := f"envelope-{next(self._numbers)}"] = item
        envelope = {"type": item.kind, "envelope_id": name, "payload": item.payload, "accepts_response_payload": False}
        if item.kind == "events_api":
            envelope |= {"retry_attempt": retry, "retry_reason": "timeout" if retry else ""}
        with suppress(ConnectionError):
            await connection.socket.send_json(envelope)
