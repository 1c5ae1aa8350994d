"""Slack's incoming webhook: its text, blocks and attachments, as plain lines."""

import re
from collections.abc import Iterator

from protocols.formats.shaping import link, maybe_trial, notification, within_limit
from protocols.formats.wire import Fields, Post
from protocols.messages import Message

_MARKUP = re.compile(r"<((?:https?://|mailto:|[@#!])[^<>|]*)(?:\|([^<>]*))?>")


def translate(post: Post) -> list[Message]:
    body = post.fields(json_in="payload")
    attachments = body.each("attachments")
    url = link(*(attachment.text("title_link") for attachment in attachments))
    said = [body.text("text"), *_blocks(body), *(line for each in attachments for line in _attachment(each, url))]
    lines = [line for line in said if line.strip()]
    # With blocks, `text` is a stand-in for them, and often says the same.
    if lines and lines[0] in lines[1:]:
        del lines[0]
    return [maybe_trial(notification(_plain(within_limit("\n".join(lines))), url=url), post.nonce)]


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
    return [*(lines if any(lines) else [attachment.text("fallback")]), *buttons, attachment.text("footer")]


def _blocks(holder: Fields) -> Iterator[str]:
    for block in holder.each("blocks"):
        yield block["text"].text("text") or block.text("text")
        yield from map(_element, [*block.each("fields"), *block.each("elements"), block["accessory"]])


def _element(element: Fields) -> str:
    if children := element.each("elements"):
        return ("\n" if element.text("type") == "rich_text_list" else "").join(map(_element, children))
    if "text" not in element or element.text("text") or "url" in element:
        return _linked(element.text("text") or element["text"].text("text"), link(element.text("url")))
    return ""  # A button that calls its app back, which a webhook cannot do.


def _linked(label: str, url: str | None) -> str:
    return f"{label} ({url})" if label and url and label != url else label or url or ""


def _plain(mrkdwn: str) -> str:
    def spelt_out(match: re.Match[str]) -> str:
        target, label = match[1], match[2] or ""
        return label or target.removeprefix("!") if target[0] in "@#!" else _linked(label, target)

    return _MARKUP.sub(spelt_out, mrkdwn).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
