"""A loopback Discord for the real discord.py to talk to, with Discord's limits and faults."""

import asyncio
import json
import math
import socket
import threading
import time
from dataclasses import dataclass
from functools import partial

from aiohttp import web

from standins import discord_rest as rest
from standins.discord_gateway import DM_MESSAGES, DM_REACTIONS, GUILD_MESSAGES, Gateway
from standins.discord_markdown import render
from standins.discord_rest import BOT, CHANNEL, DM, OWNER, SERVER, STRANGER, STRANGERS_DM, Refusal, Rest

METHODS = {name for _, _, name in Rest.ROUTES}
ERRORS = {
    "500": (500, "500: Internal Server Error"),
    "429": (429, "You are being rate limited.", 0, 7),
    "429-brief": (429, "You are being rate limited.", 0, 0.376),
    "403": (403, "Cannot send messages to this user", 50007),
    "400": (400, "Invalid Form Body", 50035),
}
PAGES = {
    "502-html": {"status": 502, "text": "<html><h1>502 Bad Gateway</h1></html>", "content_type": "text/html"},
    "502-binary": {"status": 502, "body": b"Passerelle erron\xe9e"},
    "429-html": {"status": 429, "text": "error code: 1015", "headers": {"Retry-After": "3600"}},
    "200-html": {"text": "<html>Sign in to this network</html>", "content_type": "text/html"},
}
FAULTS = {*ERRORS, *PAGES, "drop", "accept-then-drop", "hang", "accept-then-hang"}


@dataclass
class _Fault:
    kind: str
    times: float
    method: str | None
    containing: str | None
    skip: int


async def _read(request):
    if request.method == "GET":
        return dict(request.query)
    if request.content_type == "application/json":
        return await request.json()
    form = await request.post()
    with form["files[0]"].file as file:
        return json.loads(form["payload_json"]) | {"file": file.read()}


class FakeDiscord:
    """One bot, its owner's DM, and a server that they share. Serves from its own thread inside a `with` block.

    Discord lets any number of programs listen with one token and tells none of them, so there is no rival to show.
    """

    name = "discord"
    token = "stand-in.discord.token"
    owner_id = int(OWNER["id"])

    def __init__(self, monotonic=time.monotonic, now=time.time, rate=1.0, burst=5):
        self.refusals: list[tuple[str, int, str]] = []
        self.calls: list[str] = []
        self._faults: list[_Fault] = []
        self._revoked = False
        self._changed = threading.Condition()
        self._server = None
        # Bound but never listening: keeps the port ours while connections are refused.
        self._reservation = socket.socket()
        self._reservation.bind(("127.0.0.1", 0))
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self._port = self._reservation.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}/api/v10"
        self.gateway = Gateway(f"ws://127.0.0.1:{self._port}/gateway", BOT, self._accepts, monotonic)
        self._rest = Rest(self.gateway, monotonic, now, rate, burst)
        self.messages, self.toasts = self._rest.messages, self._rest.toasts
        self.settings = {
            "token": self.token,
            "owner_id": self.owner_id,
            "api_url": self.url,
            "gateway_url": self.gateway.url,
        }

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="fake-discord", daemon=True)
        self._thread.start()
        self._run(self._setup())
        self.come_up()
        return self

    def __exit__(self, *exc_info):
        try:
            self.go_down()
            self._run(self._runner.cleanup())
            self._run(self._loop.shutdown_default_executor())
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
            self._reservation.close()

    def go_down(self):
        self._run(self._close())

    def come_up(self):
        self._run(self._listen())

    @property
    def pings(self):
        with self._changed:
            return [message for message in self.messages if not message.silent]

    @property
    def listeners(self):
        """A connection counts from when it has a session, since before that it receives nothing."""
        return len(self.gateway.listeners)

    @property
    def most_listeners(self):
        return self.gateway.most_listeners

    @property
    def connects(self):
        return self.gateway.connects

    @property
    def unacknowledged(self):
        """Discord takes no acknowledgements. These are the events that resuming would replay."""
        return self.gateway.held

    def delete(self, message_id):
        with self._changed:
            self.messages.remove(self._rest.find(message_id))
            del self._rest.said[DM][str(message_id)]
            self._changed.notify_all()

    def wait_for(self, predicate, timeout=10):
        deadline = time.monotonic() + timeout
        with self._changed:
            while not (result := predicate()):
                if time.monotonic() >= deadline:
                    shown = "\n".join(map(repr, self.messages + self.refusals)) or "(nothing)"
                    raise AssertionError(f"still false after {timeout} s; Discord has:\n{shown}")
                # Short waits, since a predicate may also read state that changes without a request.
                self._changed.wait(0.02)
            return result

    def inject(self, fault, times=1, method=None, containing=None, skip=0):
        """Fail the next `times` matching requests (None: all). With no `method`, sends and edits match."""
        if fault not in FAULTS or method not in {None, *METHODS}:
            raise ValueError(f"unknown fault or method: {fault!r}, {method!r}")
        with self._changed:
            self._faults.append(_Fault(fault, math.inf if times is None else times, method, containing, skip))

    def clear_faults(self):
        with self._changed:
            self._faults.clear()

    def owner_says(self, text, reply_to=None):
        return self.says(OWNER, DM, text, reply_to=reply_to and reply_to.id)

    def owner_says_elsewhere(self, text, mention_bot=False):
        """Without the mention, a bot with no privileged intent is not given the text."""
        return self.says(OWNER, CHANNEL, f"<@{BOT['id']}> {text}" if mention_bot else text)

    def stranger_says(self, text):
        return self.says(STRANGER, STRANGERS_DM, text)

    def says(self, author, channel, text, reply_to=None, **fields):
        """Returns the message's id."""
        in_dm, mentions = channel in (DM, STRANGERS_DM), [BOT] * (f"<@{BOT['id']}>" in text)
        with self._changed:
            said = self._rest.said[channel]
            message = {"id": self._rest.new_id(), "channel_id": channel, "type": 0, "author": author}
            message |= {"content": text if in_dm or mentions else "", "mentions": mentions, **fields}
            if reply_to:
                reference = {"type": 0, "message_id": str(reply_to), "channel_id": channel}
                message |= {"type": 19, "message_reference": reference, "referenced_message": said.get(str(reply_to))}
            said[message["id"]] = message
            event = dict(message) if in_dm else message | {"guild_id": SERVER}
            self._soon(self.gateway.dispatch, "MESSAGE_CREATE", event, DM_MESSAGES if in_dm else GUILD_MESSAGES)
        return message["id"]

    def owner_edits(self, message_id, text):
        with self._changed:
            message = self._rest.said[DM][message_id]
            message["content"] = text
            self._soon(self.gateway.dispatch, "MESSAGE_UPDATE", dict(message), DM_MESSAGES)

    def reacts(self, message, emoji="👍", stranger=False, custom=False):
        """No stranger can reach the owner's DM. The gateway must not count on that, so here one can."""
        with self._changed:
            event = {
                "user_id": (STRANGER if stranger else OWNER)["id"],
                "channel_id": DM,
                "message_id": str(message.id),
                "message_author_id": self._rest.said[DM][str(message.id)]["author"]["id"],
                "emoji": {"id": "7001" if custom else None, "name": emoji},
                "burst": False,
                "type": 0,
            }
            self._soon(self.gateway.dispatch, "MESSAGE_REACTION_ADD", event, DM_REACTIONS)

    def taps(self, message, label, stranger=False):
        with self._changed:
            interaction = self._rest.new_id()
            token = f"interaction-token-{interaction}"
            self._rest.interactions[token] = {"id": interaction, "at": time.monotonic(), "answered": False}
            event = {
                "id": interaction,
                "application_id": BOT["id"],
                "type": 3,
                "token": token,
                "channel_id": DM,
                "user": STRANGER if stranger else OWNER,
                "message": {"id": str(message.id), "channel_id": DM, "author": BOT},
                "data": {"component_type": 2, "custom_id": message.ever_offered[label]},
            }
            self._soon(self.gateway.dispatch, "INTERACTION_CREATE", event)

    def go_deaf(self):
        self._at_once(self.gateway.go_deaf)

    def pulse(self):
        self._soon(self.gateway.pulse)

    def drop_listeners(self, code=4000, resumable=True):
        if not resumable:
            self._at_once(self.gateway.forget_sessions)
        self._at_once(self.gateway.close_all, code)

    def revoke_token(self):
        self._revoked = True
        self.drop_listeners(4004, resumable=False)

    def restore_token(self):
        self._revoked = False

    def _accepts(self, token):
        return token == self.token and not self._revoked

    def _soon(self, call, *arguments):
        self._loop.call_soon_threadsafe(call, *arguments)

    def _at_once(self, call, *arguments):
        async def on_the_loop():
            call(*arguments)

        self._run(on_the_loop())

    def _run(self, coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(10)

    async def _setup(self):
        app = web.Application(client_max_size=4 * rest.MAX_FILE)
        app.router.add_get("/gateway", self.gateway.serve)
        for verb, path, method in Rest.ROUTES:
            app.router.add_route(verb, f"/api/v10{path}", partial(self._handle, method))
        # With handler_cancellation a hung handler ends when its connection does.
        self._runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=1)
        await self._runner.setup()

    async def _listen(self):
        if self._server is None:
            self._server = await self._loop.create_server(self._runner.server, "127.0.0.1", self._port, reuse_port=True)

    async def _close(self):
        if self._server is None:
            return
        # A socket accepted just now takes a few turns of the loop to show up in `connections`.
        self._loop.remove_reader(self._server.sockets[0].fileno())
        for _ in range(5):
            await asyncio.sleep(0)
        self._server.close()
        self._server = None
        for connection in self._runner.server.connections:
            if connection.transport:
                connection.transport.abort()
        for _ in range(5):  # The sockets close, and their handlers end.
            await asyncio.sleep(0)

    async def _handle(self, method, request):
        arrived = time.perf_counter()
        body = await _read(request) | {"arrived": arrived}
        fault, response = "", None
        with self._changed:
            self.calls.append(method)
            try:
                # An interaction's own token is all the authority that its answer needs.
                kind, _, token = request.headers.get("Authorization", "").partition(" ")
                if "token" not in request.match_info and not (kind == "Bot" and self._accepts(token)):
                    raise Refusal(401, "401: Unauthorized")
                fault = self._take_fault(method, body.get("content", ""))
                if not fault or fault.startswith("accept-"):
                    result = getattr(self._rest, method)(body, **request.match_info)
                    headers = self._rest.bucket_headers() if method in ("send", "edit") else None
                    response = web.Response(status=204) if result is None else rest.answer(result, headers=headers)
            except Refusal as refusal:
                self.refusals.append((method, *refusal.args[:2]))
                response = rest.error(*refusal.args)
            self._changed.notify_all()
        if fault.endswith("drop") and request.transport:
            request.transport.abort()
        if fault.endswith(("drop", "hang")):
            await asyncio.Future()
        if fault in PAGES:
            return web.Response(**PAGES[fault])
        return rest.error(*ERRORS[fault]) if fault else response

    def _take_fault(self, method, content):
        for fault in self._faults:
            matches = method == fault.method if fault.method else method in ("send", "edit")
            if not (matches and fault.times > 0 and (fault.containing or "") in render(content).text):
                continue
            if fault.skip:
                fault.skip -= 1
                continue
            fault.times -= 1
            return fault.kind
        return ""
