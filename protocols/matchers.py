"""Alertmanager's label matchers, such as `env!="prod", job=~"db.*"`: reading, printing and matching them.

All matchers in a list must hold, a missing label is the empty string, and a regex must match the whole value.
Regexes run on RE2, which has Go's dialect and takes time linear in the text.

Alertmanager has two parsers. The classic one takes only plain names, but almost any value. The UTF-8 one takes any
name, and Go's escapes. Where both succeed the classic one wins, so it is tried first.
"""

import re
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from typing import Any, Literal, Never, Self, cast

from protocols.record import Record, Report
from protocols.text import clip, printable

MAX_MATCHERS = 64
MAX_LENGTH = 8192
"""Of a list of matchers, in characters."""
MAX_REGEX_SIZE = 10_000
"""In RE2's instructions. The time to match is at most proportional to this times the length of the value."""
MAX_SEARCHED = 16_384
"""A regex sees a longer value without its middle."""
MAX_REGEX_ON_WORDS = 600
"""Of a list's regexes on `text` and `title`, whose values are far longer than any label's."""

Operator = Literal["=", "!=", "=~", "!~"]
type Labels = Mapping[str, str]
type Matchers = tuple[Matcher, ...]

_PLAIN_NAME = r"[a-zA-Z_:][a-zA-Z0-9_:]*"
_OPERATOR = r"=~|!~|!=|="
_CLASSIC_SPACE = " \t\n\f\r"
_CLASSIC_PART = r'(?s)(?:\\[^,]|\\|"(?:\\.|[^"\\])*+"?|[^,"\\])*+'
_CLASSIC_MATCHER = rf"(?s)({_PLAIN_NAME})[{_CLASSIC_SPACE}]*({_OPERATOR})[{_CLASSIC_SPACE}]*(.*)"
_CLASSIC_VALUE = r'(?s)"((?:\\.|[^"\\])*+)"|((?:\\.|[^"\\])*+\\?)'
_WORD = r""""(?:\\.|[^"\\\n])*+"|[^\s{}!=~,\\"'`]+"""
_GO_ESCAPE = rb"\\(?:x([0-9a-fA-F]{2})|([0-3][0-7]{2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|(.))"
_GO_LETTERS = dict(zip(b'abfnrtv\\"', b'\a\b\f\n\r\t\v\\"', strict=True))


class BadMatcher(ValueError):
    pass


class Matcher(Record, frozen=True):
    """The form that is stored in events. Build one from outside input with `checked`."""

    name: str
    operator: Operator
    value: str

    @property
    def is_regex(self) -> bool:
        return self.operator[-1] == "~"

    @property
    def is_negative(self) -> bool:
        return self.operator[0] == "!"

    @property
    def alternatives(self) -> list[str]:
        """The values that it spells out, such as both of `x|y`."""
        return re.split(r"[|()^$]|\?:", self.value.replace("\\", "")) if self.is_regex else [self.value]

    def matches(self, value: str) -> bool:
        found = regex(self.value).fullmatch(searched(value)) is not None if self.is_regex else value == self.value
        return found != self.is_negative

    def __str__(self) -> str:
        name = self.name if re.fullmatch(_PLAIN_NAME, self.name) else _quoted(self.name)
        return f"{name}{self.operator}{_quoted(self.value)}"


class ApiMatcher(Report, frozen=True):
    """A matcher in the JSON of Alertmanager's API."""

    name: str
    value: str
    is_regex: bool
    is_equal: bool = True

    @classmethod
    def of(cls, matcher: Matcher) -> Self:
        return cls(matcher.name, matcher.value, matcher.is_regex, not matcher.is_negative)

    @property
    def unchecked(self) -> Matcher:
        operators: tuple[tuple[Operator, Operator], ...] = (("!=", "="), ("!~", "=~"))
        return Matcher(self.name, operators[self.is_regex][self.is_equal], self.value)


def from_api(posted: Iterable[ApiMatcher]) -> Matchers:
    return checked(each.unchecked for each in posted)


def matches(matchers: Matchers, labels: Labels) -> bool:
    return all(matcher.matches(labels.get(matcher.name, "")) for matcher in matchers)


def names_value(matchers: Matchers, name: str, value: str) -> bool:
    """Whether they spell out this value, as `a="x"` and `a=~"x|y"` do, and `a=~".*"` does not."""
    return any(
        value in each.alternatives
        for each in matchers
        if each.name == name and not each.is_negative and each.matches(value)
    )


def one_of(name: str, values: Iterable[str]) -> Matcher:
    if len(values := sorted(values)) == 1:
        return Matcher(name, "=", values[0])
    return Matcher(name, "=~", "|".join(re.sub(r"[][\\.+*?()|{}^$]", r"\\\g<0>", value) for value in values))


def format_matchers(matchers: Iterable[Matcher]) -> str:
    return ", ".join(map(str, matchers)) or "{}"


def parse_matchers(text: str) -> Matchers:
    """Raises BadMatcher, which says where the mistake is."""
    if len(text) > MAX_LENGTH:
        raise BadMatcher(f"the matchers are over the limit of {MAX_LENGTH:,} characters")
    if (classic := _parse_classic(text)) is None:
        return checked(_parse_utf8(text))
    try:
        return checked(classic)
    except BadMatcher as error:
        # A regex may be bad only as the classic parser unescapes it.
        try:
            return checked(_parse_utf8(text))
        except BadMatcher:
            raise error from None


def checked(matchers: Iterable[Matcher]) -> Matchers:
    """Raises BadMatcher unless they are within the limits and each regex compiles."""
    found = tuple(matchers)
    if len(found) > MAX_MATCHERS:
        raise BadMatcher(f"there are over the limit of {MAX_MATCHERS} matchers")
    if len(text := "".join(matcher.name + matcher.value for matcher in found)) > MAX_LENGTH:
        raise BadMatcher(f"the matchers are over the limit of {MAX_LENGTH:,} characters")
    if text.encode(errors="replace").decode() != text:
        raise BadMatcher("the matchers are not UTF-8 text")
    for matcher in found:
        if not matcher.name:
            raise BadMatcher("a matcher needs a label's name")
        try:
            if matcher.is_regex:
                regex(matcher.value)
        except BadMatcher as error:
            raise BadMatcher(printable(f"bad regex in {clip(str(matcher), 80)}: {error}")) from None
    if size_on_words(found) > MAX_REGEX_ON_WORDS:
        raise BadMatcher(
            f"the regexes on `text` and `title` are over the limit of {MAX_REGEX_ON_WORDS} instructions; "
            "write fewer alternatives, or `.*` in place of a count like `.{50}`"
        )
    return found


def size_on_words(matchers: Iterable[Matcher]) -> int:
    return sum(regex(each.value).programsize for each in matchers if each.is_regex and each.name in ("text", "title"))


@cache
def regex_options(megabytes: int) -> Any:
    import re2  # Most commands match nothing, and should not pay for the import.

    options = re2.Options()
    options.log_errors, options.never_capture, options.max_mem = False, True, megabytes << 20
    return options


@lru_cache(maxsize=8192)
def regex(pattern: str) -> Any:
    import re2

    try:
        compiled = re2.compile(pattern.encode(), regex_options(1))
    except re2.error as error:
        cause = error.args[0]
        raise BadMatcher(clip(cause.decode(errors="replace") if isinstance(cause, bytes) else cause, 120)) from None
    if compiled.programsize > MAX_REGEX_SIZE:
        raise BadMatcher(f"pattern too large: the limit is {MAX_REGEX_SIZE:,} instructions")
    return compiled


def searched(value: str) -> bytes:
    """A value as a regex sees it."""
    if len(value) > MAX_SEARCHED:
        value = value[: MAX_SEARCHED // 2] + value[-MAX_SEARCHED // 2 :]
    return value.encode(errors="replace")


def _quoted(text: str) -> str:
    """With only the escapes that both parsers know."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _parse_classic(text: str) -> list[Matcher] | None:
    text = text.removeprefix("{").removesuffix("}")
    found, at = [], 0
    while text[at:].strip():
        part = cast(re.Match[str], re.compile(_CLASSIC_PART).match(text, at))
        at = part.end() + 1
        matcher = re.fullmatch(_CLASSIC_MATCHER, part[0].strip(_CLASSIC_SPACE if at <= len(text) else None))
        if not matcher or not (value := re.fullmatch(_CLASSIC_VALUE, matcher[3])):
            return None
        unescaped = re.sub(r'\\([n"\\])', lambda escape: escape[1].replace("n", "\n"), value[1] or value[2] or "")
        found.append(Matcher(matcher[1], cast(Operator, matcher[2]), unescaped))
    return found


def _parse_utf8(text: str) -> list[Matcher]:
    scanner, found = _Scanner(text), []
    end = r"\}" if scanner.take(r"\{") is not None else r"\Z"
    while scanner.take(end) is None:
        name = scanner.word("a label's name")
        operator = scanner.take(_OPERATOR) or scanner.fail("expected =, !=, =~ or !~")
        found.append(Matcher(name, cast(Operator, operator), scanner.word("a value")))
        if scanner.take(f",|(?={end})") is None:
            scanner.fail("expected a comma" if end == r"\Z" else "expected a comma or }")
    if scanner.take(r"\Z") is None:
        scanner.fail("expected nothing after }")
    return found


class _Scanner:
    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0

    def take(self, pattern: str) -> str | None:
        self._at = len(self._text) - len(self._text[self._at :].lstrip())
        if found := re.compile(pattern).match(self._text, self._at):
            self._at = found.end()
        return found[0] if found else None

    def word(self, what: str) -> str:
        if (word := self.take(_WORD)) is None:
            hints = {'"': "this quote is never closed", "'": f"put {what} in double quotes"}
            return self.fail(hints.get(self._text[self._at : self._at + 1], f"expected {what}"))
        try:
            return re.sub(_GO_ESCAPE, _unescape, word[1:-1].encode()).decode() if word[0] == '"' else word
        except KeyError, ValueError, OverflowError:
            self._at -= len(word)
            return self.fail("bad escape in these quotes; write a backslash as \\\\")

    def fail(self, complaint: str) -> Never:
        before, after = self._text[max(0, self._at - 40) : self._at], clip(self._text[self._at :], 40)
        place = printable(f"{before}<HERE>{after}").replace("\n", " ")
        raise BadMatcher(f"{complaint}, at character {self._at + 1}: {place}")


def _unescape(escape: re.Match[bytes]) -> bytes:
    hexadecimal, octal, short, long, letter = escape.groups()
    if short or long:
        return chr(int(short or long, 16)).encode()
    return bytes([int(hexadecimal, 16) if hexadecimal else int(octal, 8) if octal else _GO_LETTERS[letter[0]]])
