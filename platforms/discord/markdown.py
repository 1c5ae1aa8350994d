"""Discord has no plain-text mode, so whatever it would render is escaped.

Nothing else is, because a phone's notification may show the backslashes.
"""

import re

_LINK = re.compile(r"https?://\w[^\s<>\"\\]*")
# Each alternative ends with the character that needs a backslash.
_MARKUP = re.compile(
    r"""
      [\\*`]
    | (?<![A-Za-z0-9])_ | _(?![A-Za-z0-9])          # Only these can end italics, so snake_case is safe.
    | ~(?=~) | (?<=~)~ | \|(?=\|) | (?<=\|)\|
    | <(?![ ])                                      # Mentions, commands, timestamps and custom emoji.
    | @(?=everyone|here)
    | :(?=//|(?:100|1234|[+-]1):|(?=[\d_+-]*[^\W\d_])[\w+-]+:)  # Other apps' links, and :emoji: but not 09:00:00.
    | (?<=discord)\.(?=gg/|com/invite/)             # An invitation unfolds even with previews off.
    | ^[^\S\n]*(?:[>\#]|-(?=[\s\#])|\d+\.(?=\s))    # Quotes, headings, small print and lists.
    """,
    re.VERBOSE | re.MULTILINE,
)
_ENDS_ITALICS = re.compile(r"_(?![A-Za-z0-9])")


def inert(text: str, bold: int = 0) -> str:
    """Shows as `text`, with its first `bold` characters in bold. At most twice as long, plus four."""
    links = [(match.start(), match.start() + _link_length(match[0])) for match in _LINK.finditer(text)]
    escaped = {match.end() - 1 for match in _MARKUP.finditer(text)}
    if "](" in text:
        escaped.update(index for index, char in enumerate(text) if char == "[")
    # A backslash would break a link, so what one holds must find nothing outside to pair with.
    if any(_ENDS_ITALICS.search(text[start:end]) for start, end in links):
        escaped.update(index for index, char in enumerate(text) if char == "_")
    for start, end in links:
        escaped.difference_update(range(start, end))
        if start < bold and (bold < end or "*" in text[start:end]):
            bold = 0

    pieces = [f"\\{char}" if index in escaped else char for index, char in enumerate(text)]
    for start, end in links:  # The brackets say where it ends, and are not shown.
        pieces[start] = f"<{pieces[start]}"
        pieces[end - 1] += ">"
    heading, rest = "".join(pieces[:bold]), "".join(pieces[bold:])
    return (f"**{heading}**{rest}" if heading.strip() else heading + rest).strip()


def _link_length(link: str) -> int:
    """Without the punctuation of the sentence around it."""
    while link[-1] in ".,:;!?'*`" or any(
        link[-1] == closing and link.count(closing) > link.count(opening) for opening, closing in ("()", "[]")
    ):
        link = link[:-1]
    return len(link)
