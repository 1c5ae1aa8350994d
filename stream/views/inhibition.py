"""An index of the open incidents that an inhibit rule matches, so that finding an inhibitor reads no others.

The latch works out each incident's roles and its inhibitor, and stores them in it: see policy/incidents/holds.py.
"""

import sqlite3
from collections.abc import Iterable, Sequence

import msgspec

from protocols.incidents import Incident, Key
from protocols.rulings import Role, Side
from stream.sql import execute_rows

TABLES = """
CREATE TABLE inhibition_roles (
    source TEXT, anomaly TEXT, grp TEXT, side TEXT NOT NULL, inhibitor TEXT,
    PRIMARY KEY (source, anomaly, grp)) WITHOUT ROWID;
CREATE INDEX inhibition_roles_of_group ON inhibition_roles (grp, side, inhibitor);
CREATE INDEX inhibition_roles_of_inhibitor ON inhibition_roles (inhibitor) WHERE inhibitor IS NOT NULL;
"""


def index(db: sqlite3.Connection, incidents: Iterable[Incident]) -> None:
    """Takes incidents as the latch wrote them, in order."""
    newest = {each.key: each for each in incidents if each.roles is not None}
    sql = "DELETE FROM inhibition_roles WHERE (source, anomaly) IN (SELECT column1, column2 FROM (VALUES {rows}))"
    execute_rows(db, sql, list(newest))
    rows = [
        (*key, *role, each.inhibitor and key_text(each.inhibitor))
        for key, each in newest.items()
        for role in each.live_roles
    ]
    execute_rows(db, "REPLACE INTO inhibition_roles VALUES {rows}", rows)


def key_text(key: Key) -> str:
    return msgspec.json.encode(key).decode()


def some_members(db: sqlite3.Connection, roles: Iterable[Role], limit: int) -> dict[Role, list[Key]]:
    sql = f"""SELECT group_concat(json_array(column1, column2, json((
                  SELECT json_group_array(json_array(source, anomaly)) FROM (
                      SELECT source, anomaly FROM inhibition_roles WHERE grp = column1 AND side = column2
                      LIMIT {limit})))))
              FROM (VALUES {{rows}})
              WHERE EXISTS (SELECT 1 FROM inhibition_roles WHERE grp = column1 AND side = column2)"""
    found = msgspec.json.decode(_array(db, sql, list(roles)), type=list[tuple[str, Side, list[Key]]])
    return {(group, side): keys for group, side, keys in found}


def targets(db: sqlite3.Connection, inhibitors: Iterable[Key], roles: Iterable[Role]) -> set[Key]:
    """Those that these inhibitors hold, and those in these roles that have no inhibitor."""
    sql = "SELECT group_concat(json_array(source, anomaly)) FROM (VALUES {rows}) CROSS JOIN inhibition_roles"
    held = _array(db, f"{sql} ON inhibitor = column1", [(key_text(key),) for key in inhibitors])
    free = _array(db, f"{sql} ON grp = column1 AND side = column2 AND inhibitor IS NULL", list(roles))
    return {key for found in (held, free) for key in msgspec.json.decode(found, type=list[Key])}


def _array(db: sqlite3.Connection, sql: str, rows: Sequence[Sequence[object]]) -> str:
    return f"[{','.join(part for (part,) in execute_rows(db, sql, rows) if part)}]"
