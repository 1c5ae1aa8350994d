"""The settings under `bridge`."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from config.section import Section
from config.values import SecretUrl

_OTHERS_KEYS = ("agent-loop", "proposal", "cache")


class Bridge(Section, frozen=True):
    mode: Literal["off", "observe", "claim", "emit", "own"] = "off"
    prefix: str = "joelclaw"
    name: str = "koko"
    max_results: Annotated[int, Meta(ge=0)] = 500_000
    """While the results list is this long, further ones wait in the store. Zero: none are written."""
    inngest_url: SecretUrl | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w.:-]+", self.prefix) or self.prefix.partition(":")[0] in _OTHERS_KEYS:
            raise ValueError(f"`prefix` takes letters, digits and . : - _, and is none of {', '.join(_OTHERS_KEYS)}")
        if not re.fullmatch(r"[\w.-]+", self.name) or self.name == "gateway":
            raise ValueError("`name` takes letters, digits and . - _, and is not gateway, whose keys need `mode: own`")

    @property
    def emits(self) -> bool:
        return self.mode in ("emit", "own")

    @property
    def channel(self) -> str:
        return f"{self.prefix}:gateway:events"

    @property
    def work_lists(self) -> tuple[str, ...]:
        ours = () if self.mode == "observe" else (f"{self.prefix}:{self.name}:events",)
        return (*ours, self.channel, f"{self.prefix}:events:gateway") if self.mode == "own" else ours

    @property
    def results_list(self) -> str:
        return f"{self.prefix}:{self.name}:results"

    @property
    def dead_list(self) -> str:
        return f"{self.prefix}:{self.name}:dead"
