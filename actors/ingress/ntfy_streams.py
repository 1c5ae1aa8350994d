"""One open connection of an ntfy app, and how we learn that what was written has reached it.

A write to a phone that has lost its signal succeeds all the same, so it proves nothing. On a WebSocket the proof is
the answer to a ping. On a plain stream it is TCP's acknowledgement, which behind a proxy is only the proxy's.
"""

import asyncio
import fcntl
import sys
import termios
from contextlib import suppress

from aiohttp import WSMsgType, web

from protocols.intake import BadInput

CONTENT_TYPES = {"json": "application/x-ndjson", "sse": "text/event-stream"}
_HEADERS = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}  # Or nginx would hold messages back.


def framed(kind: str, line: str, event: str = "message") -> bytes:
    if kind != "sse":
        return f"{line}\n".encode()
    return (f"data: {line}\n\n" if event == "message" else f"event: {event}\ndata: {line}\n\n").encode()


class PlainStream:
    def __init__(self, request: web.Request, kind: str) -> None:
        self.request, self._kind = request, kind
        self.response = web.StreamResponse(headers={**_HEADERS, "Content-Type": CONTENT_TYPES.get(kind, "")})

    @property
    def is_open(self) -> bool:
        return self.request.transport is not None and not self.request.transport.is_closing()

    async def send(self, line: str, event: str = "message") -> None:
        await self.response.write(framed(self._kind, line, event))

    async def arrived(self) -> None:
        """Returns once all that was sent before the call has arrived."""
        pause = 0.005
        while self._unacknowledged_bytes():
            await asyncio.sleep(pause)
            pause = min(1, pause * 2)

    async def listen(self) -> None:
        await asyncio.Future()

    def abort(self) -> None:
        """Never an orderly close, after which the Android app would not connect again."""
        if self.request.transport is not None:
            self.request.transport.abort()

    def _unacknowledged_bytes(self) -> int:
        if (transport := self.request.transport) is None or transport.is_closing():
            raise ConnectionResetError
        in_kernel = bytes(4)
        with suppress(OSError):  # Only Linux tells.
            in_kernel = fcntl.ioctl(transport.get_extra_info("socket").fileno(), termios.TIOCOUTQ, in_kernel)
        return transport.get_write_buffer_size() + int.from_bytes(in_kernel, sys.byteorder)


class WebSocketStream(PlainStream):
    response: web.WebSocketResponse

    def __init__(self, request: web.Request) -> None:
        self.request = request
        self.response = web.WebSocketResponse(autoping=False, compress=False, max_msg_size=1024)
        self._pings, self._answered = 0, asyncio.Event()
        if not self.response.can_prepare(request):
            raise BadInput("this address takes a WebSocket; a proxy must pass the Upgrade header on")

    async def send(self, line: str, event: str = "message") -> None:
        await self.response.send_str(line)

    async def arrived(self) -> None:
        self._pings += 1
        self._answered.clear()
        await self.response.ping(b"%d" % self._pings)
        await self._answered.wait()

    async def listen(self) -> None:
        async for frame in self.response:
            if frame.type is WSMsgType.PING:
                await self.response.pong(frame.data)
            elif frame.type is WSMsgType.PONG and frame.data == b"%d" % self._pings:
                self._answered.set()
