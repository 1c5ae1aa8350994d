"""Makes a sound store from what can still be read of a damaged one.

The best source is the writer's own connection: it still reads files that were deleted, and has recent pages in its
cache. These are tried in turn:

1. Copy all of it.
2. If the log is whole, rebuild the views from it.
3. If the views are whole and so are the events that they need, keep both. Only history is lost.
4. Start empty, and send in again each message that the readable events show to be unfinished.
"""

import sqlite3
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from itertools import batched
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from config.state.folder import DataFolder, move_durably
from protocols.deliveries import CatchUp, DeliveryConfirmed, DeliveryRequested, DeliverySkipped
from protocols.events import HOST, Decision, Draft, Event, Origin, decode_events
from protocols.messages import Message
from protocols.record import GATEWAY
from protocols.upkeep import FLOW, Snapshot, SnapshotPart
from stream import copies, retention, soundness
from stream.migrations import FORMAT_VERSION
from stream.reports import search
from stream.retention_rules import NEEDED
from stream.sql import execute_rows
from stream.store import Commit, Generation, Store
from stream.views.reader import Views

_INSERT = "INSERT INTO events VALUES {rows}"
_NO_LOG_IS_LONGER = 2**40
_NUMBERS_SKIPPED = 1_000_000


class Salvaged(NamedTuple):
    lost: Literal["nothing", "history", "state"]
    resent: int = 0
    set_aside: Path | None = None
    """Whatever stood in the store's place."""


def salvage(folder: DataFolder, writer: sqlite3.Connection | None, *, head: int, is_copy: bool) -> Salvaged:
    """Nothing else may have the store open. `is_copy`: a shared log has the rest, so no event may be added here."""
    with copies.scratch(folder.path / "salvaged.sqlite") as target:
        old = writer or sqlite3.connect(folder.store if folder.store.exists() else "", isolation_level=None)
        # On closing, it would write its log into whatever is there now.
        old.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE)
        try:
            whole = _works(lambda: _copy(old, target, head))
            result = Salvaged("nothing") if whole else _piece_together(old, target, folder, head, is_copy)
            aside = _set_aside(folder.store)
            move_durably(target, folder.store)
        finally:
            if writer is None:
                old.close()
    if result.lost != "nothing":
        search.discard(folder.store)
    return result._replace(set_aside=aside)


def _works(attempt: Callable[[], bool]) -> bool:
    """Damage shows in many ways. A disk that is full is not one of them: the caller tries again later."""
    try:
        return attempt()
    except (sqlite3.Error, ValueError, LookupError, TypeError, zlib.error) as error:
        if getattr(error, "sqlite_errorname", "") in ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE"):
            raise
        return False


def _copy(old: sqlite3.Connection, target: Path, head: int) -> bool:
    copies.copy(old, target)
    return soundness.is_sound(target, head)


def _piece_together(old: sqlite3.Connection, target: Path, folder: DataFolder, head: int, is_copy: bool) -> Salvaged:
    def builds(fill: Callable[[Store], bool]) -> bool:
        target.write_bytes(b"")
        with closing(Store(target)) as store:
            store.db.execute("BEGIN")
            if worked := _works(lambda: fill(store) and _has_needed_events(store.db)):
                store.db.commit()
            return worked

    with copies.scratch(folder.path / "readable.sqlite") as file, closing(Views(Store(file).db)) as found:
        with found.db:
            found.db.execute("BEGIN")
            reached_end, read_all = _copy_readable_events(old, found.db)
        reached_end &= found.head() >= head
        if reached_end and builds(lambda store: _replay(found, store)):
            return Salvaged("nothing" if read_all else "history")
        if reached_end and not is_copy and builds(lambda store: _keep_views(old, found, store)):
            with closing(Views(sqlite3.connect(target, isolation_level=None))) as views:
                # From here on `audit` starts from the views, and takes the events that are missing for pruned.
                _append(target, retention.snapshot(views, views.head()))
            return Salvaged("history")
        builds(lambda _: True)
        if is_copy:
            return Salvaged("state")
        # Buttons name their message by its number, so an old one's tap must never fit a new question.
        skipped = max(head, found.head()) + _NUMBERS_SKIPPED
        _append(target, [Snapshot(skipped, skipped, 0, FORMAT_VERSION)], after=skipped)
        unfinished = _unfinished(event for batch in _events(found) for event in batch)
    for event in unfinished:
        folder.add_to_spool(as_request(event))
    return Salvaged("state", len(unfinished))


def _copy_readable_events(old: sqlite3.Connection, into: sqlite3.Connection) -> tuple[bool, bool]:
    """Steps over what cannot be read, in ever longer steps. Returns whether it found the end, and read all."""
    after, failures, read_all = 0, 0, True
    while after < _NO_LOG_IS_LONGER:
        count = 1 if failures else 512
        try:
            (first,) = old.execute("SELECT min(sequence) FROM events WHERE sequence >= ?", [after + 1]).fetchone()
            if first is None:
                return True, read_all
            after = max(after, first - 1)
            # A range reads one row past its end, which may be on the damaged page.
            where = f"= {after + 1}" if failures else f"BETWEEN {after + 1} AND {after + count}"
            bodies = old.execute(f"SELECT CAST(body AS BLOB) FROM events WHERE sequence {where}").fetchall()
        except sqlite3.DatabaseError:
            after += (failures > 0) + failures**2 // 1000**2 * (1 + after // 100)
            failures, read_all = failures + 1, False
            continue
        rows = [row for (body,) in bodies if (row := _row(body)) and after < row[0] <= after + count]
        execute_rows(into, _INSERT, rows)
        after, failures = after + count, 0
        read_all &= len(rows) == len(bodies)
    return False, False


def _row(body: bytes) -> tuple[int, str, int | None, str] | None:
    with suppress(ValueError, LookupError, TypeError):
        (event,) = decode_events(b"[%s]" % body)
        return event.sequence, event.flow_id, event.aggregate, body.decode()
    return None


def _events(found: Views, after: int = 0) -> Iterator[list[Event]]:
    while batch := found.select_events("SELECT body FROM events WHERE sequence > ? ORDER BY sequence LIMIT 512", after):
        yield batch
        after = batch[-1].sequence


def _replay(found: Views, store: Store) -> bool:
    after = 0
    if snapshot := retention.last_snapshot(found):
        base, after = snapshot.payload, snapshot.payload.as_of
        if retention.count_kept(found, base.pruned_through, after) != base.kept:
            return False
        retention.load(found, base, store.db)
        _copy_rows(found.db.execute("SELECT * FROM events WHERE sequence <= ?", [after]), store.db, "events")
    if found.value("SELECT count(*) FROM events WHERE sequence > ?", after) != found.head() - after:
        return False
    for batch in _events(found, after):
        store.apply(batch)
    return found.head() > 0


def _keep_views(old: sqlite3.Connection, found: Views, store: Store) -> bool:
    _copy_rows(found.db.execute("SELECT * FROM events"), store.db, "events")
    for table in retention.view_tables(store.db):
        _copy_rows(old.execute(f"SELECT * FROM {table}"), store.db, table)
    return found.head() > 0


def _copy_rows(rows: Iterable[Any], into: sqlite3.Connection, table: str) -> None:
    for part in batched(rows, 512, strict=False):
        execute_rows(into, f"INSERT INTO {table} VALUES {{rows}}", part)


def _has_needed_events(db: sqlite3.Connection) -> bool:
    sql = f"""WITH needed(sequence) AS ({" UNION ".join(NEEDED)} UNION SELECT sequence FROM latest)
              SELECT 1 FROM needed WHERE sequence > 0 AND sequence NOT IN (SELECT sequence FROM events)"""
    return db.execute(sql).fetchone() is None


def _append(path: Path, payloads: Iterable[Snapshot | SnapshotPart], after: int = 0) -> None:
    with closing(Store(path)) as store:
        store.head += after
        for payload in payloads:
            commit = Commit([Draft(GATEWAY, FLOW, payload)], Origin("internal", "salvage", HOST), Generation("salvage"))
            store.append([commit], datetime.now(UTC))


def _unfinished(events: Iterable[Event]) -> list[Event[Message]]:
    """Messages that were undecided, held, unanswered or undelivered, and the last word on each open incident."""
    undecided: dict[int, Event[Message]] = {}
    incidents: dict[tuple[str, str], Event[Message]] = {}
    members: defaultdict[int, list[Event[Message]]] = defaultdict(list)
    queued: dict[int, list[int]] = {}
    still_open: dict[int, bool] = {}
    for event in events:
        match event.payload:
            case Message(anomaly_id=str(anomaly), evidence=evidence) as message:
                incidents[event.source, anomaly] = event.carrying(message)
                if evidence and evidence.state == "resolved":
                    del incidents[event.source, anomaly]
            case Message() as message:
                undecided[event.sequence] = event.carrying(message)
            case Decision() as decision:
                decided = [undecided.pop(input_) for input_ in decision.inputs if input_ in undecided]
                if aggregate := decision.aggregate:
                    still_open[aggregate.id] = aggregate.closed_at is None
                    members[aggregate.id] += decided * decision.joined
                    members[aggregate.id] += members.pop(decision.absorbed.id, []) if decision.absorbed else []
            case DeliveryRequested(aggregate=aggregate_id):
                queued[event.sequence] = [aggregate_id]
            case CatchUp(replaces=replaces):
                queued[event.sequence] = [id_ for delivery in replaces for id_ in queued.pop(delivery, [])]
            case DeliveryConfirmed(delivery) | DeliverySkipped(delivery):
                for id_ in queued.pop(delivery, []):
                    if not still_open.get(id_):
                        members.pop(id_, None)
    waiting = {id_ for ids in queued.values() for id_ in ids} | {id_ for id_, open_ in still_open.items() if open_}
    found = [*undecided.values(), *incidents.values(), *(event for id_ in waiting for event in members[id_])]
    return sorted(found, key=lambda event: event.sequence)


def as_request(event: Event[Message]) -> bytes:
    """A stored message as its sender would post it. It has an id, so that taking it in twice is harmless."""
    message = replace(event.payload, id=event.payload.id or event.flow_id)
    body = {"source": event.source, **msgspec.to_builtins(message)}
    if evidence := message.evidence:
        # With its time, an observation cannot undo a later one.
        at, facts = evidence.observed_at or event.written_at, evidence.evidence
        seen = {"anomalyId": evidence.anomaly_id, "state": evidence.state, "observedAt": at, "evidence": facts}
        body["evidence"] = seen if evidence.anomaly_id else facts
    return msgspec.json.encode(body)


def _set_aside(store: Path) -> Path | None:
    aside = store.with_name(f"damaged-{time.time_ns()}.sqlite")
    # The main file last: a log that was left beside the new store would damage it.
    for ending in reversed(soundness.ENDINGS):
        with suppress(FileNotFoundError):
            Path(f"{store}{ending}").rename(f"{aside}{ending}")
    if aside.exists():
        return aside
    for ending in soundness.ENDINGS:
        Path(f"{aside}{ending}").unlink(missing_ok=True)
    return None
