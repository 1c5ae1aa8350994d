"""Sends to the owner's DM on Slack, through slack-sdk. A message's id is its `ts`."""

import asyncio
import re
from collections.abc import Callable
from contextlib import aclosing, suppress
from functools import cached_property, partial
from hashlib import sha256

from config import platforms
from platforms.base import UPLOAD_SECONDS, Doubt, Envelope, Limits, limited_separately, marked_as_repeat
from platforms.blocking import BlockingPlatform
from platforms.slack.api import (
    PAGE,
    Api,
    Json,
    Method,
    SlackError,
    escape,
    field,
    is_ts,
    objects_at,
    paged,
    plain,
    text_at,
)
from protocols.deliveries import Button, Part
from protocols.files import MAX_FILE_BYTES, Upload
from protocols.text import clip, utf16_length

_FILE_TIMEOUT_SECONDS = 45
_HEADER, _LABEL = 150, 75
# Punctuation at the end belongs to the sentence.
_LINK = re.compile(r"""(https?://[\w\[](?:[^\s<>"`|\\]*[^\s<>"`|\\.,;:!?')\]…])?)""")
_MAX_LINKS = 50
"""Each adds to the size of the blocks, which Slack limits."""
_NOTIFICATION = 500
"""Characters. Even escaped, that is under the 4,000 bytes that an edit's `text` may have."""
_EVENT_TYPE = "hushgate_part"  # With a dot in it, Slack would drop the metadata.
_CLOCK_SKEW_SECONDS = 3600
_NO_THREAD = ("thread_not_found", "invalid_thread_ts", "cannot_reply_to_message", "restricted_action_thread_locked")
_SHARE_WAITS = (0, 0.5, 1, 2)
_SHARE_SECONDS = 60
"""Slack scans a file before its message appears, so for this long its absence proves nothing."""


class Slack(BlockingPlatform):
    # Slack refuses blocks that total about 12,000 characters, and links and buttons count too.
    limits = Limits(text=2000, per_second=1, burst=4, upload_bytes=MAX_FILE_BYTES)

    def __init__(self, config: platforms.Slack) -> None:
        super().__init__()
        self._config = config
        self._dm = ""

    def connect(self) -> None:
        self._dm = self._run(lambda: self._api.open_dm())

    def send(self, part: Part, envelope: Envelope) -> str:
        """Slack has no silent message, so `envelope.silent` changes nothing."""
        if not self._dm:
            self.connect()
        return self._run(lambda: self._send(part, envelope))

    def upload(self, upload: Upload, envelope: Envelope) -> str:
        if not self._dm:
            self.connect()
        try:
            return self._run(lambda: self._attach(upload, envelope.reply_to or "", in_doubt=bool(envelope.doubt)))
        except SlackError as error:
            if error.code == "missing_scope":  # Text still works, so only this file is at fault.
                error.fault = "rejected"
            raise

    def edit(self, message_id: str, part: Part) -> None:
        if part.file:  # Slack cannot change one, and a new one would notify.
            return
        if not self._dm:
            self.connect()
        self._run(lambda: self._update(message_id, part))

    async def _disconnect(self) -> None:
        await self._api.session.close()

    @cached_property
    def _api(self) -> Api:
        return Api(self._config)

    async def _send(self, part: Part, envelope: Envelope) -> str:
        if doubt := envelope.doubt:
            try:
                with limited_separately():
                    earlier = await self._earlier(part, envelope, doubt)
            except SlackError as error:
                if error.fault != "rejected" and error.code != "missing_scope":
                    raise
                earlier, part = None, marked_as_repeat(part)  # We may not look, and asking again would not help.
            else:
                if not earlier and part.file and doubt.seconds_ago < _SHARE_SECONDS:
                    part = marked_as_repeat(part)
            if earlier:
                ts = text_at(earlier, "ts")
                if not part.file and _stamp_of(earlier) != _stamp(part, envelope.key):
                    await self._update(ts, part, envelope.key)
                return ts
        if part.file:
            with limited_separately():
                return await self._upload(part, envelope.key)
        thread = _thread(envelope)
        try:
            return await self._post(part, envelope.key, thread)
        except SlackError as error:
            if not thread or error.code not in _NO_THREAD:
                raise
        return await self._post(part, envelope.key, None)

    async def _post(self, part: Part, key: str, thread: str | None) -> str:
        request = self._api.web.chat_postMessage(
            channel=self._dm,
            **_content(part, key),
            metadata={"event_type": _EVENT_TYPE, "event_payload": {"key": key}},
            thread_ts=thread,
            # Or it would show only as a count under a message that has scrolled away.
            reply_broadcast=True if thread else None,
            mrkdwn=False,
            unfurl_links=False,
            unfurl_media=False,
        )
        return field(await self._api.call(request), "ts")

    async def _update(self, ts: str, part: Part, key: str = "") -> None:
        with limited_separately():
            await self._api.call(self._api.web.chat_update(channel=self._dm, ts=ts, **_content(part, key)))

    async def _upload(self, part: Part, key: str) -> str:
        """Never into a thread, since a file cannot be broadcast from one."""
        request = self._api.web.files_upload_v2(channel=self._dm, filename=_file_name(key), content=part.text.encode())
        file_id = field(await self._api.call(request, _FILE_TIMEOUT_SECONDS), "file", "id")
        # A reply or reaction names the file's message, which Slack makes a little later. The file has
        # arrived whether or not we learn of that.
        with suppress(SlackError):
            for wait in _SHARE_WAITS:
                await asyncio.sleep(wait)
                latest = await self._api.call(self._api.web.conversations_history(channel=self._dm, limit=20))
                for message in objects_at(latest, "messages"):
                    if any(file.get("id") == file_id for file in objects_at(message, "files")):
                        return field(message, "ts")
        return file_id

    async def _attach(self, upload: Upload, ts: str, *, in_doubt: bool) -> str:
        """By an edit of its message, since a new one would notify."""
        web, call, file = self._api.web, self._api.call, upload.file
        found = await call(web.conversations_history(channel=self._dm, latest=ts, inclusive=True, limit=1))
        message = next((each for each in objects_at(found, "messages") if each.get("ts") == ts), None)
        if message is None:
            raise SlackError("rejected", "its message was deleted")
        earlier = objects_at(message, "files")
        if in_doubt and any((each.get("name"), each.get("size")) == (file.name, file.size) for each in earlier):
            return ts
        uploaded = await call(web.files_upload_v2(filename=file.name, file=str(upload.path)), UPLOAD_SECONDS)
        ids = [*(text_at(each, "id") for each in earlier), field(uploaded, "file", "id")]
        # An edit removes the blocks that it does not repeat.
        same: Json = {"text": text_at(message, "text"), "blocks": objects_at(message, "blocks"), "parse": "none"}
        await call(web.chat_update(channel=self._dm, ts=ts, file_ids=ids, **same))
        return ts

    async def _earlier(self, part: Part, envelope: Envelope, doubt: Doubt) -> Json | None:
        web, is_it = self._api.web, partial(_is_attempt, part, envelope.key)
        oldest = f"{doubt.since.timestamp() - _CLOCK_SKEW_SECONDS:.6f}"
        found = await self._search(partial(web.conversations_history, oldest=oldest), is_it)
        if found or part.file or not (thread := _thread(envelope)):
            return found
        try:
            return await self._search(partial(web.conversations_replies, ts=thread, oldest=oldest), is_it)
        except SlackError as error:
            if error.code not in _NO_THREAD:
                raise
        return None

    async def _search(self, method: Method, is_it: Callable[[Json], bool]) -> Json | None:
        read = partial(method, channel=self._dm, limit=PAGE, include_all_metadata=True)
        async with aclosing(paged(lambda cursor: self._api.call(read(cursor=cursor)))) as pages:
            async for page in pages:
                if found := next(filter(is_it, page), None):
                    return found
        return None


def _thread(envelope: Envelope) -> str | None:
    return envelope.reply_to if is_ts(envelope.reply_to or "") else None


def _file_name(key: str) -> str:
    """An upload takes no metadata, so its name carries the key."""
    return f"hushgate-{key}.txt"


def _is_attempt(part: Part, key: str, message: Json) -> bool:
    if part.file:
        return any(file.get("name") == _file_name(key) for file in objects_at(message, "files"))
    return text_at(message, "metadata", "event_payload", "key") == key or _stamp_of(message).startswith(f"{key}-")


def _stamp(part: Part, key: str) -> str:
    """The first block's id. It repeats the key, since Slack may drop metadata, and tells versions apart."""
    return f"{key}-{sha256(repr(part).encode()).hexdigest()[:16]}"


def _stamp_of(message: Json) -> str:
    return next((text_at(block, "block_id") for block in objects_at(message, "blocks")), "")


def _content(part: Part, key: str) -> Json:
    heading, body = part.text[: part.bold], part.text[part.bold :]
    blocks: list[Json] = []
    # A header is one short line, and can hold no link.
    fits = "\n" not in heading and utf16_length(escape(heading)) <= _HEADER and not _LINK.search(heading)
    if heading.strip() and fits and body[:1] in ("", "\n"):
        blocks.append({"type": "header", "text": plain(escape(heading))})
        body = body[1:]
    else:
        body = part.text
    if body:
        blocks.append(_rich_text(body))
    if part.buttons:
        blocks.append({"type": "actions", "elements": [_button(button) for button in part.buttons]})
    if blocks:
        blocks[0]["block_id"] = _stamp(part, key)
    # `text` is only what a notification shows, but a mention in it would still count.
    return {"blocks": blocks, "text": escape(clip(part.text, _NOTIFICATION)), "parse": "none"}


def _rich_text(text: str) -> Json:
    """Slack parses nothing in these elements, so they need no escaping. A link has no label, and shows its address."""
    pieces = enumerate(_LINK.split(text, _MAX_LINKS))
    elements = [{"type": "link", "url": it} if n % 2 else {"type": "text", "text": it} for n, it in pieces if it]
    return {"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": elements}]}


def _button(button: Button) -> Json:
    # Plain text mentions nobody, so a label that escaping would make too long is safe as it is.
    label = escape(button.label) if len(escape(button.label)) <= _LABEL else button.label
    return {"type": "button", "text": plain(label), "action_id": button.data, "value": button.data}
