"""Listens to Telegram by long polling.

Not through aiogram's Dispatcher, which confirms an update before it is handled and hides a 409 or a 401.
"""

from contextlib import aclosing, suppress
from typing import Any

from aiogram import Bot, exceptions
from aiogram.methods import GetUpdates

from actors.runtime.clock import Clock
from config import platforms
from platforms.feed import BadCredentials, Feed, FeedError, Inbox
from platforms.tasks import Tasks
from platforms.telegram.platform import FAILURES, classify, close_bot, open_bot
from platforms.telegram.updates import KINDS, Reader
from protocols.text import one_line

_POLL_SECONDS = 30
_PATIENCE_SECONDS = 15
_TOAST_CHARACTERS = 190


class _GetRawUpdates(GetUpdates):
    """With aiogram's own types, one update that they do not know fails the whole batch, until it expires."""

    __returning__ = list[dict[str, Any]]


class TelegramFeed(Feed):
    """It needs no cursor: Telegram keeps an update until a later poll confirms it, and a repeat is known by its id."""

    def __init__(self, config: platforms.Telegram, clock: Clock) -> None:
        self._config = config

    async def run(self, inbox: Inbox) -> None:
        bot = open_bot(self._config)
        try:
            async with aclosing(Tasks()) as toasts:
                await self._poll(bot, inbox, toasts)
        except exceptions.TelegramConflictError as error:
            if "webhook" in error.message.lower():
                raise BadCredentials(
                    "the bot has a webhook, so another program gets its messages: remove that, or use another bot"
                ) from None
            inbox.rival("Telegram ended our poll in favour of another (409)")
            raise FeedError("another program polls this bot") from None
        except FAILURES as error:
            failure = classify(error, bot)
            kind = BadCredentials if failure.fault == "blocked" else FeedError
            raise kind(str(failure), failure.retry_after) from None
        finally:
            await close_bot(bot)

    async def _poll(self, bot: Bot, inbox: Inbox, toasts: Tasks) -> None:
        reader = Reader(self._config.owner_id, bot.id, (await bot.get_me()).username or "")
        # The first poll does not wait, so that a working connection shows itself at once.
        offset, wait = None, 0
        while True:
            request = _GetRawUpdates(offset=offset, timeout=wait, allowed_updates=list(KINDS))
            updates: list[Any] = await bot(request, request_timeout=wait + _PATIENCE_SECONDS)
            for update in updates:
                for item in reader.read(update):
                    if item.kind == "tap":
                        toasts.start(_toast(bot, item.id, await inbox.tap(item)))
                    else:
                        await inbox.store([item])
                offset = update["update_id"] + 1
            inbox.heard()
            wait = _POLL_SECONDS


async def _toast(bot: Bot, query: str, verdict: str) -> None:
    # Telegram refuses a late answer. The tap counts all the same.
    with suppress(*FAILURES):
        await bot.answer_callback_query(query, one_line(verdict, _TOAST_CHARACTERS))
