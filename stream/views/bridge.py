"""The bridge's views, and its queries."""

import sqlite3
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

import msgspec

from protocols.bridge import Exported, WouldSend
from protocols.events import Decision, Event

if TYPE_CHECKING:
    from stream.views.reader import Views

TABLES = """
-- The past day's pings of the rehearsal.
CREATE TABLE would_send (sequence INTEGER PRIMARY KEY, at REAL NOT NULL);
"""
FOLDED: tuple[type, ...] = (WouldSend, Exported)
_DAY = timedelta(days=1)


def fold(db: sqlite3.Connection, event: Event) -> Iterable[str]:
    """Takes an event of a type in FOLDED. Returns the topics to wake."""
    match event.payload:
        case Exported(outlet):
            db.execute("REPLACE INTO latest VALUES (?, ?)", (f"{event.kind}/{outlet}", event.sequence))
        case WouldSend(at=at, copy=False):
            db.execute("DELETE FROM would_send WHERE at <= ?", [(at - _DAY).timestamp()])
            db.execute("INSERT INTO would_send VALUES (?, ?)", (event.sequence, at.timestamp()))
    return ()


def would_ping_count(views: Views, now: datetime) -> int:
    """In the past day."""
    return int(views.value("SELECT count(*) FROM would_send WHERE at > ?", (now - _DAY).timestamp()))


def last_would_send(views: Views, limit: int) -> list[Event[WouldSend]]:
    sql = "SELECT body FROM would_send CROSS JOIN events USING (sequence) ORDER BY sequence DESC LIMIT ?"
    return views.select_events(sql, limit)


def stored_ids(views: Views, ids: Sequence[tuple[str, str | None]]) -> set[int]:
    """The positions of the (source, id) pairs that the store has taken."""
    sql = """SELECT json_group_array(key) FROM json_each(?) AS asked WHERE EXISTS (
                 SELECT 1 FROM message_ids
                 WHERE source = json_extract(asked.value, '$[0]') AND id = json_extract(asked.value, '$[1]'))"""
    return msgspec.json.decode(views.value(sql, msgspec.json.encode(ids).decode()), type=set[int])


def receipts_by_flow(views: Views, after: int) -> list[tuple[Event[Decision], list[str]]]:
    """Each receipt of a message that came after this sequence, with the flows of those messages."""
    sql = """SELECT receipt, json_group_array(flow) FROM receipts CROSS JOIN events ON sequence = input
             WHERE input > ? AND json_extract(body, '$.kind') = 'message.requested' GROUP BY receipt"""
    flows = dict(views.db.execute(sql, [after]))
    return [(receipt, msgspec.json.decode(flows[receipt.sequence])) for receipt in views.events(flows)]
