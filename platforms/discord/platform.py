"""Sends to Discord, by REST alone. Only the feed opens a gateway connection."""

import io
import json
from typing import Any

from discord import File
from discord.http import MultipartParameters

from config import platforms
from platforms.base import (
    REPEAT_MARK,
    UPLOAD_SECONDS,
    Envelope,
    Limits,
    PlatformError,
    limited_separately,
    marked_as_repeat,
)
from platforms.blocking import BlockingPlatform
from platforms.discord.api import NO_MENTIONS, NO_PREVIEWS, TIMEOUT_SECONDS, Api
from platforms.discord.markdown import inert
from protocols.deliveries import Part
from protocols.files import Upload

_FILE_TIMEOUT_SECONDS = 45
_NONCE_SECONDS = 120
"""Discord promises to remember a nonce for "a few minutes", and its history does not show it."""
_SILENT = 1 << 12
_FILE_NAME = "hushgate.txt"
_ROW = 5


class Discord(BlockingPlatform):
    # Of Discord's 2000, escaping may take half. The rest is for the bold heading and the repeat mark.
    limits = Limits(text=980, per_second=1, burst=4, upload_bytes=10 * 1024 * 1024)

    def __init__(self, config: platforms.Discord) -> None:
        super().__init__()
        self._config = config
        self._api: Api | None = None
        self._channel: int | None = None

    def connect(self) -> None:
        self._channel = None
        self._run(self._logged_in)

    def send(self, part: Part, envelope: Envelope) -> str:
        sending = marked_as_repeat(part) if _may_repeat(envelope) else part
        message_id, shown = self._run(lambda: self._post(sending, envelope))
        # For a nonce that it knows, Discord returns the earlier message, which may be out of date.
        if envelope.doubt and (part.file or shown not in (_looks(_body(part)), _looks(_body(sending)))):
            try:
                self.edit(message_id, sending)
            except PlatformError as error:
                if error.fault != "rejected":  # If the owner has deleted it, it did arrive.
                    raise
        return message_id

    def upload(self, upload: Upload, envelope: Envelope) -> str:
        return self._run(lambda: self._post_file(upload, envelope))

    def edit(self, message_id: str, part: Part) -> None:
        with limited_separately():
            self._run(lambda: self._patch(message_id, part))

    async def _post(self, part: Part, envelope: Envelope) -> tuple[str, object]:
        api, channel = await self._logged_in()
        body = _body(part) | _addressing(envelope)
        async with api.calling(_FILE_TIMEOUT_SECONDS if part.file else TIMEOUT_SECONDS):
            with _request(part, body) as request:
                message = await api.send_message(channel, params=request)
            return str(message["id"]), _looks(message)

    async def _post_file(self, upload: Upload, envelope: Envelope) -> str:
        api, channel = await self._logged_in()
        name = upload.file.name
        body = _body(Part(REPEAT_MARK if _may_repeat(envelope) else "")) | _addressing(envelope)
        body["attachments"] = [{"id": 0, "filename": name}]
        async with api.calling(UPLOAD_SECONDS):
            with _with_file(body, File(upload.path, name), upload.file.media_type) as request:
                return str((await api.send_message(channel, params=request))["id"])

    async def _patch(self, message_id: str, part: Part) -> None:
        api, channel = await self._logged_in()
        async with api.calling(_FILE_TIMEOUT_SECONDS if part.file else TIMEOUT_SECONDS):
            with _request(part, _body(part)) as request:
                message = await api.edit_message(channel, message_id, params=request)
            if str(message["id"]) != message_id:
                raise PlatformError("unknown", "the answer was about another message")

    async def _logged_in(self) -> tuple[Api, int]:
        if self._api is None or self._channel is None:
            await self._disconnect()
            self._api = Api(self._config)
            try:
                _, self._channel = await self._api.log_in()
            except PlatformError as error:
                if error.fault == "unknown":  # No message has gone yet, so none is in doubt.
                    raise PlatformError("unreachable", str(error)) from None
                raise
        return self._api, self._channel

    async def _disconnect(self) -> None:
        if self._api:
            await self._api.close()


def _may_repeat(envelope: Envelope) -> bool:
    """An earlier attempt may have arrived, and Discord may have forgotten its nonce."""
    return envelope.doubt is not None and not 0 <= envelope.doubt.seconds_ago <= _NONCE_SECONDS


def _addressing(envelope: Envelope) -> dict[str, Any]:
    fields = {"nonce": envelope.key, "enforce_nonce": True, "flags": NO_PREVIEWS | (_SILENT if envelope.silent else 0)}
    if envelope.reply_to:
        fields["message_reference"] = {"message_id": envelope.reply_to, "fail_if_not_exists": False}
    return fields


def _body(part: Part) -> dict[str, Any]:
    """Names every field, so that an edit removes whatever the part does not have."""
    buttons = [{"type": 2, "style": 2, "label": button.label, "custom_id": button.data} for button in part.buttons]
    return {
        "content": "" if part.file else inert(part.text, part.bold),
        "attachments": [{"id": 0, "filename": _FILE_NAME}] if part.file else [],
        "components": [{"type": 1, "components": buttons[at : at + _ROW]} for at in range(0, len(buttons), _ROW)],
        "allowed_mentions": NO_MENTIONS,
    }


def _request(part: Part, body: dict[str, Any]) -> MultipartParameters:
    if not part.file:
        return MultipartParameters(payload=body, multipart=None, files=None)
    return _with_file(body, File(io.BytesIO(part.text.encode()), _FILE_NAME), "text/plain; charset=utf-8")


def _with_file(body: dict[str, Any], file: File, media_type: str) -> MultipartParameters:
    upload = {"name": "files[0]", "value": file.fp, "filename": file.filename, "content_type": media_type}
    return MultipartParameters(None, [{"name": "payload_json", "value": json.dumps(body)}, upload], [file])


def _looks(message: Any) -> object:
    """What a request and Discord's answer have in common when they show the same."""
    rows = message.get("components", ())
    return message["content"], [(each["label"], each["custom_id"]) for row in rows for each in row["components"]]
