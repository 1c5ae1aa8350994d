"""What to tell the owner of the criticals that could not be stored, and when.

With no store there is no latch, so this is a small one in memory. A sender's retries count once. The first critical
goes at once, and later ones are gathered, with a wait that doubles for each message of the last hour.
"""

from collections.abc import Hashable
from itertools import islice

from protocols.events import fingerprint
from protocols.messages import Message
from protocols.text import clip, one_line, plural, printable

_HOUR = 3600
_FIRST_WAIT, _LONGEST_WAIT = 10, 900
_NEW_SOURCE_WAIT, _NEW_SOURCE_PINGS = 30, 10
"""So that one source's storm does not hold up another's first word."""
_NAMED_REPEAT, _TEXT_REPEAT, _RESOLVED_REPEAT = 8 * _HOUR, _HOUR, 900
"""How long the same thing again counts as a retry."""
_LINES, _MAX_KEPT = 8, 20_000
_FOOTER = "hushgate cannot store messages, so this has no buttons and may arrive again."


class RefusedCriticals:
    """Times are monotonic seconds."""

    def __init__(self) -> None:
        self._retry_until: dict[Hashable, float] = {}
        self._waiting: dict[str, list[str]] = {}
        self._told_sources: set[str] = set()
        self._pinged_at: list[float] = []
        self._count = 0

    def add(self, source: str, message: Message, now: float) -> None:
        name = message.anomaly_id or message.id
        key = source, name or fingerprint((message.title, message.text))
        if self._retry_until.get(key, now) > now:
            return
        self._retry_until.pop(key, None)
        self._retry_until[key] = now + (_NAMED_REPEAT if name else _TEXT_REPEAT)
        if len(self._retry_until) > _MAX_KEPT:
            del self._retry_until[next(iter(self._retry_until))]
        self._count += 1
        if len(self._waiting) < _MAX_KEPT and len(texts := self._waiting.setdefault(source, [])) < _LINES:
            texts.append(clip(f"{message.title}: {message.text}" if message.title else message.text, 700))

    def resolved(self, source: str, anomaly_id: str, now: float) -> None:
        """If it opens again, that is a new outage."""
        if (key := (source, anomaly_id)) in self._retry_until:
            self._retry_until[key] = min(self._retry_until[key], now + _RESOLVED_REPEAT)

    def take_due(self, now: float) -> str | None:
        """The next message, if it is time for one. Its first line is the heading."""
        self._pinged_at = [at for at in self._pinged_at if now - at < _HOUR]
        if not self._pinged_at:
            self._told_sources.clear()
        if not self._count or (self._pinged_at and now - self._pinged_at[-1] < self._wait()):
            return None
        text = self._text()
        self._pinged_at.append(now)
        self._told_sources.update(self._waiting)
        self._waiting, self._count = {}, 0
        return text

    def _wait(self) -> float:
        pings = len(self._pinged_at)
        new_source = pings < _NEW_SOURCE_PINGS and not self._told_sources.issuperset(self._waiting)
        return min(_FIRST_WAIT << (pings - 1), _NEW_SOURCE_WAIT if new_source else _LONGEST_WAIT)

    def _text(self) -> str:
        # Each source's first before any source's second, and those not yet heard from go first.
        sources = sorted(self._waiting.items(), key=lambda each: each[0] in self._told_sources)
        in_turn = ((source, texts[n]) for n in range(_LINES) for source, texts in sources if n < len(texts))
        shown = [(one_line(source, 30), text) for source, text in islice(in_turn, _LINES)]
        if self._count == 1:
            ((source, text),) = shown
            return f"🔴 {source} — critical\n{printable(text)}\n\n{_FOOTER}"
        lines = [f"• {source}: {one_line(text, 70)}" for source, text in shown]
        if rest := self._count - len(shown):
            lines.append(f"and {rest:,} more")
        return "\n".join([f"🔴 {plural(self._count, 'critical')}", *lines, "", _FOOTER])
