"""Templates, and the few words and checks that they need."""

import re
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode, urlsplit

import msgspec

from actors.web.cards import only_this
from protocols.matchers import Matcher
from protocols.messages import Message
from protocols.text import as_time, clip, one_line, plural, printable, span

if TYPE_CHECKING:
    from jinja2 import Environment

_LINE, _MAX_REST, _MAX_FACTS = 50, 20_000, 12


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
    helpers = (clip, one_line, plural, age, link_host, compact, indented, as_time, folded, facts)
    environment.filters.update({helper.__name__: helper for helper in helpers})
    environment.globals.update(only_this=only_this, filtered=filtered)
    return environment


def filtered(label: Matcher) -> str:
    return "?" + urlencode({"match": str(label)})


def folded(text: str, room: int) -> tuple[str, str]:
    """Its start, ending with a line or a word where it can, and the rest."""
    start = "\n".join(text[:room].split("\n")[: room // _LINE])
    if start == text:
        return text, ""
    if len(start) == room:
        start = re.sub(r"\s\S{0,80}\Z", "", start)
    rest = text[len(start) :].lstrip("\n ")
    return start, rest if len(rest) <= _MAX_REST else f"{rest[:_MAX_REST]}… (its trace has all of it)"


def facts(message: Message) -> list[tuple[str, str]]:
    """Its evidence by name, but for what repeats a label."""
    evidence = message.evidence and message.evidence.evidence
    if isinstance(evidence, dict) and list(evidence) == ["evidence"]:
        evidence = evidence["evidence"]
    named = evidence if isinstance(evidence, dict) else {} if evidence is None else {"evidence": evidence}
    found = [(name, value) for name, value in named.items() if value != message.labels.get(name, ...)]
    found[_MAX_FACTS:] = [("and more", dict(found[_MAX_FACTS:]))] * (len(found) > _MAX_FACTS)
    return [(one_line(name, 80), _in_words(value)) for name, value in found]


def _in_words(value: object) -> str:
    if isinstance(value, list) and value and all(isinstance(each, str) for each in value):
        return "\n".join(value)
    return value if isinstance(value, str) else indented(value)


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
