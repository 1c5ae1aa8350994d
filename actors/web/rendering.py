"""Templates, and the few words and checks that they need."""

import re
from datetime import datetime, timedelta
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import msgspec

from policy.wording.names import card_title
from protocols.text import clip, one_line, plural, printable, span

if TYPE_CHECKING:
    from jinja2 import Environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(f"{template}.html").render(values)


@cache
def _environment() -> Environment:
    from jinja2 import Environment, PackageLoader, StrictUndefined  # Slow to import.

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    helpers = (clip, one_line, plural, age, link_host, compact, indented, as_time, card_title)
    environment.filters.update({helper.__name__: helper for helper in helpers})
    return environment


def link_host(url: str | None) -> str | None:
    """Where a link leads, or None if it is not a plain web address, and so must not be a link."""
    # A browser drops white space and reads a backslash as a slash, so it might go elsewhere than we say.
    if not url or not re.fullmatch(r"(?i:https?)://[^\s\\\x00-\x1f]+", url, re.ASCII):
        return None
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None


def compact(count: int) -> str:
    for size, unit in ((1_000_000, "M"), (1000, "k")):
        if count >= size:
            return f"{count // size}{unit}" if count >= 10 * size else f"{count * 10 // size / 10:g}{unit}"
    return str(count)


def age(duration: timedelta) -> str:
    """Without seconds, which would change at every refresh."""
    return span(duration) if duration >= timedelta(minutes=1) else "under a minute"


def indented(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=2).decode()


def as_time(at: datetime, now: datetime) -> str:
    """`now` is in the owner's time zone."""
    local = at.astimezone(now.tzinfo)
    day = "" if local.date() == now.date() else f"{local.day} {local:%b}{f' {local.year}' * (local.year != now.year)}, "
    return f"{day}{local:%H:%M}"
