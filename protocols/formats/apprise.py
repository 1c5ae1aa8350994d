"""Apprise's `json://` service."""

from base64 import b64decode

from protocols.formats.shaping import maybe_trial, notification, rated, with_file
from protocols.formats.wire import Fields, Post
from protocols.messages import Message, Severity

# `info` is the type of whatever was given none, so here it does not mean low.
_MARKS = {"": "", "info": "", "success": "✅ ", "warning": "⚠️ ", "failure": ""}
_MAX_FILES = 20


def translate(post: Post) -> list[Message]:
    body = post.fields()
    title, text, kind = body.text("title"), body.text("message", "body"), body.text("type").strip().lower()
    for file in body.each("attachments")[:_MAX_FILES]:
        text = with_file(text, file.text("filename"), _content(file))
    mark = _MARKS.get(kind, "")
    title, text = (mark + title, text) if title else ("", text and mark + text)
    # A URL may add fields of its own, such as `?:host=nas`.
    labels = {
        name: value for name, value in body.texts().items() if name not in ("version", "title", "message", "body")
    }
    message = notification(text, title, severity=Severity.HIGH if kind == "failure" else Severity.NORMAL, labels=labels)
    return [maybe_trial(rated(message, body.text("severity") or (None if kind in _MARKS else kind)), post.nonce)]


def _content(file: Fields) -> bytes:
    try:
        return b64decode(file.text("base64"))
    except ValueError:
        return b""
