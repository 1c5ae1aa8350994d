"""The routes that ntfy and Web Push share: buttons, attachments, receipts, and the owner's list of phones."""

import asyncio
import secrets
from contextlib import suppress
from functools import partial
from typing import Annotated
from urllib.parse import quote

import msgspec
from aiohttp import web

from actors.ingress.gate import Caller, Forbidden, NotFound, answering_errors, refuse_in_json, reply
from actors.ingress.reception import Reception
from platforms.phone_store import PhoneStore
from platforms.phone_tokens import Grant, Purpose, check_token
from protocols import intake
from protocols.events import Decision, Draft, new_flow_id
from protocols.inbound import Inbound
from protocols.intake import BadInput
from protocols.phones import Phone, PhoneToken
from protocols.record import GATEWAY
from protocols.text import one_line
from stream.reports.queries import trace
from stream.store import Unavailable

_MAX_TOKEN_BYTES = 256
_SEEN_EVERY_SECONDS = 600
_VERDICT_SECONDS = 5
_ATTACHMENT_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "sandbox",
    "X-Content-Type-Options": "nosniff",
}


class _NewPhone(msgspec.Struct, forbid_unknown_fields=True):
    name: Annotated[str, msgspec.Meta(min_length=1, max_length=60)]


class Phones:
    def __init__(self, reception: Reception) -> None:
        self.reception, self._services = reception, reception.services
        folder, clock = self._services.settings.current.data_dir, self._services.clock
        # Reads are quick, and are made on the event loop. Writes wait for the disk, and so have a thread.
        self.store, self.writer = PhoneStore(folder, clock), PhoneStore(folder, clock)
        self._ready = False
        self._seen_at: dict[str, float] = {}

    def add_to(self, app: web.Application) -> None:
        app[PHONES] = self
        app.on_cleanup.append(self._close)
        guard = partial(self.reception.gate.guard, owner_only=True)
        app.router.add_get("/v1/phones", guard(self._list))
        app.router.add_post("/v1/phones", guard(self._add))
        if self._services.settings.current.platforms.hosted:
            for base in ("", "/ntfy"):
                app.router.add_post(f"{base}/v1/buttons", answering_errors(self._tap, refuse_in_json))
                app.router.add_get(f"{base}/v1/attachments/{{token}}", answering_errors(self._read, refuse_in_json))
            app.router.add_post("/v1/receipts", answering_errors(self._receipt, refuse_in_json))

    async def ready(self) -> None:
        """Not at start-up, where a damaged file would keep the gateway from taking messages."""
        if not self._ready:
            await asyncio.to_thread(self.listed)

    def listed(self) -> list[Phone]:
        """It may write, so not on the event loop."""
        if ntfy := self._services.settings.current.platforms.ntfy:
            self.writer.set_configured("ntfy", ntfy.token.reveal())
        self._ready = True
        return self.writer.phones()

    async def fetched(self, phone: Phone, ids: list[str]) -> None:
        now = self._services.clock.monotonic()
        if ids or phone.id not in self._seen_at or now - self._seen_at[phone.id] > _SEEN_EVERY_SECONDS:
            self._seen_at[phone.id] = now
            # Reading must go on while the disk is full. The worst that follows is a copy on another platform.
            with suppress(Unavailable):
                await asyncio.to_thread(self.writer.stop_awaiting, ids, phone)
            self.changed(phone)

    def changed(self, phone: Phone) -> None:
        self._services.journal.notify([phone.platform])

    async def _list(self, request: web.Request, caller: Caller) -> web.Response:
        return reply(await asyncio.to_thread(self.listed))

    async def _add(self, request: web.Request, caller: Caller) -> web.Response:
        settings = self._services.settings.current
        if settings.platforms.ntfy is None:
            raise BadInput("`platforms.ntfy` is not configured. For Web Push, subscribe on the page")
        name = intake.decode(await self.reception.body(request), msgspec.json.Decoder(_NewPhone)).name
        token = secrets.token_hex(12)
        phone = await asyncio.to_thread(self.writer.add, "ntfy", one_line(name, 60), token)
        public_url = str(settings.public_url) if settings.public_url else None
        return reply(PhoneToken(phone, settings.platforms.ntfy.topic, token, public_url), 201)

    async def _tap(self, request: web.Request) -> web.Response:
        """The apps show only whether the status was good, so a tap that came too late must not get a good one."""
        phone, message_id, data = await self._grant("tap", await _token_in(request))
        flow = new_flow_id()
        tap = Inbound(
            platform=phone.platform,
            id=flow,
            kind="tap",
            author=phone.id,
            by_owner=True,
            addressed=True,
            text=data,
            target=message_id,
        )
        await self.reception.append([Draft(GATEWAY, flow, tap)], request, Caller(None))
        await self.fetched(phone, [message_id])
        with suppress(TimeoutError):
            async with asyncio.timeout(_VERDICT_SECONDS):
                while not (verdict := await self._verdict(flow)):
                    await asyncio.sleep(0.02)
            return reply({"told": verdict.told}, 409 if verdict.verb == "drop" else 200)
        return reply({"told": "Received. It has yet to take effect."}, 202)

    async def _verdict(self, flow: str) -> Decision | None:
        events = await self.reception.read(lambda views: trace(views, flow))
        return next((event.payload for event in events if isinstance(event.payload, Decision)), None)

    async def _read(self, request: web.Request) -> web.StreamResponse:
        grant = await self._grant("read", request.match_info["token"])
        if (message := self.store.message(grant.message_id, as_edited=True)) is None:
            raise NotFound("that message is no longer kept for phones; the page has it")
        if file := message.part.attachment:
            if not self._services.files.has(file):
                raise NotFound("that file has made room for newer ones")
            # Only what its bytes show to be a picture is for a browser to open.
            disposition = f"{'inline' if file.picture else 'attachment'}; filename*=UTF-8''{quote(file.name, safe='')}"
            headers = _ATTACHMENT_HEADERS | {"Content-Type": file.media_type, "Content-Disposition": disposition}
            return web.FileResponse(self._services.files.path(file.digest), headers=headers)
        return web.Response(text=message.part.text, headers=_ATTACHMENT_HEADERS)

    async def _receipt(self, request: web.Request) -> web.Response:
        grant = await self._grant("receipt", await _token_in(request))
        await self.fetched(grant.phone, [grant.message_id])
        return reply({})

    async def _grant(self, purpose: Purpose, token: str) -> Grant:
        await self.ready()
        grant = check_token(self.store, purpose, token, self._services.clock.now())
        if grant is None or grant.phone.platform not in self._services.settings.current.platforms.hosted:
            raise Forbidden("That no longer works, so nothing changed. Open the page instead.")
        return grant

    async def _close(self, app: web.Application) -> None:
        self.store.close()
        self.writer.close()


PHONES = web.AppKey("phones", Phones)


async def _token_in(request: web.Request) -> str:
    """Nobody has signed in, so a large body is not read."""
    if not 0 < (request.content_length or 0) <= _MAX_TOKEN_BYTES:
        return ""
    return (await request.read()).decode(errors="replace").strip()
