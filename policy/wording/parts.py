"""Cuts a page to a platform's limit with nothing lost."""

from collections.abc import Sequence

from msgspec.structs import replace

from protocols.deliveries import Page, Part, Posted
from protocols.text import utf16_length

MAX_TEXT_PARTS = 4
SLACK = 100
"""Kept free in each part, for the repeat mark and for an edit that makes it a little longer."""
_PREVIEW = 1000


def whole_text(page: Page, footer: str = "") -> str:
    return "\n".join(filter(None, (page.heading, page.body, footer)))


def lay_out(page: Page, footer: str, limit: int) -> list[Part]:
    chunks = split(whole_text(page, footer), limit - SLACK)
    if len(chunks) > MAX_TEXT_PARTS:
        return [*_with_heading(page, [_preview(page, footer, limit)]), _file(page, whole=True)]
    return _with_heading(page, chunks) + ([_file(page)] if page.attachment else [])


def lay_out_as_one(page: Page, footer: str) -> Part:
    return Part("\n".join(filter(None, (whole_text(page), page.attachment, footer))), bold=len(page.heading))


def lay_out_briefly(page: Page) -> Part:
    """For a short form: one part, with no file."""
    return Part(whole_text(page), bold=len(page.heading), buttons=page.buttons)


def lay_out_as_file(page: Page, why: str) -> list[Part]:
    """For a page that the platform refused as text. It does not look inside a file."""
    return [
        Part(f"This message is attached as a file, because it was refused as text ({why}).", buttons=page.buttons),
        _file(page, whole=True),
    ]


def lay_out_again(page: Page, footer: str, limit: int, posted: Sequence[Posted]) -> list[Part]:
    """One part for each that was posted, since a new message would notify."""
    texts = sum(not each.file for each in posted)
    has_file = texts < len(posted)
    chunks = split(whole_text(page, footer), limit)
    overflows = len(chunks) > texts
    if overflows and has_file:
        chunks = [_preview(page, footer, limit)]
    elif overflows:
        chunks = chunks[:texts]
        chunks[-1] = split(chunks[-1], limit - SLACK)[0] + "\n… (`hushgate trace` has the rest)"
    chunks += ["…"] * (texts - len(chunks))
    text_parts, file = iter(_with_heading(page, chunks)), _file(page, whole=overflows or not page.attachment)
    return [file if each.file else next(text_parts) for each in posted]


def split(text: str, limit: int) -> list[str]:
    """Breaks after a line if it can, else after a word. Platforms refuse blank parts, so none is made."""
    chunks, start = [], 0
    while start < len(text):
        chunk = text[start : start + limit]
        if utf16_length(chunk) > limit:
            # Ignoring errors drops half a surrogate pair at the cut.
            chunk = chunk.encode("utf-16-le")[: 2 * limit].decode("utf-16-le", errors="ignore")
        if start + len(chunk) < len(text):
            cuts = (chunk.rfind(gap, len(chunk) // 2) + 1 for gap in "\n ")
            chunk = chunk[: next(filter(None, cuts), len(chunk))]
        start += len(chunk)
        if not chunk.isspace():
            chunks.append(chunk)
    return chunks


def _with_heading(page: Page, chunks: list[str]) -> list[Part]:
    """And with the buttons under the last."""
    parts = [Part(chunks[0], bold=min(len(page.heading), len(chunks[0]))), *map(Part, chunks[1:])]
    return [*parts[:-1], replace(parts[-1], buttons=page.buttons)]


def _preview(page: Page, footer: str, limit: int) -> str:
    start = split(whole_text(page)[: len(page.heading) + _PREVIEW], limit - 2 * SLACK)[0]
    return "\n".join(filter(None, (start.rstrip(), "… (the whole text is attached)", footer)))


def _file(page: Page, *, whole: bool = False) -> Part:
    blocks = (whole_text(page) if whole else page.heading, page.attachment)
    return Part("\n\n".join(filter(None, blocks)), file=True)
