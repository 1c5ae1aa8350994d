"""Gotify's `POST /message`."""

import zlib
from http import HTTPStatus

from protocols.formats.shaping import link, maybe_trial, notification, rated, says_it_failed
from protocols.formats.wire import Fields, Post
from protocols.messages import Message, Severity


def translate(post: Post) -> list[Message]:
    body = _fields(post)
    extras, priority = body["extras"]["client::notification"], body.text("priority").strip()
    url = link(extras["click"].text("url"), body["extras"]["android::action"]["onReceive"].text("intentUrl"))
    text = "\n".join(filter(None, [_unfenced(body.text("message")), link(extras.text("bigImageUrl"))]))
    message = notification(text, body.text("title"), url, _severity(body.number("priority")), {"priority": priority})
    if body.number("priority") is None:
        message = rated(message, priority)
    # Some programs give all that they send one low priority, which in Gotify still shows on the phone at once.
    elif message.severity is Severity.LOW and says_it_failed(message):
        message = rated(message, "normal")
    return [maybe_trial(message, post.nonce)]


def answer(post: Post, messages: list[Message], flows: list[str]) -> object:
    return {
        "id": zlib.crc32(flows[0].encode()) >> 1,  # Clients read it as a signed integer of 32 bits.
        "appid": 1,
        "message": messages[0].text,
        "title": messages[0].title or "",
        "priority": _fields(post).number("priority") or 0,
        "date": post.now,
        "flowId": flows[0],
    }


def refusal(status: int, cause: str) -> object:
    return {"error": HTTPStatus(status).phrase, "errorCode": status, "errorDescription": cause}


def _fields(post: Post) -> Fields:
    return Fields({**post.query.values, **(post.fields().values if post.body else {})})


def _unfenced(text: str) -> str:
    """Proxmox wraps each message in a Markdown code block."""
    whole = text.strip()
    return whole[4:-3].strip() if whole.startswith("```\n") and whole.endswith("```") else text


def _severity(priority: int | None) -> Severity:
    # Many clients send 0 when they were given no priority. Proxmox sends 3 for what it cannot rate, like root's mail.
    if not priority or 3 <= priority < 8:
        return Severity.NORMAL
    return Severity.LOW if priority < 3 else Severity.HIGH if priority < 10 else Severity.CRITICAL
