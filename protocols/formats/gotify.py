"""Gotify's `POST /message`."""

import zlib
from http import HTTPStatus

from protocols.formats.shaping import link, maybe_trial, notification
from protocols.formats.wire import Fields, Post
from protocols.messages import Message, Severity


def translate(post: Post) -> list[Message]:
    body = _fields(post)
    url = link(body["extras"]["client::notification"]["click"].text("url"))
    message = notification(body.text("message"), body.text("title"), url, _severity(body.number("priority")))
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
    return post.fields() if post.body else post.query


def _severity(priority: int | None) -> Severity:
    # Many clients send 0 when they were given no priority.
    if not priority or 4 <= priority < 8:
        return Severity.NORMAL
    return Severity.LOW if priority < 4 else Severity.HIGH if priority < 10 else Severity.CRITICAL
