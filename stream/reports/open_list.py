"""The open incidents in outline: enough to filter, group and rank them, without reading their whole reports.

No index holds their labels, which would cost every alert a write. A screen reads at most `WINDOW` of them, the most
pressing first, and offers the next window.
"""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from protocols.incidents import Key
from protocols.matchers import MAX_SEARCHED
from protocols.messages import Message, Severity
from protocols.rulings import Held
from stream.views.inhibition import key_text
from stream.views.reader import Views
from stream.views.tallies import HUSHED

WINDOW = 1000
_AT_ONCE = 125

_OUTLINES = f"""
SELECT json_array(
    json_array(source, anomaly), state ->> 'severity', json(iif(state ->> 'acknowledged', 'true', 'false')),
    state ->> 'snoozedUntil', state -> 'held', json_object(
        'text', substr(coalesce(state ->> 'reading', body ->> '$.payload.text', ''), 1, {MAX_SEARCHED}),
        'title', body ->> '$.payload.title', 'format', body ->> '$.payload.format',
        'severity', coalesce(body ->> '$.payload.severity', 'normal'),
        'labels', json(coalesce(body -> '$.payload.labels', '{{}}')),
        'evidence', json_object('anomalyId', anomaly))) AS state
FROM (SELECT source, anomaly FROM open_incidents WHERE place >= ? ORDER BY place, opened_by DESC LIMIT ? OFFSET ?)
    CROSS JOIN incidents USING (source, anomaly) LEFT JOIN events ON sequence = state ->> 'firing'"""


class Outline(NamedTuple):
    key: Key
    severity: Severity
    acknowledged: bool
    snoozed_until: datetime | None
    held: Held | None
    message: Message
    """Only what matchers can see."""


def outlines(views: Views, start: int = 0) -> Iterator[Outline]:
    """One window, read as far as it is consumed."""
    for offset in range(start, start + WINDOW, _AT_ONCE):
        yield from (some := views.states(Outline, _OUTLINES, 0, _AT_ONCE, offset))
        if len(some) < _AT_ONCE:
            return


def snooze_ended(views: Views, now: datetime) -> list[Outline]:
    """The worst first. They keep their place among the snoozed for as long as their ping is held."""
    sql = f"{_OUTLINES} WHERE unixepoch(state ->> 'snoozedUntil', 'subsec') <= ?"
    return views.states(Outline, sql, HUSHED, WINDOW, 0, now.timestamp())


def inhibited_by(views: Views, inhibitor: Key, limit: int) -> list[Key]:
    sql = "SELECT DISTINCT json_array(source, anomaly) AS state FROM inhibition_roles WHERE inhibitor = ? LIMIT ?"
    return views.states(tuple[str, str], sql, key_text(inhibitor), limit)
