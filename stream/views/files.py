"""Which message came with which file, and which files the owner has yet to get."""

from protocols.deliveries import Delivery
from stream.views.reader import Views

# It must match the index in stream/schema.py.
UPLOADING = "json_extract(state, '$.uploads') IS NOT NULL"
_UNDELIVERED = f"""
    WITH waiting(input) AS MATERIALIZED (
        SELECT input FROM undecided
        UNION SELECT input FROM members WHERE aggregate IN (
            SELECT id FROM aggregates WHERE open UNION SELECT aggregate FROM deliveries WHERE status = 'queued')),
    owed(state) AS MATERIALIZED (
        SELECT state FROM incidents WHERE json_extract(state, '$.notice') IS NOT NULL
            OR (status = 'open' AND json_extract(state, '$.anchor') IS NULL)
            OR (source, anomaly) IN (
                SELECT json_extract(body, '$.source'), json_extract(body, '$.payload.anomalyId')
                FROM waiting CROSS JOIN events ON sequence = input))
    SELECT digest FROM files WHERE input IN (
        SELECT input FROM waiting
        UNION SELECT json_extract(state, '$.firing') FROM owed UNION SELECT json_extract(state, '$.closing') FROM owed)
    UNION SELECT json_extract(value, '$.digest') FROM deliveries, json_each(state, '$.uploads') WHERE {UPLOADING}"""


def is_named(views: Views, digest: str) -> bool:
    return bool(views.value("SELECT 1 FROM files WHERE digest = ?", digest))


def is_repeat(views: Views, source: str, id_: str | None) -> bool:
    return bool(views.value("SELECT 1 FROM message_ids WHERE source = ? AND id = ?", source, id_))


def undelivered(views: Views) -> set[str]:
    """The files of whatever is undecided, held, queued or owed a ping, and those that follow a message that is out."""
    return {digest for (digest,) in views.db.execute(_UNDELIVERED)}


def next_upload(views: Views, platform: str) -> Delivery | None:
    """One that keeps failing goes to the back."""
    sql = f"""SELECT state FROM deliveries WHERE {UPLOADING} AND platform = ?
              ORDER BY json_extract(state, '$.uploadTries'), critical DESC, id"""
    return views.state(Delivery, sql, platform)
