"""Serves ntfy's apps: the check of a token, polls, and endless streams.

A subscriber is only a place in the phone store. It reads on from there at its own pace, so a slow one holds up nothing
and has no queue in memory, and one that reconnects goes on from its last id.
"""

import asyncio
from contextlib import suppress

from aiohttp import web

from actors.ingress.gate import Forbidden, NotFound, Unauthorized, answering_errors, offered_tokens, reply
from actors.ingress.ntfy_streams import CONTENT_TYPES, PlainStream, WebSocketStream, framed
from actors.ingress.phones import Phones
from actors.runtime.signal import Signal
from config import platforms
from platforms.ntfy.wire import Reader, encode_event, encode_message, start_after
from platforms.phone_store import Kept
from platforms.tasks import until_one_ends
from protocols.formats import ntfy
from protocols.intake import BadInput
from stream.store import Unavailable

MAX_STREAMS, MAX_STREAMS_OF_A_PHONE = 64, 16
KEEPALIVE_SECONDS = 45
"""The Android app gives up after 77."""
_STALLED_SECONDS = 60
_PAGE = 20


class TooManyStreams(BadInput):
    status = 429


def add_routes(app: web.Application, phones: Phones, config: platforms.Ntfy) -> None:
    server = _Server(phones, config)
    handler = answering_errors(server.serve, lambda status, cause: reply(ntfy.refusal(status, cause), status))
    for base in ("", "/ntfy"):
        app.router.add_get(f"{base}/{{topics:[-_A-Za-z0-9,]+}}/{{kind:auth|json|sse|ws}}", handler, allow_head=False)
    app.on_shutdown.append(server.shut_down)


class _Server:
    def __init__(self, phones: Phones, config: platforms.Ntfy) -> None:
        self._phones, self._config, self._services = phones, config, phones.reception.services
        self._streams: dict[PlainStream, tuple[str, Signal]] = {}

    async def serve(self, request: web.Request) -> web.StreamResponse:
        reader, kind, query = await self._reader(request), request.match_info["kind"], request.query
        if kind == "auth":
            return reply({"success": True})
        polling = kind != "ws" and query.get("poll", "0").lower() in ("1", "yes", "true")
        if polling and "id" in query:
            return await self._one(query["id"], kind, reader)
        since = query.get("since") or ("all" if polling else "none")
        place = start_after(self._phones.store, since, self._now())
        stream = WebSocketStream(request) if kind == "ws" else PlainStream(request, kind)
        changed = self._admit(stream, reader)
        try:
            with suppress(ConnectionError, TimeoutError, Unavailable):
                await stream.response.prepare(request)
                if polling:
                    await self._poll(stream, place, reader)
                    return stream.response
                await self._follow(stream, place, reader, since, changed)
            stream.abort()
        finally:
            self._streams.pop(stream, None)
        return stream.response

    async def shut_down(self, app: web.Application) -> None:
        for stream, (_, changed) in self._streams.items():
            stream.abort()
            changed.fire()

    async def _reader(self, request: web.Request) -> Reader:
        await self._phones.ready()
        phone = next(filter(None, map(self._phones.store.holder, filter(None, offered_tokens(request)))), None)
        if phone is None:
            raise Unauthorized("sign in with any user name, and a phone's token as the password")
        if set(request.match_info["topics"].split(",")) != {self._config.topic}:
            raise Forbidden("this token reads only its own topic")
        secure = request.headers.get("X-Forwarded-Proto") == "https"
        page = str(self._services.settings.current.public_url or f"http{'s' * secure}://{request.host}")
        # A proxy may pass on only what is under /ntfy.
        return Reader(phone, self._config.topic, page, f"{page}/ntfy" if request.path.count("/") > 2 else page)

    def _admit(self, stream: PlainStream, reader: Reader) -> Signal:
        for gone in [each for each in self._streams if not each.is_open]:
            self._streams.pop(gone)[1].fire()
        phones = [phone for phone, _ in self._streams.values()]
        if len(phones) >= MAX_STREAMS or phones.count(reader.phone.id) >= MAX_STREAMS_OF_A_PHONE:
            raise TooManyStreams(f"a token may have {MAX_STREAMS_OF_A_PHONE} connections, and all {MAX_STREAMS}")
        self._streams[stream] = reader.phone.id, (changed := Signal(asyncio.get_running_loop()))
        return changed

    async def _one(self, id_: str, kind: str, reader: Reader) -> web.Response:
        """An iPhone that has been woken asks for this."""
        if (message := self._phones.store.message(id_)) is None or message.platform != "ntfy":
            raise NotFound("there is no such message")
        await self._phones.fetched(reader.phone, [message.id])
        body = framed(kind, encode_message(self._phones.store, message, reader))
        return web.Response(body=body, content_type=CONTENT_TYPES[kind], headers={"Cache-Control": "no-store"})

    async def _poll(self, stream: PlainStream, place: int, reader: Reader) -> None:
        ids: list[str] = []
        while messages := self._phones.store.after("ntfy", place, _PAGE):
            ids += await self._send(stream, messages, reader)
            place = messages[-1].number
        async with asyncio.timeout(_STALLED_SECONDS):
            await stream.arrived()
        await self._phones.fetched(reader.phone, ids)

    async def _follow(self, stream: PlainStream, place: int, reader: Reader, since: str, changed: Signal) -> None:
        store = self._phones.store
        unconfirmed: list[str] = [since] if store.number_of(since) else []
        written = asyncio.Event()

        async def news() -> list[Kept] | None:
            if not (stream.is_open and store.active(reader.phone.id)):
                raise ConnectionResetError
            return store.after("ntfy", place, _PAGE) or None

        async def write() -> None:
            nonlocal place
            await stream.send(encode_event("open", reader.topic, self._now()), "open")
            while True:
                written.set()
                if messages := await changed.until(news, KEEPALIVE_SECONDS):
                    unconfirmed.extend(await self._send(stream, messages, reader))
                    place = messages[-1].number
                else:
                    await stream.send(encode_event("keepalive", reader.topic, self._now()), "keepalive")

        async def confirm() -> None:
            while await written.wait():
                written.clear()
                ids, unconfirmed[:] = unconfirmed[:], []
                async with asyncio.timeout(_STALLED_SECONDS):
                    await stream.arrived()
                await self._phones.fetched(reader.phone, ids)

        with store.watching(changed.fire):
            await until_one_ends(write(), confirm(), stream.listen())

    async def _send(self, stream: PlainStream, messages: list[Kept], reader: Reader) -> list[str]:
        async with asyncio.timeout(_STALLED_SECONDS):
            for message in messages:
                await stream.send(encode_message(self._phones.store, message, reader))
        await asyncio.sleep(0)  # A long history must not keep senders waiting.
        return [message.id for message in messages]

    def _now(self) -> float:
        return self._services.clock.now().timestamp()
