"""The order of a platform's queue: criticals, then `high`, then the rest, and within each the sources take turns.

A delivery gets its turn as it joins: one after its source's last, but no earlier than the turn now being served.
So a source with 10,000 waiting holds the next 10,000 turns, and another source's message shares the first of them.
Joining and serving are each an index lookup. The expressions here must match the indexes in stream/schema.py.
"""

import sqlite3

from msgspec.structs import replace

from protocols.deliveries import Delivery

_HIGH = "json_extract(state, '$.high')"
_TURN = "coalesce(json_extract(state, '$.turn'), id)"
ORDER = f"critical DESC, {_HIGH} DESC, {_TURN}, id"
_PEERS = f"SELECT {_TURN} FROM deliveries WHERE status = 'queued' AND platform = ?1 AND critical = ?2 AND {_HIGH} IS ?3"
# One that waits for a retry is not being served, and would pin the present turn in the past.
_NEXT_TURN = f"""SELECT max(
    coalesce(({_PEERS} AND not_before = 0 ORDER BY 1 LIMIT 1), 0),
    coalesce(({_PEERS} AND json_extract(state, '$.source') = ?4 ORDER BY 1 DESC LIMIT 1), 0) + 1)"""


def with_turn(db: sqlite3.Connection, delivery: Delivery) -> Delivery:
    """Deliveries requested under format 1 have no source, and keep the order of their ids."""
    if delivery.source is None:
        return delivery
    peers = delivery.platforms[0], delivery.critical, delivery.high or None
    return replace(delivery, turn=db.execute(_NEXT_TURN, (*peers, delivery.source)).fetchone()[0])
