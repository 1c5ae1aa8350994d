"""The views of alerts that are resent: rows so narrow that a flood of resends rewrites no incident."""

import sqlite3
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import msgspec

from protocols.events import Event
from protocols.incidents import Incident
from protocols.prometheus import AlertsDeadline, Counted, Reporter
from stream.schema import TIMERS, execute_rows

FOLDED = (AlertsDeadline, Reporter)

# `check_at` is never later than the first end, since a resend only moves an end further off.
_HEARD = """INSERT INTO reporters (source, heard_at, check_at) VALUES {rows}
            ON CONFLICT DO UPDATE SET heard_at = max(heard_at, excluded.heard_at),
                check_at = iif(silent AND excluded.heard_at > heard_at, excluded.heard_at,
                               coalesce(min(check_at, excluded.check_at), check_at, excluded.check_at)),
                back = back OR (silent AND excluded.heard_at > heard_at)"""


def watch(db: sqlite3.Connection, incidents: Iterable[Incident]) -> None:
    """Takes incidents as the latch wrote them, with every resend so far counted in."""
    watched, closed = [], []
    heard: dict[str, float] = {}
    first_end: dict[str, int] = {}
    for incident in incidents:
        if (watch := incident.watch) is None:
            continue
        source = incident.source
        heard[source] = max(heard.get(source, 0), incident.last_observed_at.timestamp())
        if incident.status != "open":
            closed.append(incident.key)
            continue
        end = None if watch.lapsed_at else int(watch.ends_at.timestamp())
        if end is not None:
            first_end[source] = min(first_end.get(source, end), end)
        seen_at = _text(incident.last_observed_at)
        watched.append((watch.flow_id, *incident.key, incident.at_rest, 0, seen_at, end, None))
    sql = "DELETE FROM alerts WHERE (source, anomaly) IN (SELECT column1, column2 FROM (VALUES {rows}))"
    execute_rows(db, sql, closed)
    execute_rows(db, "REPLACE INTO alerts VALUES {rows}", watched)
    execute_rows(db, _HEARD, [(source, at, first_end.get(source)) for source, at in heard.items()])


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


def fold(db: sqlite3.Connection, event: Event[Any]) -> Iterable[str]:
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
