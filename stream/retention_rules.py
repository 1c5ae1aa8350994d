"""What retention may remove, and what it must keep. A new view adds its lines here.

In the SQL, `:before` is the start of retention in Unix seconds, and `:cut` is the last event before it.
"""

from typing import NamedTuple

from protocols.upkeep import FLOW


class Removal(NamedTuple):
    table: str
    chosen: str = "true"
    """Which rows go. It is asked once, away from the journal, and so may be slow."""
    still: str = "true"
    """Asked again of each row as it goes, if it can come back to life. It may read views and `:before` only."""


def _gone(sequence: str) -> str:
    return f"{sequence} <= :cut AND NOT EXISTS (SELECT 1 FROM events WHERE events.sequence = {sequence})"


def _quiet(state: str) -> str:
    """No time anywhere in the JSON lies within retention."""
    return f"""NOT EXISTS (SELECT 1 FROM json_tree({state})
                           WHERE atom GLOB '????-??-??T*' AND unixepoch(atom) >= :before)"""


_INCIDENT_IS_OVER = f"""status != 'open' AND check_at IS NULL AND json_extract(state, '$.notice') IS NULL
                        AND {_quiet("incidents.state")}"""
_DELIVERY_IS_OVER = """status != 'queued' AND NOT (status = 'sent' AND changed > as_of)
                       AND json_extract(deliveries.state, '$.uploads') IS NULL"""
_UNUSED_AGGREGATES = f"""
    SELECT id FROM aggregates WHERE id <= :cut AND NOT open
        AND NOT EXISTS (SELECT 1 FROM events WHERE aggregate = aggregates.id AND sequence > :cut)
        AND unixepoch(json_extract(state, '$.closedAt')) < :before
    EXCEPT SELECT aggregate FROM deliveries WHERE NOT ({_DELIVERY_IS_OVER})
    EXCEPT SELECT json_extract(state, '$.anchor') FROM incidents WHERE NOT ({_INCIDENT_IS_OVER})
    EXCEPT SELECT json_extract(state, '$.newest') FROM incidents WHERE NOT ({_INCIDENT_IS_OVER})"""
_NO_AGGREGATE = "aggregate <= :cut AND NOT EXISTS (SELECT 1 FROM aggregates WHERE id = aggregate)"

STATE = (
    Removal("deliveries", f"aggregate IN ({_UNUSED_AGGREGATES})", _DELIVERY_IS_OVER),
    Removal(
        "aggregates",
        f"id IN ({_UNUSED_AGGREGATES})",
        "NOT open AND NOT EXISTS (SELECT 1 FROM deliveries WHERE aggregate = aggregates.id)",
    ),
    Removal("members", _NO_AGGREGATE),
    Removal("posted", _NO_AGGREGATE),
    # An edit of a message needs every incident that it names.
    Removal(
        "incidents",
        """(source, anomaly) NOT IN (
               SELECT json_extract(body, '$.source'), json_extract(body, '$.payload.anomalyId')
               FROM members CROSS JOIN events ON sequence = input
               WHERE input <= :cut AND json_extract(body, '$.kind') = 'incident.notice')""",
        _INCIDENT_IS_OVER,
    ),
    Removal("sources", still=_quiet("sources.state")),
    Removal(
        "reporters",
        still="""heard_at < :before AND check_at IS NULL AND NOT silent AND NOT back
                 AND NOT EXISTS (SELECT 1 FROM alerts WHERE source = reporters.source)""",
    ),
    Removal("silences", still="ends_at < :before"),
    Removal("tallies", "hour BETWEEN 1 AND :before / 3600 - 1"),
)
"""These go first, in this order, so that no row is left without one that it needs."""

NEEDED = (
    "SELECT input FROM undecided",
    "SELECT input FROM members",
    "SELECT id FROM aggregates",
    "SELECT id FROM deliveries",
    "SELECT id FROM jobs",
    "SELECT opened_by FROM open_incidents",
    "SELECT min(sequence) FROM alerts CROSS JOIN events USING (flow) GROUP BY flow",
    "SELECT json_extract(state, '$.firing') FROM incidents",
    "SELECT json_extract(state, '$.closing') FROM incidents",
)
"""The events that rows still refer to. Each is kept with its receipt and its flow, so that its trace stays whole."""

NEEDED_ALONE = (
    "SELECT sequence FROM latest",
    "SELECT sequence FROM silences",
    "SELECT message FROM corrections",
    "SELECT newest FROM shelved WHERE digest = 0",
    "SELECT message FROM passed WHERE digest = 0 AND personal",
    # It says in which time zone `audit` counts the oldest days.
    "SELECT max(sequence) FROM events WHERE sequence <= :cut AND json_extract(body, '$.kind') = 'gateway.configured'",
)

ENDLESS_FLOWS = "SELECT json_extract(state, '$.flowId') FROM checks"
"""These are never kept whole."""

_EVENTS = f"""sequence IN (
    WITH named(sequence) AS MATERIALIZED ({" UNION ".join(NEEDED)}),
    needed(sequence) AS MATERIALIZED (
        SELECT sequence FROM named
        UNION SELECT sequence FROM events WHERE sequence <= :cut
            AND flow IN (SELECT flow FROM named CROSS JOIN events USING (sequence) EXCEPT {ENDLESS_FLOWS})
        UNION SELECT sequence FROM events WHERE sequence <= :cut AND aggregate IN (SELECT id FROM aggregates)
        UNION {" UNION ".join(NEEDED_ALONE)})
    SELECT sequence FROM events WHERE sequence <= :cut
    EXCEPT SELECT sequence FROM needed
    EXCEPT SELECT receipt FROM needed CROSS JOIN receipts ON input = sequence
    UNION SELECT sequence FROM events WHERE flow = '{FLOW}' AND sequence <= :as_of)"""

HISTORY = (
    Removal("events", _EVENTS),
    Removal("receipts", _gone("receipts.input")),
    Removal("files", _gone("files.input")),
    Removal("exchanges", _gone("exchanges.sequence")),
    Removal("message_ids", "NOT EXISTS (SELECT 1 FROM events WHERE events.flow = message_ids.flow)"),
)
"""Then the events that nothing needs, and the rows that only point to them."""

BOUNDED = (
    *("undecided", "latest", "jobs", "open_incidents", "alerts", "checks", "unknown_checks", "would_send"),
    *("shelved", "passed", "owner_acts", "preferences", "corrections", "inhibition_roles"),
)
"""The other tables. Their own folds keep them from growing with history."""
