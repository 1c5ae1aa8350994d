"""Where a model runs and how it is called."""

from typing import Annotated, Literal

from msgspec import Meta

from config.section import Section
from config.values import Secret, Url


def check_pinned(key: str, model: str) -> None:
    name = model.strip().lower()
    if name.rpartition("/")[2] in ("sonnet", "opus", "haiku") or name.endswith("latest"):
        raise ValueError(f"`{key}` must be a pinned id; {model!r} can change under you")


class Server(Section, frozen=True):
    base_url: Url | None = None
    api_key: Secret | None = None
    max_tokens: Annotated[int, Meta(gt=0)] = 4096
    token_parameter: Literal["auto", "max_tokens", "max_completion_tokens"] = "auto"
    response_format: Literal["none", "json_object", "json_schema"] = "none"
