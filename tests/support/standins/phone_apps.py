"""A phone with the ntfy app, and a browser behind its push service. The gateway's `settle` lets each `visit` it."""

import base64
import json
import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import http_ece
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from py_vapid import Vapid

from tests.support.harness import request
from tests.support.standins.server import StandIn


def basic(token, user="phone"):
    return {"Authorization": f"Basic {base64.b64encode(f'{user}:{token}'.encode()).decode()}"}


def _base64(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


@dataclass
class Notification:
    id: str
    silent: bool
    text: str = ""
    document: str | None = None
    buttons: list = field(default_factory=list)
    edits: int = -1
    tokens: dict = field(default_factory=dict, repr=False)
    """Of every button that it ever had."""
    reply_to = None
    inert = True


class _Phone(StandIn):
    errors, methods, writes = {}, ("post",), ("post",)

    def __init__(self, monotonic=None, now=None):
        super().__init__()
        self.url, self.online, self.toasts, self.received = f"http://127.0.0.1:{self._port}", True, [], []
        self._gateway = None

    def taps(self, message, label):
        """Returns the status."""
        status, body = request(self._gateway.url, "POST", "/v1/buttons", message.tokens[label].encode())
        self.toasts.append(body.get("told") or body["error"])
        return status

    def _show(self, id_, silent, title, body, tokens, attachment_path):
        if not (shown := next((each for each in self.messages if each.id == id_), None)):
            self.messages.append(shown := Notification(id_, silent))
        shown.text, shown.buttons, shown.edits = "\n".join(filter(None, (title, body))), list(tokens), shown.edits + 1
        shown.tokens |= tokens
        if attachment_path:
            shown.document = request(self._gateway.url, "GET", attachment_path).body.decode()


class NtfyApp(_Phone):
    """It polls from its last id. Its own port stands in for the public server that wakes iPhones."""

    name, topic, token = "ntfy", "alerts", "stand-in-phone-token"
    errors = {"429": ()}

    def __init__(self, monotonic=None, now=None):
        super().__init__()
        self.settings, self.wakes = {"topic": self.topic, "token": self.token, "wake_url": self.url}, []

    def visit(self, gateway):
        self._gateway, since = gateway, self.received[-1]["id"] if self.received else "all"
        if not self.online:
            return
        status, lines = request(gateway.url, "GET", f"/alerts/json?poll=1&since={since}", headers=basic(self.token))
        for message in map(json.loads, lines.splitlines() if status == 200 else ()):
            assert "content_type" not in message and len(message.get("actions", ())) <= 3
            self.received.append(message)
            self._show(
                message.get("sequence_id", message["id"]),
                message["priority"] < 3,
                message.get("title"),
                message["message"],
                {action["label"]: action.get("body") for action in message.get("actions", ())},
                urlsplit(message.get("attachment", {}).get("url", "")).path,
            )

    def _add_routes(self, router):
        router.add_post("/{topic}", self._wake)

    async def _wake(self, request):
        if fault := self._take_fault("post", ""):
            return await self._misbehave(request, fault, lambda: web.Response(status=429))
        self.wakes.append((request.match_info["topic"], request.headers["X-Poll-ID"], await request.read()))
        return web.json_response({})


class PushBrowser(_Phone):
    """`received` holds each push, decrypted, and `headers` its request's."""

    name = "push"
    errors = {str(status): (status,) for status in (403, 410, 429, 500)}

    def __init__(self, monotonic=None, now=None):
        super().__init__()
        self._key, self._auth = ec.generate_private_key(ec.SECP256R1()), os.urandom(16)
        point = self._key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
        self.secret = os.urandom(12).hex()
        keys = {"p256dh": _base64(point), "auth": _base64(self._auth)}
        self.subscription = {"endpoint": f"{self.url}/push/{self.secret}", "expirationTime": None, "keys": keys}
        self.settings, self.headers, self.id, self._shown = {"trusted_origins": [self.url]}, [], None, 0

    def subscribe(self, gateway, name="Pocket"):
        status, phone = gateway.request("POST", "/phones", {"name": name, "subscription": self.subscription})
        assert status == 201, phone
        self.id = phone["id"]

    def visit(self, gateway):
        self._gateway = gateway
        if self.id is None:
            self.subscribe(gateway)
        while self.online and self._shown < len(self.received):
            push, self._shown = self.received[self._shown], self._shown + 1
            self._show(
                push["tag"],
                push["silent"],
                push["title"].removeprefix("hushgate") and push["title"],
                push["body"],
                {button["label"]: button["token"] for button in push["buttons"]},
                push["attachment"] and f"/v1/attachments/{push['attachment']}",
            )
            if push["receipt"]:
                request(gateway.url, "POST", "/v1/receipts", push["receipt"].encode())

    def _add_routes(self, router):
        router.add_post("/push/{secret}", self._take)

    async def _take(self, request):
        body, headers = await request.read(), request.headers
        self.calls.append("post")
        if fault := self._take_fault("post", ""):
            # As real services do, it quotes the endpoint.
            return await self._misbehave(request, fault, lambda code: web.Response(status=code, text=str(request.url)))
        well_formed = int(headers["TTL"]) > 0 and headers["Content-Encoding"] == "aes128gcm"
        if len(body) > 4096 or not (well_formed and Vapid.verify(headers["Authorization"])):
            self.refusals.append(("post", 400, f"{len(body)} bytes"))
            return web.Response(status=400)
        self.headers.append(headers)
        self.received.append(json.loads(http_ece.decrypt(body, private_key=self._key, auth_secret=self._auth)))
        return web.Response(status=201)
