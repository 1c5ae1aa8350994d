"""Every platform. An SDK is imported only where its platform is configured: aiogram alone takes seconds."""

import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from actors.runtime.clock import Clock
from config.platforms import Platforms
from platforms.base import Platform
from platforms.console import Console
from platforms.feed import Feed

_IMPORTS = threading.Lock()


@contextmanager
def _loading() -> Iterator[None]:
    # Two threads that import one package with cycles in it can each see it half made.
    with _IMPORTS:
        modules = len(sys.modules)
        yield
        if len(sys.modules) > modules:
            # An SDK's many objects would otherwise be walked by every full collection, mid-delivery.
            gc.freeze()


@_loading()
def open_platform(name: str, platforms: Platforms) -> Platform:
    if name == "telegram" and platforms.telegram:
        from platforms.telegram.platform import Telegram

        return Telegram(platforms.telegram)
    if name == "discord" and platforms.discord:
        from platforms.discord.platform import Discord

        return Discord(platforms.discord)
    if name == "slack" and platforms.slack:
        from platforms.slack.platform import Slack

        return Slack(platforms.slack)
    if name == "apprise" and platforms.apprise:
        from platforms.apprise.platform import Apprise

        return Apprise(platforms.apprise)
    return Console()


@_loading()
def open_feed(name: str, platforms: Platforms, clock: Clock) -> Feed:
    if name == "telegram" and platforms.telegram:
        from platforms.telegram.feed import TelegramFeed

        return TelegramFeed(platforms.telegram)
    if name == "discord" and platforms.discord:
        from platforms.discord.feed import DiscordFeed

        return DiscordFeed(platforms.discord, clock)
    if name == "slack" and platforms.slack:
        from platforms.slack.feed import SlackFeed

        return SlackFeed(platforms.slack, clock)
    raise LookupError(f"{name} cannot listen")
