"""The views of alerts that Prometheus resends.

An open one has a narrow row in `alerts`, where its resends are counted, so that a flood of them rewrites no incident.
Its source has a row in `reporters`, with a timer for the moment when the first of its alerts could run out.
"""

import sqlite3
from collections.abc import Iterable, Sequence
from datetime import datetime

import msgspec

from protocols.events import Event
from protocols.incidents import Incident, Key
from protocols.prometheus import AlertsDeadline, Counted, Reporter
from stream.sql import TIMERS, execute_rows

FOLDED = (AlertsDeadline, Reporter)

# `check_at` is never later than the first end, since a resend only moves an end further off.
_HEARD = """INSERT INTO reporters (source, heard_at, check_at) VALUES {rows}
            ON CONFLICT DO UPDATE SET heard_at = max(heard_at, excluded.heard_at),
                check_at = iif(silent AND excluded.heard_at > heard_at, excluded.heard_at,
                               coalesce(min(check_at, excluded.check_at), check_at, excluded.check_at)),
                back = back OR (silent AND excluded.heard_at > heard_at)"""


def watch(db: sqlite3.Connection, incidents: Sequence[Incident]) -> None:
    """Takes incidents as the latch wrote them, in order, with every resend so far counted in."""
    watched: dict[Key, tuple[object, ...] | None] = {}
    # A row for each, since merging them would make a reporter depend on how its events were batched.
    heard = []
    for incident in incidents:
        if watch := incident.watch:
            is_open, seen_at = incident.status == "open", incident.last_observed_at
            end = int(watch.ends_at.timestamp()) if is_open and not watch.lapsed_at else None
            heard.append((incident.source, seen_at.timestamp(), end))
            row = (watch.flow_id, *incident.key, incident.at_rest, 0, _text(seen_at), end, None)
            watched[incident.key] = row if is_open else None
    sql = "DELETE FROM alerts WHERE (source, anomaly) IN (SELECT column1, column2 FROM (VALUES {rows}))"
    execute_rows(db, sql, [key for key, row in watched.items() if row is None])
    execute_rows(db, "REPLACE INTO alerts VALUES {rows}", list(filter(None, watched.values())))
    execute_rows(db, _HEARD, heard)


def count(db: sqlite3.Connection, source: str, counted: Counted) -> Iterable[str]:
    """Returns the topics to wake."""
    db.execute(
        """UPDATE alerts SET resends = resends + json_extract(value, '$[0]'), seen_at = ?, reading = NULL,
               ends_at = max(ends_at, json_extract(value, '$[1]'))
           FROM json_each(?) WHERE flow = key""",
        (_text(counted.at), msgspec.json.encode(counted.alerts).decode()),
    )
    sql = "UPDATE alerts SET reading = column2 FROM (VALUES {rows}) WHERE flow = column1"
    execute_rows(db, sql, list(counted.readings.items()))
    ((back,),) = execute_rows(db, f"{_HEARD} RETURNING back", [(source, counted.at.timestamp(), None)])
    return [TIMERS] if back else []


def fold(db: sqlite3.Connection, event: Event) -> Iterable[str]:
    match event.payload:
        case AlertsDeadline():
            db.execute("UPDATE reporters SET check_at = NULL WHERE source = ?", [event.source])
        case Reporter(silent, check_at):
            sql = "UPDATE reporters SET silent = ?, back = 0, check_at = ? WHERE source = ?"
            db.execute(sql, (silent, check_at and check_at.timestamp(), event.source))
    return [TIMERS]


def _text(at: datetime) -> str:
    """As JSON has it, so that SQL can put it into an incident."""
    return msgspec.json.encode(at)[1:-1].decode()
