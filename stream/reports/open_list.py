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

WINDOW = 1000
_AT_ONCE = 250

_OUTLINES = f"""
SELECT json_array(
    json_array(source, anomaly), state ->> 'severity', json(iif(state ->> 'acknowledged', 'true', 'false')),
    state ->> 'snoozedUntil', state -> 'held', json_object(
        'text', substr(coalesce(state ->> 'reading', body ->> '$.payload.text', ''), 1, {MAX_SEARCHED}),
        'title', body ->> '$.payload.title', 'format', body ->> '$.payload.format',
        'severity', coalesce(body ->> '$.payload.severity', 'normal'),
        'labels', json(coalesce(body -> '$.payload.labels', '{{}}')),
        'evidence', json_object('anomalyId', anomaly))) AS state
FROM (SELECT source, anomaly FROM open_incidents ORDER BY place, opened_by DESC LIMIT ? OFFSET ?)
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
        yield from (some := views.states(Outline, _OUTLINES, _AT_ONCE, offset))
        if len(some) < _AT_ONCE:
            return


def inhibited_by(views: Views, inhibitor: Key, limit: int) -> list[Key]:
    sql = "SELECT DISTINCT json_array(source, anomaly) AS state FROM inhibition_roles WHERE inhibitor = ? LIMIT ?"
    return views.states(tuple[str, str], sql, key_text(inhibitor), limit)
