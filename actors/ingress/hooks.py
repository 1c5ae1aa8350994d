"""Serves each format of `protocols.formats.table`, and the two account routes that ntfy's clients call at set-up."""

from functools import partial
from itertools import product

from aiohttp import web
from msgspec.structs import replace

from actors.ingress.gate import Caller, Gate, Handler, Signed, offered_tokens, reply
from actors.ingress.reception import Reception, parse
from protocols.events import new_flow_id
from protocols.formats import ntfy
from protocols.formats.table import FORMATS, Format
from protocols.formats.wire import Fields, Post
from protocols.intake import Submission
from protocols.messages import Message

_POST = web.RequestKey("post", Post)


def add_routes(app: web.Application, reception: Reception) -> None:
    for sender in FORMATS:
        handler = _handler(sender, reception)
        for path, methods in sender.routes.items():
            for spelling, method in product(dict.fromkeys([path, path.removesuffix("/") + "/"]), methods):
                app.router.add_route(method, spelling, handler)
    _add_ntfy_account(app, reception.gate)


def _add_ntfy_account(app: web.Application, gate: Gate) -> None:
    async def account(request: web.Request, caller: Caller) -> web.Response:
        return reply(ntfy.account(caller.source or "owner"))

    async def token(request: web.Request, caller: Caller) -> web.Response:
        """A client trades its password for a token. Here the password is one already, and no new one is made."""
        return reply({"token": next(filter(gate.caller, offered_tokens(request)), "")})

    guard = partial(gate.guard_sender, refusal=lambda status, cause: reply(ntfy.refusal(status, cause), status))
    for base in ("", "/ntfy"):
        app.router.add_get(f"{base}/v1/account", guard(account))
        app.router.add_post(f"{base}/v1/account/token", guard(token))


def _handler(sender: Format, reception: Reception) -> Handler:
    async def read(request: web.Request) -> Post:
        """Once only, since a large body counts against a limit each time that it is asked for."""
        if _POST not in request:
            headers = {name.lower(): value for name, value in request.headers.items()}
            parts = Fields(headers), Fields(request.query), Fields(request.match_info)
            body, services = await reception.body(request), reception.services
            zone = services.settings.current.timezone.info
            request[_POST] = Post(body, *parts, services.clock.now(), new_flow_id(), zone)
        return request[_POST]

    async def signed(request: web.Request) -> Signed | None:
        if sender.signature and sender.signature.header in request.headers:
            return Signed(*sender.signature.read(await read(request)))
        return None

    async def renamed(source: str, message: Message) -> Message:
        evidence = message.evidence
        if not (sender.former_name and evidence and evidence.anomaly_id and evidence.state == "resolved"):
            return message
        name = sender.former_name(evidence.anomaly_id, await reception.read(lambda views: views.open_names(source)))
        return replace(message, evidence=replace(evidence, anomaly_id=name))

    async def route(request: web.Request, caller: Caller) -> web.Response:
        post, source = await read(request), caller.source or sender.name
        messages = await parse(post.body, lambda: sender.translate(post))
        submissions = [Submission(source, await renamed(source, message)) for message in messages]
        flows = await reception.accept(submissions, request, caller)
        return _respond(200, await parse(post.body, lambda: sender.answer(post, messages, flows)))

    return reception.gate.guard_sender(
        route, refusal=lambda status, cause: _respond(status, sender.refusal(status, cause)), signature=signed
    )


def _respond(status: int, body: object) -> web.Response:
    return web.Response(text=body, status=status) if isinstance(body, str) else reply(body, status)
