"""Every setting, with its default."""

import re
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, field

from config.prompting import read_prompts
from config.values import Duration, Hours, Listen, Secret, SeverityWord, TimeOfDay, Url, Zone
from protocols.judgment import Launch
from protocols.messages import Severity

CONSOLE = "console"


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Http(Section, frozen=True):
    listen: Listen = Listen("127.0.0.1:8470")
    token: Secret | None = None


class Source(Section, frozen=True):
    token: Secret | None = None
    severity: SeverityWord | None = None
    platforms: tuple[str, ...] = ()
    callback_url: Url | None = None
    callback_secret: Secret | None = None

    def __post_init__(self) -> None:
        if self.callback_url and not self.callback_secret:
            raise ValueError("`callback_url` needs `callback_secret`, with which each callback is signed")


class Telegram(Section, frozen=True):
    token: Secret
    owner_id: int
    api_url: Url = Url("https://api.telegram.org")
    listen: bool = True
    """False sends only, for a bot that another program polls."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\d+:\S+", self.token.reveal()):
            raise ValueError("`token` is not a bot token, which looks like 123456:ABC-DEF")


class Discord(Section, frozen=True):
    token: Secret
    owner_id: int
    api_url: Url = Url("https://discord.com/api/v10")
    gateway_url: str = "wss://gateway.discord.gg/"
    listen: bool = True


class Slack(Section, frozen=True):
    bot_token: Secret
    owner_id: str
    app_token: Secret | None = None
    """Without it, hushgate sends only."""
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
    def configured(self) -> tuple[str, ...]:
        return (*(name for name in self.__struct_fields__ if getattr(self, name)), CONSOLE)


class Burst(Section, frozen=True):
    free: Annotated[int, Meta(ge=0)] = 3
    hold_s: Annotated[float, Meta(gt=0, le=1800)] = 300


class Digest(Section, frozen=True):
    at: TimeOfDay = TimeOfDay("07:30")


class Latch(Section, frozen=True):
    remind_after: Duration | None = None


class Agent(Section, frozen=True):
    model: str | None = None
    base_url: Url | None = None
    api_key: Secret | None = None
    prompts: str | None = None
    """A folder of Markdown files. One with the name of a built-in prompt replaces it."""
    daily_tokens: Annotated[int, Meta(ge=0)] = 1_000_000
    max_tokens: Annotated[int, Meta(gt=0)] = 4096
    token_parameter: Literal["auto", "max_tokens", "max_completion_tokens"] = "auto"
    response_format: Literal["none", "json_object", "json_schema"] = "none"

    def __post_init__(self) -> None:
        if self.model is None:
            return
        name = self.model.strip().lower()
        if name.rpartition("/")[2] in ("sonnet", "opus", "haiku") or name.endswith("latest"):
            raise ValueError(f"`model` must be a pinned id; {self.model!r} can change under you")
        # No default: it would send the key, and the owner's messages, to a company that they never named.
        if self.base_url is None:
            raise ValueError("`model` needs `base_url`, the address of an OpenAI-compatible server")


class Driver(Section, frozen=True):
    poke_max_inputs: Annotated[int, Meta(gt=0, le=100)] = 20
    poke_deadline_ms: Annotated[int, Meta(gt=0, le=240_000)] = 120_000
    successor_deadline_ms: Annotated[int, Meta(gt=0)] = 120_000
    receipt_path: str | None = None


class Heartbeat(Section, frozen=True):
    refresh_ms: Annotated[int, Meta(gt=0)] = 15_000
    ttl_ms: Annotated[int, Meta(gt=0, le=600_000)] = 60_000
    key: str = "gateway:agent:heartbeat"

    def __post_init__(self) -> None:
        if self.refresh_ms >= self.ttl_ms:
            raise ValueError("`refresh_ms` must be less than `ttl_ms`, or a healthy agent would look dead")


class Fallback(Section, frozen=True):
    channel: str | None = None


class Worker(Section, frozen=True):
    command: Annotated[tuple[str, ...], Meta(min_length=1)]
    """The program and its arguments. No shell reads them."""
    description: str = ""
    """What it is good for, so that the model can choose."""
    timeout_s: Annotated[float, Meta(gt=0, le=86400)] = 600


class Redis(Section, frozen=True):
    url: Secret | None = None

    def __post_init__(self) -> None:
        if self.url and not self.url.reveal().startswith(("redis://", "rediss://", "unix://")):
            raise ValueError("`url` must start with redis://, rediss:// or unix://")


def _machine_zone() -> Zone:
    import tzlocal  # Slow to import, and not needed when the config names a zone.

    try:
        return Zone(tzlocal.get_localzone_name() or "UTC")
    except (LookupError, ValueError):
        raise ValueError("this machine's time zone has no name; set `timezone`") from None


class Settings(Section, frozen=True, kw_only=True):
    data_dir: str
    timezone: Zone = field(default_factory=_machine_zone)
    http: Http = Http()
    sources: dict[str, Source] = {}
    platforms: Platforms = Platforms()
    deliver_to: tuple[str, ...] = ()
    quiet_hours: Hours | None = None
    burst: Burst = Burst()
    digest: Digest = Digest()
    latch: Latch = Latch()
    agent: Agent = Agent()
    driver: Driver = Driver()
    heartbeat: Heartbeat = Heartbeat()
    fallback: Fallback = Fallback()
    workers: dict[str, Worker] = {}
    redis: Redis = Redis()

    def __post_init__(self) -> None:
        configured = self.platforms.configured
        if not self.deliver_to:
            msgspec.structs.force_setattr(self, "deliver_to", configured[:1])
        routes = {f"sources.{name}.platforms": source.platforms for name, source in self.sources.items()}
        routes["fallback.channel"] = (self.fallback.channel,) if self.fallback.channel else ()
        for key, names in {"deliver_to": self.deliver_to, **routes}.items():
            if missing := [name for name in names if name not in configured]:
                raise ValueError(f"`{key}` names {missing[0]!r}; the platforms are {', '.join(configured)}")
        tokens = [token for token in (self.http.token, *(s.token for s in self.sources.values())) if token]
        if len(set(tokens)) < len(tokens):
            raise ValueError("`http.token` and each token under `sources` must all differ")

    def severity_of(self, source: str, stated: Severity) -> Severity:
        override = self.sources.get(source)
        return override.severity.level if override and override.severity else stated

    def platforms_of(self, source: str) -> tuple[str, ...]:
        override = self.sources.get(source)
        return override.platforms if override else ()

    def secrets(self) -> list[str]:
        values: list[object] = []
        msgspec.to_builtins(self, enc_hook=values.append)
        return [value.reveal() for value in values if isinstance(value, Secret)]


class LiveSettings:
    """Actors read `current` for each piece of work, so a reload is one assignment."""

    def __init__(self, current: Settings) -> None:
        self.replace(current)

    def replace(self, settings: Settings) -> None:
        self.prompts, self.current = read_prompts(settings.agent.prompts), settings

    @property
    def launch(self) -> Launch:
        """What an agent that is started now runs."""
        agent = self.current.agent
        return Launch(agent.model, self.prompts.revision, hash(agent))
