"""Every setting, with its default."""

from collections.abc import Sequence
from threading import Lock
from typing import Annotated

import msgspec
from msgspec import Meta, field

from config.advice import inhibit_rules_after, rules_after
from config.bridge import Bridge
from config.checks import Check
from config.escalation import Escalation, RemindAfter, platforms_in
from config.models import Server, check_pinned
from config.platforms import Platforms
from config.prompting import read_prompts
from config.redis import Redis, Stream
from config.rules import MAX_RULES, InhibitRule, Rule, check_names, place_of
from config.section import Section
from config.time_intervals import TimeInterval
from config.triage import Model, Nudge, Telemetry, Triage, check_models
from config.values import BaseUrl, Listen, QuietHours, Secret, SecretUrl, SeverityWord, TimeOfDay, Url, Zone
from protocols.advice import Proposal
from protocols.mail import Launch
from protocols.messages import Severity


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


class Burst(Section, frozen=True):
    free: Annotated[int, Meta(ge=0)] = 3
    hold_s: Annotated[float, Meta(gt=0, le=1800)] = 300
    daily: Annotated[int, Meta(ge=0, le=100)] = 6
    """Pings in 24 hours, after which a source's `normal` incidents wait. Zero means no budget."""


class Digest(Section, frozen=True):
    at: TimeOfDay = TimeOfDay("07:30")


class Files(Section, frozen=True):
    quota_mib: Annotated[int, Meta(ge=0)] = 1024


class Latch(Section, frozen=True):
    remind_after: RemindAfter | None = None


class Agent(Server, frozen=True):
    model: str | None = None
    prompts: str | None = None
    """A folder of Markdown files. One with the name of a built-in prompt replaces it."""
    daily_tokens: Annotated[int, Meta(ge=0)] = 1_000_000

    def __post_init__(self) -> None:
        if self.model is None:
            return
        check_pinned("model", self.model)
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


class WorkerCommand(Section, frozen=True):
    command: Annotated[tuple[str, ...], Meta(min_length=1)]
    """The program and its arguments. No shell reads them."""
    description: str = ""
    """What it is good for, so that the model can choose."""
    timeout_s: Annotated[float, Meta(gt=0, le=86400)] = 600
    cwd: str | None = None
    keep_env: tuple[str, ...] = ()
    """Variables that it gets although they hold one of the gateway's secrets, such as a shared model key."""


def _machine_zone() -> Zone:
    import tzlocal  # Slow to import, and not needed when the config names a zone.

    try:
        return Zone(tzlocal.get_localzone_name() or "UTC")
    except LookupError, ValueError:
        raise ValueError("this machine's time zone has no name; set `timezone`") from None


class Settings(Section, frozen=True, kw_only=True):
    data_dir: str
    timezone: Zone = field(default_factory=_machine_zone)
    http: Http = Http()
    public_url: BaseUrl | None = None
    """Where the owner's phone reaches the gateway. Links to the page start with it."""
    sources: dict[str, Source] = {}
    platforms: Platforms = Platforms()
    deliver_to: tuple[str, ...] = ()
    quiet_hours: QuietHours | None = None
    rules: Annotated[tuple[Rule, ...], Meta(max_length=MAX_RULES)] = ()
    inhibit_rules: Annotated[tuple[InhibitRule, ...], Meta(max_length=MAX_RULES)] = ()
    time_intervals: Annotated[tuple[TimeInterval, ...], Meta(max_length=200)] = ()
    burst: Burst = Burst()
    digest: Digest = Digest()
    latch: Latch = Latch()
    escalation: Escalation = ()
    agent: Agent = Agent()
    driver: Driver = Driver()
    heartbeat: Heartbeat = Heartbeat()
    fallback: Fallback = Fallback()
    workers: dict[str, WorkerCommand] = {}
    triage: Triage = Triage()
    nudge: Nudge = Nudge()
    models: dict[str, Model] = {}
    telemetry: Telemetry = Telemetry()
    checks: dict[str, Check] = {}
    watchdog_url: SecretUrl | None = None
    redis: Redis = Redis()
    bridge: Bridge = Bridge()
    stream: Stream = Stream()
    files: Files = Files()
    retention_days: Annotated[int, Meta(ge=1, le=36500)] = 90

    def __post_init__(self) -> None:
        configured = self.platforms.configured
        if not self.deliver_to:
            msgspec.structs.force_setattr(self, "deliver_to", configured[:1])
        routes = {f"sources.{name}.platforms": source.platforms for name, source in self.sources.items()}
        for position, rule in enumerate(self.rules):
            routes[f"{place_of('rules', position, rule.name)}.platforms"] = rule.platforms
            routes[f"{place_of('rules', position, rule.name)}.escalation"] = platforms_in(rule.escalation)
        routes["escalation"] = platforms_in(self.escalation)
        routes["fallback.channel"] = (self.fallback.channel,) if self.fallback.channel else ()
        for key, names in {"deliver_to": self.deliver_to, **routes}.items():
            if missing := [name for name in names if name not in configured]:
                raise ValueError(f"`{key}` names {missing[0]!r}; the platforms are {', '.join(configured)}")
        tokens = [token for token in (self.http.token, *(s.token for s in self.sources.values())) if token]
        if len(set(tokens)) < len(tokens):
            raise ValueError("`http.token` and each token under `sources` must all differ")
        if (ntfy := self.platforms.ntfy) and ntfy.token in tokens:
            raise ValueError("`platforms.ntfy.token` must differ from `http.token` and each token under `sources`")
        if ntfy and ntfy.wake_iphone and not self.public_url:
            raise ValueError("`platforms.ntfy.wake_iphone` needs `public_url`, as it is typed in the app")
        for key, used in {
            "bridge.mode": self.bridge.mode != "off",
            "stream.backend": self.stream.backend == "redis",
        }.items():
            if used and not self.redis.url:
                raise ValueError(f"`{key}` needs `redis.url`")
        check_names(self.rules, self.time_intervals, self.quiet_hours)
        check_models(self.triage, self.models, self.agent.base_url is not None)

    def severity_of(self, source: str, stated: Severity) -> Severity:
        override = self.sources.get(source)
        return override.severity.level if override and override.severity else stated

    def platforms_of(self, source: str) -> tuple[str, ...]:
        override = self.sources.get(source)
        return override.platforms if override else ()

    def with_advice(self, proposals: Sequence[Proposal]) -> Settings:
        if not proposals:
            return self
        rules, inhibit_rules = rules_after(self.rules, proposals), inhibit_rules_after(self.inhibit_rules, proposals)
        return msgspec.structs.replace(self, rules=rules, inhibit_rules=inhibit_rules)

    def secrets(self) -> list[str]:
        values: list[object] = []
        msgspec.to_builtins(self, enc_hook=values.append)
        return [value.reveal() for value in values if isinstance(value, Secret)]


class LiveSettings:
    """Actors read `current` for each piece of work, so a reload is one assignment."""

    def __init__(self, current: Settings) -> None:
        self._changing = Lock()
        self._advice: Sequence[Proposal] = ()
        self.replace(current)

    def replace(self, settings: Settings) -> None:
        prompts = read_prompts(settings.agent.prompts)
        with self._changing:
            self.prompts, self._written, self.current = prompts, settings, settings.with_advice(self._advice)

    def follow_advice(self, applied: Sequence[Proposal]) -> None:
        """It stays in force through reloads, after the file's own rules."""
        with self._changing:
            self._advice, self.current = applied, self._written.with_advice(applied)

    @property
    def launch(self) -> Launch:
        """What an agent that is started now runs."""
        agent = self.current.agent
        return Launch(agent.model, self.prompts.revision, hash(agent))
