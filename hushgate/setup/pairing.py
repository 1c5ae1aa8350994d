"""What `init` asks of Telegram."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from aiogram import Bot, exceptions

from config import platforms
from hushgate.client import Failure
from platforms.telegram.platform import FAILURES, classify, close_bot, open_bot
from platforms.telegram.updates import KINDS
from protocols.text import one_line

_WAIT_MINUTES = 10
_POLL_SECONDS = 20


class BadToken(Failure):
    pass


class Owner(NamedTuple):
    id: int
    name: str


def bot_name(config: platforms.Telegram) -> str:
    return _call(config, lambda bot: bot.get_me()).username or ""


def wait_for_code(config: platforms.Telegram, code: str) -> Owner:
    try:
        return _call(config, lambda bot: asyncio.wait_for(_sender_of(code, bot), _WAIT_MINUTES * 60))
    except TimeoutError:
        raise Failure(f"the code did not come within {_WAIT_MINUTES} minutes; nothing was written") from None


async def _sender_of(code: str, bot: Bot) -> Owner:
    offset = None
    while True:
        try:
            # Telegram remembers this list, and would drop the taps that come before the gateway's first poll.
            updates = await bot.get_updates(
                offset, timeout=_POLL_SECONDS, allowed_updates=list(KINDS), request_timeout=2 * _POLL_SECONDS
            )
        except exceptions.TelegramNetworkError, exceptions.TelegramServerError:
            await asyncio.sleep(1)
            continue
        for update in updates:
            offset, message = update.update_id + 1, update.message
            # Not in a group, where the bot could not reach its owner alone.
            if message and message.chat.type == "private" and (message.text or "").split()[-1:] == [code]:
                # Confirms it, or the gateway would take the code for a message.
                await bot.get_updates(offset, limit=1, timeout=0)
                return Owner(message.chat.id, one_line(message.from_user.full_name if message.from_user else "", 80))


def _call[T](config: platforms.Telegram, request: Callable[[Bot], Awaitable[T]]) -> T:
    async def call() -> T:
        bot = open_bot(config)
        try:
            return await request(bot)
        except exceptions.TelegramUnauthorizedError, exceptions.TelegramNotFound:
            raise BadToken("Telegram does not know that token; copy the whole of it from @BotFather") from None
        except exceptions.TelegramConflictError:
            raise Failure("another program takes this bot's messages; stop it, or make a new bot") from None
        except FAILURES as error:
            raise Failure(f"no good answer from Telegram: {classify(error, bot)}") from None
        finally:
            await close_bot(bot)

    return asyncio.run(call())
