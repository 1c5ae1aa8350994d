"""A loopback Telegram Bot API for the real aiogram to talk to, with Telegram's limits and faults."""

import asyncio
import json
import math
import socket
import threading
import time
from dataclasses import dataclass
from itertools import accumulate, count

from aiohttp import web

MAX_FILE = 50 * 1024 * 1024
BOT = {"id": 4242, "is_bot": True, "first_name": "hushgate", "username": "hushgate_test_bot"}
METHODS = {"getMe", "sendMessage", "editMessageText", "sendDocument", "editMessageMedia"}
NOT_MODIFIED = (
    "message is not modified: specified new message content and reply markup are exactly the same "
    "as a current content and reply markup of the message"
)
ERRORS = {
    "500": (500, "Internal Server Error"),
    "429": (429, "Too Many Requests: retry after 7", 7),
    "403": (403, "Forbidden: bot was blocked by the user"),
    "400": (400, "Bad Request: ENTITY_BOUNDS_INVALID"),
}
FAULTS = {*ERRORS, "502-html", "502-binary", "drop", "accept-then-drop", "hang", "accept-then-hang"}


@dataclass
class Message:
    id: int
    text: str
    first_text: str
    document: str | None
    entities: list[dict]
    silent: bool
    reply_to: int | None
    at: float
    arrived: float
    edits: int = 0
    markup: dict | None = None

    @property
    def whole(self):
        return self.text if self.document is None else f"{self.text}\n{self.document}"


@dataclass
class _Fault:
    kind: str
    times: float
    method: str | None
    containing: str | None
    skip: int


class _Refusal(Exception):
    """Carries the arguments of _error."""


def _error(status, description, retry_after=None):
    body = {"ok": False, "error_code": status, "description": description}
    if retry_after is not None:
        body["parameters"] = {"retry_after": retry_after}
    return web.json_response(body, status=status)


def _require(condition, complaint):
    if not condition:
        raise _Refusal(400, f"Bad Request: {complaint}")


async def _read(request):
    """Flatten a request, so that the four writing methods look alike."""
    form = {}
    for name, value in (await request.post()).items():
        if isinstance(value, web.FileField):
            with value.file as file:
                form[name] = file.read()
        elif name in {"entities", "caption_entities", "reply_markup", "reply_parameters", "media"}:
            form[name] = json.loads(value)
        else:
            form[name] = value
    return form | form.get("media", {})


def _check_entities(text, entities):
    # Telegram silently ignores the surplus; refusing it makes the lost formatting visible to a test.
    _require(len(entities) <= 100, "ENTITIES_TOO_LONG")
    edges = {0, *accumulate(2 if ord(char) > 0xFFFF else 1 for char in text)}
    size = max(edges)
    for entity in entities:
        start, length = entity["offset"], entity["length"]
        _require(start >= 0, f"receive an entity with incorrect offset {start}")
        _require(length >= 0, f"receive an entity with incorrect length {length}")
        for edge, subject in (
            (start, "entity begins"),
            (start + length, f"entity beginning at UTF-16 offset {start} ends"),
        ):
            _require(edge <= size, f"{subject} after the end of the text at UTF-16 offset {edge}")
            if edge not in edges:
                byte = len(text.encode("utf-16-le")[: 2 * edge + 2].decode("utf-16-le").encode())
                _require(False, f"{subject} in a middle of a UTF-16 symbol at byte offset {byte}")


def _content(method, form):
    """Return (text, entities, document, markup) if they are within Telegram's limits."""
    _require("parse_mode" not in form, "can't parse entities: this stand-in forbids parse_mode")
    if method in {"sendMessage", "editMessageText"}:
        text, entities, document = form.get("text", ""), form.get("entities", []), None
        _require(text, "message text is empty")
        _require(text.strip(), "text must be non-empty")
        _require(len(text.encode()) <= 32768, "text is too long")
        _require(len(text) <= 4096, "message is too long" if method == "sendMessage" else "MESSAGE_TOO_LONG")
    else:
        text, entities = form.get("caption", ""), form.get("caption_entities", [])
        _require(form.get("type", "document") == "document", "this stand-in only takes documents")
        file = form.get("document", form.get("media"))
        if isinstance(file, str):
            file = form.get(file.removeprefix("attach://"))
        _require(isinstance(file, bytes), "there is no document in the request")
        _require(file, "file must be non-empty")
        if len(file) > MAX_FILE:
            raise _Refusal(413, "Request Entity Too Large")
        sending = method == "sendDocument"
        _require(len(text) <= 1024, "message caption is too long" if sending else "MEDIA_CAPTION_TOO_LONG")
        document = file.decode(errors="replace")
    _check_entities(text, entities)
    markup = form.get("reply_markup")
    for row in (markup or {}).get("inline_keyboard", []):
        for button in row:
            if "callback_data" in button:
                _require(1 <= len(button["callback_data"].encode()) <= 64, "BUTTON_DATA_INVALID")
    return text, entities, document, markup


class FakeTelegram:
    """One bot and one private chat, its owner's. Serves from its own thread inside a `with` block."""

    token = f"{BOT['id']}:stand-in-token"
    owner_id = 1001

    def __init__(self, monotonic=time.monotonic, now=time.time, rate=1.0, burst=5):
        self.messages: list[Message] = []
        self.refusals: list[tuple[str, int, str]] = []
        self.calls: list[str] = []
        self._monotonic, self._now, self._rate, self._burst = monotonic, now, rate, burst
        self._tokens, self._refilled = burst, monotonic()
        self._ids = count(1)
        self._faults: list[_Fault] = []
        self._changed = threading.Condition()
        self._listener = None
        # Bound but never listening: keeps the port ours while connections are refused. Sharing is
        # turned on after the bind, or the kernel could hand out another stand-in's port.
        self._reservation = socket.socket()
        self._reservation.bind(("127.0.0.1", 0))
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self._port = self._reservation.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}"
        self.settings = {"token": self.token, "owner_id": self.owner_id, "api_url": self.url}

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="fake-telegram", daemon=True)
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

    def delete(self, message_id):
        """The owner deletes a message: it leaves `messages`, and edits and replies no longer find it."""
        with self._changed:
            self.messages.remove(self._find(message_id))
            self._changed.notify_all()

    def wait_for(self, predicate, timeout=10):
        deadline = time.monotonic() + timeout
        with self._changed:
            while not (result := predicate()):
                if time.monotonic() >= deadline:
                    shown = "\n".join(map(repr, self.messages + self.refusals)) or "(nothing)"
                    raise AssertionError(f"still false after {timeout} s; Telegram has:\n{shown}")
                # Short waits, since a predicate may also read state that changes without a request.
                self._changed.wait(0.05)
            return result

    def inject(self, fault, times=1, method=None, containing=None, skip=0):
        """Fail the next `times` matching requests (None: all), after letting `skip` of them through."""
        if fault not in FAULTS or method not in {None, *METHODS}:
            raise ValueError(f"unknown fault or method: {fault!r}, {method!r}")
        with self._changed:
            self._faults.append(_Fault(fault, math.inf if times is None else times, method, containing, skip))

    def clear_faults(self):
        with self._changed:
            self._faults.clear()

    def _run(self, coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(10)

    async def _setup(self):
        app = web.Application(client_max_size=2 * MAX_FILE)
        app.router.add_post("/bot{token}/{method}", self._handle)
        # With handler_cancellation a hung handler ends when its connection does.
        self._runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=1)
        await self._runner.setup()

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
        await asyncio.sleep(0)  # abort() closes the socket on the next turn

    async def _handle(self, request):
        arrived = time.perf_counter()
        method = request.match_info["method"]
        fault, response = "", None
        try:
            form = await _read(request)
        except web.HTTPRequestEntityTooLarge:
            form = None
        with self._changed:
            self.calls.append(method)
            try:
                if form is None:
                    raise _Refusal(413, "Request Entity Too Large")
                if request.match_info["token"] != self.token:
                    raise _Refusal(401, "Unauthorized")
                if method not in METHODS:
                    raise _Refusal(404, "Not Found")
                fault = self._take_fault(method, form.get("text", form.get("caption", "")))
                if not fault or fault.startswith("accept-"):
                    result = BOT if method == "getMe" else self._write(method, form, arrived)
                    response = web.json_response({"ok": True, "result": result})
            except _Refusal as refusal:
                self.refusals.append((method, *refusal.args[:2]))
                response = _error(*refusal.args)
            self._changed.notify_all()
        if fault.endswith("drop") and request.transport:
            request.transport.abort()
        if fault.endswith(("drop", "hang")):
            await asyncio.Future()
        if fault == "502-html":
            return web.Response(status=502, text="<html><h1>502 Bad Gateway</h1></html>", content_type="text/html")
        if fault == "502-binary":
            return web.Response(status=502, body=b"Passerelle erron\xe9e")
        return _error(*ERRORS[fault]) if fault else response

    def _take_fault(self, method, text):
        for fault in self._faults:
            matches = method == fault.method if fault.method else method != "getMe"
            if not (matches and fault.times > 0 and (fault.containing or "") in text):
                continue
            if fault.skip:
                fault.skip -= 1
                continue
            fault.times -= 1
            return fault.kind
        return ""

    def _find(self, message_id):
        return next((message for message in self.messages if message.id == int(message_id)), None)

    def _spend_token(self):
        if self._rate is None:
            return
        now = self._monotonic()
        self._tokens = min(self._burst, self._tokens + (now - self._refilled) * self._rate)
        self._refilled = now
        # The slack keeps float rounding from refusing a client that waited exactly long enough.
        if (missing := 1 - self._tokens - 1e-6) > 0:
            wait = math.ceil(missing / self._rate)
            raise _Refusal(429, f"Too Many Requests: retry after {wait}", wait)
        self._tokens -= 1

    def _write(self, method, form, arrived):
        _require(form.get("chat_id") == str(self.owner_id), "chat not found")
        text, entities, document, markup = _content(method, form)
        if method.startswith("send"):
            reply = form.get("reply_parameters", {})
            target_id = reply.get("message_id", form.get("reply_to_message_id"))
            target = self._find(target_id or 0)
            optional = reply.get("allow_sending_without_reply", form.get("allow_sending_without_reply") == "true")
            _require(target or optional or not target_id, "message to be replied not found")
            self._spend_token()
            silent, reply_to = form.get("disable_notification") == "true", target and target.id
            message = Message(next(self._ids), text, text, document, entities, silent, reply_to, self._now(), arrived)
            self.messages.append(message)
        else:
            message = self._find(form.get("message_id", 0))
            _require(message, "message to edit not found")
            if method == "editMessageText":  # an upload is always a new file, so always a change
                _require(message.document is None, "there is no text in the message to edit")
                before = (message.text.strip(), message.entities, message.markup)
                _require((text.strip(), entities, markup) != before, NOT_MODIFIED)
            self._spend_token()
            message.text, message.entities, message.document = text, entities, document
            message.edits += 1
        message.markup = markup
        chat = {"id": self.owner_id, "type": "private"}
        result = {"message_id": message.id, "date": int(message.at), "chat": chat, "from": BOT}
        if document is None:
            return result | {"text": text}
        file_id = f"file-{message.id}-{message.edits}"
        return result | {"caption": text, "document": {"file_id": file_id, "file_unique_id": file_id}}
