-- From format 1 to 2. To add a table, an index or a column, add it to stream/schema.py and then here:
--
--     CREATE TABLE notes (id INTEGER PRIMARY KEY, text TEXT NOT NULL);
--
--     ALTER TABLE deliveries ADD COLUMN title TEXT NOT NULL DEFAULT '';
--     UPDATE deliveries SET title = coalesce(json_extract(state, '$.title'), '');
--
-- A new column goes last in schema.py, where ALTER puts it. Change a view or an index by DROP and CREATE.
-- Fill old rows with just what the fold now makes of old events, since `audit` compares the two. Read only the
-- views for that, never `events`: this also runs on old snapshots, which have none.
-- tests/unit/test_migrations.py checks all of it.

DROP INDEX deliveries_queued;
CREATE INDEX deliveries_queued ON deliveries (
    platform, critical DESC, json_extract(state, '$.high') DESC, coalesce(json_extract(state, '$.turn'), id), id)
    WHERE status = 'queued';
CREATE INDEX deliveries_queued_by_source ON deliveries (
    platform, critical, json_extract(state, '$.high'), json_extract(state, '$.source'),
    coalesce(json_extract(state, '$.turn'), id)) WHERE status = 'queued';

CREATE TABLE files (digest TEXT, input INTEGER, PRIMARY KEY (digest, input)) WITHOUT ROWID;
CREATE INDEX deliveries_uploading ON deliveries (platform) WHERE json_extract(state, '$.uploads') IS NOT NULL;
CREATE TABLE inhibition_roles (
    source TEXT, anomaly TEXT, grp TEXT, side TEXT NOT NULL, inhibitor TEXT,
    PRIMARY KEY (source, anomaly, grp)) WITHOUT ROWID;
CREATE INDEX inhibition_roles_of_group ON inhibition_roles (grp, side, inhibitor);
CREATE INDEX inhibition_roles_of_inhibitor ON inhibition_roles (inhibitor) WHERE inhibitor IS NOT NULL;

CREATE TABLE silences (
    id TEXT PRIMARY KEY, sequence INTEGER NOT NULL, ends_at INTEGER NOT NULL, state TEXT NOT NULL);
CREATE INDEX silences_in_order ON silences (sequence);
CREATE INDEX silences_by_end ON silences (ends_at);

CREATE INDEX events_of_incident ON events (
    json_extract(body, '$.source'), json_extract(body, '$.payload.anomalyId'), json_extract(body, '$.kind'))
    WHERE substr(body, 13, 44) GLOB '*,"kind":"incident.[np]*';
