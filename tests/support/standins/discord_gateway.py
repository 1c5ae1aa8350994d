"""The stand-in's websocket side: sessions, heartbeats, replay on resuming, and the daily count of new sessions."""

import asyncio
import json
from dataclasses import dataclass, field
from itertools import count

from aiohttp import WSMsgType, web

from tests.support.standins.server import Echo

GUILD_MESSAGES, GUILD_REACTIONS, DM_MESSAGES, DM_REACTIONS, MESSAGE_CONTENT = (1 << n for n in (9, 10, 12, 13, 15))
PRIVILEGED = 1 << 1 | 1 << 8 | MESSAGE_CONTENT
DAY = 86400
RESUMABLE_SECONDS = 120


@dataclass(eq=False)
class _Connection:
    socket: web.WebSocketResponse
    outbox: asyncio.Queue = field(default_factory=asyncio.Queue)
    deaf: bool = False
    session: _Session | None = None
    echo: Echo = field(default_factory=Echo)

    def send(self, op, data=None, **more):
        if not self.deaf:
            self.outbox.put_nowait({"op": op, "d": data, **more})

    def close(self, code):
        self.outbox.put_nowait(code)

    async def write(self):
        while not isinstance(frame := await self.outbox.get(), int):
            await (self.socket.send_json(frame) if isinstance(frame, dict) else self.socket.ping(frame))
        await self.socket.close(code=frame)


@dataclass(eq=False)
class _Session:
    id: str
    intents: int
    connection: _Connection | None = None
    left_at: float = 0
    events: list = field(default_factory=list)
    delivered: int = 0

    def flush(self):
        if self.connection and not self.connection.deaf:
            for sequence, (name, data) in enumerate(self.events[self.delivered :], self.delivered + 1):
                self.connection.send(0, data, t=name, s=sequence)
            self.delivered = len(self.events)


class Gateway:
    """Change it only on the stand-in's loop."""

    def __init__(self, url, bot, accepts, monotonic):
        self.url, self._bot, self._accepts, self._monotonic = url, bot, accepts, monotonic
        self.connections = []
        self.connects = self.most_listeners = self.identifies = self.resumes = self.used_today = 0
        self.heartbeat_ms = 41250
        self.allowed_intents = MESSAGE_CONTENT
        """The privileged ones that are turned on in the Developer Portal."""
        self.close_with = None
        """A close code, with which each IDENTIFY is answered."""
        self._sessions = {}
        self._ids = count(1)
        self._day_began = monotonic()

    @property
    def listeners(self):
        return [connection for connection in list(self.connections) if connection.session]

    @property
    def held(self):
        return sum(len(session.events) - session.delivered for session in self._resumable())

    def start_limit(self):
        if self._monotonic() - self._day_began >= DAY:
            self._day_began, self.used_today = self._monotonic(), 0
        reset_after = int((self._day_began + DAY - self._monotonic()) * 1000)
        return {"total": 1000, "remaining": 1000 - self.used_today, "reset_after": reset_after, "max_concurrency": 1}

    def dispatch(self, name, data, intent=0):
        """With no session, nobody ever hears of it."""
        for session in self._resumable():
            if session.intents & intent == intent:
                session.events.append((name, self.as_seen(data, session.intents) if "guild_id" in data else data))
                session.flush()

    def as_seen(self, message, intents):
        """Without the intent, a server's message comes with no content unless it mentions the bot."""
        hidden = "content" in message and not intents & MESSAGE_CONTENT and self._bot not in message["mentions"]
        return message | {"content": "", "attachments": [], "embeds": []} if hidden else message

    async def drained(self):
        if not self.listeners:
            return False
        if (connection := self.listeners[-1]).deaf:
            return True
        connection.outbox.put_nowait(connection.echo.ask())
        return await connection.echo.came_back(lambda: connection.session is not None)

    def go_deaf(self):
        for connection in self.connections:
            connection.deaf = True

    def pulse(self):
        for connection in self.listeners:
            connection.send(11)

    def close_all(self, code):
        for connection in self.connections:
            self._detach(connection)
            connection.close(code)

    def forget_sessions(self):
        self._sessions.clear()

    async def serve(self, request):
        socket = web.WebSocketResponse(autoclose=False, autoping=False, timeout=1)
        await socket.prepare(request)
        connection = _Connection(socket)
        self.connections.append(connection)
        writer = asyncio.create_task(connection.write())
        connection.send(10, {"heartbeat_interval": self.heartbeat_ms})
        try:
            while (frame := await socket.receive()).type in (WSMsgType.TEXT, WSMsgType.PONG):
                if frame.type is WSMsgType.PONG:
                    connection.echo.answer(frame.data)
                else:
                    self._receive(connection, frame.data)
            if frame.type is WSMsgType.CLOSE and connection.deaf:
                # Not even the goodbye is answered. The handler is cancelled when the client hangs up.
                self._detach(connection)
                await asyncio.Future()
            if frame.type is WSMsgType.CLOSE and frame.data in (1000, 1001) and connection.session:
                self._sessions.pop(connection.session.id, None)
            self._detach(connection)
            if frame.type is WSMsgType.CLOSING:
                await writer
            await socket.close()
        finally:
            self._detach(connection)
            self.connections.remove(connection)
            writer.cancel()
            await asyncio.gather(writer, return_exceptions=True)
        return socket

    def _receive(self, connection, text):
        frame = json.loads(text)
        op, data = frame["op"], frame["d"]
        if len(text.encode()) > 4096:
            connection.close(4002)
        elif op == 1:
            connection.send(11)
        elif op not in (2, 6):
            connection.close(4001)
        elif connection.session:
            connection.close(4005)
        elif not self._accepts(data["token"]):
            connection.close(4004)
        elif op == 2:
            self._identify(connection, data["intents"])
        else:
            self._resume(connection, data["session_id"], data["seq"])

    def _identify(self, connection, intents):
        self.start_limit()
        self.identifies += 1
        self.used_today += 1
        if code := self.close_with or (intents & PRIVILEGED & ~self.allowed_intents and 4014):
            connection.close(code)
            return
        # Whoever starts afresh will not come back for these.
        self._sessions = {key: session for key, session in self._sessions.items() if session.connection}
        session = _Session(f"session-{next(self._ids)}", intents)
        self._sessions[session.id] = session
        ready = {"v": 10, "user": self._bot, "guilds": [], "session_id": session.id, "resume_gateway_url": self.url}
        self._attach(connection, session, "READY", ready)

    def _resume(self, connection, session_id, sequence):
        if (session := self._sessions.get(session_id)) not in self._resumable():
            connection.send(9, False)
            return
        self.resumes += 1
        if old := session.connection:
            self._detach(old)
            old.close(4000)
        session.delivered = sequence
        self._attach(connection, session, "RESUMED", {})

    def _attach(self, connection, session, name, data):
        connection.session, session.connection = session, connection
        session.events.append((name, data))
        session.flush()
        self.connects += 1
        self.most_listeners = max(self.most_listeners, len(self.listeners))

    def _detach(self, connection):
        if session := connection.session:
            session.connection, session.left_at, connection.session = None, self._monotonic(), None

    def _resumable(self):
        since = self._monotonic() - RESUMABLE_SECONDS
        return [session for session in list(self._sessions.values()) if session.connection or session.left_at > since]
