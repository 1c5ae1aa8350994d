"""The settings under `triage`, `nudge`, `models` and `telemetry`."""

from config.section import Section
from config.values import Url


class Triage(Section, frozen=True):
    enabled: bool = True
    model: str | None = None


class Nudge(Section, frozen=True):
    mention_timeout_m: float = 30
    only: bool = False


class Model(Section, frozen=True):
    id: str


class Telemetry(Section, frozen=True):
    otlp_url: Url | None = None


def check_models(triage: Triage, models: dict[str, Model], agent_has_server: bool) -> None:
    """Raises ValueError if `triage.model` cannot be reached."""
