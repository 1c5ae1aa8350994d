"""The page as an app on a phone: the list of phones, subscribing to Web Push, and revoking."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

import msgspec
from aiohttp import web

from actors.ingress.gate import Caller, NotFound, Unauthorized, reply
from actors.ingress.phones import Phones
from actors.web.screens.visit import Visit
from actors.web.sessions import Sessions
from platforms.push.subscription import Subscription, public_key
from protocols import intake
from protocols.intake import BadInput
from protocols.text import one_line
from stream.store import Unavailable

FILES = {
    "phones.js": "text/javascript",
    "service-worker.js": "text/javascript",
    "manifest.webmanifest": "application/manifest+json",
    "icon.png": "image/png",
}


class _Subscribing(msgspec.Struct, forbid_unknown_fields=True):
    name: Annotated[str, msgspec.Meta(min_length=1, max_length=60)]
    subscription: Subscription


class PhonePage:
    def __init__(self, phones: Phones, sessions: Sessions, from_owner: Callable[[web.Request], bool]) -> None:
        self._phones, self._sessions, self._from_owner = phones, sessions, from_owner
        self._settings = phones.reception.services.settings

    def phones(self, visit: Visit) -> dict[str, Any]:
        """The screen. It runs on a thread of its own."""
        platforms = self._settings.current.platforms
        try:
            key = public_key(self._phones.writer) if platforms.push else None
            return {"phones": self._phones.listed(), "key": key}
        except Unavailable as error:
            raise BadInput(str(error)) from None

    def signed_in(
        self, route: Callable[[web.Request, Caller], Awaitable[web.Response]]
    ) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def guarded(request: web.Request) -> web.Response:
            if not self._from_owner(request):
                raise Unauthorized("Sign in again.")
            return await route(request, Caller(None))

        return guarded

    async def subscribe(self, request: web.Request, caller: Caller) -> web.Response:
        if (config := self._settings.current.platforms.push) is None:
            raise BadInput("`platforms.push` is not configured")
        given = intake.decode(await self._phones.reception.body(request), msgspec.json.Decoder(_Subscribing))
        subscription = given.subscription
        subscription.check_endpoint(config)
        await asyncio.to_thread(subscription.check_keys)
        secret = msgspec.json.encode(subscription).decode()
        add = self._phones.writer.add
        phone = await asyncio.to_thread(add, "push", one_line(given.name, 60), subscription.endpoint, secret)
        self._phones.changed(phone)
        return reply(phone, 201)

    async def revoke(self, request: web.Request, caller: Caller) -> web.Response:
        listed = await asyncio.to_thread(self._phones.listed)
        if (phone := next((each for each in listed if each.id == request.match_info["id"]), None)) is None:
            raise NotFound("there is no phone with that id; `hushgate phone list` shows them")
        await asyncio.to_thread(self._phones.writer.retire, phone.id, "revoked")
        # A lost phone that stayed signed in to the page could read everything, and subscribe again.
        ended = self._sessions.end_all()
        self._phones.changed(phone)
        return reply({"signedOut": ended})
