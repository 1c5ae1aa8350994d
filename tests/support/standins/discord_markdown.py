"""Reads Markdown much as Discord's client does: left to right, by the first rule that fits.

Discord does not publish its grammar, so where reports of it differ, this takes the text for markup.
"""

import re
from typing import NamedTuple

_ESCAPE = re.compile(r"\\([^0-9A-Za-z\s])")
_LINK = re.compile(r"<([^: >]+:/[^ >]+)>|((?:https?|steam|discord)://[^\s<]+[^<.,:;\"')\]\s])")
_BOLD = re.compile(r"\*\*((?:\\.|[^\\])+?)\*\*(?!\*)", re.DOTALL)
_INLINE = re.compile(
    "|".join(
        [
            r"\*(?=\S)(?:\\.|[^\\])+?\*",
            r"_(?:\\.|[^\\])+?_(?![0-9A-Za-z])",
            r"~~.+?~~",
            r"\|\|.+?\|\|",
            r"`.+?`",
            r"\[.*?\]\(.+?\)",
            r"<(?:@[!&]?|#|t:|id:|/|a?:)[^>]+>",
            r"@everyone|@here",
            r":(?:[a-z][a-z0-9_]*|100|1234|[+-]1):",
            r"discord\.gg/\w",
        ]
    ),
    re.DOTALL,
)
_LINE_START = re.compile(r" *(?:#{1,3}\s|-# |>>> |> |[*-] |\d+\. )")


class Rendered(NamedTuple):
    text: str
    bold: str
    """What the message opens with in bold."""
    markup: list[str]
    """Anything else that is not shown as it was written. It stays in `text`."""
    links: list[str]


def render(content):
    opening = _BOLD.match(content)
    heading, markup, links = _scan(opening[1] if opening else "", line_start=True)
    rest, more_markup, more_links = _scan(content[opening.end() if opening else 0 :], line_start=not opening)
    return Rendered(heading + rest, heading, markup + more_markup, links + more_links)


def _scan(source, line_start):
    shown, markup, links, at = [], [], [], 0
    while at < len(source):
        if match := _ESCAPE.match(source, at):
            piece = match[1]
        elif match := _LINK.match(source, at):
            piece = match[1] or match[2]
            (links if piece.startswith("http") else markup).append(piece)
        elif match := (line_start and _LINE_START.match(source, at)) or _INLINE.match(source, at):
            piece = match[0]
            markup.append(piece)
        else:
            piece = source[at]
        shown.append(piece)
        at = match.end() if match else at + 1
        line_start = piece == "\n"
    return "".join(shown), markup, links
