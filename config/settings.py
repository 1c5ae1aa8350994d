"""Every setting, with its default."""

import re
from typing import Annotated

import msgspec
from msgspec import Meta, field

from config.values import Duration, Hours, Listen, Secret, SeverityWord, TimeOfDay, Url, Zone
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


class Telegram(Section, frozen=True):
    token: Secret
    owner_id: int
    api_url: Url = Url("https://api.telegram.org")

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\d+:\S+", self.token.reveal()):
            raise ValueError("`token` is not a bot token, which looks like 123456:ABC-DEF")


class Platforms(Section, frozen=True):
    """In the order in which the default for `deliver_to` is chosen."""

    telegram: Telegram | None = None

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

    def __post_init__(self) -> None:
        configured = self.platforms.configured
        if not self.deliver_to:
            msgspec.structs.force_setattr(self, "deliver_to", configured[:1])
        routes = {f"sources.{name}.platforms": source.platforms for name, source in self.sources.items()}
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
        self.current = current
