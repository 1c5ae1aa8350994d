"""A loopback Telegram Bot API for the real aiogram to talk to, with Telegram's limits and faults."""

import json
import math
import re
import struct
import time
from dataclasses import dataclass, field
from itertools import accumulate, count

from aiohttp import web

from tests.support.standins.server import Attachment, Bucket, CachedAlert, StandIn
from tests.support.standins.telegram_updates import RIVAL, WEBHOOK, Refusal, Updates

MAX_FILE, MAX_PHOTO = 50 * 1024 * 1024, 10 * 1024 * 1024
BOT = {"id": 4242, "is_bot": True, "first_name": "hushgate", "username": "hushgate_test_bot"}
OWNER = {"id": 1001, "is_bot": False, "first_name": "Owner"}
STRANGER = {"id": 2002, "is_bot": False, "first_name": "Stranger"}
GROUP = {"id": -3003, "type": "supergroup"}
WRITES = {"sendMessage", "editMessageText", "sendDocument", "sendPhoto", "editMessageMedia"}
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
    ever_offered: dict = field(default_factory=dict, repr=False)
    attachments: list = field(default_factory=list, repr=False)

    @property
    def keys(self):
        rows = (self.markup or {}).get("inline_keyboard", [])
        return {key["text"]: key["callback_data"] for row in rows for key in row}

    @property
    def buttons(self):
        return list(self.keys)

    @property
    def inert(self):
        """Outside code, Telegram makes a mention or a command of these even in plain text."""
        units = bytearray(self.text.encode("utf-16-le"))
        for code in (entity for entity in self.entities if entity["type"] == "code"):
            units[2 * code["offset"] : 2 * (code["offset"] + code["length"])] = b" \0" * code["length"]
        return not re.search(r"(?<!\S)[@/]\w", units.decode("utf-16-le"))

    @property
    def whole(self):
        return self.text if self.document is None else f"{self.text}\n{self.document}"


def _error(status, description, retry_after=None):
    body = {"ok": False, "error_code": status, "description": description}
    if retry_after is not None:
        body["parameters"] = {"retry_after": retry_after}
    return web.json_response(body, status=status)


def _require(condition, complaint):
    if not condition:
        raise Refusal(400, f"Bad Request: {complaint}")


async def _read(request):
    """Flatten a request, so that the writing methods look alike."""
    form = {}
    for name, value in (await request.post()).items():
        if isinstance(value, web.FileField):
            with value.file as file:
                form[name] = file.read()
            form["upload"] = value.filename, form[name]
        elif name in {"entities", "caption_entities", "reply_markup", "reply_parameters", "media", "allowed_updates"}:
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


def _check_photo(file):
    _require(len(file) <= MAX_PHOTO, "file is too big for a photo")
    _require(file.startswith((b"\x89PNG", b"\xff\xd8\xff", b"RIFF")), "IMAGE_PROCESS_FAILED")
    if file.startswith(b"\x89PNG"):
        short, long = sorted(struct.unpack(">II", file[16:24]))
        _require(short + long <= 10_000 and long <= 20 * short, "PHOTO_INVALID_DIMENSIONS")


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
        file = form.get("document", form.get("photo", form.get("media")))
        if isinstance(file, str):
            file = form.get(file.removeprefix("attach://"))
        _require(isinstance(file, bytes), "there is no document in the request")
        _require(file, "file must be non-empty")
        if len(file) > MAX_FILE:
            raise Refusal(413, "Request Entity Too Large")
        if method == "sendPhoto":
            _check_photo(file)
        sending = method.startswith("send")
        _require(len(text) <= 1024, "message caption is too long" if sending else "MEDIA_CAPTION_TOO_LONG")
        document = file.decode(errors="replace")
    _check_entities(text, entities)
    markup = form.get("reply_markup")
    for row in (markup or {}).get("inline_keyboard", []):
        for button in row:
            if "callback_data" in button:
                _require(1 <= len(button["callback_data"].encode()) <= 64, "BUTTON_DATA_INVALID")
    return text, entities, document, markup


def _private(user):
    return {"id": user["id"], "type": "private"}


class FakeTelegram(StandIn):
    """One bot, its private chat with its owner, and a group that they share."""

    name, command_prefix = "telegram", "/"
    token = f"{BOT['id']}:stand-in-token"
    owner_id = OWNER["id"]
    errors, writes, methods = ERRORS, WRITES, frozenset({*WRITES, "getMe", "getUpdates", "answerCallbackQuery"})

    def __init__(self, monotonic=time.monotonic, now=time.time, rate=1.0, burst=5):
        super().__init__()
        self.toasts: list[str] = []
        self.updates = Updates(monotonic)
        self._monotonic, self._now, self._bucket = monotonic, now, Bucket(monotonic, rate, burst)
        self._ids, self._query_ids = count(1), count(9000)
        self._unanswered = {}
        self.url = f"http://127.0.0.1:{self._port}"
        self.settings = {"token": self.token, "owner_id": self.owner_id, "api_url": self.url}

    @property
    def listeners(self):
        """Polls that are waiting."""
        return len(self.updates.polls)

    @property
    def most_listeners(self):
        return self.updates.most_polls

    @property
    def connects(self):
        return self.updates.connects

    @property
    def unacknowledged(self):
        return len(self.updates.queue)

    def delete(self, message_id):
        """The owner deletes a message: it leaves `messages`, and edits and replies no longer find it."""
        with self._changed:
            self.messages.remove(self._find(message_id))
            self._changed.notify_all()

    def owner_says(self, text, reply_to=None, **fields):
        if reply_to:
            author = OWNER if isinstance(reply_to, CachedAlert) else BOT
            fields["reply_to_message"] = self._posted(reply_to.id, author, _private(OWNER))
        return self.says(OWNER, _private(OWNER), text=text, **fields)

    def owner_says_elsewhere(self, text, mention_bot=False):
        return self.says(OWNER, GROUP, text=f"@{BOT['username']} " * mention_bot + text)

    def stranger_says(self, text):
        """In their own chat with the bot."""
        return self.says(STRANGER, _private(STRANGER), text=text)

    def says(self, author, chat, **fields):
        with self._changed:
            said = CachedAlert(next(self._ids))
        self.raises("message", self._posted(said.id, author, chat) | fields)
        return said

    def reacts(self, message, emoji="👍", stranger=False):
        """No stranger can reach the owner's chat. The gateway must not count on that, so here one can."""
        reaction = {"chat": _private(OWNER), "message_id": message.id, "date": int(self._now()), "old_reaction": []}
        reaction |= {"user": STRANGER if stranger else OWNER, "new_reaction": [{"type": "emoji", "emoji": emoji}]}
        self.raises("message_reaction", reaction)

    def taps(self, message, label, stranger=False):
        """Also a button that an edit has removed, as a phone that is behind may still show it."""
        query = {"id": str(next(self._query_ids)), "from": STRANGER if stranger else OWNER, "chat_instance": "1"}
        query |= {"message": self._posted(message.id, BOT, _private(OWNER)), "data": message.ever_offered[label]}
        self._unanswered[query["id"]] = self._monotonic()
        self.raises("callback_query", query)

    def raises(self, kind, content):
        """Any update, in Telegram's own shape."""
        self._at_once(self.updates.add, kind, content)

    def drained(self):
        """The listener has been given all that it can be."""
        return self._at_once(self.updates.drained)

    def go_deaf(self):
        self._at_once(self.updates.go_deaf)

    def pulse(self):
        self._at_once(self.updates.end_polls)

    def drop_listeners(self):
        self._run(self.updates.drop())

    def rival_listens(self):
        self._at_once(self.updates.contest, RIVAL)

    def rival_sets_a_webhook(self):
        self._at_once(self.updates.contest, WEBHOOK)

    def rival_stops(self):
        self._at_once(self.updates.contest, None)

    def _posted(self, message_id, author, chat):
        return {"message_id": message_id, "date": int(self._now()), "chat": chat, "from": author}

    def _add_routes(self, router):
        router.add_post("/bot{token}/{method}", self._handle)

    async def _handle(self, request):
        arrived = time.perf_counter()
        method = request.match_info["method"]
        fault = result = None
        try:
            form = await _read(request)
        except web.HTTPRequestEntityTooLarge:
            form = None
        try:
            with self._changed:
                self.calls.append(method)
                self._changed.notify_all()
                if form is None:
                    raise Refusal(413, "Request Entity Too Large")
                if request.match_info["token"] != self.token or self._revoked:
                    raise Refusal(401, "Unauthorized")
                if method not in self.methods:
                    raise Refusal(404, "Not Found")
                fault = self._take_fault(method, form.get("text", form.get("caption", "")))
                if method != "getUpdates" and (not fault or fault.kind.startswith("accept-")):
                    result = self._call(method, form, arrived)
            if method == "getUpdates" and not fault:
                result = await self.updates.serve(form, request.transport)
            response = web.json_response({"ok": True, "result": result})
        except Refusal as refusal:
            self.refusals.append((method, *refusal.args[:2]))
            response = _error(*refusal.args)
        return await self._misbehave(request, fault, _error) if fault else response

    def _call(self, method, form, arrived):
        if method in WRITES:
            return self._write(method, form, arrived)
        return BOT if method == "getMe" else self._answer_tap(form)

    def _answer_tap(self, form):
        tapped = self._unanswered.pop(form["callback_query_id"], -math.inf)
        _require(
            self._monotonic() - tapped < 15, "query is too old and response timeout expired or query ID is invalid"
        )
        _require(len(form.get("text", "")) <= 200, "MESSAGE_TOO_LONG")
        self.toasts.append(form.get("text", ""))
        return True

    def _find(self, message_id):
        return next((message for message in self.messages if message.id == int(message_id)), None)

    def _spend_token(self):
        if wait := math.ceil(self._bucket.spend()):
            raise Refusal(429, f"Too Many Requests: retry after {wait}", wait)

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
            if "upload" in form:
                message.attachments = [Attachment(*form["upload"], method == "sendPhoto")]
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
        message.ever_offered |= message.keys
        result = self._posted(message.id, BOT, _private(OWNER))
        if document is None:
            return result | {"text": text}
        file_id = f"file-{message.id}-{message.edits}"
        return result | {"caption": text, "document": {"file_id": file_id, "file_unique_id": file_id}}
