"""Apprise's `json://` service."""

from msgspec.structs import replace

from protocols.files import MAX_FILES, File, file_name
from protocols.formats.shaping import maybe_trial, notification, rated, with_files
from protocols.formats.wire import Attached, Fields, Post
from protocols.messages import Message, Severity

# `info` is the type of whatever was given none, so here it does not mean low.
_MARKS = {"": "", "info": "", "success": "✅ ", "warning": "⚠️ ", "failure": ""}
_MAX_LISTED = 100


def translate(post: Post) -> list[Message]:
    body = post.fields()
    title, text, kind = body.text("title"), body.text("message", "body"), body.text("type").strip().lower()
    files = _named(post, body.each("attachments"))
    text = with_files(text, files)
    mark = _MARKS.get(kind, "")
    title, text = (mark + title, text) if title else ("", text and mark + text)
    # A URL may add fields of its own, such as `?:host=nas`.
    labels = {
        name: value for name, value in body.texts().items() if name not in ("version", "title", "message", "body")
    }
    message = notification(text, title, severity=Severity.HIGH if kind == "failure" else Severity.NORMAL, labels=labels)
    message = replace(message, files=tuple(each.file for each in files))
    return [maybe_trial(rated(message, body.text("severity") or (None if kind in _MARKS else kind)), post.nonce)]


def _named(post: Post, entries: list[Fields]) -> list[Attached]:
    """In JSON a file's name may follow its content, which is on disk by now. `base64` holds its number."""
    files = dict(enumerate(post.files))
    for entry in entries[:_MAX_LISTED]:
        number, name = entry.number("base64"), entry.text("filename")
        if number is not None and 0 <= number < len(post.files):
            file, tail = files[number]
            files[number] = Attached(replace(file, name=file_name(name, file.picture)), tail)
        else:
            why = f"a message may have {MAX_FILES} files" if len(post.files) == MAX_FILES else "it could not be read"
            files[len(files)] = Attached(File(file_name(name), lost=why), b"")
    return list(files.values())
