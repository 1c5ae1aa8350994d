"""A loopback service for the real Apprise to post to."""

import json

from aiohttp import web

from tests.support.standins.server import StandIn


class Receiver(StandIn):
    """`messages` are the bodies of Apprise's json:// requests."""

    name = "apprise"
    errors, methods, writes = {"500": ()}, ("post",), ("post",)

    def __init__(self):
        super().__init__()
        self.url = f"json://user:stand-in-password@127.0.0.1:{self._port}/notify"
        self.settings = {"urls": [self.url]}

    def _add_routes(self, router):
        router.add_post("/notify", self._handle)

    async def _handle(self, request):
        body = await request.json()
        with self._changed:
            self.calls.append("post")
            if not (fault := self._take_fault("post", json.dumps(body))):
                self.messages.append(body)
        return await self._misbehave(request, fault, lambda: web.Response(status=500)) if fault else web.Response()
