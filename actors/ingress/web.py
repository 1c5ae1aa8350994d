"""What every route shares: who is calling, reading the body, and errors as JSON."""

import hmac
from collections.abc import Awaitable, Callable
from typing import NamedTuple

import msgspec
from aiohttp import web

from config.settings import LiveSettings, Settings
from protocols.intake import MAX_REQUEST_BYTES, BadInput, TooLarge
from stream.store import Unavailable

_TOO_LARGE = f"the request is over the limit of {MAX_REQUEST_BYTES >> 20} MiB"


class Caller(NamedTuple):
    source: str | None
    """None for the owner."""

    @property
    def identity(self) -> str:
        return "owner" if self.source is None else f"source:{self.source}"


Route = Callable[[web.Request, Caller], Awaitable[web.StreamResponse]]
Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class NotFound(BadInput):
    status = 404


def reply(body: object, status: int = 200, **headers: str) -> web.Response:
    return web.Response(body=msgspec.json.encode(body), status=status, content_type="application/json", headers=headers)


async def read_body(request: web.Request) -> bytes:
    if (request.content_length or 0) > MAX_REQUEST_BYTES:
        raise TooLarge(_TOO_LARGE)
    try:
        return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise TooLarge(_TOO_LARGE) from None
    except (web.RequestPayloadError, ConnectionError):
        raise BadInput("the body is cut short, or is not in its stated Content-Encoding") from None


class Gate:
    def __init__(self, settings: LiveSettings, owner_token: str) -> None:
        self._settings, self._owner_token = settings, owner_token
        self._read_from: Settings | None = None
        self._callers: list[tuple[bytes, Caller]] = []

    def caller(self, token: str) -> Caller | None:
        if self._read_from is not (settings := self._settings.current):
            secrets = [(settings.http.token, None), *((s.token, name) for name, s in settings.sources.items())]
            tokens = [(self._owner_token, None), *((secret.reveal(), name) for secret, name in secrets if secret)]
            self._read_from, self._callers = (settings, [(text.encode(), Caller(name)) for text, name in tokens])
        given = token.encode(errors="replace")
        return next((caller for known, caller in self._callers if hmac.compare_digest(known, given)), None)

    def guard(self, route: Route, *, owner_only: bool) -> Handler:
        async def guarded(request: web.Request) -> web.StreamResponse:
            scheme, _, token = request.headers.get("Authorization", "").partition(" ")
            caller = self.caller(token.strip()) if scheme.lower() == "bearer" else None
            if caller is None:
                complaint = {"error": "send a valid token as `Authorization: Bearer TOKEN`"}
                return reply(complaint, 401, **{"WWW-Authenticate": "Bearer"})
            if owner_only and caller.source is not None:
                return reply({"error": "a source's token may only send, and read its own flows"}, 403)
            try:
                return await route(request, caller)
            except BadInput as error:
                return reply({"error": str(error)}, error.status)
            except Unavailable as error:
                # Senders retry a 503, but not a 429.
                return reply({"error": str(error)}, 503, **{"Retry-After": "5"})

        return guarded
