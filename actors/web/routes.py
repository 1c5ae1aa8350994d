"""The web page's routes.

There is no cookie. A browser would send one to every port of the host, and along with other sites' requests.
The session stays in the page's own storage and travels in a header, which no other origin can read or set.
So a plain visit gets only the empty frame, whose script then asks for the same address again.
"""

import asyncio
from collections.abc import Callable
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import msgspec
from aiohttp import web

from actors.ingress.gate import Caller, Handler, NotFound, Unauthorized, refuse_in_json, reply
from actors.ingress.phones import PHONES
from actors.ingress.reception import Reception
from actors.web import phones, screens
from actors.web.rendering import render
from actors.web.screens import silences
from actors.web.screens.visit import NEWEST
from actors.web.sessions import Sessions
from policy.wording.silences import period
from protocols import intake, page
from protocols.events import Decision, Draft, new_flow_id
from protocols.inbound import INCIDENT_BUTTONS
from protocols.intake import MAX_TEXT_BYTES, BadInput, TooLarge
from protocols.record import GATEWAY
from protocols.times import parse_duration
from stream.reports import queries
from stream.store import Unavailable
from stream.views.reader import Views
from stream.views.silences import by_id

SESSION, CODE = "X-Hushgate-Session", "X-Hushgate-Code"
_OWNER = Caller(None)
_VERDICT_SECONDS = 5
_FILES = {"page.css": "text/css", "icon.svg": "image/svg+xml", **phones.FILES}
_FILES |= dict.fromkeys(("page.js", "steady.js"), "text/javascript")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
    "connect-src 'self'; manifest-src 'self'; form-action 'none'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class _Tap(msgspec.Struct, forbid_unknown_fields=True):
    # With no Meta: bounds on a number in a union with a fixed tuple crash msgspec 0.23 at the next collection.
    subject: page.Subject
    said: str
    seen: int | None = None
    """How far into the stream an incident's card had read."""


class _NewSilence(msgspec.Struct, forbid_unknown_fields=True):
    match: str
    start: str
    end: str
    comment: str


class _Named(msgspec.Struct, forbid_unknown_fields=True):
    id: str


def add_routes(app: web.Application, reception: Reception) -> None:
    site, guard = _Site(reception), partial(reception.gate.guard, owner_only=True)
    # All are siblings and link to each other by name, so the page works under any prefix that a proxy gives it.
    for name, screen in screens.SCREENS.items():
        app.router.add_get(f"/{name}", _fenced(partial(site.show, screen)))
    for name in _FILES:
        app.router.add_get(f"/{name}", _fenced(partial(_file, name)))
    app.router.add_get("/v1/files/{digest:[0-9a-f]{64}}", _fenced(site.download))
    app.router.add_post("/tap", _fenced(site.tap))
    app.router.add_post("/silences", _fenced(site.silence))
    app.router.add_post("/unsilence", _fenced(site.unsilence))
    app.router.add_post("/session", _fenced(site.sign_in))
    app.router.add_delete("/session", _fenced(site.sign_out))
    phone_page = phones.PhonePage(app[PHONES], Sessions(reception.services), site.from_owner)
    app.router.add_get("/phones", _fenced(partial(site.show, phone_page.phones)))
    app.router.add_post("/phones", _fenced(phone_page.signed_in(phone_page.subscribe)))
    app.router.add_delete("/phones/{id}", _fenced(phone_page.signed_in(phone_page.revoke)))
    app.router.add_delete("/v1/phones/{id}", guard(phone_page.revoke))
    app.router.add_post("/v1/page/codes", guard(site.new_code))
    app.router.add_delete("/v1/page/sessions", guard(site.sign_all_out))


class _Site:
    def __init__(self, reception: Reception) -> None:
        self._reception, self._sessions = reception, Sessions(reception.services)

    def from_owner(self, request: web.Request) -> bool:
        # Not in Authorization, which a proxy may want for a password of its own.
        if session := request.headers.get(SESSION):
            return self._sessions.is_open(session)
        return self._reception.gate.caller(request.headers.get("Authorization", "").removeprefix("Bearer ")) == _OWNER

    async def show(self, screen: screens.Screen, request: web.Request) -> web.Response:
        if not self.from_owner(request):
            frame = await asyncio.to_thread(render, "frame")
            return web.Response(
                text=frame, status=401, content_type="text/html", headers={"WWW-Authenticate": "Bearer"}
            )
        status, html = await self._reception.read(
            lambda views: screens.show(screen, views, self._reception, request.query)
        )
        return web.Response(text=html, status=status, content_type="text/html")

    async def download(self, request: web.Request) -> web.StreamResponse:
        """Always as bytes to save, whatever its name and content, so that no browser runs it."""
        if not self.from_owner(request):
            raise Unauthorized("Only the owner may read a file.")
        if not (path := self._reception.services.files.path(request.match_info["digest"])).is_file():
            raise NotFound("This host does not have that file. It may have made room for newer ones.")
        headers = {"Content-Type": "application/octet-stream", "Content-Disposition": "attachment"}
        return web.FileResponse(path, headers=headers)

    async def _posted[T](self, request: web.Request, kind: type[T]) -> T:
        if not self.from_owner(request):
            raise Unauthorized("Sign in again.")
        return intake.decode(await self._reception.body(request), msgspec.json.Decoder(kind))

    async def silence(self, request: web.Request) -> web.Response:
        fields, services = msgspec.structs.asdict(await self._posted(request, _NewSilence)), self._reception.services
        settings, now = services.settings.current, services.clock.now()
        made = await self._reception.read(lambda views: silences.read_silence(views, fields, settings, now))
        await self._reception.append([Draft(GATEWAY, new_flow_id(), made)], request, _OWNER)
        return reply({"told": f"Silenced {period(made, settings, now)}.", "done": True, "next": "silences"})

    async def unsilence(self, request: web.Request) -> web.Response:
        named, now = await self._posted(request, _Named), self._reception.services.clock.now()
        found = await self._reception.read(lambda views: by_id(views, named.id))
        if found is None or found.state(now) == "expired":
            return reply({"told": "That silence has ended already.", "done": False})
        await self._reception.append([Draft(GATEWAY, new_flow_id(), found.expired(now))], request, _OWNER)
        return reply({"told": "The silence has ended.", "done": True})

    async def tap(self, request: web.Request) -> web.Response:
        tapped = await self._posted(request, _Tap)
        if len(tapped.said.encode()) > MAX_TEXT_BYTES:
            raise TooLarge(f"An answer may be {MAX_TEXT_BYTES // 1024} KiB at most.")
        if not tapped.said.strip():
            raise BadInput("Write an answer first.")
        if isinstance(tapped.subject, int) and not 0 < tapped.subject < NEWEST:
            raise BadInput("`subject` is not the id of a question")
        if not isinstance(tapped.subject, int) and not _is_a_button(tapped.said):
            raise BadInput(f"`said` must be one of {', '.join(INCIDENT_BUTTONS)}, or like `snooze 8h`")
        if not 0 <= (tapped.seen or 0) < NEWEST:
            raise BadInput("`seen` is not a place in the stream")
        draft = Draft(GATEWAY, new_flow_id(), page.tap(tapped.subject, tapped.said, tapped.seen))
        (flow,) = await self._reception.append([draft], request, _OWNER)
        if (verdict := await self._soon(partial(_verdict, flow))) is None:
            return reply({"told": "Received. It has yet to take effect.", "done": True}, 202)
        # The latch acts after the router, and what the page shows next should have the outcome.
        head = await self._reception.read(Views.head)
        await self._soon(lambda views: all(event.sequence > head for event in views.undecided("latch", 1)))
        if await self._reception.read(partial(_has_worsened, tapped)):
            return reply({"told": "It has just got worse, so look at it again.", "done": False})
        return reply({"told": verdict.told, "done": verdict.verb == "route"})

    async def _soon[T](self, look: Callable[[Views], T]) -> T:
        """It polls, since a person taps seldom."""
        deadline = asyncio.get_running_loop().time() + _VERDICT_SECONDS
        while not (found := await self._reception.read(look)) and asyncio.get_running_loop().time() < deadline:
            await asyncio.sleep(0.02)
        return found

    async def sign_in(self, request: web.Request) -> web.Response:
        given = unquote(request.headers.get(CODE, "")).strip()
        if self._reception.gate.caller(given) != _OWNER and not self._sessions.spend_code(given):
            raise Unauthorized("That code is wrong, used or too old. Run hushgate open for another.")
        self._sessions.end(request.headers.get(SESSION, ""))  # The browser is about to forget it.
        return reply({"session": self._sessions.begin()})

    async def sign_out(self, request: web.Request) -> web.Response:
        self._sessions.end(request.headers.get(SESSION, ""))
        return reply({})

    async def new_code(self, request: web.Request, caller: Caller) -> web.Response:
        return reply({"code": self._sessions.new_code()})

    async def sign_all_out(self, request: web.Request, caller: Caller) -> web.Response:
        return reply({"ended": self._sessions.end_all()})


def _is_a_button(said: str) -> bool:
    return said in INCIDENT_BUTTONS or (said.startswith("snooze ") and bool(parse_duration(said.partition(" ")[2])))


def _has_worsened(tapped: _Tap, views: Views) -> bool:
    """The latch has the last word: it may have learnt of it only after the router let the tap through."""
    if isinstance(tapped.subject, int) or tapped.seen is None:
        return False
    return any(row.incident.worsened_in > tapped.seen for row in views.incidents([tapped.subject]).values())


def _verdict(flow: str, views: Views) -> Decision | None:
    return next((event.payload for event in queries.trace(views, flow) if isinstance(event.payload, Decision)), None)


async def _file(name: str, request: web.Request) -> web.StreamResponse:
    headers = {"Content-Type": _FILES[name], "Cache-Control": "no-cache"}
    return web.FileResponse(Path(__file__).with_name("static") / name, headers=headers)


def _fenced(handler: Handler) -> Handler:
    async def fenced(request: web.Request) -> web.StreamResponse:
        try:
            response = await handler(request)
        except BadInput as error:
            response = refuse_in_json(error.status, str(error))
        except Unavailable as error:
            response = refuse_in_json(503, str(error))
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    return fenced
