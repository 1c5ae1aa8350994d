"""Apprise's `json://` service."""

from protocols.formats.shaping import file_not_kept, maybe_trial, notification
from protocols.formats.wire import Post
from protocols.messages import Message, Severity


def translate(post: Post) -> list[Message]:
    body = post.json()
    files = [file_not_kept(file.text("filename")) for file in body.each("attachments")]
    text = "\n".join(filter(None, [body.text("message", "body"), *files]))
    # `info` is the type of whatever was given none, so here it does not mean low.
    severity = Severity.HIGH if body.text("type") == "failure" else Severity.NORMAL
    return [maybe_trial(notification(text, body.text("title"), severity=severity), post.nonce)]
