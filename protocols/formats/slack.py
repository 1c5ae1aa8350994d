"""Slack's incoming webhook: its text, blocks and attachments, as plain lines."""

import re
from collections.abc import Iterator
from colorsys import rgb_to_hsv

from msgspec.structs import replace

from protocols.formats.emoji_codes import emoji_named, with_emoji
from protocols.formats.shaping import link, maybe_trial, notification, within_limit
from protocols.formats.wire import Fields, Post
from protocols.label_limits import kept_annotations
from protocols.messages import Message

_MARKUP = re.compile(r"<((?:https?://|mailto:|[@#!])[^<>|]*)(?:\|([^<>]*))?>")
_CODE = re.compile(r"(```.*?```|`[^`\n]*`)", re.DOTALL)
_BOLD = re.compile(r"(?<![^\s(])\*([^*\s](?:[^*\n]{0,200}[^*\s])?)\*(?![^\s:,.!?)])")
_COLOURS = {"danger": "🟥", "red": "🟥", "warning": "🟨", "yellow": "🟨", "orange": "🟨", "good": "🟩", "green": "🟩"}
_HUES = ((20, "🟥"), (70, "🟨"), (170, "🟩"), (320, "🟦"), (360, "🟥"))


def translate(post: Post) -> list[Message]:
    body = post.fields(json_in="payload")
    attachments = body.each("attachments")
    url = link(*(attachment.text("title_link") for attachment in attachments))
    said = [body.text("text"), *_blocks(body), *(line for each in attachments for line in _attachment(each, url))]
    lines = [line for line in said if line.strip()]
    # With blocks, `text` is a stand-in for them, and often says the same.
    if lines and lines[0] in lines[1:]:
        del lines[0]
    text = _plain(within_limit("\n".join(lines)))
    if text and (icon := emoji_named(body.text("icon_emoji")[:60].strip(":"))):
        text = f"{icon} {text}"
    labels = {name: body.text(name) for name in ("channel", "username")}
    labels["color"] = ",".join(dict.fromkeys(filter(None, (each.text("color") for each in attachments))))
    unshown = kept_annotations({name: body.text(name) for name in ("icon_url", "icon_emoji")}, "")
    return [maybe_trial(replace(notification(text, url=url, labels=labels), stored_annotations=unshown), post.nonce)]


def _attachment(attachment: Fields, shown_url: str | None) -> list[str]:
    url = link(attachment.text("title_link"))
    lines = [
        attachment.text("pretext"),
        _linked(attachment.text("title"), None if url == shown_url else url),
        attachment.text("text"),
        *(": ".join(filter(None, [field.text("title"), field.text("value")])) for field in attachment.each("fields")),
        *_blocks(attachment),
    ]
    buttons = map(_element, attachment.each("actions"))
    first, *rest = list(filter(None, lines)) or [attachment.text("fallback")]
    author = _linked(attachment.text("author_name"), link(attachment.text("author_link")))
    extras = [author, link(attachment.text("image_url")) or "", *buttons, attachment.text("footer")]
    return [f"{_colour(attachment.text('color'))} {first}".strip(), *rest, *extras]


def _colour(written: str) -> str:
    """For many senders, the bar beside an attachment is all that tells a failure from a recovery."""
    if not (digits := re.fullmatch(r"#?([0-9a-fA-F]{6}|[0-9a-fA-F]{3})", written)):
        return _COLOURS.get(written.lower(), "")
    rgb = bytes.fromhex(digits[1] if len(digits[1]) == 6 else "".join(2 * digit for digit in digits[1]))
    hue, saturation, _ = rgb_to_hsv(*rgb)
    return next(square for limit, square in _HUES if hue * 360 <= limit) if saturation > 0.25 else ""


def _blocks(holder: Fields) -> Iterator[str]:
    for block in holder.each("blocks"):
        yield block["text"].text("text") or block.text("text")
        if block.text("type") == "image":
            yield _linked(block["title"].text("text") or block.text("alt_text"), link(block.text("image_url")))
        rows = block.values.get("rows")
        for row in rows if isinstance(rows, list) else ():
            yield " | ".join(map(_element, Fields({"cells": row}).each("cells")))
        yield from map(_element, [*block.each("fields"), *block.each("elements"), block["accessory"]])


def _element(element: Fields) -> str:
    if children := element.each("elements"):
        return ("\n" if element.text("type") == "rich_text_list" else "").join(map(_element, children))
    if element.text("type") == "emoji":
        return f":{element.text('name')}:"
    if mention := element.text("user_id", "channel_id", "usergroup_id", "range", "fallback"):
        return mention
    if "text" not in element or element.text("text") or "url" in element:
        return _linked(element.text("text") or element["text"].text("text"), link(element.text("url")))
    return ""  # A button that calls its app back, which a webhook cannot do.


def _linked(label: str, url: str | None) -> str:
    return f"{label} ({url})" if label and url and label != url else label or url or ""


def _plain(mrkdwn: str) -> str:
    def spelt_out(match: re.Match[str]) -> str:
        target, label = match[1], match[2] or ""
        return label or target.removeprefix("!") if target[0] in "@#!" else _linked(label, target)

    # Splitting leaves code at the odd places, where nothing is an emoji or bold.
    parts = _CODE.split(mrkdwn)
    parts[::2] = [with_emoji(_BOLD.sub(r"\1", part)) for part in parts[::2]]
    parts[1::2] = [part[3:-3] if part.startswith("```") else part for part in parts[1::2]]
    return _MARKUP.sub(spelt_out, "".join(parts)).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
