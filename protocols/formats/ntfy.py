"""Publishing to ntfy: text to a topic's path, or JSON to the base URL."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from email.errors import HeaderParseError
from email.header import decode_header, make_header

from msgspec.structs import replace

from protocols.formats.shaping import file_not_kept, link, maybe_trial, notification
from protocols.formats.wire import Fields, Post
from protocols.intake import BadInput
from protocols.messages import Message, Severity
from protocols.record import moment

TOPIC = "[-_A-Za-z0-9]{1,64}"
_ALIASES = {
    "message": ("m",),
    "title": ("t",),
    "priority": ("prio", "p"),
    "delay": ("at", "in"),
    "actions": ("action",),
    "attach": ("a",),
    "filename": ("file", "f"),
}
_PRIORITIES = {
    Severity.LOW: ("2", "1", "low", "min"),
    Severity.NORMAL: ("3", "default"),
    Severity.HIGH: ("4", "high"),
    Severity.CRITICAL: ("5", "max", "urgent"),
}
_HTTP_PRIORITY = re.compile(r"u=\d(, *i)?")  # Browsers and proxies add a `Priority` header of their own.
_VIEW_ACTION = re.compile(r"(?:^|;) *(?:action=)?view *,[^;]*?(https?://[^\s,;\"']+)")
_DURATION = re.compile(r"(\d{1,5}) *(s|m|h|d)(?:ec(?:ond)?|in(?:ute)?|our|r|ay)?s? *")
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_LONGEST_DELAY = timedelta(days=366)


def translate(post: Post) -> list[Message]:
    # Apprise sends a file to the path of its topic, which is the base URL if that topic is called `ntfy`.
    as_json = "topic" not in post.path and "filename" not in post.query
    body = post.json() if as_json else Fields(None)

    def option(name: str) -> str:
        return body.text(name) or _parameter(post, name)

    text = body.text("message") or _parameter(post, "message").replace("\\n", "\n")
    if post.body and not as_json:
        text = _with_upload(text, post.body, option("filename"))
    text = "\n".join(filter(None, [text, link(option("attach"))]))
    topic = post.path.text("topic") or body.text("topic") or "ntfy"
    if not re.fullmatch(TOPIC, topic):
        raise BadInput("`topic` must be 1 to 64 letters, digits, dashes or underscores")
    views = [action.text("url") for action in body.each("actions") if action.text("action") == "view"]
    url = link(option("click"), *views, *_VIEW_ACTION.findall(_parameter(post, "actions")))
    priority = option("priority").strip().lower()
    severity = next((level for level, words in _PRIORITIES.items() if priority in words), Severity.NORMAL)
    message = notification(text or "triggered", option("title") or topic, url, severity)
    due = _due(option("delay"), post.now)
    return [maybe_trial(replace(message, topic=topic, labels={"topic": topic}, not_before=due), post.nonce)]


def answer(post: Post, messages: list[Message], flows: list[str]) -> object:
    (message,) = messages
    return {
        "id": flows[0],
        "time": int((message.not_before or post.now).timestamp()),
        "event": "message",
        "topic": (message.topic or "").partition("/")[0],
        "title": message.title,
        "message": message.text,
        "priority": int(_PRIORITIES[message.severity][0]),
    }


def refusal(status: int, cause: str) -> object:
    return {"code": status * 100 + 1, "http": status, "error": cause}


def _parameter(post: Post, name: str) -> str:
    names = (f"x-{name}", name, *_ALIASES.get(name, ()))
    headers = (post.headers.text(each) for each in names)
    header = next((value for value in headers if value and not _HTTP_PRIORITY.fullmatch(value)), "")
    return _decoded(header) or post.query.text(*names)


def _decoded(header: str) -> str:
    """RFC 2047, which is how a client that can send only ASCII sends the rest."""
    with suppress(HeaderParseError, LookupError, ValueError):
        return str(make_header(decode_header(header))).encode().decode()
    return header


def _with_upload(text: str, upload: bytes, filename: str) -> str:
    # ntfy would keep what is not UTF-8 as a file. Here it would be gone, and it may be a log cut in mid-character.
    if not filename and b"\0" not in upload:
        return upload.decode(errors="replace").strip() or text
    return f"{text}\n{file_not_kept(filename)}".strip()


def _due(delay: str, now: datetime) -> datetime | None:
    if not (delay := delay.strip().lower()):
        return None
    if re.fullmatch(r"[0-9]{10}", delay):
        due = moment(int(delay))
    elif len(delay) <= 40 and not _DURATION.sub("", delay):
        due = now + timedelta(seconds=sum(int(count) * _UNIT_SECONDS[unit] for count, unit in _DURATION.findall(delay)))
    else:
        raise BadInput("`delay` must be a duration, such as 30m or 2 days, or a Unix time")
    if due > now + _LONGEST_DELAY:
        raise BadInput(f"`delay` is over the limit of {_LONGEST_DELAY.days} days")
    return due
