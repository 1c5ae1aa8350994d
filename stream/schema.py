"""The store's tables. `events` is the only truth; every other table is a view that can be rebuilt from it.

A change here needs the same change in the newest script in stream/migrations, for the stores that exist.
"""

import sqlite3
from pathlib import Path

from stream.migrations import FORMAT_VERSION, migrate_with_progress
from stream.views import bridge, inhibition, triage

_APPLICATION_ID = int.from_bytes(b"hush")

_TABLES = """
CREATE TABLE events (
    sequence INTEGER PRIMARY KEY, flow TEXT NOT NULL, aggregate INTEGER, body TEXT NOT NULL);
CREATE INDEX events_of_flow ON events (flow);
CREATE INDEX events_of_aggregate ON events (aggregate) WHERE aggregate IS NOT NULL;
-- An incident's notices and pings: see IS_NOTICE_OR_PING in stream/sql.py.
CREATE INDEX events_of_incident ON events (
    json_extract(body, '$.source'), json_extract(body, '$.payload.anomalyId'), json_extract(body, '$.kind'))
    WHERE substr(body, 13, 44) GLOB '*,"kind":"incident.[np]*';

CREATE TABLE message_ids (
    source TEXT, id TEXT, flow TEXT NOT NULL, PRIMARY KEY (source, id)) WITHOUT ROWID;

CREATE TABLE undecided (input INTEGER PRIMARY KEY, lane TEXT NOT NULL, size INTEGER NOT NULL);
CREATE INDEX undecided_of_lane ON undecided (lane);

CREATE TABLE receipts (input INTEGER PRIMARY KEY, receipt INTEGER NOT NULL);

CREATE TABLE incidents (
    source TEXT, anomaly TEXT, status TEXT NOT NULL, check_at REAL, moved_at REAL, state TEXT NOT NULL,
    spent_ticket INTEGER NOT NULL DEFAULT 0, spent_by INTEGER, PRIMARY KEY (source, anomaly));
CREATE INDEX incidents_of_status ON incidents (status, moved_at);
CREATE INDEX incidents_due ON incidents (check_at) WHERE check_at IS NOT NULL;

-- See stream/views/alerts.py. An open incident that is resent has a row in `alerts`, with the resends
-- since its state was written. `flow` is its newest observation's; `ends_at` is null once it has run out.
CREATE TABLE alerts (
    flow TEXT PRIMARY KEY, source TEXT NOT NULL, anomaly TEXT NOT NULL, at_rest INTEGER NOT NULL,
    resends INTEGER NOT NULL, seen_at TEXT NOT NULL, ends_at INTEGER, reading TEXT,
    UNIQUE (source, anomaly)) WITHOUT ROWID;
CREATE TABLE reporters (
    source TEXT PRIMARY KEY, heard_at REAL NOT NULL, check_at REAL,
    silent INTEGER NOT NULL DEFAULT 0, back INTEGER NOT NULL DEFAULT 0) WITHOUT ROWID;

-- Read an incident's state here: it has the resends counted in.
CREATE VIEW live_incidents AS
SELECT incidents.source, incidents.anomaly, status, check_at, moved_at, spent_ticket, spent_by,
    iif(resends, json_set(state,
        '$.repeatCount', coalesce(json_extract(state, '$.repeatCount'), 0) + resends,
        '$.lastObservedAt', seen_at, '$.seenAt', seen_at, '$.reading', reading,
        '$.watch.endsAt', strftime('%Y-%m-%dT%H:%M:%SZ', ends_at, 'unixepoch')), state) AS state
FROM incidents LEFT JOIN alerts USING (source, anomaly);

CREATE TABLE checks (slug TEXT PRIMARY KEY, late_at REAL, state TEXT NOT NULL) WITHOUT ROWID;
CREATE INDEX checks_due ON checks (late_at) WHERE late_at IS NOT NULL;
CREATE TABLE unknown_checks (slug TEXT PRIMARY KEY, pinged_at REAL NOT NULL) WITHOUT ROWID;

-- These two are written by stream/views/tallies.py. An hour is counted from 1970.
CREATE TABLE open_incidents (
    source TEXT, anomaly TEXT, place INTEGER NOT NULL, opened_by INTEGER NOT NULL,
    PRIMARY KEY (source, anomaly)) WITHOUT ROWID;
CREATE INDEX open_incidents_in_order ON open_incidents (place, opened_by DESC);
CREATE TABLE tallies (
    hour INTEGER, measure TEXT, subject TEXT, count INTEGER NOT NULL,
    PRIMARY KEY (hour, measure, subject)) WITHOUT ROWID;

-- See stream/views/silences.py.
CREATE TABLE silences (
    id TEXT PRIMARY KEY, sequence INTEGER NOT NULL, ends_at INTEGER NOT NULL, state TEXT NOT NULL);
CREATE INDEX silences_in_order ON silences (sequence);
CREATE INDEX silences_by_end ON silences (ends_at);

CREATE TABLE sources (source TEXT PRIMARY KEY, state TEXT NOT NULL) WITHOUT ROWID;

-- The newest event of each of the few kinds where only the newest matters.
CREATE TABLE latest (kind TEXT PRIMARY KEY, sequence INTEGER NOT NULL) WITHOUT ROWID;

CREATE TABLE aggregates (
    id INTEGER PRIMARY KEY, key TEXT, open INTEGER NOT NULL, deadline REAL NOT NULL, due_at REAL,
    state TEXT NOT NULL);
CREATE INDEX aggregates_of_key ON aggregates (key, open) WHERE key IS NOT NULL;
CREATE INDEX aggregates_open ON aggregates (due_at) WHERE open;

CREATE TABLE members (
    input INTEGER PRIMARY KEY, aggregate INTEGER NOT NULL, words TEXT, count INTEGER NOT NULL DEFAULT 1);
CREATE INDEX members_of_aggregate ON members (aggregate);

CREATE TABLE posted (
    platform TEXT, message_id TEXT, aggregate INTEGER NOT NULL, PRIMARY KEY (platform, message_id)) WITHOUT ROWID;

-- The owner's messages to the model, and its answers.
CREATE TABLE exchanges (sequence INTEGER PRIMARY KEY, platform TEXT NOT NULL);

-- Callbacks and workers' tasks that have not finished.
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY, kind TEXT NOT NULL, source TEXT NOT NULL,
    tries INTEGER NOT NULL DEFAULT 0, not_before REAL NOT NULL DEFAULT 0);

-- A sent message needs an edit while `changed` (the last event that outdated it) is past `as_of`.
CREATE TABLE deliveries (
    id INTEGER PRIMARY KEY, aggregate INTEGER NOT NULL, platform TEXT NOT NULL, status TEXT NOT NULL,
    critical INTEGER NOT NULL, not_before REAL NOT NULL, pinged_at REAL, as_of INTEGER NOT NULL,
    state TEXT NOT NULL, changed INTEGER NOT NULL DEFAULT 0);
CREATE INDEX deliveries_of_aggregate ON deliveries (aggregate);
-- See stream/views/queue.py.
CREATE INDEX deliveries_queued ON deliveries (
    platform, critical DESC, json_extract(state, '$.high') DESC, coalesce(json_extract(state, '$.turn'), id), id)
    WHERE status = 'queued';
CREATE INDEX deliveries_queued_by_source ON deliveries (
    platform, critical, json_extract(state, '$.high'), json_extract(state, '$.source'),
    coalesce(json_extract(state, '$.turn'), id)) WHERE status = 'queued';
CREATE INDEX deliveries_outdated ON deliveries (platform, not_before)
    WHERE status = 'sent' AND changed > as_of;
CREATE INDEX deliveries_pinged ON deliveries (pinged_at) WHERE pinged_at IS NOT NULL;

-- See stream/views/files.py.
CREATE TABLE files (digest TEXT, input INTEGER, PRIMARY KEY (digest, input)) WITHOUT ROWID;
CREATE INDEX deliveries_uploading ON deliveries (platform) WHERE json_extract(state, '$.uploads') IS NOT NULL;
"""


class StoreError(Exception):
    """The file is not a store that this version can open."""


def open_for_writing(path: Path | str) -> sqlite3.Connection:
    """Creates the store, or upgrades it, if need be. A damaged one is handed to another thread, to be salvaged."""
    db = sqlite3.connect(path, isolation_level=None, cached_statements=512, check_same_thread=False)
    try:
        version = _format(db, path)
        db.executescript("""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = FULL;
            PRAGMA fullfsync = ON;
            PRAGMA journal_size_limit = 8388608;
            PRAGMA temp_store = MEMORY;
            PRAGMA secure_delete = ON;  -- Only some builds default to it, and pruned text must leave the file.
        """)
        if not path:
            # A temporary store has no crash to survive, so its rollback journal need not be a file.
            db.execute("PRAGMA journal_mode = MEMORY")
        if version is None:
            db.executescript(f"""
                BEGIN; {_TABLES} {triage.TABLES} {bridge.TABLES} {inhibition.TABLES}
                PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};
                COMMIT;
            """)
        elif version < FORMAT_VERSION:
            migrate_with_progress(db)
    except BaseException:
        db.close()
        raise
    return db


def open_for_reading(path: Path, *, older_too: bool = False) -> sqlite3.Connection:
    """With `older_too`, rely only on `events`, which is alike in every format."""
    if not path.exists():
        raise StoreError(f"there is no store at {path}; `hushgate run` makes one")
    db = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, isolation_level=None)
    try:
        if (version := _format(db, path)) is None:
            raise StoreError(f"the store at {path} is empty; `hushgate run` sets it up")
        if version < FORMAT_VERSION and not older_too:
            raise StoreError(
                f"{path} is from an earlier hushgate. This one upgrades the store as it starts: "
                "restart the service, or use `hushgate run --takeover`"
            )
    except BaseException:
        db.close()
        raise
    return db


def _format(db: sqlite3.Connection, path: Path | str) -> int | None:
    """None for a file with no tables yet."""
    try:
        application, version, tables = db.execute("""
            SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)
            FROM pragma_application_id, pragma_user_version
        """).fetchone()
    except sqlite3.DatabaseError as error:
        raise StoreError(f"cannot read {path}: {error}") from None
    if tables and application != _APPLICATION_ID:
        raise StoreError(f"{path} is not a hushgate store")
    if tables and version > FORMAT_VERSION:
        raise StoreError(
            f"{path} has format {version}, from a newer hushgate; this one reads up to {FORMAT_VERSION}. "
            "Upgrade hushgate, or restore a backup from before"
        )
    return int(version) if tables else None
