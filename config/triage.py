"""The settings under `triage`, `nudge`, `models` and `telemetry`."""

from typing import Annotated, NamedTuple

from msgspec import Meta
from msgspec.structs import replace

from config.models import MaxTokens, ResponseFormat, Server, TokenParameter, check_pinned
from config.section import Section
from config.values import Secret, Url, Value
from protocols.triage import Category

CATEGORIES: dict[str, Category] = {"noise": "noise", "fyi": "fyi", "actionable": "actionable"}
_OFF = ("none", "off", "no", "false", "disabled")


class Name(Value):
    """A channel's or a person's name or id, in any letter case."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.key = text.lstrip("#@").casefold()
        self.means_dms = text.upper() == "DM"
        if not self.key:
            raise ValueError('a name is empty. YAML reads an unquoted # as a comment: write "#random", with the quotes')
        if "*" in text:
            raise ValueError(f"{text!r} has a wildcard, and those are not read; write each name or id")
        if "," in text:
            raise ValueError(f"{text!r} is several names; write each as an item of its own, as in [one, two]")


class CategoryWord(Value):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        if text.lower() not in CATEGORIES:
            raise ValueError(f"{text!r} is not a category; write noise, fyi or actionable")
        self.category = CATEGORIES[text.lower()]


class Debounce(Section, frozen=True):
    thread_window_s: Annotated[float, Meta(ge=0, le=3600)] = 60
    channel_window_s: Annotated[float, Meta(ge=0, le=3600)] = 30
    max_batch_size: Annotated[int, Meta(ge=1, le=50)] = 10


class ChannelRules(Section, frozen=True):
    enabled: bool = True
    suppress_bots: bool = True
    always_deliver: tuple[Name, ...] = ()
    always_noise: tuple[Name, ...] = ()

    def __post_init__(self) -> None:
        if any(name.means_dms for name in self.always_noise):
            raise ValueError("`always_noise` cannot hold DM: a person's DM is always delivered")


class Channels(Section, frozen=True):
    slack: ChannelRules = ChannelRules()
    discord: ChannelRules = ChannelRules()
    telegram: ChannelRules = ChannelRules(enabled=False)
    """Accepted, though only the owner writes to the bot there, so there is nothing to sort."""


class Match(Section, frozen=True):
    author: Name


class Override(Section, frozen=True):
    match: Match
    default_category: CategoryWord


class Triage(Section, frozen=True):
    enabled: bool = True
    model: str | None = None
    """An entry under `models`, `auto` for the cheapest there, or the id of a model on the agent's server."""
    about_me: Annotated[str, Meta(max_length=2000)] = ""
    """Tells the model who the owner is and what concerns them."""
    debounce: Debounce = Debounce()
    channels: Channels = Channels()
    overrides: tuple[Override, ...] = ()

    def rules_of(self, platform: str) -> ChannelRules:
        rules: ChannelRules = getattr(self.channels, platform)
        return rules

    def is_on(self, platform: str) -> bool:
        return self.enabled and self.rules_of(platform).enabled


class Nudge(Section, frozen=True):
    enabled: bool = True
    mention_timeout_m: Annotated[float, Meta(gt=0, le=1440)] = 30
    only: bool = False

    def __post_init__(self) -> None:
        if self.only and not self.enabled:
            raise ValueError("`only` needs `enabled`, or no mention would ever ping")


class Model(Section, frozen=True):
    """What it leaves out is the agent's or, with a `base_url` of its own, the default."""

    id: str
    cost: Annotated[float, Meta(ge=0)] | None = None
    """In any unit, so long as every entry has the same."""
    base_url: Url | None = None
    api_key: Secret | None = None
    max_tokens: MaxTokens | None = None
    token_parameter: TokenParameter | None = None
    response_format: ResponseFormat | None = None

    def __post_init__(self) -> None:
        check_pinned("id", self.id)


class Telemetry(Section, frozen=True):
    otlp_url: Url | None = None
    token: Secret | None = None


class Classifier(NamedTuple):
    model: str
    server: Server
    section: str
    """Where the config holds `server`."""


def _key(name: str, models: dict[str, Model]) -> str | None:
    if name.lower() == "auto":
        return min(models, key=lambda key: models[key].cost or 0, default=None)
    by_id = [key for key, model in models.items() if model.id.casefold() == name.casefold()]
    return next((key for key in models if key.casefold() == name.casefold()), by_id[0] if len(by_id) == 1 else None)


def classifier(triage: Triage, models: dict[str, Model], agent: Server) -> Classifier | None:
    """None where `triage.model` is not set, or there is no server to run it on."""
    if not triage.model:
        return None
    name = _key(triage.model, models)
    entry = Model(id=triage.model) if name is None else models[name]
    written = {key: value for key in Server.__struct_fields__ if (value := getattr(entry, key)) is not None}
    if entry.base_url:  # The agent's key is not for this server.
        return Classifier(entry.id, Server(**written), f"models.{name}")
    server = replace(agent, **written)
    return Classifier(entry.id, server, "agent") if server.base_url else None


def check_models(triage: Triage, models: dict[str, Model], agent_has_server: bool) -> None:
    for name, model in models.items():
        if not (model.base_url or agent_has_server):
            raise ValueError(f"`models.{name}` needs a `base_url`, of its own or under `agent`")
    if triage.model and triage.model.lower() == "auto":
        if not models:
            raise ValueError("`triage.model` is auto, which takes the cheapest entry under `models`, and there is none")
        if len(models) > 1 and (unpriced := [name for name, model in models.items() if model.cost is None]):
            raise ValueError(f"`triage.model` is auto, so `models.{unpriced[0]}` needs a `cost`")
    elif triage.model and _key(triage.model, models) is None:
        # As a model's id, either mistake would send channel text to the agent's server.
        if triage.model.lower() in _OFF:
            raise ValueError(f"`triage.model` is {triage.model!r}, which is no model; for none, leave the key out")
        if agent_has_server and any(model.base_url for model in models.values()):
            raise ValueError(
                f"`triage.model` names no single entry under `models` ({', '.join(models)});"
                " to run a model on the agent's server, give it an entry there with just its `id`"
            )
        check_pinned("triage.model", triage.model)
