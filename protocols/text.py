"""Small pieces of wording, shared by messages and the command line."""

import re
from datetime import datetime, timedelta

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """A terminal obeys control characters, and other people's text must stay text."""
    return _CONTROLS.sub("\N{REPLACEMENT CHARACTER}", text.replace("\r\n", "\n"))


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def one_line(text: str, length: int) -> str:
    """For a name or a label. A direction override in it would reverse the gateway's own words on its line."""
    return clip(printable(" ".join(text[: 4 * length].split())), length)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def span(duration: timedelta) -> str:
    seconds = round(duration.total_seconds())
    if seconds < 60:
        return f"{seconds} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    if hours >= 48:
        return f"{hours // 24} days"
    if hours and minutes:
        return f"{hours} h {minutes} min"
    return f"{hours} h" if hours else f"{minutes} min"


def as_time(at: datetime, now: datetime) -> str:
    """`now` is in the reader's time zone."""
    local = at.astimezone(now.tzinfo)
    day = "" if local.date() == now.date() else f"{local.day} {local:%b}{f' {local.year}' * (local.year != now.year)}, "
    return f"{day}{local:%H:%M}"


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2
