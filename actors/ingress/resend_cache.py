"""Tells resent alerts from new ones, by their bytes, so that a resend is stored as a count. No I/O.

It knows only which stored message said the same, or the same but for its text. It never knows the state of an
incident, so forgetting is always safe.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import msgspec

from protocols.events import Draft, new_flow_id
from protocols.formats.alert_api import Posted, read_alert, read_end, read_words
from protocols.intake import BadInput, Submission
from protocols.prometheus import NEVER, Resends, Resent

# Far below the shortest retention, so that a resend never names a message that has been pruned.
_MEMORY = timedelta(hours=1)
_MAX_BYTES = 128 * 1024 * 1024
_OVERHEAD = 1500
_NO_END = NEVER.timestamp()
_PAIR_OVERHEAD = 120


class CachedAlert(msgspec.Struct, gc=False):
    """An alert, and the message that says it in full."""

    labels: bytes
    annotations: msgspec.Raw
    """A copy, like `start`, or it would keep its whole request in memory."""
    flow_id: str
    submission: Submission
    resolved: bool
    start: msgspec.Raw
    end: int
    """This and `start` are those of its newest resend."""
    reading: str | None = None
    """The alert's text, if that is no longer the message's."""

    @property
    def size(self) -> int:
        message = self.submission.message
        pairs = _PAIR_OVERHEAD * (len(message.labels) + len(message.stored_annotations))
        written = 2 * (len(self.labels) + len(self.annotations))
        return written + pairs + len(message.text) + len(message.url or "") + _OVERHEAD


class SortedBatch:
    """One request. Its resends come before its messages, and never after a message about the same alert."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.resent: list[CachedAlert] = []
        self.ends: list[int] = []
        self.fresh: list[CachedAlert] = []
        self.refused = 0
        self.first_complaint = ""


class ResendCache:
    def __init__(self, now: datetime) -> None:
        self._made_at = now
        self._known: dict[str, dict[bytes, CachedAlert]] = {}
        self._bytes = 0

    def outlived(self, now: datetime) -> bool:
        return abs(now - self._made_at) > _MEMORY

    def sort(self, alerts: Sequence[Any], now: datetime, into: SortedBatch) -> None:
        known = self._known.setdefault(into.source, {})
        written_end, end, resolved = None, 0, False
        seconds = now.timestamp()
        for alert in alerts:
            try:
                if type(alert) is not Posted:
                    raise BadInput("an alert must be an object")
                # The alerts of one rule share their end.
                if alert.ends_at != written_end:
                    (end, resolved), written_end = read_end(alert.ends_at, now), alert.ends_at
                cached = known.get(labels := bytes(alert.labels))
                # A new start may begin a new episode, unless the alert was still running, so the latch must see it.
                if cached and cached.start != alert.starts_at:
                    if seconds < cached.end < _NO_END:
                        cached.start = alert.starts_at.copy()
                    else:
                        self._forget(known, labels)
                        cached = None
                if cached and not resolved and cached.annotations != alert.annotations:
                    cached = self._reworded(known, cached, alert)
                if not cached or resolved:
                    flow_id, submission = new_flow_id(), Submission(into.source, read_alert(alert, end, resolved))
                    self._forget(known, labels)
                    annotations, start = alert.annotations.copy(), alert.starts_at.copy()
                    into.fresh.append(CachedAlert(labels, annotations, flow_id, submission, resolved, start, end))
                    continue
                cached.end = end
                into.resent.append(cached)
                into.ends.append(end)
            except BadInput as error:
                index = len(into.resent) + len(into.fresh)
                into.first_complaint = into.first_complaint or f"`$[{index}]`: {error}"
                into.refused += 1

    def learn(self, stored: SortedBatch) -> None:
        """Only once it is on disk, or a resend could name a message that was never stored."""
        known = self._known.setdefault(stored.source, {})
        for cached in stored.fresh:
            self._forget(known, cached.labels)
            if not cached.resolved:
                self._remember(known, cached)

    def _reworded(self, known: dict[bytes, CachedAlert], cached: CachedAlert, alert: Posted) -> CachedAlert | None:
        """A copy, since an earlier request may still hold the old words. None if the severity has changed too."""
        (text, severity), message = read_words(alert), cached.submission.message
        if severity is not message.severity:
            return None
        reading = None if text == message.text else text
        self._forget(known, cached.labels)
        cached = msgspec.structs.replace(cached, annotations=alert.annotations.copy(), reading=reading)
        self._remember(known, cached)
        return cached

    def _remember(self, known: dict[bytes, CachedAlert], cached: CachedAlert) -> None:
        if self._bytes < _MAX_BYTES:
            known[cached.labels] = cached
            self._bytes += cached.size

    def _forget(self, known: dict[bytes, CachedAlert], labels: bytes) -> None:
        if cached := known.pop(labels, None):
            self._bytes -= cached.size


def drafts_of(requests: Sequence[SortedBatch]) -> list[Draft]:
    """Merges requests of one source. None has been answered yet, so they may be stored in any order."""
    source = requests[0].source
    resends: Resends = {}
    readings: dict[str, list[str]] = {}
    for request in requests:
        for cached, end in zip(request.resent, request.ends, strict=True):
            earlier = resends.get(flow_id := cached.flow_id)
            resends[flow_id] = (earlier[0] + 1, max(end, earlier[1])) if earlier else (1, end)
            if cached.reading or flow_id in readings:
                readings.setdefault(flow_id, []).append(cached.reading or cached.submission.message.text)
    messages = [Draft(source, cached.flow_id, cached.submission.message) for each in requests for cached in each.fresh]
    return [Draft(source, new_flow_id(), Resent(resends, readings)), *messages] if resends else [*messages]
