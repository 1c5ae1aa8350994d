"""The settings under `platforms`, and the traits of each platform that policy needs without loading its SDK."""

import re
from functools import cache
from typing import Annotated, ClassVar, get_args, get_type_hints

from msgspec import Meta

from config.section import Section
from config.values import BaseUrl, Secret, Url

CONSOLE = "console"


class PlatformSettings(Section, frozen=True):
    """One that can take replies also has `listen`."""

    hosted: ClassVar[bool] = False
    """The gateway serves its phones itself. They have buttons, but no way to type."""
    shows_edits: ClassVar[bool] = True
    """An edit changes the message where the owner reads it."""
    command_mark: ClassVar[str] = "/"
    answers_in_channel: ClassVar[bool] = False
    """People answer in the channel itself, and not in a thread."""

    @property
    def chat(self) -> str | None:
        """Where its message ids hold, if it uses them again elsewhere."""
        return None


class Telegram(PlatformSettings, frozen=True):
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

    @property
    def chat(self) -> str:
        """Telegram numbers the messages of each bot's chat from one."""
        return f"{self.token.reveal().partition(':')[0]}/{self.owner_id}"


class Discord(PlatformSettings, frozen=True):
    answers_in_channel: ClassVar[bool] = True

    token: Secret
    owner_id: int
    api_url: Url = Url("https://discord.com/api/v10")
    gateway_url: str = "wss://gateway.discord.gg/"
    listen: bool = True

    def __post_init__(self) -> None:
        if not re.match(r"wss?://[^/\s]", self.gateway_url):
            raise ValueError("`gateway_url` starts with wss:// or ws://")


class Slack(PlatformSettings, frozen=True):
    command_mark: ClassVar[str] = "!"  # Slack keeps a leading slash for itself.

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


class Ntfy(PlatformSettings, frozen=True):
    shows_edits: ClassVar[bool] = False
    hosted: ClassVar[bool] = True

    topic: str
    token: Secret
    """It reads the topic, and can do nothing else."""
    wake_iphone: bool = False
    wake_url: BaseUrl = BaseUrl("https://ntfy.sh")

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[-_A-Za-z0-9]{1,64}", self.topic):
            raise ValueError("`topic` is up to 64 letters, digits, - and _")
        if self.topic in ("ping", "hooks", "ntfy", "phones", "v1"):
            raise ValueError(f"`topic` cannot be {self.topic!r}, with which other routes start")


class Push(PlatformSettings, frozen=True):
    shows_edits: ClassVar[bool] = False
    hosted: ClassVar[bool] = True

    contact: str | None = None
    """Where a push service can complain. The default is the host of `public_url`."""
    trusted_origins: tuple[BaseUrl, ...] = ()
    """Push services of the owner's own, which need not be public or use HTTPS."""

    def __post_init__(self) -> None:
        if self.contact is not None and not re.fullmatch(r"(mailto:|https://)[!-~]+", self.contact):
            raise ValueError("`contact` starts with mailto: or https://")


class Apprise(PlatformSettings, frozen=True):
    shows_edits: ClassVar[bool] = False

    urls: Annotated[tuple[Secret, ...], Meta(min_length=1)]


class Platforms(Section, frozen=True):
    """In the order in which the default for `deliver_to` is chosen."""

    telegram: Telegram | None = None
    discord: Discord | None = None
    slack: Slack | None = None
    ntfy: Ntfy | None = None
    push: Push | None = None
    apprise: Apprise | None = None

    @property
    def listening(self) -> tuple[str, ...]:
        return tuple(name for name in self.__struct_fields__ if getattr(getattr(self, name), "listen", False))

    @property
    def hosted(self) -> tuple[str, ...]:
        return tuple(name for name in self.__struct_fields__ if getattr(getattr(self, name), "hosted", False))

    @property
    def answering(self) -> tuple[str, ...]:
        """Those on which a question can be answered."""
        return (*self.listening, *self.hosted)

    @property
    def absent(self) -> tuple[str, ...]:
        return tuple(name for name in self.__struct_fields__ if not getattr(self, name))

    def named(self, name: str) -> PlatformSettings | None:
        return getattr(self, name) if name in self.__struct_fields__ else None

    def chat_of(self, name: str) -> str | None:
        return settings.chat if (settings := self.named(name)) else None

    @property
    def configured(self) -> tuple[str, ...]:
        return (*(name for name in self.__struct_fields__ if getattr(self, name)), CONSOLE)


@cache
def traits_of(name: str) -> type[PlatformSettings]:
    """Whether or not it is configured. The console and the page have the defaults."""
    optional = get_type_hints(Platforms).get(name)
    return get_args(optional)[0] if optional else PlatformSettings
