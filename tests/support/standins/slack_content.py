"""What Slack accepts as a message, and what the owner would then see."""

import json
import re
from typing import NamedTuple

_REFERENCE = r"<[^<>\s][^<>]*>"
_MARKUP = r"\*\S[^*\n]*\*|\b_\S[^_\n]*_|~\S[^~\n]*~|`[^`]+`|(?m:^(>|&gt;))"
_SHORTCODE = r":[a-z0-9_+-]+:"
_INERT = ("text", "link")


class Refusal(Exception):
    """Carries an error code, and for a rate limit the seconds to wait."""


class Shown(NamedTuple):
    text: str
    buttons: dict[str, dict]
    inert: bool
    links: list[str]
    """What can be tapped. Slack links nothing in plain text."""


def require(condition, code):
    if not condition:
        raise Refusal(code)


def escape(text):
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def unescape(text):
    return re.sub("&(amp|lt|gt);", lambda match: {"amp": "&", "lt": "<", "gt": ">"}[match[1]], text)


def show(form, previews):
    """`previews` is whether links in this message unfurl."""
    fallback, blocks = form.get("text") or "", form.get("blocks") or []
    require(fallback or blocks, "no_text")
    # Only an edit is known to be refused here; a post is cut or split, which would be as bad.
    require(len(fallback.encode()) <= 4000, "msg_too_long")
    require(len(blocks) <= 50, "invalid_blocks")
    ids = [block["block_id"] for block in blocks if "block_id" in block]
    require(len(set(ids)) == len(ids) and all(len(each) <= 255 for each in ids), "invalid_blocks")
    text, buttons, objects, elements_shown = "", {}, [], []
    for block in blocks:
        require(block.get("type") in ("header", "section", "rich_text", "actions"), "invalid_blocks")
        if block["type"] == "rich_text":
            require(block.get("elements") and all(each.get("elements") for each in block["elements"]), "invalid_blocks")
            for each in _inline(block):
                require(
                    each.get("url" if each["type"] == "link" else "text", each["type"] not in _INERT), "invalid_blocks"
                )
            elements_shown += _inline(block)
            text += rich_text(block)
            continue
        if block["type"] == "actions":
            elements = block.get("elements", [])
            require(1 <= len(elements) <= 25, "invalid_blocks")
            require(len({each["action_id"] for each in elements}) == len(elements), "invalid_blocks")
            for button in elements:
                require(len(button["action_id"]) <= 255 and len(button.get("value", "")) <= 2000, "invalid_blocks")
                buttons[_read(button["text"], 75, "plain_text")] = button
                objects.append(button["text"])
            continue
        objects.append(block["text"])
        if block["type"] == "header":
            text += _read(block["text"], 150, "plain_text")
            text += "\n" if any(each["type"] in ("section", "rich_text") for each in blocks) else ""
        else:
            text += _read(block["text"], 3000, "plain_text", "mrkdwn")
    size = sum(len(each["text"]) for each in objects) + len(json.dumps(elements_shown, ensure_ascii=False))
    require(size <= 11_000, "msg_blocks_too_long")

    finds_names = form.get("link_names") or form.get("parse") == "full"
    live = [
        re.search(_REFERENCE, fallback),
        finds_names and re.search(r"[@#]\w", fallback),
        not blocks and form.get("mrkdwn", True) and re.search(f"{_MARKUP}|{_SHORTCODE}", fallback),
        previews and re.search(r"https?://", fallback + text),
        *map(_is_live, objects),
        *(each["type"] not in _INERT or (each["type"] == "link" and "text" in each) for each in elements_shown),
    ]
    links = [each["url"] for each in elements_shown if each["type"] == "link"]
    return Shown(text if blocks else unescape(fallback), buttons, not any(live), links)


def rich_text(block):
    """As it is given: Slack unescapes nothing there."""
    return "".join(each.get("text") or each.get("url", "") for each in _inline(block))


def _inline(block):
    sections = block["elements"] if block.get("type") == "rich_text" else []
    return [element for section in sections for element in section["elements"]]


def _read(text_object, limit, *types):
    require(text_object.get("type") in types and 1 <= len(text_object.get("text", "")) <= limit, "invalid_blocks")
    return unescape(text_object["text"])


def _is_live(text_object):
    text = text_object["text"]
    if text_object["type"] == "plain_text":
        return text_object.get("emoji", True) and re.search(_SHORTCODE, text)
    names = not text_object.get("verbatim") and re.search(r"[@#]\w", text)
    return names or re.search(f"{_REFERENCE}|{_MARKUP}|{_SHORTCODE}", text)
