"""Which silences cover a message, and the rules for making and changing one, which are Alertmanager's.

A question, or a notice from the gateway itself, is covered only by a silence that names its source: a broad one must
not leave an agent waiting or hide a fault. What becomes of a covered message is the stage `silenced` in pipeline.py.
"""

import threading
import uuid
from datetime import datetime

import msgspec
from msgspec.structs import replace

from protocols.intake import BadInput
from protocols.label_view import host_of, is_protected, label_view
from protocols.matcher_index import MatcherIndex
from protocols.matchers import Matchers, format_matchers, names_value, regex, size_on_words
from protocols.messages import Message
from protocols.silences import HOST_LABEL, Silence, to_millisecond
from protocols.text import one_line
from stream.views import silences as stored
from stream.views.reader import Views

MAX_SILENCES = 5000
MAX_WORDS = 4096
"""Of one silence's comment, author and annotations together, in characters."""
MAX_CHARACTERS = 4_000_000
MAX_REGEX_SIZE = 500_000
MAX_SIZE_ON_WORDS = 6000


class Silences:
    """Those that may be active at some time from one moment on. Threads may share it."""

    def __init__(self, silences: list[Silence]) -> None:
        self._index = MatcherIndex((each.matchers, each) for each in silences)
        self._any = bool(silences)
        self._by_host = any(matcher.name == HOST_LABEL for each in silences for matcher in each.matchers)

    def __bool__(self) -> bool:
        return self._any

    def covering(self, source: str, message: Message, now: datetime) -> list[Silence]:
        if not self._any:
            return []
        labels = label_view(source, message)
        if self._by_host:
            labels[HOST_LABEL] = host_of(labels) or ""
        found = [each for each in self._index.find(labels) if each.starts_at <= now < each.ends_at]
        if is_protected(source, message):
            return [each for each in found if names_value(each.matchers, "source", source)]
        return found


_NONE = Silences([])
_building = threading.Lock()
_built: dict[tuple[str, datetime], Silences] = {}


def current_silences(views: Views, now: datetime) -> Silences:
    """One small query. The index is built again after a change, and each hour to shed those that have ended."""
    if (version := stored.version(views)) is None:
        return _NONE
    hour = now.replace(minute=0, second=0, microsecond=0)
    with _building:
        if (version, hour) not in _built:
            if len(_built) > 1:  # Two are kept, since a reader's snapshot may be one change behind.
                del _built[next(iter(_built))]
            _built[version, hour] = Silences(stored.unexpired(views, hour))
        return _built[version, hour]


def named(silence: Silence) -> str:
    """For a trace or the digest."""
    return f"{silence.short_id} ({one_line(format_matchers(silence.matchers), 80)})"


def new_silence(
    matchers: Matchers, starts_at: datetime, ends_at: datetime, now: datetime, created_by: str, comment: str = ""
) -> Silence:
    size = sum(regex(matcher.value).programsize for matcher in matchers if matcher.is_regex)
    try:
        start, end = to_millisecond(starts_at), to_millisecond(ends_at)
    except OverflowError:
        raise BadInput("a time is out of range") from None
    return Silence(str(uuid.uuid4()), matchers, start, end, to_millisecond(now), created_by, comment, regex_size=size)


def changes_for(views: Views, asked: Silence, old: Silence | None, now: datetime) -> list[Silence]:
    """What to append so that `asked` takes the place of `old`. The last is the silence itself. Raises BadInput."""
    _check(views, asked, old, now)
    if old and _may_keep_its_id(old, asked, now):
        start = old.starts_at if old.starts_at <= now else asked.starts_at
        return [replace(asked, id=old.id, starts_at=start, was_ending=old.ends_at)]
    ended = [old.expired(now)] if old and old.state(now) != "expired" else []
    return [*ended, replace(asked, starts_at=max(asked.starts_at, asked.updated_at))]


def _may_keep_its_id(old: Silence, asked: Silence, now: datetime) -> bool:
    """Only if what it has covered so far stays true."""
    if old.matchers != asked.matchers:
        return False
    if old.state(now) == "active":
        return old.starts_at.replace(microsecond=0) == asked.starts_at.replace(microsecond=0)
    return old.state(now) == "pending" and asked.starts_at >= now


def _check(views: Views, asked: Silence, old: Silence | None, now: datetime) -> None:
    if all(matcher.matches("") and not matcher.is_negative for matcher in asked.matchers):
        raise BadInput("at least one matcher must not match the empty string, or this would silence everything")
    if asked.starts_at >= asked.ends_at:
        raise BadInput("its start must be before its end")
    if asked.ends_at <= now:
        raise BadInput("its end is in the past")
    if sum(map(len, (asked.comment, asked.created_by, *asked.annotations, *asked.annotations.values()))) > MAX_WORDS:
        raise BadInput(f"its comment, author and annotations are over the limit of {MAX_WORDS:,} characters")
    count, characters, regex_size = stored.load(views, now, besides=old.id if old else "")
    if on_words := size_on_words(asked.matchers):
        on_words += sum(size_on_words(each.matchers) for each in stored.unexpired(views, now) if each != old)
    for total, limit, unit in (
        (count + 1, MAX_SILENCES, "silences"),
        (characters + len(msgspec.json.encode(asked)), MAX_CHARACTERS, "characters in all silences"),
        (regex_size + asked.regex_size, MAX_REGEX_SIZE, "regex instructions in all silences"),
        (on_words, MAX_SIZE_ON_WORDS, "regex instructions on `text` and `title` in all silences"),
    ):
        if total > limit:
            raise BadInput(f"that would pass the limit of {limit:,} {unit}; expire some first")
