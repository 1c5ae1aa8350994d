"""Telegram, through aiogram. Importing this takes seconds, so it is imported only when configured."""

import re
from collections.abc import Awaitable
from typing import Any, cast

from aiogram import Bot, exceptions
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.client.telegram import TelegramAPIServer
from aiogram.types import (
    BufferedInputFile,
    FSInputFile,
    InlineKeyboardButton,
    InlineKeyboardMarkup,
    InputMediaDocument,
    LinkPreviewOptions,
    MessageEntity,
    ReplyParameters,
)
from aiohttp import ClientConnectorError

from config import platforms
from platforms.base import REPEAT_MARK, UPLOAD_SECONDS, Envelope, Limits, PlatformError, marked_as_repeat
from platforms.blocking import BlockingPlatform
from protocols.deliveries import Part
from protocols.files import MAX_FILE_BYTES, Upload
from protocols.text import one_line, utf16_length

FAILURES = (exceptions.AiogramError, UnicodeDecodeError)
"""aiogram lets the second through, from a proxy's error page, say."""
_TEXT_TIMEOUT_SECONDS = 15
_FILE_TIMEOUT_SECONDS = 45
_MAX_ENTITIES = 100
_MAX_PHOTO_BYTES = 10 * 1024 * 1024
_ROW_BUTTONS, _ROW_LABEL = 3, 12
_NOT_THE_API = "the answer was not the Bot API's: Telegram, or a proxy on the way, is failing"
_NO_PREVIEW = LinkPreviewOptions(is_disabled=True)
# Telegram makes these tappable even in plain text, unless they are marked as code.
_MENTION_OR_COMMAND = r"(?<!\w)@\w\S*|(?<![\w/<>])/\w\S*"
# It finds neither inside a link, which code would cut in two.
_LINK_OR_TAPPABLE = re.compile(rf"https?://[\w-]+\.[\w.:-]+[/?][!#-;=?-~]*|(?P<tappable>{_MENTION_OR_COMMAND})")


class Telegram(BlockingPlatform):
    limits = Limits(text=4096, per_second=1, burst=4, upload_bytes=MAX_FILE_BYTES)

    def __init__(self, config: platforms.Telegram) -> None:
        super().__init__()
        self._chat = config.owner_id
        self._bot = open_bot(config)

    def connect(self) -> None:
        self._call(self._bot.get_me())

    def send(self, part: Part, envelope: Envelope) -> str:
        reply = _reply(envelope)
        # A bot can neither read its chat nor name a message in advance, so it can only mark a possible repeat.
        if part.file:
            request = self._bot.send_document(
                self._chat,
                _document(part),
                caption=REPEAT_MARK if envelope.doubt else None,
                disable_notification=envelope.silent,
                reply_parameters=reply,
                reply_markup=_keyboard(part),
                request_timeout=_FILE_TIMEOUT_SECONDS,
            )
        else:
            if envelope.doubt and not part.text.endswith(REPEAT_MARK):
                part = marked_as_repeat(part)
            request = self._bot.send_message(
                self._chat,
                part.text,
                entities=_entities(part),
                link_preview_options=_NO_PREVIEW,
                disable_notification=envelope.silent,
                reply_parameters=reply,
                reply_markup=_keyboard(part),
            )
        return str(self._call(request).message_id)

    def upload(self, upload: Upload, envelope: Envelope) -> str:
        file, content = upload.file, FSInputFile(upload.path, upload.file.name)
        options: dict[str, Any] = {
            "caption": REPEAT_MARK if envelope.doubt else None,
            "disable_notification": True,
            "reply_parameters": _reply(envelope),
            "request_timeout": UPLOAD_SECONDS,
        }
        # As a photo, a GIF would stop moving.
        if file.picture not in (None, "image/gif") and file.size <= _MAX_PHOTO_BYTES:
            try:
                return str(self._call(self._bot.send_photo(self._chat, content, **options)).message_id)
            except PlatformError as error:
                if error.fault != "rejected":  # One that is too long, too wide or damaged still goes as a document.
                    raise
        return str(self._call(self._bot.send_document(self._chat, content, **options)).message_id)

    def edit(self, message_id: str, part: Part) -> None:
        if part.file:
            request = self._bot.edit_message_media(
                InputMediaDocument(media=_document(part)),
                chat_id=self._chat,
                message_id=int(message_id),
                reply_markup=_keyboard(part),
                request_timeout=_FILE_TIMEOUT_SECONDS,
            )
        else:
            request = self._bot.edit_message_text(
                part.text,
                chat_id=self._chat,
                message_id=int(message_id),
                entities=_entities(part),
                link_preview_options=_NO_PREVIEW,
                reply_markup=_keyboard(part),
            )
        try:
            self._call(request)
        except PlatformError as error:
            if "message is not modified" not in str(error):
                raise

    async def _disconnect(self) -> None:
        await close_bot(self._bot)

    def _call[T](self, request: Awaitable[T]) -> T:
        try:
            return self._run(lambda: request)
        except FAILURES as error:
            raise classify(error, self._bot) from None


def open_bot(config: platforms.Telegram) -> Bot:
    api = TelegramAPIServer.from_base(str(config.api_url))
    return Bot(config.token.reveal(), AiohttpSession(api=api, timeout=_TEXT_TIMEOUT_SECONDS))


async def close_bot(bot: Bot) -> None:
    # Not aiogram's own close, which adds a quarter of a second's sleep that aiohttp no longer needs.
    await (await cast(AiohttpSession, bot.session).create_session()).close()


def classify(error: exceptions.AiogramError | UnicodeDecodeError, bot: Bot) -> PlatformError:
    said = one_line(getattr(error, "message", str(error)).replace(bot.token, "(hidden)"), 200)
    match error:
        case exceptions.TelegramRetryAfter():
            return PlatformError("throttled", f"asked to wait {error.retry_after} s", error.retry_after)
        case exceptions.TelegramUnauthorizedError() | exceptions.TelegramNotFound():
            return PlatformError("blocked", f"{said}: check `platforms.telegram.token`")
        case exceptions.TelegramForbiddenError():
            return PlatformError("blocked", f"{said}: open the chat with the bot and press Start")
        case exceptions.TelegramBadRequest() if "chat not found" in said:
            return PlatformError("blocked", f"{said}: write to the bot once, and check `owner_id`")
        case exceptions.TelegramMigrateToChat():
            return PlatformError("blocked", f"the chat moved: set `owner_id` to {error.migrate_to_chat_id}")
        case exceptions.TelegramBadRequest() | exceptions.TelegramEntityTooLarge():
            return PlatformError("rejected", said)
        case exceptions.TelegramNetworkError() if isinstance(error.__cause__, ClientConnectorError):
            return PlatformError("unreachable", said)
        case exceptions.ClientDecodeError() | UnicodeDecodeError():
            return PlatformError("unknown", _NOT_THE_API)
    return PlatformError("unknown", said)


def _reply(envelope: Envelope) -> ReplyParameters | None:
    reply_to = envelope.reply_to
    return ReplyParameters(message_id=int(reply_to), allow_sending_without_reply=True) if reply_to else None


def _keyboard(part: Part) -> InlineKeyboardMarkup | None:
    if not part.buttons:
        return None
    keys = [InlineKeyboardButton(text=button.label, callback_data=button.data) for button in part.buttons]
    # A phone cuts a label short to fit its share of the row.
    across = _ROW_BUTTONS if all(len(key.text) <= _ROW_LABEL for key in keys) else 1
    return InlineKeyboardMarkup(inline_keyboard=[keys[at : at + across] for at in range(0, len(keys), across)])


def _document(part: Part) -> BufferedInputFile:
    return BufferedInputFile(part.text.encode(), "hushgate.txt")


def _entities(part: Part) -> list[MessageEntity]:
    """Entities in place of a parse mode: nothing is escaped, so nothing can be escaped wrongly."""
    text = part.text
    spans = [("code", *match.span()) for match in _LINK_OR_TAPPABLE.finditer(text) if match["tappable"]]
    if len(spans) >= _MAX_ENTITIES:
        spans = [("code", spans[0][1], spans[-1][2])]
    # Bold may not overlap code.
    if bold := min([part.bold, *(start for _, start, _ in spans[:1])]):
        spans.insert(0, ("bold", 0, bold))
    return [
        MessageEntity(type=style, offset=utf16_length(text[:start]), length=utf16_length(text[start:end]))
        for style, start, end in spans
    ]
