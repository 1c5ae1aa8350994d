"""A loopback service for the real Apprise to post to."""

import json
from base64 import b64decode

from aiohttp import web

from tests.support.standins.server import Attachment, StandIn


class Receiver(StandIn):
    """`messages` are the bodies of Apprise's requests, and `requests` their paths and headers."""

    name = "apprise"
    errors, methods, writes = {"500": ()}, ("post",), ("post",)

    def __init__(self):
        super().__init__()
        self.url = f"json://user:stand-in-password@127.0.0.1:{self._port}/notify"
        self.address, self.requests = f"127.0.0.1:{self._port}", []
        self.settings = {"urls": [self.url]}

    @property
    def attachments(self):
        files = (file for message in self.messages for file in message["attachments"])
        return [Attachment(f["filename"], b64decode(f["base64"]), f["mimetype"].startswith("image/")) for f in files]

    def _add_routes(self, router):
        router.add_post("/{path:.*}", self._handle)

    async def _handle(self, request):
        body = await request.json() if request.content_type == "application/json" else dict(await request.post())
        with self._changed:
            self.calls.append("post")
            if not (fault := self._take_fault("post", json.dumps(body))):
                self.messages.append(body)
                self.requests.append((request.path, request.headers))
        if fault:
            return await self._misbehave(request, fault, lambda: web.Response(status=500))
        return web.json_response({"requestId": str(len(self.calls))})
