"""What every route shares: who is calling, reading the body, and the answer to an error."""

import asyncio
import base64
import hmac
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.log import server_logger

from config.settings import LiveSettings
from config.state.source_tokens import SourceTokens
from protocols.intake import BadInput
from stream.store import Unavailable

_REVOKED_WITHIN_SECONDS = 0.1


class Caller(NamedTuple):
    source: str | None
    """None for the owner."""

    @property
    def identity(self) -> str:
        return "owner" if self.source is None else f"source:{self.source}"


class Signed(NamedTuple):
    content: bytes
    signature: str
    """The content's HMAC-SHA256 in hex, with a token as the key."""


Route = Callable[[web.Request, Caller], Awaitable[web.StreamResponse]]
Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
Refusal = Callable[[int, str], web.Response]
"""Puts a status and its cause in the shape that a sender expects."""
ReadSignature = Callable[[web.Request], Awaitable[Signed | None]]


class Unauthorized(BadInput):
    status = 401


class Forbidden(BadInput):
    status = 403


class NotFound(BadInput):
    status = 404


def _without_the_request(record: logging.LogRecord) -> bool:
    """aiohttp quotes a malformed request, and its path, its query or a header may hold a token."""
    error = record.exc_info and record.exc_info[1]
    if isinstance(error, HttpProcessingError):
        record.msg, record.args, record.exc_info = "a request was not valid HTTP: %s", (type(error).__name__,), None
    return True


server_logger.addFilter(_without_the_request)


def reply(body: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(body), status=status, content_type="application/json")


def refuse_in_json(status: int, cause: str) -> web.Response:
    return reply({"error": cause}, status)


def refuse_in_text(status: int, cause: str) -> web.Response:
    return web.Response(text=cause, status=status)


class _Keyring:
    """Every token that is good now."""

    def __init__(self, settings: LiveSettings, owner_token: str) -> None:
        self._settings, self._owner_token = settings, owner_token
        self._added = SourceTokens(Path(settings.current.data_dir))
        self._read_from: tuple[object, object] = (None, None)
        self._trusted_until = 0.0
        self._tokens: list[tuple[bytes, Caller]] = []

    def caller(self, token: str) -> Caller | None:
        """A token that is known costs no look at the disk, and one that has just been made works at once."""
        if not (given := token.encode(errors="replace")):
            return None
        recent = time.monotonic() < self._trusted_until and self._read_from[0] is self._settings.current
        return (recent and _holder(given, self._tokens)) or _holder(given, self.read())

    def read(self) -> list[tuple[bytes, Caller]]:
        settings, added = self._settings.current, self._added.current()
        if self._read_from[0] is not settings or self._read_from[1] is not added:
            secrets = [(None, settings.http.token), *((name, s.token) for name, s in settings.sources.items())]
            configured = [(name, secret.reveal()) for name, secret in secrets if secret]
            tokens = [(None, self._owner_token), *configured, *added.items()]
            self._read_from = settings, added
            self._tokens = [(token.encode(), Caller(name)) for name, token in tokens]
        self._trusted_until = time.monotonic() + _REVOKED_WITHIN_SECONDS
        return self._tokens


def _holder(given: bytes, tokens: list[tuple[bytes, Caller]]) -> Caller | None:
    for token, caller in tokens:
        if hmac.compare_digest(token, given):
            return caller
    return None


class Gate:
    def __init__(self, settings: LiveSettings, owner_token: str) -> None:
        self._keyring = _Keyring(settings, owner_token)
        self.caller = self._keyring.caller

    def guard(self, route: Route, *, owner_only: bool) -> Handler:
        """For the gateway's own API, which takes a bearer token only."""

        async def guarded(request: web.Request) -> web.StreamResponse:
            scheme, _, token = request.headers.get("Authorization", "").partition(" ")
            caller = self.caller(token.strip()) if scheme.lower() == "bearer" else None
            if caller is None:
                raise Unauthorized("send a valid token as `Authorization: Bearer TOKEN`")
            if owner_only and caller.source is not None:
                raise Forbidden("a source's token may only send, and read its own flows")
            return await route(request, caller)

        return answering_errors(guarded, refuse_in_json)

    def guard_sender(
        self, route: Route, *, refusal: Refusal = refuse_in_json, signature: ReadSignature | None = None
    ) -> Handler:
        """For other programs' protocols. The token may come in any of their ways, or as `{key}` in the route's path.

        A request that is signed is judged by its signature alone.
        """

        async def guarded(request: web.Request) -> web.StreamResponse:
            if signature and (signed := await signature(request)):
                if (caller := await asyncio.to_thread(_signer, signed, self._keyring.read())) is None:
                    raise Unauthorized("the signature is wrong; the secret must be a token of this gateway")
            elif (caller := next(filter(None, map(self.caller, offered_tokens(request))), None)) is None:
                raise Unauthorized("send a valid token: as a bearer token, as a basic password, or as `?token=`")
            return await route(request, caller)

        return answering_errors(guarded, refusal)


def answering_errors(handler: Handler, refusal: Refusal) -> Handler:
    async def answering(request: web.Request) -> web.StreamResponse:
        try:
            return await handler(request)
        except BadInput as error:
            response = refusal(error.status, str(error))
            if isinstance(error, Unauthorized):
                # Never Basic: a browser would remember the password, and send it along with any other site's form.
                response.headers["WWW-Authenticate"] = "Bearer"
        except Unavailable as error:
            # Senders retry a 503, but not a 429.
            response = refusal(503, str(error))
            response.headers["Retry-After"] = "5"
        return response

    return answering


def _signer(signed: Signed, known: list[tuple[bytes, Caller]]) -> Caller | None:
    given = signed.signature.strip().lower().encode(errors="replace")
    for token, caller in known:
        if hmac.compare_digest(hmac.digest(token, signed.content, "sha256").hex().encode(), given):
            return caller
    return None


def offered_tokens(request: web.Request) -> Iterator[str]:
    if "key" in request.match_info:
        yield request.match_info["key"]
    yield from _in_authorization(request.headers.get("Authorization", ""))
    yield request.headers.get("X-Gotify-Key", "")
    yield request.query.get("token", "")
    yield from _in_authorization(_from_base64(request.query.get("auth", "")))  # ntfy's way.


def _in_authorization(header: str) -> list[str]:
    scheme, _, credentials = header.partition(" ")
    if scheme.lower() != "basic":
        return [credentials.strip()]
    user, _, password = _from_base64(credentials).partition(":")
    return [password, user]


def _from_base64(text: str) -> str:
    """In either alphabet, padded or not."""
    try:
        return base64.urlsafe_b64decode(text + "==").decode()
    except ValueError:
        return ""
