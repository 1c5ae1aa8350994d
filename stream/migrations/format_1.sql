-- The tables as version 0.1.0 made them. Never edit this: it is what the steps start from.

CREATE TABLE events (
    sequence INTEGER PRIMARY KEY, flow TEXT NOT NULL, aggregate INTEGER, body TEXT NOT NULL);
CREATE INDEX events_of_flow ON events (flow);
CREATE INDEX events_of_aggregate ON events (aggregate) WHERE aggregate IS NOT NULL;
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
CREATE TABLE alerts (
    flow TEXT PRIMARY KEY, source TEXT NOT NULL, anomaly TEXT NOT NULL, at_rest INTEGER NOT NULL,
    resends INTEGER NOT NULL, seen_at TEXT NOT NULL, ends_at INTEGER, reading TEXT,
    UNIQUE (source, anomaly)) WITHOUT ROWID;
CREATE TABLE reporters (
    source TEXT PRIMARY KEY, heard_at REAL NOT NULL, check_at REAL,
    silent INTEGER NOT NULL DEFAULT 0, back INTEGER NOT NULL DEFAULT 0) WITHOUT ROWID;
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
CREATE TABLE open_incidents (
    source TEXT, anomaly TEXT, place INTEGER NOT NULL, opened_by INTEGER NOT NULL,
    PRIMARY KEY (source, anomaly)) WITHOUT ROWID;
CREATE INDEX open_incidents_in_order ON open_incidents (place, opened_by DESC);
CREATE TABLE tallies (
    hour INTEGER, measure TEXT, subject TEXT, count INTEGER NOT NULL,
    PRIMARY KEY (hour, measure, subject)) WITHOUT ROWID;
CREATE TABLE sources (source TEXT PRIMARY KEY, state TEXT NOT NULL) WITHOUT ROWID;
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
CREATE TABLE exchanges (sequence INTEGER PRIMARY KEY, platform TEXT NOT NULL);
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY, kind TEXT NOT NULL, source TEXT NOT NULL,
    tries INTEGER NOT NULL DEFAULT 0, not_before REAL NOT NULL DEFAULT 0);
CREATE TABLE deliveries (
    id INTEGER PRIMARY KEY, aggregate INTEGER NOT NULL, platform TEXT NOT NULL, status TEXT NOT NULL,
    critical INTEGER NOT NULL, not_before REAL NOT NULL, pinged_at REAL, as_of INTEGER NOT NULL,
    state TEXT NOT NULL, changed INTEGER NOT NULL DEFAULT 0);
CREATE INDEX deliveries_of_aggregate ON deliveries (aggregate);
CREATE INDEX deliveries_queued ON deliveries (platform, critical DESC, id) WHERE status = 'queued';
CREATE INDEX deliveries_outdated ON deliveries (platform, not_before)
    WHERE status = 'sent' AND changed > as_of;
CREATE INDEX deliveries_pinged ON deliveries (pinged_at) WHERE pinged_at IS NOT NULL;
CREATE TABLE shelved (
    digest INTEGER, place TEXT, thread TEXT, name TEXT NOT NULL, fyi INTEGER NOT NULL, noise INTEGER NOT NULL,
    newest INTEGER NOT NULL, by_model INTEGER NOT NULL, PRIMARY KEY (digest, place, thread)) WITHOUT ROWID;
CREATE TABLE passed (
    message INTEGER PRIMARY KEY, place TEXT NOT NULL, message_id TEXT NOT NULL, conversation TEXT NOT NULL,
    threaded INTEGER NOT NULL, personal INTEGER NOT NULL, sent_at REAL NOT NULL, noted_at REAL NOT NULL,
    digest INTEGER NOT NULL);
CREATE INDEX passed_of_id ON passed (place, message_id);
CREATE INDEX passed_of_digest ON passed (digest) WHERE personal;
CREATE INDEX passed_of_age ON passed (noted_at);
CREATE TABLE owner_acts (
    place TEXT, answers TEXT, at REAL NOT NULL, noted_at REAL NOT NULL, PRIMARY KEY (place, answers)) WITHOUT ROWID;
CREATE INDEX owner_acts_of_age ON owner_acts (noted_at);
CREATE TABLE preferences (rule TEXT, subject TEXT, PRIMARY KEY (rule, subject)) WITHOUT ROWID;
CREATE TABLE corrections (filed INTEGER PRIMARY KEY, message INTEGER NOT NULL UNIQUE, category TEXT NOT NULL);
CREATE TABLE would_send (sequence INTEGER PRIMARY KEY, at REAL NOT NULL);
