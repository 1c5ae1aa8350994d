"""Slack's Web API, for one app in one workspace. The caller holds the lock."""

import json
import math
import re
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count

from tests.support.standins.server import Bucket, shown_by_name
from tests.support.standins.slack_content import Refusal, require, show
from tests.support.standins.slack_workspace import BOT, DM, OWNER, STRANGER, Workspace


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
    attachments: list = field(default_factory=list, repr=False)
    silent = False  # Slack has no such message.

    @property
    def whole(self):
        return self.text if self.document is None else f"{self.text}\n{self.document}"

    def display(self, shown):
        self.text, self.buttons, self.inert = shown.text, list(shown.buttons), shown.inert
        self.every_button |= shown.buttons


class WebApi:
    def __init__(self, messages, monotonic, now, rate, burst, announce):
        self.messages: list[Message] = messages
        self.ephemeral: list[tuple[str, str]] = []
        self.workspace = Workspace()
        self.histories: dict[str, dict[str, dict]] = defaultdict(dict)
        self.history = self.histories[DM]
        self.keeps_metadata = self.shares_at_once = True
        self.url, self.arrived = "", 0.0
        self._now, self._bucket, self._announce = now, Bucket(monotonic, rate, burst), announce
        self._microseconds = 0
        self._files, self._file_ids = {}, count(1)
        self.methods = {
            **self.workspace.methods,
            "auth.test": self._identify,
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

    def record(self, raw, thread=None, broadcast=False, channel=DM):
        """Adds a message, and raises its event, as Slack does for the bot's own too."""
        raw, history = {"type": "message", "ts": self.next_ts(), **raw}, self.histories[channel]
        if thread:
            raw |= {"thread_ts": thread} | ({"subtype": "thread_broadcast"} if broadcast else {})
            history.get(thread, {}).update(thread_ts=thread, latest_reply=raw["ts"])
        history[raw["ts"]] = raw
        self._announce(raw | self.place(channel), self.workspace.bot_sees(channel))
        return raw["ts"]

    def change(self, ts, channel=DM, **fields):
        message = self.histories[channel][ts]
        event = {"type": "message", "subtype": "message_changed", "hidden": True, "ts": self.next_ts()}
        event |= {"previous_message": dict(message), "message": message | fields}
        message |= fields
        self._announce(event | self.place(channel), self.workspace.bot_sees(channel))

    def place(self, channel):
        return {"channel": channel, "channel_type": self.workspace.kind(channel)}

    def receive_file(self, file_id, content):
        self._files[file_id]["content"] = content

    def _spend_token(self):
        if wait := self._bucket.spend():
            raise Refusal("ratelimited", math.ceil(wait))

    def _identify(self, form):
        who = {"user_id": OWNER} if form["as_owner"] else {"user_id": BOT, "bot_id": "B0BOT"}
        return who | {"team_id": "T0TEAM", "url": "https://team.slack.example/"}

    def _open(self, form):
        require(form.get("users") == OWNER, "user_not_found")
        return {"channel": {"id": DM}}

    def _history(self, form):
        _check_oldest(form)
        listed = (
            raw
            for raw in reversed(self.histories[self.workspace.find(form)["id"]].values())
            if raw.get("thread_ts", raw["ts"]) == raw["ts"] or raw.get("subtype") == "thread_broadcast"
        )
        return self._page(form, [raw for raw in listed if _is_in_range(raw, form)])

    def _replies(self, form):
        _check_oldest(form)
        history = self.histories[self.workspace.find(form)["id"]]
        require(parent := history.get(form.get("ts")), "thread_not_found")
        replies = [raw for raw in history.values() if raw is not parent and raw.get("thread_ts") == parent["ts"]]
        # The parent comes first, however old it is.
        return self._page(form, [parent, *(raw for raw in replies if _is_in_range(raw, form))])

    def _page(self, form, listed):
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
        ids = form.get("file_ids") or []
        ids = ids.split(",") if isinstance(ids, str) else ids
        require(all(self._files.get(each, {}).get("complete") for each in ids), "file_not_found")
        self._spend_token()
        if files := [self._files[each] | {"id": each} for each in ids]:
            message.attachments = [shown_by_name(file["name"], file["content"]) for file in files]
            self.history[message.id]["files"] = [{"id": f["id"], "name": f["name"], "size": f["length"]} for f in files]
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
        require(form.get("channel_id") in (DM, None), "channel_not_found")
        file_id = json.loads(form["files"])[0]["id"]
        file = self._files.get(file_id)
        require(file and len(file["content"]) == file["length"], "file_not_found")
        if not form.get("channel_id"):  # It stays private until a message names it.
            file["complete"] = True
            return {"files": [{"id": file_id, "title": file["name"]}]}
        self._spend_token()
        del self._files[file_id]
        comment, thread = form.get("initial_comment", ""), self.root_of(form.get("thread_ts"))
        raw = {"user": BOT, "subtype": "file_share", "text": comment, "files": [{"id": file_id, "name": file["name"]}]}
        ts = self.record(raw, thread) if self.shares_at_once else self.next_ts()
        self.messages.append(Message(ts, comment, comment, file["content"].decode(), thread, self._now(), self.arrived))
        # With no `ts`: Slack shares a file after it has answered.
        return {"files": [{"id": file_id, "title": file["name"]}]}


def _check_oldest(form):
    require(re.fullmatch(r"0|[1-9]\d*(\.\d{1,6})?", form.get("oldest", "0")), "invalid_ts_oldest")


def _is_in_range(raw, form):
    ts, latest = float(raw["ts"]), float(form.get("latest", math.inf))
    return float(form.get("oldest", 0)) < ts and (
        ts < latest or (ts == latest and form.get("inclusive") in ("1", "true"))
    )
