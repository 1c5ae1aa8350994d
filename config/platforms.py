"""The settings under `platforms`."""

import re
from typing import Annotated

from msgspec import Meta

from config.section import Section
from config.values import Secret, Url

CONSOLE = "console"


class Telegram(Section, frozen=True):
    token: Secret
    owner_id: int
    api_url: Url = Url("https://api.telegram.org")
    listen: bool = True
    """False sends only, for a bot that another program polls."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\d+:\S+", self.token.reveal()):
            raise ValueError("`token` is not a bot token, which looks like 123456:ABC-DEF")
        if self.owner_id < 0 and self.listen:
            raise ValueError(
                "`owner_id` is a group's, so nobody would be obeyed: give your own, or set `listen: false`"
            )


class Discord(Section, frozen=True):
    token: Secret
    owner_id: int
    api_url: Url = Url("https://discord.com/api/v10")
    gateway_url: str = "wss://gateway.discord.gg/"
    listen: bool = True

    def __post_init__(self) -> None:
        if not re.match(r"wss?://[^/\s]", self.gateway_url):
            raise ValueError("`gateway_url` starts with wss:// or ws://")


class Slack(Section, frozen=True):
    bot_token: Secret
    owner_id: str
    app_token: Secret | None = None
    """Without it, hushgate sends only."""
    user_token: Secret | None = None
    """The owner's own, with which their DMs and all their channels are seen."""
    api_url: Url = Url("https://slack.com/api/")

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[UW][A-Z0-9]+", self.owner_id):
            raise ValueError("`owner_id` is the member ID from your Slack profile, like U012AB3CD")
        if self.bot_token.reveal().startswith("xapp-"):
            raise ValueError("`bot_token` starts with xoxb-; the xapp- one is `app_token`")

    @property
    def listen(self) -> bool:
        return self.app_token is not None


class Apprise(Section, frozen=True):
    urls: Annotated[tuple[Secret, ...], Meta(min_length=1)]


class Platforms(Section, frozen=True):
    """In the order in which the default for `deliver_to` is chosen."""

    telegram: Telegram | None = None
    discord: Discord | None = None
    slack: Slack | None = None
    apprise: Apprise | None = None

    @property
    def listening(self) -> tuple[str, ...]:
        return tuple(name for name in self.__struct_fields__ if getattr(getattr(self, name), "listen", False))

    @property
    def absent(self) -> tuple[str, ...]:
        return tuple(name for name in self.__struct_fields__ if not getattr(self, name))

    def chat_of(self, name: str) -> str | None:
        """Telegram numbers the messages of each bot's chat from one, so an id means nothing in another chat."""
        telegram = self.telegram if name == "telegram" else None
        return f"{telegram.token.reveal().partition(':')[0]}/{telegram.owner_id}" if telegram else None

    @property
    def configured(self) -> tuple[str, ...]:
        return (*(name for name in self.__struct_fields__ if getattr(self, name)), CONSOLE)
