"""Where a model runs and how it is called."""

from typing import Annotated, Literal

from msgspec import Meta

from config.section import Section
from config.values import Secret, Url

MaxTokens = Annotated[int, Meta(gt=0)]
TokenParameter = Literal["auto", "max_tokens", "max_completion_tokens"]
ResponseFormat = Literal["none", "json_object", "json_schema"]


def check_pinned(key: str, model: str) -> None:
    name = model.strip().lower()
    if name.rpartition("/")[2] in ("sonnet", "opus", "haiku") or name.endswith("latest"):
        raise ValueError(f"`{key}` must be a pinned id; {model!r} can change under you")


class Server(Section, frozen=True):
    base_url: Url | None = None
    api_key: Secret | None = None
    max_tokens: MaxTokens = 4096
    token_parameter: TokenParameter = "auto"
    response_format: ResponseFormat = "none"
