"""Telegram, through aiogram. Importing this takes seconds, so only its sender does, and only when configured."""

import asyncio
import re
from collections.abc import Awaitable
from contextlib import suppress
from typing import TypeVar

from aiogram import Bot, exceptions
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.client.telegram import TelegramAPIServer
from aiogram.types import BufferedInputFile, InputMediaDocument, LinkPreviewOptions, MessageEntity, ReplyParameters
from aiohttp import ClientConnectorError

from actors.platforms.base import Limits, Platform, PlatformError
from config import settings
from protocols.deliveries import Part
from protocols.text import one_line, utf16_length

T = TypeVar("T")
_TEXT_TIMEOUT_SECONDS = 15
_FILE_TIMEOUT_SECONDS = 45
_MAX_ENTITIES = 100
_NOT_THE_API = "the answer was not the Bot API's: Telegram, or a proxy on the way, is failing"
_NO_PREVIEW = LinkPreviewOptions(is_disabled=True)
# Telegram makes these tappable even in plain text, unless they are marked as code.
_MENTION_OR_COMMAND = r"(?<!\w)@\w\S*|(?<![\w/<>])/\w\S*"
# It finds neither inside a link, which code would cut in two.
_LINK_OR_TAPPABLE = re.compile(rf"https?://[\w-]+\.[\w.:-]+[/?][!#-;=?-~]*|(?P<tappable>{_MENTION_OR_COMMAND})")


class Telegram(Platform):
    limits = Limits(text=4096, per_second=1, burst=4)

    def __init__(self, config: settings.Telegram) -> None:
        self._chat = config.owner_id
        self._token = config.token.reveal()
        api = TelegramAPIServer.from_base(str(config.api_url))
        self._session = AiohttpSession(api=api, timeout=_TEXT_TIMEOUT_SECONDS)
        self._bot = Bot(self._token, self._session)
        self._runner = asyncio.Runner()
        self._task: asyncio.Task[object] | None = None

    def connect(self) -> None:
        self._call(self._bot.get_me())

    def send(self, part: Part, *, silent: bool, reply_to: str | None) -> str:
        reply = ReplyParameters(message_id=int(reply_to), allow_sending_without_reply=True) if reply_to else None
        if part.file:
            request = self._bot.send_document(
                self._chat,
                _document(part),
                disable_notification=silent,
                reply_parameters=reply,
                request_timeout=_FILE_TIMEOUT_SECONDS,
            )
        else:
            request = self._bot.send_message(
                self._chat,
                part.text,
                entities=_entities(part),
                link_preview_options=_NO_PREVIEW,
                disable_notification=silent,
                reply_parameters=reply,
            )
        return str(self._call(request).message_id)

    def edit(self, message_id: str, part: Part) -> None:
        if part.file:
            request = self._bot.edit_message_media(
                InputMediaDocument(media=_document(part)),
                chat_id=self._chat,
                message_id=int(message_id),
                request_timeout=_FILE_TIMEOUT_SECONDS,
            )
        else:
            request = self._bot.edit_message_text(
                part.text,
                chat_id=self._chat,
                message_id=int(message_id),
                entities=_entities(part),
                link_preview_options=_NO_PREVIEW,
            )
        try:
            self._call(request)
        except PlatformError as error:
            if "message is not modified" not in str(error):
                raise

    def interrupt(self) -> None:
        if task := self._task:
            with suppress(RuntimeError):
                task.get_loop().call_soon_threadsafe(task.cancel)

    def close(self) -> None:
        with self._runner:
            # Not aiogram's own close, which adds a quarter of a second's sleep that aiohttp no longer needs.
            self._runner.run(self._runner.run(self._session.create_session()).close())

    def _call(self, request: Awaitable[T]) -> T:
        async def call() -> T:
            self._task = asyncio.current_task()
            # The loop runs only during calls. Let it first notice connections that closed in between,
            # or a send on one would count as a possible repeat.
            for _ in range(3):
                await asyncio.sleep(0)
            return await request

        try:
            return self._runner.run(call())
        except asyncio.CancelledError:
            raise PlatformError("unknown", "the call was interrupted") from None
        except exceptions.AiogramError as error:
            raise self._classify(error) from None
        except UnicodeDecodeError:  # A proxy's error page, say. aiogram lets this one through.
            raise PlatformError("unknown", _NOT_THE_API) from None

    def _classify(self, error: exceptions.AiogramError) -> PlatformError:
        said = one_line(getattr(error, "message", str(error)).replace(self._token, "(hidden)"), 200)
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
            case exceptions.ClientDecodeError():
                return PlatformError("unknown", _NOT_THE_API)
        return PlatformError("unknown", said)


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
