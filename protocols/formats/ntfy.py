"""Publishing to ntfy: text to a topic's path, or JSON to the base URL."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from email.errors import HeaderParseError
from email.header import decode_header, make_header
from itertools import islice

from msgspec.structs import replace

from protocols.formats import alertmanager, github
from protocols.formats.emoji_codes import emoji_named
from protocols.formats.go_template import render
from protocols.formats.shaping import link, maybe_trial, notification, rated, with_files
from protocols.formats.wire import Fields, Post
from protocols.intake import BadInput
from protocols.label_limits import kept_annotations, kept_labels
from protocols.messages import Message, Severity
from protocols.text import clip, one_line
from protocols.times import parse_time

TOPIC = "[-_A-Za-z0-9]{1,64}"
_ALIASES = {
    "message": ("m",),
    "title": ("t",),
    "priority": ("prio", "p"),
    "delay": ("at", "in"),
    "actions": ("action",),
    "attach": ("a",),
    "tags": ("tag", "ta"),
    "template": ("tpl",),
    "sequence-id": ("sid",),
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
_LONGEST_DELAY = timedelta(days=366)
_NO_TEMPLATE = ("", "no", "0", "false")
_MAX_TAGS = 20
_MAX_TEMPLATED_BYTES = 64 * 1024
_MAX_BODY_LINES = 100
# ntfy's ready-made templates word the webhooks that have a translator here.
_NAMED_TEMPLATES = {
    "alertmanager": alertmanager.translate,
    "grafana": alertmanager.translate_grafana,
    "github": github.translate,
}


class _Publication:
    """One request, which may give each option as a JSON field, a header or a query parameter."""

    def __init__(self, post: Post) -> None:
        self._post = post
        self._as_json = _is_json(post)
        self._body = post.json() if self._as_json else Fields(None)
        self.topic = post.path.text("topic") or self._body.text("topic") or "ntfy"
        if not re.fullmatch(TOPIC, self.topic):
            raise BadInput("`topic` must be 1 to 64 letters, digits, dashes or underscores")
        self.template = self.option("template").strip().lower()

    def option(self, name: str) -> str:
        return self._body.text(name.replace("-", "_")) or _parameter(self._post, name)

    def words(self) -> tuple[str, str, str]:
        """Its title, text and priority."""
        title, priority = self.option("title"), self.option("priority")
        text = self._body.text("message") or _parameter(self._post, "message").replace("\\n", "\n")
        if self.template not in _NO_TEMPLATE and not self._as_json:
            title, text, priority = _filled(self._post, title, text, priority)
        elif not self._as_json:
            text = re.sub(r"\r\n?", "\n", self._post.text()).strip() or text
        return title, with_files(text, self._post.files) or "triggered", priority.strip().lower()

    def tags(self) -> list[str]:
        written = ",".join(self._body.items("tags")) or _parameter(self._post, "tags")
        return [tag for each in written.split(",", _MAX_TAGS) if (tag := one_line(each, 100))]

    def links(self) -> list[str]:
        views = [action.text("url") for action in self._body.each("actions") if action.text("action") == "view"]
        candidates = [self.option("click"), *views, *_VIEW_ACTION.findall(_parameter(self._post, "actions"))]
        return list(dict.fromkeys(filter(link, candidates)))[:4]


def _is_json(post: Post) -> bool:
    # Apprise sends a file to the path of its topic, which is the base URL if that topic is called `ntfy`.
    return "topic" not in post.path and "filename" not in post.query


def upload_name(head: Post) -> str | None:
    """For a request whose body is not read yet: None if that cannot be a file, else any name that it is given."""
    templated = _parameter(head, "template").strip().lower() not in _NO_TEMPLATE
    return None if _is_json(head) or templated else _parameter(head, "filename")


def translate(post: Post) -> list[Message]:
    sent = _Publication(post)
    if sent.template in _NAMED_TEMPLATES:
        messages = _NAMED_TEMPLATES[sent.template](post)
        return [replace(each, labels=kept_labels(each.labels | {"topic": sent.topic})) for each in messages]
    title, text, priority = sent.words()
    # As in ntfy's apps, a tag that names an emoji goes in front, and the others go below.
    tags = {tag: emoji_named(tag) for tag in sent.tags()}
    marks = "".join(f"{emoji} " for emoji in tags.values() if emoji)
    others = ", ".join(tag for tag, emoji in tags.items() if not emoji)
    url, *more_links = sent.links() or [""]
    opening = "" if title else marks + f"{sent.topic}: " * (sent.topic != "ntfy")
    lines = [opening + text, others and f"Tags: {others}", link(sent.option("attach")), *more_links]
    labels = {"topic": sent.topic, "tags": ",".join(tags), "priority": priority}
    labels["sequence_id"] = post.path.text("sequence") or sent.option("sequence-id")
    message = notification(text, title and marks + title, url or None, _severity(priority), labels)
    if priority and not priority.isdigit() and priority not in _PRIORITIES[message.severity]:
        message = rated(message, priority)
    unshown = kept_annotations({"icon": sent.option("icon")}, "")
    message = replace(
        message, topic=sent.topic, not_before=_due(sent.option("delay"), post), stored_annotations=unshown
    )
    message = replace(message, files=tuple(each.file for each in post.files))
    # Whether it is a test is read from its sender's own words, before the topic and the tags join them.
    return [replace(maybe_trial(message, post.nonce), text="\n".join(filter(None, lines)))]


def answer(post: Post, messages: list[Message], flows: list[str]) -> object:
    sent, message = _Publication(post), messages[0]
    title, text, _ = sent.words()
    return {
        "id": flows[0],
        "time": int((message.not_before or post.now).timestamp()),
        "event": "message",
        "topic": sent.topic,
        "title": title or sent.topic,
        "message": text,
        "priority": int(_PRIORITIES[message.severity][0]),
    } | ({"tags": tags} if (tags := sent.tags()) else {})


def account(name: str) -> object:
    """Home Assistant reads this before it will publish. There are no quotas, so every count is zero."""
    counted = ("messages", "emails", "calls", "reservations", "attachment_total_size")
    return {
        "username": name,
        "role": "user",
        "stats": {f"{each}{end}": 0 for each in counted for end in ("", "_remaining")},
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


def _severity(priority: str) -> Severity:
    return next((level for level, words in _PRIORITIES.items() if priority in words), Severity.NORMAL)


def _filled(post: Post, title: str, text: str, priority: str) -> tuple[str, str, str]:
    """Where a template cannot be filled, the owner gets what the body says, and never the template."""
    try:
        body = post.json()
    except BadInput:
        return "", post.text().strip(), render(priority, {}) or ""
    # One step of a template may touch the whole body.
    small = len(post.body) <= _MAX_TEMPLATED_BYTES
    filled = [render(each, body.values) if small or "{{" not in each else None for each in (title, text, priority)]
    words = (filled[1] or "").strip()
    if not words or None in filled[:2] or "<no value>" in f"{filled[0]}{words}":
        said = (clip(line, 500) for line in islice(body.lines(), _MAX_BODY_LINES))
        words = "\n".join(filter(None, [words, *said]))
    # A priority that cannot be worked out is passed on as it is, to be reported as not understood.
    return filled[0] or "", words, priority if filled[2] is None else filled[2]


def _due(delay: str, post: Post) -> datetime | None:
    if not delay.strip():
        return None
    if (due := parse_time(delay, post.now, post.zone)) is None:
        raise BadInput("`delay` must be a duration such as 30m, a time such as 8:30pm or tomorrow 9am, or a Unix time")
    if due > post.now + _LONGEST_DELAY:
        raise BadInput(f"`delay` is over the limit of {_LONGEST_DELAY.days} days")
    return max(due, post.now)
