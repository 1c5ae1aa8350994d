"""Telegram, through aiogram: a bot in a private chat, heard by long polling."""

from platforms.descriptor import Descriptor

DESCRIPTOR = Descriptor("platforms.telegram.platform:Telegram", "platforms.telegram.feed:TelegramFeed")
