"""A loopback Slack for the real slack-sdk to talk to, Socket Mode included, with Slack's limits and faults."""

import asyncio
import json
import math
import socket
import threading
import time
import unicodedata
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from aiohttp import web

from standins.slack_content import Refusal, escape, require
from standins.slack_socket import SocketMode
from standins.slack_web import BOT, DM, OWNER, STRANGER, WebApi

CONNECT = "apps.connections.open"
WRITES = {"chat.postMessage", "chat.update", "files.completeUploadExternal"}
# Slack answers most errors with status 200. These are named for the status that the other platforms use.
ERRORS = {
    "500": ("internal_error",),
    "429": ("ratelimited", 7),
    "403": ("messages_tab_disabled",),
    "400": ("invalid_blocks",),
}
FAULTS = {*ERRORS, "502-html", "502-binary", "drop", "accept-then-drop", "hang", "accept-then-hang"}
EMOJI_NAMES = {"👍": "+1", "👎": "-1", "👌": "ok_hand", "✅": "white_check_mark", "❌": "x", "❤️": "heart", "🎉": "tada"}


class Said(NamedTuple):
    id: str
    reply_to: str | None = None


@dataclass
class _Fault:
    kind: str
    times: float
    method: str | None
    containing: str | None
    skip: int
    error: tuple = ()


def _error(code, retry_after=None):
    if retry_after is None:
        return web.json_response({"ok": False, "error": code})
    return web.json_response({"ok": False, "error": code}, status=429, headers={"Retry-After": str(retry_after)})


class FakeSlack:
    """One app in one workspace. Serves from its own thread inside a `with` block."""

    name = "slack"
    token = "xoxb-stand-in-token"
    app_token = "xapp-stand-in-token"
    owner_id = OWNER

    def __init__(self, monotonic=time.monotonic, now=time.time, rate=1.0, burst=5):
        self.api = WebApi(monotonic, now, rate, burst, self.raises)
        self.socket_mode = SocketMode(monotonic)
        self.api.methods[CONNECT] = lambda form: {
            "url": f"ws://127.0.0.1:{self._port}/link?ticket={self.socket_mode.ticket()}"
        }
        self.messages = self.api.messages
        self.refusals: list[tuple[str, int, str]] = []
        self.calls: list[str] = []
        self._faults: list[_Fault] = []
        self._changed = threading.Condition()
        self._event_ids = count(1)
        self._listener, self._revoked = None, False
        # Bound but never listening: keeps the port ours while connections are refused.
        self._reservation = socket.socket()
        self._reservation.bind(("127.0.0.1", 0))
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self._port = self._reservation.getsockname()[1]
        self.url = self.api.url = f"http://127.0.0.1:{self._port}"
        self.settings = {
            "bot_token": self.token,
            "app_token": self.app_token,
            "owner_id": OWNER,
            "api_url": f"{self.url}/api/",
        }

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="fake-slack", daemon=True)
        self._thread.start()
        self._run(self._setup())
        self.come_up()
        return self

    def __exit__(self, *exc_info):
        try:
            self.go_down()
            self._run(self._tear_down())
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
            return list(self.messages)

    @property
    def toasts(self):
        return [text for _, text in self.api.ephemeral]

    @property
    def unacknowledged(self):
        """Not counting the echoes of the bot's own messages and edits."""
        events = (item.payload.get("event", {}) for item in list(self.socket_mode.held))
        return sum(event.get("message", event).get("user") != BOT for event in events)

    @property
    def listeners(self):
        return len(self.socket_mode.open)

    @property
    def most_listeners(self):
        return self.socket_mode.most

    @property
    def connects(self):
        return self.socket_mode.opened

    def delete(self, message_id):
        """The owner deletes a message: it leaves `messages`, and edits and replies no longer find it."""
        with self._changed:
            self.messages.remove(self.api.find(message_id))
            del self.api.history[message_id]
            self._changed.notify_all()

    def wait_for(self, predicate, timeout=10):
        deadline = time.monotonic() + timeout
        with self._changed:
            while not (result := predicate()):
                if time.monotonic() >= deadline:
                    shown = "\n".join(map(repr, self.messages + self.refusals)) or "(nothing)"
                    raise AssertionError(f"still false after {timeout} s; Slack has:\n{shown}")
                # Short waits, since a predicate may also read state that changes without a request.
                self._changed.wait(0.01)
            return result

    def inject(self, fault, times=1, method=None, containing=None, skip=0):
        """Fail the next `times` matching requests (None: all), after letting `skip` of them through.

        With no `method`, it matches those that post, edit or share a file.
        """
        if fault not in FAULTS or method not in {None, *self.api.methods}:
            raise ValueError(f"unknown fault or method: {fault!r}, {method!r}")
        times = math.inf if times is None else times
        with self._changed:
            self._faults.append(_Fault(fault, times, method, containing, skip, ERRORS.get(fault, ())))

    def refuse(self, method, code, retry_after=None):
        """Answer the next such request with one of Slack's error codes."""
        with self._changed:
            self._faults.append(_Fault(code, 1, method, None, 0, (code, retry_after)))

    def clear_faults(self):
        with self._changed:
            self._faults.clear()

    def owner_says(self, text, reply_to=None, broadcast=False):
        if text.startswith("/"):
            return None  # Slack's client takes it for a slash command, and posts nothing.
        thread = reply_to and (reply_to.reply_to or reply_to.id)
        with self._changed:
            said = Said(self.api.record({"user": OWNER, "text": escape(text)}, thread, broadcast), thread)
        return self._flushed(said)

    def owner_edits(self, said, text):
        with self._changed:
            self.api.change(said.id, text=escape(text), edited={"user": OWNER, "ts": self.api.next_ts()})
        self._flushed()

    def owner_says_elsewhere(self, text, mention_bot=False):
        event = {
            "user": OWNER,
            "channel": "C0GENERAL",
            "ts": self._next_ts(),
            "text": f"<@{BOT}> " * mention_bot + escape(text),
        }
        self.raises(event | {"type": "message", "channel_type": "channel"})
        if mention_bot:
            self.raises(event | {"type": "app_mention"})
        self._flushed()

    def stranger_says(self, text):
        """In their own DM with the bot."""
        where = {"channel": "D0STRANGER", "channel_type": "im", "ts": self._next_ts()}
        self.raises({"type": "message", "user": STRANGER, "text": escape(text)} | where)
        self._flushed()

    def reacts(self, message, emoji="👍", stranger=False):
        name = emoji if emoji.isascii() else EMOJI_NAMES.get(emoji) or unicodedata.name(emoji).lower().replace(" ", "_")
        event = {"type": "reaction_added", "user": STRANGER if stranger else OWNER, "reaction": name}
        event |= {"item": {"type": "message", "channel": DM, "ts": message.id}, "event_ts": self._next_ts()}
        self.raises(event | {"item_user": OWNER if isinstance(message, Said) else BOT})
        self._flushed()

    def taps(self, message, label, stranger=False):
        payload = {
            "type": "block_actions",
            "user": {"id": STRANGER if stranger else OWNER},
            "channel": {"id": DM},
            "container": {"type": "message", "message_ts": message.id, "channel_id": DM},
            "actions": [message.every_button[label] | {"action_ts": self._next_ts()}],
        }
        self._run(self.socket_mode.offer("interactive", payload))

    def raises(self, event, seen_by_bot=True):
        """Any event, in Slack's own shape."""
        seen_by = {"user_id": BOT if seen_by_bot else OWNER, "is_bot": seen_by_bot}
        payload = {"type": "event_callback", "event_id": f"Ev{next(self._event_ids)}", "authorizations": [seen_by]}
        asyncio.run_coroutine_threadsafe(self.socket_mode.offer("events_api", payload | {"event": event}), self._loop)

    def sends_frame(self, frame):
        self._run(self.socket_mode.say(frame if isinstance(frame, str) else json.dumps(frame)))

    def asks_to_reconnect(self, reason="refresh_requested"):
        self.sends_frame({"type": "disconnect", "reason": reason})

    def go_deaf(self):
        self._run(self.socket_mode.go_deaf())

    def pulse(self):
        """While a rival listens, this also brings forward the feed's next count of connections."""
        self._run(self.socket_mode.ping())
        if self.socket_mode.rivals:
            self.asks_to_reconnect()

    def drop_listeners(self):
        self._run(self.socket_mode.drop())

    def revoke_token(self):
        self._revoked = True
        self.drop_listeners()

    def restore_token(self):
        self._revoked = False

    def rival_listens(self):
        """Slack shows a rival only in a hello, so this brings forward its routine refresh. The rival takes no events."""
        self.socket_mode.rivals = 1
        self.asks_to_reconnect()

    def rival_stops(self):
        self.socket_mode.rivals = 0

    def _next_ts(self):
        with self._changed:
            return self.api.next_ts()

    def _flushed(self, result=None):
        """Events raised so far are counted, and timed, before the test moves its clock."""
        self._run(asyncio.sleep(0))
        return result

    def _run(self, coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(10)

    async def _setup(self):
        app = web.Application(client_max_size=1 << 27)
        app.router.add_route("*", "/api/{method}", self._handle)
        app.router.add_post("/upload/{file}", self._upload)
        app.router.add_get("/link", self.socket_mode.serve)
        # With handler_cancellation a hung handler ends when its connection does.
        self._runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=1)
        await self._runner.setup()
        self._retrying = asyncio.create_task(self.socket_mode.keep_retrying())

    async def _tear_down(self):
        self._retrying.cancel()
        await asyncio.wait([self._retrying])
        await self._runner.cleanup()
        await self._loop.shutdown_default_executor()

    async def _listen(self):
        if self._listener is None:
            self._listener = await self._loop.create_server(
                self._runner.server, "127.0.0.1", self._port, reuse_port=True
            )

    async def _close(self):
        if self._listener is None:
            return
        # A socket accepted just now takes a few turns of the loop to show up in `connections`.
        self._loop.remove_reader(self._listener.sockets[0].fileno())
        for _ in range(5):
            await asyncio.sleep(0)
        self._listener.close()
        self._listener = None
        for connection in self._runner.server.connections:
            if connection.transport:
                connection.transport.abort()
        await self.socket_mode.drop()
        await asyncio.sleep(0)  # abort() closes the socket on the next turn

    async def _upload(self, request):
        self.api.receive_file(request.match_info["file"], content := await request.read())
        return web.Response(text=f"OK - {len(content)}")

    async def _handle(self, request):
        arrived, method = time.perf_counter(), request.match_info["method"]
        is_json = request.content_type == "application/json" and request.can_read_body
        form = {**request.query, **(await request.json() if is_json else await request.post())}
        kind, response = "", None
        with self._changed:
            self.calls.append(method)
            try:
                require(method in self.api.methods, "unknown_method")
                token = self.app_token if method == CONNECT else self.token
                require(request.headers.get("Authorization") == f"Bearer {token}", "invalid_auth")
                require(not self._revoked, "token_revoked")
                if fault := self._take_fault(method, form):
                    kind, response = fault.kind, _error(*fault.error) if fault.error else None
                if not fault or kind.startswith("accept-"):
                    self.api.arrived = arrived
                    response = web.json_response({"ok": True, **self.api.methods[method](form)})
            except Refusal as refusal:
                response = _error(*refusal.args)
                self.refusals.append((method, response.status, refusal.args[0]))
            self._changed.notify_all()
        if kind.endswith("drop") and request.transport:
            request.transport.abort()
        if kind.endswith(("drop", "hang")):
            await asyncio.Future()
        if kind == "502-html":
            return web.Response(status=502, text="<html><h1>502 Bad Gateway</h1></html>", content_type="text/html")
        if kind == "502-binary":
            return web.Response(status=502, body=b"Passerelle erron\xe9e", content_type="text/plain")
        return response

    def _take_fault(self, method, form):
        text = "\n".join(
            [form.get("text", ""), *(block.get("text", {}).get("text", "") for block in form.get("blocks", []))]
        )
        for fault in self._faults:
            matches = method == fault.method if fault.method else method in WRITES
            if not (matches and fault.times > 0 and escape(fault.containing or "") in text):
                continue
            if fault.skip:
                fault.skip -= 1
                continue
            fault.times -= 1
            return fault
        return None
