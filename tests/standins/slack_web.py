"""Slack's Web API, for one bot and its DM with the owner. The caller holds the lock."""

import json
import math
import re
from dataclasses import dataclass, field
from itertools import count

from standins.slack_content import Refusal, require, show

OWNER, STRANGER, BOT = "U0OWNER", "U0STRANGER", "U0BOT"
DM = "D0OWNER"


@dataclass
class Message:
    id: str
    text: str
    first_text: str
    document: str | None
    reply_to: str | None
    at: float
    arrived: float
    broadcast: bool = False
    inert: bool = True
    edits: int = 0
    buttons: list[str] = field(default_factory=list)
    every_button: dict[str, dict] = field(default_factory=dict, repr=False)
    previews: bool = False
    silent = False  # Slack has no such message.

    @property
    def whole(self):
        return self.text if self.document is None else f"{self.text}\n{self.document}"

    def display(self, shown):
        self.text, self.buttons, self.inert = shown.text, list(shown.buttons), shown.inert
        self.every_button |= shown.buttons


class WebApi:
    def __init__(self, monotonic, now, rate, burst, announce):
        self.messages: list[Message] = []
        self.ephemeral: list[tuple[str, str]] = []
        self.history: dict[str, dict] = {}
        self.keeps_metadata = self.shares_at_once = True
        self.url, self.arrived = "", 0.0
        self._monotonic, self._now, self._rate, self._burst, self._announce = monotonic, now, rate, burst, announce
        self._tokens, self._refilled = burst, monotonic()
        self._microseconds = 0
        self._files, self._file_ids = {}, count(1)
        self.methods = {
            "auth.test": lambda form: {"user_id": BOT, "bot_id": "B0BOT", "team_id": "T0TEAM"},
            "conversations.open": self._open,
            "conversations.history": self._history,
            "conversations.replies": self._replies,
            "chat.postMessage": self._post,
            "chat.update": self._update,
            "chat.postEphemeral": self._post_ephemeral,
            "files.getUploadURLExternal": self._begin_upload,
            "files.completeUploadExternal": self._complete_upload,
        }

    def next_ts(self):
        self._microseconds = max(self._microseconds + 1, int(self._now() * 1e6))
        return "{}.{:06}".format(*divmod(self._microseconds, 1_000_000))

    def find(self, ts):
        return next((message for message in self.messages if message.id == ts), None)

    def root_of(self, ts):
        """A reply to a reply joins the same thread, and one to a missing message joins none."""
        return self.history[ts].get("thread_ts", ts) if ts in self.history else None

    def record(self, raw, thread=None, broadcast=False):
        """Adds a message to the DM, and raises its event, as Slack does for the bot's own too."""
        raw = {"type": "message", "ts": self.next_ts(), **raw}
        if thread:
            raw |= {"thread_ts": thread} | ({"subtype": "thread_broadcast"} if broadcast else {})
            self.history.get(thread, {}).update(thread_ts=thread, latest_reply=raw["ts"])
        self.history[raw["ts"]] = raw
        self._announce(raw | {"channel": DM, "channel_type": "im"})
        return raw["ts"]

    def change(self, ts, **fields):
        before = dict(self.history[ts])
        self.history[ts] |= fields
        event = {"type": "message", "subtype": "message_changed", "hidden": True, "ts": self.next_ts()}
        self._announce(
            event | {"channel": DM, "channel_type": "im", "message": dict(self.history[ts]), "previous_message": before}
        )

    def receive_file(self, file_id, content):
        self._files[file_id]["content"] = content

    def _spend_token(self):
        if self._rate is None:
            return
        now = self._monotonic()
        self._tokens = min(self._burst, self._tokens + (now - self._refilled) * self._rate)
        self._refilled = now
        # The margin keeps float rounding from refusing a client that waited exactly long enough.
        if (missing := 1 - self._tokens - 1e-6) > 0:
            raise Refusal("ratelimited", math.ceil(missing / self._rate))
        self._tokens -= 1

    def _open(self, form):
        require(form.get("users") == OWNER, "user_not_found")
        return {"channel": {"id": DM}}

    def _history(self, form):
        listed = (
            raw
            for raw in reversed(self.history.values())
            if raw.get("thread_ts", raw["ts"]) == raw["ts"] or raw.get("subtype") == "thread_broadcast"
        )
        return self._page(form, [raw for raw in listed if _is_after(raw, form)])

    def _replies(self, form):
        require(form.get("ts") in self.history, "thread_not_found")
        parent = self.history[form["ts"]]
        replies = [raw for raw in self.history.values() if raw is not parent and raw.get("thread_ts") == parent["ts"]]
        # The parent comes first, however old it is.
        return self._page(form, [parent, *(raw for raw in replies if _is_after(raw, form))])

    def _page(self, form, listed):
        require(form.get("channel") == DM, "channel_not_found")
        start = int(form.get("cursor") or 0)
        end = start + min(int(form.get("limit", 100)), 999)
        hidden = None if form.get("include_all_metadata") in ("1", "true") else "metadata"
        page = [{key: value for key, value in raw.items() if key != hidden} for raw in listed[start:end]]
        more = end < len(listed)
        return {"messages": page, "has_more": more, "response_metadata": {"next_cursor": str(end) if more else ""}}

    def _post(self, form):
        require(form.get("channel") in (DM, OWNER), "channel_not_found")
        previews = form.get("unfurl_links") is not False or form.get("unfurl_media") is not False
        shown = show(form, previews)
        self._spend_token()
        raw = {"user": BOT, "bot_id": "B0BOT", "text": form.get("text", ""), "blocks": form.get("blocks", [])}
        if self.keeps_metadata and re.fullmatch(r"[\w-]+", form.get("metadata", {}).get("event_type", "")):
            raw["metadata"] = form["metadata"]
        thread, broadcast = self.root_of(form.get("thread_ts")), bool(form.get("reply_broadcast"))
        ts = self.record(raw, thread, broadcast)
        message = Message(ts, "", shown.text, None, thread, self._now(), self.arrived, broadcast, previews=previews)
        message.display(shown)
        self.messages.append(message)
        return {"channel": DM, "ts": ts}

    def _update(self, form):
        require(form.get("channel") == DM, "channel_not_found")
        require(message := self.find(form.get("ts")), "message_not_found")
        require(message.document is None, "cant_update_message")
        shown = show(form, message.previews)
        self._spend_token()
        message.display(shown)
        message.edits += 1
        self.change(message.id, text=form.get("text", ""), blocks=form.get("blocks", []))
        return {"channel": DM, "ts": message.id}

    def _post_ephemeral(self, form):
        require(form.get("channel") == DM, "channel_not_found")
        require(form.get("user") in (OWNER, STRANGER), "user_not_in_channel")
        self.ephemeral.append((form["user"], show(form, previews=False).text))
        return {"message_ts": self.next_ts()}

    def _begin_upload(self, form):
        require(form.get("filename") and int(form.get("length", 0)) > 0, "invalid_arguments")
        file_id = f"F{next(self._file_ids):08}"
        self._files[file_id] = {"name": form["filename"], "length": int(form["length"]), "content": b""}
        return {"file_id": file_id, "upload_url": f"{self.url}/upload/{file_id}"}

    def _complete_upload(self, form):
        require(form.get("channel_id") == DM, "channel_not_found")
        file_id = json.loads(form["files"])[0]["id"]
        file = self._files.get(file_id)
        require(file and len(file["content"]) == file["length"], "file_not_found")
        self._spend_token()
        del self._files[file_id]
        comment, thread = form.get("initial_comment", ""), self.root_of(form.get("thread_ts"))
        raw = {"user": BOT, "subtype": "file_share", "text": comment, "files": [{"id": file_id, "name": file["name"]}]}
        ts = self.record(raw, thread) if self.shares_at_once else self.next_ts()
        self.messages.append(Message(ts, comment, comment, file["content"].decode(), thread, self._now(), self.arrived))
        # With no `ts`: Slack shares a file after it has answered.
        return {"files": [{"id": file_id, "title": file["name"]}]}


def _is_after(raw, form):
    return float(raw["ts"]) > float(form.get("oldest", 0))
