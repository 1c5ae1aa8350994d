"""Folds a clock that was set back into every view, so that nothing waits longer than it was set to.

Each REAL column is a time, and each time inside a `state` is moved too, so a new one needs no line here. The
exceptions are the times that someone else gave as a date.
"""

import sqlite3
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from protocols.aggregates import TRAITS, Aggregate, SourceMemory
from protocols.checks import CheckState
from protocols.clock import ClockSetBack
from protocols.deliveries import Delivery
from protocols.events import Event
from protocols.incidents import Incident
from protocols.record import GATEWAY, moment

FOLDED = (ClockSetBack,)

# For each table with a `state`: its type, and which rows may hold a time after `:now`. The rest are history.
STATES: dict[str, tuple[Any, str]] = {
    "aggregates": (Aggregate, "open OR deadline > :now"),
    "deliveries": (Delivery, "status = 'queued' OR not_before > :now OR pinged_at > :now"),
    "incidents": (Incident, "status = 'open' OR check_at IS NOT NULL OR moved_at > :now"),
    "sources": (SourceMemory, "true"),
    "checks": (CheckState, "true"),
}
_DATED = tuple(reason for reason, traits in TRAITS.items() if traits.dated)
"""Aggregates whose deadline is a date: a sender's `notBefore` or `expiresAt`, or the owner's `digest.at`."""
_BY_A_PLATFORMS_CLOCK = {("passed", "sent_at"), ("owner_acts", "at")}
_TIME_COLUMNS = """SELECT t.name, c.name FROM sqlite_master AS t, pragma_table_info(t.name) AS c
                   WHERE t.type = 'table' AND c.type = 'REAL'"""


def fold(db: sqlite3.Connection, event: Event[ClockSetBack]) -> Iterable[str]:
    """Wakes nobody: the journal wakes everyone."""
    step, now = event.payload, {"now": event.payload.now.timestamp()}

    def moved_state(table: str, text: str) -> str:
        state = msgspec.json.decode(text, type=STATES[table][0])
        moved = step.moved_in(state)
        if isinstance(state, Aggregate) and state.traits.dated:
            moved = replace(moved, deadline=state.deadline)
        return msgspec.json.encode(moved).decode()

    db.create_function("moved_state", 2, moved_state)
    db.create_function("moved", 1, lambda at: at and step.moved(moment(at)).timestamp())
    db.create_function("moved_text", 1, lambda at: msgspec.to_builtins(step.moved(datetime.fromisoformat(at))))
    for table, (_, live) in STATES.items():
        db.execute(f"UPDATE {table} SET state = moved_state('{table}', state) WHERE {live}", now)
    for table, column in set(db.execute(_TIME_COLUMNS)) - _BY_A_PLATFORMS_CLOCK:
        undated = f"json_extract(state, '$.reason') NOT IN {_DATED}" if table == "aggregates" else "true"
        db.execute(f"UPDATE {table} SET {column} = moved({column}) WHERE {column} > :now AND {undated}", now)
    db.execute("UPDATE alerts SET seen_at = moved_text(seen_at), ends_at = CAST(moved(ends_at) AS INTEGER)")
    # A once-a-day notice is known by its date, and a day that has not come must not count as told.
    db.execute(
        """DELETE FROM message_ids WHERE source = ? AND id GLOB '*-????-??-??'
           AND substr(id, -10) > date(?, 'unixepoch', '+1 day')""",
        (GATEWAY, now["now"]),
    )
    db.execute("REPLACE INTO latest VALUES (?, ?)", (event.kind, event.sequence))
    return ()
