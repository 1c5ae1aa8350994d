"""The stand-in's REST side: what Discord stores, and what it refuses."""

import json
import math
import time
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime

from aiohttp import web

from tests.support.standins.discord_gateway import DM_MESSAGES, MESSAGE_CONTENT
from tests.support.standins.discord_markdown import render
from tests.support.standins.server import Bucket, shown_by_name

MAX_FILE = 10 * 1024 * 1024
NONCE_SECONDS = 180
EPOCH_MS = 1_420_070_400_000
BOT = {"id": "4242", "username": "hushgate", "discriminator": "0", "avatar": None, "bot": True}
OWNER = {"id": "1001", "username": "owner"}
STRANGER = {"id": "2002", "username": "stranger"}
DM, STRANGERS_DM, SERVER, CHANNEL, PRIVATE_CHANNEL, OWNERS_ROLE, OTHER_ROLE = map(str, range(5001, 5008))
NO_PREVIEWS, EPHEMERAL, SILENT = 1 << 2, 1 << 6, 1 << 12


@dataclass
class Message:
    id: int
    silent: bool
    reply_to: int | None
    at: float
    arrived: float
    flags: int
    content: str = ""
    """As it was sent, escapes included."""
    text: str = ""
    first_text: str = ""
    bold: str = ""
    links: list[str] = field(default_factory=list)
    inert: bool = True
    document: str | None = None
    attachments: list = field(default_factory=list, repr=False)
    edits: int = 0
    components: list[dict] = field(default_factory=list)
    ever_offered: dict[str, str] = field(default_factory=dict)

    @property
    def whole(self):
        return self.text if self.document is None else f"{self.text}\n{self.document}"

    @property
    def buttons(self):
        return [button["label"] for row in self.components for button in row["components"]]


class Refusal(Exception):
    """Carries the arguments of `error`."""


def answer(body, status=200, headers=None):
    # discord.py takes it for JSON only if no charset follows the type.
    return web.Response(body=json.dumps(body).encode(), status=status, content_type="application/json", headers=headers)


def error(status, message, code=0, retry_after=None):
    if retry_after is None:
        return answer({"message": message, "code": code}, status)
    headers = {"Via": "1.1 google", "Retry-After": str(math.ceil(retry_after))}
    return answer({"message": message, "retry_after": retry_after, "global": False}, status, headers)


def _require(condition, complaint):
    if not condition:
        raise Refusal(400, f"Invalid Form Body: {complaint}", 50035)


def _units(text):
    return len(text.encode("utf-16-le")) // 2


def _check(body):
    _require(_units(body.get("content", "")) <= 2000, "content must be 2000 or fewer in length")
    # Discord would take it and ping. Refusing makes that visible to a test.
    mentions = body.get("allowed_mentions", {})
    _require(mentions.get("parse") == [] and not any(mentions.values()), "this stand-in forbids allowing mentions")
    rows = body.get("components", [])
    _require(len(rows) <= 5 and all(1 <= len(row["components"]) <= 5 for row in rows), "five rows of five at most")
    buttons = [button for row in rows for button in row["components"]]
    _require(all(1 <= len(button["label"]) <= 80 for button in buttons), "a label is 1 to 80 in length")
    _require(all(1 <= len(button["custom_id"]) <= 100 for button in buttons), "a custom id is 1 to 100 in length")
    _require(len({button["custom_id"] for button in buttons}) == len(buttons), "a custom id cannot be duplicated")
    if len(body.get("file", b"")) > MAX_FILE:
        raise Refusal(413, "Request entity too large", 40005)
    if not (body.get("content", "").strip() or body.get("file") or buttons):
        raise Refusal(400, "Cannot send an empty message", 50006)


class Rest:
    """Each method in ROUTES takes the request's body or query, and the names in its path."""

    ROUTES = (
        ("GET", "/users/@me", "me"),
        ("GET", "/users/@me/guilds", "servers"),
        ("POST", "/users/@me/channels", "open_dm"),
        ("GET", "/gateway/bot", "gateway_bot"),
        ("GET", "/oauth2/applications/@me", "application"),
        ("GET", "/guilds/{server}/roles", "roles"),
        ("GET", "/guilds/{server}/members/{user}", "member"),
        ("GET", "/channels/{channel}", "channel"),
        ("GET", "/guilds/{server}/channels", "channels"),
        ("GET", "/guilds/{server}/threads/active", "threads"),
        ("GET", "/channels/{channel}/messages", "history"),
        ("GET", "/channels/{channel}/messages/{message_id}", "message"),
        ("GET", "/channels/{channel}/messages/{message_id}/reactions/{emoji}", "reactors"),
        ("POST", "/channels/{channel}/messages", "send"),
        ("PATCH", "/channels/{channel}/messages/{message_id}", "edit"),
        ("POST", "/interactions/{interaction}/{token}/callback", "callback"),
        ("PATCH", "/webhooks/{application}/{token}/messages/@original", "edit_callback"),
    )

    def __init__(self, messages, gateway, monotonic, now, rate, burst):
        self.messages, self.toasts = messages, []
        self.said = defaultdict(dict)
        self.places = {CHANNEL: {"name": "general", "type": 0}, PRIVATE_CHANNEL: {"name": "private", "type": 0}}
        """The server's channels and threads."""
        self.interactions = {}
        self.reacted = defaultdict(list)
        """The users, by message and emoji as a path writes it."""
        self._gateway, self._monotonic, self._now, self._bucket = (
            gateway,
            monotonic,
            now,
            Bucket(monotonic, rate, burst),
        )
        self._nonces = {}
        self._last_id = 0

    def new_id(self):
        self._last_id = max(self._last_id + 1, int(self._now() * 1000 - EPOCH_MS) << 22)
        return str(self._last_id)

    def new_timestamp(self):
        """Never the same twice, even on a clock that stands still."""
        microseconds = int(self.new_id()) & 0xFFFF
        return datetime.fromtimestamp(int(self._now()), UTC).replace(microsecond=microseconds).isoformat()

    def find(self, message_id):
        return next((message for message in self.messages if message.id == int(message_id)), None)

    def bucket_headers(self):
        bucket = self._bucket
        if bucket.rate is None:
            return {}
        return {
            "X-RateLimit-Bucket": "messages",
            "X-RateLimit-Limit": str(bucket.burst),
            "X-RateLimit-Remaining": str(max(0, int(bucket.tokens))),
            "X-RateLimit-Reset-After": f"{(bucket.burst - bucket.tokens) / bucket.rate:.3f}",
        }

    def me(self, query):
        return BOT

    def servers(self, query):
        return [{"id": SERVER, "name": "home"}]

    def open_dm(self, body):
        if str(body["recipient_id"]) != OWNER["id"]:
            raise Refusal(400, "Invalid Recipient(s)", 50033)
        return {"id": DM, "type": 1, "recipients": [OWNER]}

    def gateway_bot(self, query):
        return {"url": self._gateway.url, "shards": 1, "session_start_limit": self._gateway.start_limit()}

    def application(self, query):
        return {"id": BOT["id"], "flags": 1 << 19 if self._gateway.allowed_intents & MESSAGE_CONTENT else 0}

    def roles(self, query, server):
        names = {SERVER: "@everyone", OWNERS_ROLE: "oncall", OTHER_ROLE: "design"}
        return [{"id": id_, "name": name} for id_, name in names.items()]

    def member(self, query, server, user):
        return {"roles": [OWNERS_ROLE if user == OWNER["id"] else OTHER_ROLE]}

    def channel(self, query, channel):
        if channel not in self.places:
            raise Refusal(404, "Unknown Channel", 10003)
        newest = next(reversed(self.said[channel]), None)
        return self.places[channel] | {"id": channel, "guild_id": SERVER, "last_message_id": newest}

    def channels(self, query, server):
        return [self.channel(query, id_) for id_, place in self.places.items() if place["type"] == 0]

    def threads(self, query, server):
        return {"threads": [self.channel(query, id_) for id_, place in self.places.items() if place["type"] == 11]}

    def history(self, query, channel):
        if channel == PRIVATE_CHANNEL:
            raise Refusal(403, "Missing Access", 50001)
        limit, said = int(query.get("limit", 50)), list(self.said[channel].values())
        _require(1 <= limit <= 100, "limit is 1 to 100")
        if channel in self.places:
            said = [self._gateway.as_seen(each, self._gateway.allowed_intents) for each in said]
        if "before" in query:
            said = [each for each in said if int(each["id"]) < int(query["before"])]
        if "after" in query:
            return [each for each in said if int(each["id"]) > int(query["after"])][:limit][::-1]
        return said[-limit:][::-1]

    def message(self, query, channel, message_id):
        if message_id not in self.said[channel]:
            raise Refusal(404, "Unknown Message", 10008)
        return self._gateway.as_seen(self.said[channel][message_id], self._gateway.allowed_intents)

    def reactors(self, query, channel, message_id, emoji):
        _require(1 <= (limit := int(query.get("limit", 25))) <= 100, "limit is 1 to 100")
        return [user for user in self.reacted[message_id, emoji] if int(user["id"]) > int(query.get("after", 0))][
            :limit
        ]

    def send(self, body, channel):
        if channel != DM:
            raise Refusal(404, "Unknown Channel", 10003)
        _check(body)
        nonce, reference = body.get("nonce"), body.get("message_reference")
        _require(len(str(nonce)) <= 25, "nonce must be 25 or fewer in length")
        target = reference and self.said[DM].get(str(reference["message_id"]))
        _require(target or not reference or not reference.get("fail_if_not_exists", True), "unknown message reference")
        self._spend_token()
        earlier, at = self._nonces.get(nonce, (None, -math.inf))
        if body.get("enforce_nonce") and nonce and self._monotonic() - at < NONCE_SECONDS:
            return earlier
        flags, reply_to = body.get("flags", 0), int(target["id"]) if target else None
        message = Message(int(self.new_id()), bool(flags & SILENT), reply_to, self._now(), body["arrived"], flags)
        stored = {"id": str(message.id), "channel_id": DM, "type": 19 if target else 0, "author": BOT, "mentions": []}
        self._write(message, stored, body)
        message.first_text = message.text
        self.messages.append(message)
        self.said[DM][stored["id"]] = stored
        self._nonces[nonce] = (stored, self._monotonic())
        self._gateway.dispatch("MESSAGE_CREATE", stored | {"nonce": nonce}, DM_MESSAGES)
        return stored | {"nonce": nonce}

    def edit(self, body, channel, message_id):
        if channel != DM or not (message := self.find(message_id)):
            raise Refusal(404, "Unknown Message", 10008)
        # Whatever an edit does not name stays.
        kept = {"content": message.content, "components": message.components}
        if message.document is not None and "attachments" not in body:
            kept["file"] = message.document.encode()
        _check(kept | body)
        self._spend_token()
        stored = self.said[DM][message_id]
        self._write(message, stored, kept | body)
        message.edits += 1
        self._gateway.dispatch("MESSAGE_UPDATE", dict(stored), DM_MESSAGES)
        return stored

    def callback(self, body, interaction, token):
        tap = self.interactions.get(token)
        if tap and tap["answered"]:
            raise Refusal(400, "Interaction has already been acknowledged.", 40060)
        if not tap or tap["id"] != interaction or time.monotonic() - tap["at"] > 3:  # Real seconds, whatever the clock.
            raise Refusal(404, "Unknown interaction", 10062)
        _require(body["type"] in (4, 5) and body["data"]["flags"] & EPHEMERAL, "this stand-in wants it ephemeral")
        if body["type"] == 4:
            self._toast(body["data"])
        tap["answered"] = True

    def edit_callback(self, body, application, token):
        if application != BOT["id"] or not self.interactions.get(token, {}).get("answered"):
            raise Refusal(404, "Unknown Webhook", 10015)
        self._toast(body)
        return {"id": self.new_id()}

    def _toast(self, body):
        _check(body)
        self.toasts.append(render(body["content"]).text)

    def _write(self, message, stored, body):
        message.content, message.components = body.get("content", "").strip(), body.get("components", [])
        message.flags = body.get("flags", message.flags)
        message.text, message.bold, markup, message.links = render(message.content)
        message.inert = not markup and bool(message.flags & NO_PREVIEWS or not message.links)
        message.document = body["file"].decode(errors="replace") if "file" in body else None
        if "filename" in body:
            _require([each["filename"] for each in body["attachments"]] == [body["filename"]], "attachments differ")
            message.attachments = [shown_by_name(body["filename"], body["file"])]
        buttons = (button for row in message.components for button in row["components"])
        message.ever_offered |= {button["label"]: button["custom_id"] for button in buttons}
        stored |= {"content": message.content, "components": message.components}

    def _spend_token(self):
        if wait := self._bucket.spend():
            raise Refusal(429, "You are being rate limited.", 0, math.ceil(wait * 1000) / 1000)
