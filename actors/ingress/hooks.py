"""Serves each format of `protocols.formats.table`, and the two account routes that ntfy's clients call at set-up."""

from functools import partial
from itertools import product

import msgspec
from aiohttp import web
from msgspec.structs import replace

from actors.ingress.gate import Caller, Gate, Handler, Signed, offered_tokens, reply
from actors.ingress.reception import Reception, parse
from actors.ingress.uploads import FORM, Uploads, receiving
from protocols.encoding import decode_text
from protocols.events import new_flow_id
from protocols.formats import ntfy
from protocols.formats.table import FORMATS, Format
from protocols.formats.wire import Fields, Post
from protocols.intake import Submission
from protocols.messages import Message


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
    def head(request: web.Request) -> Post:
        headers = {name.lower(): value for name, value in request.headers.items()}
        parts, services = (Fields(headers), Fields(request.query), Fields(request.match_info)), reception.services
        return Post(b"", *parts, services.clock.now(), new_flow_id(), services.settings.current.timezone.info)

    async def read(request: web.Request, uploads: Uploads) -> Post:
        post = head(request)
        if (name := sender.upload_name(post)) is not None:
            body = await uploads.read_raw(name)
        elif sender.embeds_files and request.content_type == FORM:
            fields = await uploads.read_form(refuse_large=False)
            body = msgspec.json.encode({name: decode_text(value) for name, value in fields.items()})
        else:
            body = await (uploads.read_base64() if sender.embeds_files else reception.body(request))
        return post._replace(body=body, files=await uploads.attached())

    async def signed(request: web.Request) -> Signed | None:
        if sender.signature and sender.signature.header in request.headers:
            return Signed(*sender.signature.read(head(request)._replace(body=await reception.body(request))))
        return None

    async def renamed(source: str, message: Message) -> Message:
        evidence = message.evidence
        if not (sender.former_name and evidence and evidence.anomaly_id and evidence.state == "resolved"):
            return message
        name = sender.former_name(evidence.anomaly_id, await reception.read(lambda views: views.open_names(source)))
        return replace(message, evidence=replace(evidence, anomaly_id=name))

    async def route(request: web.Request, caller: Caller) -> web.Response:
        async with receiving(request, reception) as uploads:
            post, source = await read(request, uploads), caller.source or sender.name
            messages = await parse(post.body, lambda: sender.translate(post))
            submissions = [Submission(source, await renamed(source, message)) for message in messages]
            flows = await reception.accept(submissions, request, caller)
        return _respond(200, await parse(post.body, lambda: sender.answer(post, messages, flows)))

    return reception.gate.guard_sender(
        route, refusal=lambda status, cause: _respond(status, sender.refusal(status, cause)), signature=signed
    )


def _respond(status: int, body: object) -> web.Response:
    return web.Response(text=body, status=status) if isinstance(body, str) else reply(body, status)
