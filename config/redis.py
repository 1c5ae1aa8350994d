"""The settings under `redis` and `stream`."""

from typing import Literal

from config.section import Section
from config.values import Secret


class Redis(Section, frozen=True):
    url: Secret | None = None

    def __post_init__(self) -> None:
        if self.url and not self.url.reveal().startswith(("redis://", "rediss://", "unix://")):
            raise ValueError("`url` must start with redis://, rediss:// or unix://")


class Stream(Section, frozen=True):
    backend: Literal["sqlite", "redis"] = "sqlite"
