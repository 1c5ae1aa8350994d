"""The settings under `redis` and `stream`."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta

from config.section import Section
from config.values import Secret


class Redis(Section, frozen=True):
    url: Secret | None = None

    def __post_init__(self) -> None:
        if self.url is None:
            return
        if not self.url.reveal().startswith(("redis://", "rediss://", "unix://")):
            raise ValueError("`url` must start with redis://, rediss:// or unix://")
        try:
            _ = urlsplit(self.url.reveal()).port
        except ValueError:  # Its own words would quote part of a password.
            raise ValueError("`url` has a bad host or port; in a password, percent-encode / ? # [ and ]") from None


class Stream(Section, frozen=True):
    backend: Literal["sqlite", "redis"] = "sqlite"
    prefix: Annotated[str, Meta(pattern=r"^\S+$")] = "hushgate"
    """Hosts with the same one share a log."""
    lease_s: Annotated[float, Meta(ge=2, le=300)] = 8
    check_durability: bool = True
