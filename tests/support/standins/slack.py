"""A loopback Slack for the real slack-sdk to talk to, Socket Mode included, with Slack's limits and faults."""

import asyncio
import json
import time
import unicodedata
from itertools import count

from aiohttp import web

from tests.support.standins.server import CachedAlert, Fault, StandIn
from tests.support.standins.slack_content import Refusal, escape, require, rich_text, unescape
from tests.support.standins.slack_socket import SocketMode
from tests.support.standins.slack_web import WebApi
from tests.support.standins.slack_workspace import BOT, DM, OTHER_GROUP, OWNER, OWNERS_GROUP, STRANGER

CONNECT = "apps.connections.open"
WRITES = {"chat.postMessage", "chat.update", "files.completeUploadExternal"}
# Slack answers most errors with status 200. These are named for the status that the other platforms use.
ERRORS = {
    "500": ("internal_error",),
    "429": ("ratelimited", 7),
    "403": ("messages_tab_disabled",),
    "400": ("invalid_blocks",),
}
EMOJI_NAMES = {"👍": "+1", "👎": "-1", "👌": "ok_hand", "✅": "white_check_mark", "❌": "x", "❤️": "heart", "🎉": "tada"}


def _error(code, retry_after=None):
    if retry_after is None:
        return web.json_response({"ok": False, "error": code})
    return web.json_response({"ok": False, "error": code}, status=429, headers={"Retry-After": str(retry_after)})


class FakeSlack(StandIn):
    """One app in one workspace. The bot is in every channel, and the owner has given the app their own token."""

    name = "slack"
    token, app_token, user_token = (f"{kind}-stand-in-token" for kind in ("xoxb", "xapp", "xoxp"))
    owner_id = OWNER
    errors, writes = ERRORS, WRITES
    owners_group, other_group, everyone = f"<!subteam^{OWNERS_GROUP}>", f"<!subteam^{OTHER_GROUP}>", "<!channel>"

    def __init__(self, monotonic=time.monotonic, now=time.time, rate=1.0, burst=5):
        super().__init__()
        self.api = WebApi(self.messages, monotonic, now, rate, burst, self.raises)
        self.socket_mode = SocketMode(monotonic)
        self.methods = self.api.methods
        self.methods[CONNECT] = lambda form: {
            "url": f"ws://127.0.0.1:{self._port}/link?ticket={self.socket_mode.ticket()}"
        }
        self.user_id, self.channel_id = self.api.workspace.user_id, self.api.workspace.channel_id
        self._event_ids = count(1)
        self.url = self.api.url = f"http://127.0.0.1:{self._port}"
        self.settings = {
            "bot_token": self.token,
            "app_token": self.app_token,
            "user_token": self.user_token,
            "owner_id": OWNER,
            "api_url": f"{self.url}/api/",
        }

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

    def refuse(self, method, code, retry_after=None):
        """Answer the next such request with one of Slack's error codes."""
        with self._changed:
            self._faults.append(Fault(code, 1, method, error=(code, retry_after)))

    def owner_says(self, text, reply_to=None, broadcast=False):
        if text.startswith("/"):
            return None  # Slack's client takes it for a slash command, and posts nothing.
        thread = reply_to and (reply_to.reply_to or reply_to.id)
        with self._changed:
            said = CachedAlert(self.api.record({"user": OWNER, "text": escape(text)}, thread, broadcast), thread, DM)
        return self._flushed(said)

    def owner_says_elsewhere(self, text, mention_bot=False):
        return self.posts(f"<@{BOT}> " * mention_bot + escape(text), by="owner")

    def mention(self, name):
        return f"<@{self.user_id(name)}>"

    def posts(
        self,
        text,
        by="alice",
        channel="general",
        thread=None,
        *,
        file=None,
        bot=False,
        broadcast=False,
        both_tokens=False,
    ):
        """`text` is in Slack's own markup."""
        with self._changed:
            raw = (
                {"subtype": "bot_message", "bot_id": f"B0{by.upper()}", "username": by}
                if bot
                else {"user": self.user_id(by)}
            )
            raw |= {"text": text} | ({"subtype": "file_share", "files": [{"id": "F1", "name": file}]} if file else {})
            where, root = (thread.channel, thread.reply_to or thread.id) if thread else (self.channel_id(channel), None)
            said = CachedAlert(self.api.record(raw, root, broadcast, where), root, where)
            event = self.api.histories[where][said.id] | {"channel": where}
        if both_tokens:
            self.raises(event | self.api.place(where), seen_by_bot=False)
        if f"<@{BOT}>" in text and self.api.workspace.bot_sees(where):
            self.raises(event | {"type": "app_mention"})
        return self._flushed(said)

    def edits(self, said, text):
        with self._changed:
            self.api.change(said.id, said.channel, text=text, edited={"ts": self.api.next_ts()})
        self._flushed()

    def stranger_says(self, text):
        """In their own DM with the bot."""
        where = {"channel": "D0STRANGER", "channel_type": "im", "ts": self._next_ts()}
        self.raises({"type": "message", "user": STRANGER, "text": escape(text)} | where)
        self._flushed()

    def reacts(self, message, emoji="👍", stranger=False):
        name = emoji if emoji.isascii() else EMOJI_NAMES.get(emoji) or unicodedata.name(emoji).lower().replace(" ", "_")
        user, channel = STRANGER if stranger else OWNER, getattr(message, "channel", DM)
        with self._changed:
            raw = self.api.histories[channel][message.id]
            raw["reactions"] = [*raw.get("reactions", []), {"name": name, "users": [user]}]
        event = {"type": "reaction_added", "user": user, "reaction": name, "item_user": raw.get("user")}
        event |= {"item": {"type": "message", "channel": channel, "ts": message.id}, "event_ts": self._next_ts()}
        self.raises(event, self.api.workspace.bot_sees(channel))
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

    def drained(self):
        """The listener has been given all that it can be."""
        return self._run(self.socket_mode.drained())

    def go_deaf(self):
        self._run(self.socket_mode.go_deaf())

    def pulse(self):
        """Once a hello has shown a rival, this also brings forward the feed's next count of connections."""
        self._run(self.socket_mode.ping())
        if self.socket_mode.rival_shown:
            self.asks_to_reconnect()

    def drop_listeners(self):
        self._run(self.socket_mode.drop())

    def rival_listens(self):
        """Slack shows a rival only in a hello, so this brings forward its routine refresh."""
        self.socket_mode.rivals = 1
        self.asks_to_reconnect()

    def rival_takes_events(self):
        """It connects after the gateway, whose own connection stays as it is."""
        self.socket_mode.rivals, self.socket_mode.rival_takes_all = 1, True

    def rival_stops(self):
        self.socket_mode.rivals, self.socket_mode.rival_takes_all = 0, False

    def _next_ts(self):
        with self._changed:
            return self.api.next_ts()

    def _flushed(self, result=None):
        """Events raised so far are counted, and timed, before the test moves its clock."""
        self._run(asyncio.sleep(0))
        return result

    def _add_routes(self, router):
        router.add_route("*", "/api/{method}", self._handle)
        router.add_post("/upload/{file}", self._upload)
        router.add_get("/link", self.socket_mode.serve)

    async def _set_up(self):
        await super()._set_up()
        self._retrying = asyncio.create_task(self.socket_mode.keep_retrying())

    async def _tear_down(self):
        self._retrying.cancel()
        await asyncio.wait([self._retrying])
        await super()._tear_down()

    async def _close(self):
        await super()._close()
        await self.socket_mode.drop()

    async def _upload(self, request):
        self.api.receive_file(request.match_info["file"], content := await request.read())
        return web.Response(text=f"OK - {len(content)}")

    async def _handle(self, request):
        arrived, method = time.perf_counter(), request.match_info["method"]
        is_json = request.content_type == "application/json" and request.can_read_body
        form = {**request.query, **(await request.json() if is_json else await request.post())}
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        form["as_owner"] = token == self.user_token
        fault = response = None
        with self._changed:
            self.calls.append(method)
            try:
                require(method in self.methods, "unknown_method")
                readers = () if method in WRITES else (self.user_token,)
                require(token in ((self.app_token,) if method == CONNECT else (self.token, *readers)), "invalid_auth")
                require(not self._revoked, "token_revoked")
                require(self.api.workspace.permits(method, form), "missing_scope")
                fault = self._take_fault(method, _words(form))
                if not fault or fault.kind.startswith("accept-"):
                    self.api.arrived = arrived
                    response = web.json_response({"ok": True, **self.methods[method](form)})
            except Refusal as refusal:
                response = _error(*refusal.args)
                self.refusals.append((method, response.status, refusal.args[0]))
            self._changed.notify_all()
        return await self._misbehave(request, fault, _error) if fault else response


def _words(form):
    blocks = (block.get("text", {}).get("text", "") or rich_text(block) for block in form.get("blocks", []))
    return unescape("\n".join([form.get("text", ""), *blocks]))
