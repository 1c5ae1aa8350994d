"""The names, links and plain messages that every sender's translator makes."""

import mimetypes
import re
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from protocols.encoding import decode_text, last_bytes
from protocols.events import fingerprint
from protocols.formats.wire import Attached
from protocols.intake import MAX_TEXT_BYTES, BadInput, TooLarge
from protocols.label_limits import kept_labels
from protocols.messages import Message, Severity, rate
from protocols.text import one_line

_MAX_URL = 8192
_MAX_TITLE = 256
_MAX_PART = 64
_GLIMPSE_BYTES, _GLIMPSE_LINES = 500, 5
_BINARY = re.compile(r"(image|audio|video|font)/|application/(pdf|zip|vnd|msword|postscript)")
_AWKWARD = re.compile(r"[^\w.:-]+")
_WEB_ADDRESS = re.compile(r"https?://[^\s/?#@]+([/?#]\S*)?")
# Not the word alone, or a failing test suite would never become a count.
_SAYS_IT_IS_A_TEST = re.compile(
    r"(?i:\btest(ing)? (notification|message|alert)\b|\bthis is (just )?a test\b|\Atest(ing)?\W*\Z)"
    r"|\bTestAlert\b|\A[^\n:]* Testing\Z"  # Grafana's and Uptime Kuma's.
)
# But not "0 failed", "no errors" or "Errors: 0".
_SAYS_IT_FAILED = re.compile(
    r"(?i)(?<!\b0 )(?<!\bno )(?<!\bwithout )"
    r"\b(fail(s|ed|ing|ures?)?|errors?|fatal|could not|cannot|unable|is down|unreachable)\b(?![:=] ?0\b)"
)
_TEST_SAYS_SO_WITHIN = 300


def incident_name(*parts: str, identity: object = None) -> str:
    """An anomaly id that can be read, and typed in a shell with no quotes: `DiskFull/db-1:9100~5c1f09ab3e`.

    It ends in a mark of `identity`, or of the parts if they had to be altered, so that no two conditions share one.
    """
    plain = [plain_name(part) for part in parts]
    name = "/".join(filter(None, plain))
    if identity is None and all(plain) and tuple(plain) == parts:
        return name
    return f"{name or 'unnamed'}~{fingerprint(parts if identity is None else identity)[:10]}"


def plain_name(part: str) -> str:
    return _AWKWARD.sub("-", part[:_MAX_PART]).strip("-")


def link(*candidates: str | None) -> str | None:
    """The first that is a web address, holds no password, and is not too long: a clipped link leads nowhere."""
    return next((url for url in candidates if url and len(url) <= _MAX_URL and _WEB_ADDRESS.fullmatch(url)), None)


def notification(
    text: str,
    title: str = "",
    url: str | None = None,
    severity: Severity = Severity.NORMAL,
    labels: Mapping[str, str] | None = None,
) -> Message:
    """In its sender's own words, and about no incident."""
    if not text.strip():
        text, title = title, ""
    if not text.strip():
        raise BadInput("the message has no text")
    heading = one_line(title, _MAX_TITLE) or None
    return Message(within_limit(text), title=heading, url=url, severity=severity, labels=kept_labels(labels or {}))


def rated(message: Message, word: str | None) -> Message:
    """With the severity that the word states, if it states one."""
    severity, unknown = rate(word, default=message.severity)
    return replace(message, severity=severity, unknown_severity=unknown)


def says_it_failed(message: Message) -> bool:
    return bool(_SAYS_IT_FAILED.search(f"{message.title or ''}\n{message.text}"))


def within_limit(text: str) -> str:
    if len(text.encode()) > MAX_TEXT_BYTES:
        raise TooLarge(f"the text is over the limit of {MAX_TEXT_BYTES // 1024} KiB")
    return text


def for_the_digest(text: str, url: str | None = None) -> Message:
    return Message(text, url=url, severity=Severity.LOW, kind="digest")


def trial(message: Message, nonce: str) -> Message:
    """What a test button sends. Someone is waiting for it, so it is never low.

    Its topic is new each time, or a second press would be only a count on the first.
    """
    topic = f"{message.topic or 'test'}/{nonce}"
    return replace(message, severity=rate(message.severity, "normal")[0], topic=topic, is_test=True)


def maybe_trial(message: Message, nonce: str) -> Message:
    """For formats in which only its words tell a test from any other message."""
    said = (message.title or "", message.text[:_TEST_SAYS_SO_WITHIN])
    # A job that "could not send the test message" says so on every run.
    is_a_test = any(_SAYS_IT_IS_A_TEST.search(each) and not _SAYS_IT_FAILED.search(each) for each in said)
    return trial(message, nonce) if is_a_test else message


def with_files(text: str, files: Sequence[Attached]) -> str:
    """The end of a text file joins the message, since that is where a log says why it failed.

    A few lines do if the file was kept. They never take the text over its limit.
    """
    for file, tail in files:
        is_binary = file.picture or _BINARY.match(mimetypes.guess_file_type(file.name)[0] or "")
        end = tail if file.lost else last_bytes(tail, _GLIMPSE_BYTES)
        words = "" if is_binary or "\0" in decode_text(tail) else decode_text(end).replace("\r\n", "\n").strip()
        lines = words.split("\n")
        shown = lines if file.lost else lines[-_GLIMPSE_LINES:]
        if words and (len(end) < file.size or len(shown) < len(lines)):
            words = "… " + "\n".join(shown)
        if len((joined := f"{text}\n{words}".strip()).encode()) < MAX_TEXT_BYTES:
            text = joined
    if files and not text.strip():
        return "Sent a picture" if files[0].file.picture else "Sent a file"
    return text
