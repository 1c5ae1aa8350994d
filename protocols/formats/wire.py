"""A request as plain data, and a forgiving way to read it.

Most senders never retry a refusal, so a field that is missing or of the wrong type reads as empty.
"""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from protocols.encoding import decode_text
from protocols.files import File
from protocols.intake import MAX_DEPTH, BadInput, TooLarge, count_values, deeper_than, plausible

MAX_FORM_FIELDS = 100
MAX_FORM_BYTES = 2 * 1024 * 1024  # Undoing percent escapes takes about 80 times their size in memory.
TAIL_BYTES = 64 * 1024
_OPENS_JSON = re.compile(r"\s*[{\[]")
_BOUNDARY = re.compile(r'multipart/form-data.*?boundary="?([^";]+)', re.IGNORECASE)
_PART_NAME = re.compile(rb'; *name="?([^";\r]*)')


class Fields:
    """A JSON object, or a form."""

    def __init__(self, value: object) -> None:
        self.values: Mapping[str, Any] = value if isinstance(value, Mapping) else {}

    def __bool__(self) -> bool:
        return bool(self.values)

    def __contains__(self, name: str) -> bool:
        return name in self.values

    def __getitem__(self, name: str) -> Fields:
        return Fields(self.values.get(name))

    def each(self, name: str) -> list[Fields]:
        items = self.values.get(name)
        return [Fields(item) for item in items] if isinstance(items, list) else []

    def items(self, name: str) -> list[str]:
        """A list of words, or one word."""
        items = self.values.get(name)
        return list(filter(None, map(_as_text, items if isinstance(items, list) else [items])))

    def text(self, *names: str) -> str:
        """The first of these fields that says anything."""
        for name in names:
            if (text := _as_text(self.values.get(name))) and not text.isspace():
                return text
        return ""

    def texts(self) -> dict[str, str]:
        return {_as_text(name): _as_text(value) for name, value in self.values.items()}

    def lines(self) -> Iterator[str]:
        """Every value under its path, as in `disk.used: 91`."""
        pending: list[tuple[str, Any]] = [("", self.values)]
        while pending:
            path, value = pending.pop()
            if isinstance(value, Mapping | list):
                children = list(value.items() if isinstance(value, Mapping) else enumerate(value))
                pending += [(f"{path}.{name}"[:200], child) for name, child in reversed(children[:MAX_FORM_FIELDS])]
            elif text := _as_text(value):
                yield _as_text(f"{path[1:]}: {text}")

    def number(self, name: str) -> int | None:
        whole = re.fullmatch(r"(-?\d{1,18})(\.\d*)?", self.text(name).strip())
        return int(whole[1]) if whole else None

    def time(self, name: str) -> datetime | None:
        """One with no zone is in UTC."""
        with suppress(ValueError):
            time = datetime.fromisoformat(self.text(name))
            return plausible(time if time.tzinfo else time.replace(tzinfo=UTC))
        return None


class Attached(NamedTuple):
    file: File
    tail: bytes
    """Its last `TAIL_BYTES`."""


class Post(NamedTuple):
    body: bytes
    """Without its files."""
    headers: Fields
    """By lower-case name."""
    query: Fields
    path: Fields
    """The variable parts of the route."""
    now: datetime
    nonce: str
    """Unlike that of any other request."""
    zone: tzinfo = UTC
    """The owner's."""
    files: tuple[Attached, ...] = ()

    def text(self) -> str:
        return decode_text(self.body, self.headers.text("content-type"))

    def fields(self, json_in: str | None = None) -> Fields:
        """The body. If it is a form, `json_in` names the field that holds the JSON."""
        # By its look and not its Content-Type, which `curl -d` gives as a form's whatever it sends.
        if _OPENS_JSON.match(text := self.text()):
            return read_json(text)
        form = Fields(_read_form(self.body, self.headers.text("content-type")))
        if json_in is None:
            return form
        if json_in not in form:
            raise BadInput(f"send a JSON object, or a form with one in `{json_in}`")
        return read_json(form.text(json_in))

    def json(self) -> Fields:
        return read_json(self.text())


def read_json(text: str) -> Fields:
    count_values(text.encode(errors="replace"))
    too_deep = BadInput(f"nested deeper than the limit of {MAX_DEPTH} levels")
    try:
        # Not msgspec, which refuses what scripts do send: a raw newline in a string, NaN, or half of an emoji.
        value = json.loads(text, strict=False)
    except ValueError as error:
        raise BadInput(f"not valid JSON: {error}") from None
    except RecursionError:
        raise too_deep from None
    if not isinstance(value, dict):
        raise BadInput("expected a JSON object")
    if deeper_than(value, MAX_DEPTH):
        raise too_deep
    return Fields(value)


def _read_form(body: bytes, content_type: str) -> dict[str, str]:
    boundary = _BOUNDARY.match(content_type)
    separator = b"\r\n--" + boundary[1].encode() if boundary else b"&"
    if body.count(separator) > MAX_FORM_FIELDS:
        raise BadInput(f"the form is over the limit of {MAX_FORM_FIELDS} fields")
    if len(body) > MAX_FORM_BYTES:
        raise TooLarge(f"the form is over the limit of {MAX_FORM_BYTES >> 20} MiB; send JSON")
    if not boundary:
        # Read as Latin-1 and encoded again, each value is back to the bytes that its escapes stand for.
        pairs = parse_qsl(decode_text(body).encode().decode("latin-1"), encoding="latin-1")
        return {name: decode_text(value.encode("latin-1"), content_type) for name, value in pairs}
    parts = (part.partition(b"\r\n\r\n") for part in body.split(separator))
    return {
        name[1].decode(errors="replace"): decode_text(content)
        for head, _, content in parts
        if (name := _PART_NAME.search(head))
    }


def _as_text(value: object) -> str:
    if isinstance(value, str):
        # Half of a character can be neither stored nor sent.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))  # Some encoders write the priority 5 as 5.0.
    return str(value) if isinstance(value, int | float) else ""
