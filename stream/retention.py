"""Removes old history, a small step at a time, as stream/retention_rules.py allows.

Views can be rebuilt only from a whole log, so each pruning first writes a snapshot of them into the log.
"""

import sqlite3
import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from protocols.events import KINDS, Event
from protocols.upkeep import FLOW, Pruned, Snapshot, SnapshotPart
from stream import file_backup, migrations, phone_backup
from stream.retention_rules import HISTORY, STATE, Removal
from stream.sql import execute_rows
from stream.views.reader import Views

_ROWS_IN_A_PART = 2000
_ROWS_IN_A_STEP = 512
_ROWS_IN_A_LOOK = 250_000
_DAY, _LONGEST_LEAP = timedelta(days=1), timedelta(days=7)
_AT = "unixepoch(json_extract(body, '$.recordedAt'))"
_STILL = {expiry.table: expiry.still for expiry in (*STATE, *HISTORY)}
_OF_KIND = f"FROM events WHERE flow = '{FLOW}' AND json_extract(body, '$.kind') = ?"


def view_tables(db: sqlite3.Connection) -> list[str]:
    sql = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT IN ('events', ?, ?)"
    return [name for (name,) in db.execute(sql, [file_backup.TABLE, phone_backup.TABLE])]


def last_snapshot(views: Views) -> Event[Snapshot] | None:
    return views.first_event(f"SELECT body {_OF_KIND} ORDER BY sequence DESC", KINDS[Snapshot])


def believed_time(views: Views, now: datetime) -> datetime:
    """A clock that has leapt ahead is believed only once the log has lived a day by it."""
    sql = f"SELECT {_AT} FROM events WHERE {_AT} < ? ORDER BY sequence DESC LIMIT 1"
    settled: int | None = views.value(sql, (now - _DAY).timestamp())
    return now if settled is None else min(now, datetime.fromtimestamp(settled, UTC) + _LONGEST_LEAP)


def last_event_before(views: Views, before: datetime, now: datetime) -> int:
    """It stops at the first one within retention. One dated after `now` neither stops it nor is the last."""
    start = int(before.timestamp())
    sql = f"SELECT sequence FROM events WHERE {_AT} BETWEEN ? AND ? ORDER BY sequence LIMIT 1"
    first_kept = views.value(sql, start, now.timestamp()) or views.head() + 1
    sql = f"SELECT sequence FROM events WHERE sequence < ? AND {_AT} < ? ORDER BY sequence DESC LIMIT 1"
    return views.value(sql, first_kept, start) or 0


def count_kept(views: Views, after: int, through: int) -> int:
    sql = "SELECT count(*) FROM events WHERE sequence > ? AND sequence <= ? AND flow != ?"
    return int(views.value(sql, after, through, FLOW))


def snapshot(views: Views, cut: int) -> Generator[SnapshotPart | Snapshot, None, int]:
    """The events to append, after which those up to `cut` may go. Returns the last event that it covers."""
    with views.snapshot():
        as_of, previous = views.head(), last_snapshot(views)
        through = max(cut, previous.payload.pruned_through if previous else 0)
        for table in view_tables(views.db):
            rows = views.db.execute(f"SELECT * FROM {table}")
            while part := rows.fetchmany(_ROWS_IN_A_PART):
                yield SnapshotPart(as_of, table, zlib.compress(msgspec.msgpack.encode(part)))
        whole = Snapshot(as_of, through, count_kept(views, through, as_of), migrations.FORMAT_VERSION)
    yield whole
    return as_of


def steps(views: Views, before: datetime, cut: int) -> Generator[SnapshotPart | Snapshot | Pruned | None]:
    """Each must be appended before the next is asked for. None: ask again in a moment."""
    as_of = yield from snapshot(views, cut)
    limits = {"cut": cut, "as_of": as_of, "before": int(before.timestamp())}
    yield from _sweep(views.db, STATE, limits, before)
    # The latch may have read an incident just before it went. It will write it back, and need its events.
    head = views.head()
    while views.value("SELECT 1 FROM undecided WHERE lane = 'latch' AND input <= ?", head):
        yield None
    yield from _sweep(views.db, HISTORY, limits, before)


def _sweep(
    db: sqlite3.Connection, expiries: Sequence[Removal], limits: dict[str, int], before: datetime
) -> Iterator[Pruned]:
    for table, chosen, still in expiries:
        sql = f"SELECT {', '.join(_key(db, table))} FROM {table} WHERE ({chosen}) AND ({still}) LIMIT {_ROWS_IN_A_LOOK}"
        more = True
        while more:
            # All at once: while a read is open, the write-ahead log can only grow.
            keys = db.execute(sql, limits).fetchall()
            more = len(keys) == _ROWS_IN_A_LOOK
            for start in range(0, len(keys), _ROWS_IN_A_STEP):
                yield Pruned(table, [list(key) for key in keys[start : start + _ROWS_IN_A_STEP]], before)


def fold(db: sqlite3.Connection, step: Pruned) -> None:
    still = _STILL[step.table].replace(":before", str(int(step.before.timestamp())))
    key = ", ".join(_key(db, step.table))
    sql = f"DELETE FROM {step.table} WHERE ({key}) IN (SELECT * FROM (VALUES {{rows}})) AND ({still})"
    execute_rows(db, sql, step.keys)


def load(views: Views, snapshot: Snapshot, into: sqlite3.Connection) -> None:
    """Fills empty views from the snapshot. One of an earlier format is upgraded just as its store was."""
    if snapshot.format == migrations.FORMAT_VERSION:
        _load_parts(views, snapshot, into)
        return
    with closing(migrations.empty_store(snapshot.format)) as old:
        with old:
            old.execute("BEGIN")
            _load_parts(views, snapshot, old)
        migrations.migrate(old)
        for table in view_tables(old):
            rows = old.execute(f"SELECT * FROM {table}")
            while part := rows.fetchmany(_ROWS_IN_A_PART):
                execute_rows(into, f"INSERT INTO {table} VALUES {{rows}}", part)


def _load_parts(views: Views, snapshot: Snapshot, into: sqlite3.Connection) -> None:
    sql = f"SELECT sequence {_OF_KIND} AND json_extract(body, '$.payload.asOf') = ?"
    for (sequence,) in views.db.execute(sql, (KINDS[SnapshotPart], snapshot.as_of)).fetchall():
        part = views.events([sequence])[0].payload
        rows: list[list[Any]] = msgspec.msgpack.decode(zlib.decompress(part.rows))
        execute_rows(into, f"INSERT INTO {part.table} VALUES {{rows}}", rows)


def _key(db: sqlite3.Connection, table: str) -> list[str]:
    return [name for (name,) in db.execute("SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", [table])]
