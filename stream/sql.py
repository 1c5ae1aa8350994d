"""What the store's writer and its views share."""

import sqlite3
from collections.abc import Sequence
from itertools import chain

TIMERS = "timers"
"""The topic that a view wakes when it moves a deadline."""

IS_NOTICE_OR_PING = """substr(body, 13, 44) GLOB '*,"kind":"incident.[np]*'"""
"""It is asked of every event as it is stored, so it parses no JSON. A query must repeat it to use that index."""


def execute_rows(db: sqlite3.Connection, sql: str, rows: Sequence[Sequence[object]]) -> list[sqlite3.Row]:
    """Runs `sql` with `{rows}` standing for a VALUES list, and returns what it selects.

    Python gives up its interpreter lock for every statement, and under load waits long to get it back,
    so many rows go in one. Large sizes are powers of two so that few statements need preparing.
    """
    found: list[sqlite3.Row] = []
    start = 0
    while left := len(rows) - start:
        count = left if left <= 64 else min(512, 1 << (left.bit_length() - 1))
        values = ",".join([f"({','.join('?' * len(rows[0]))})"] * count)
        found += db.execute(sql.replace("{rows}", values), list(chain(*rows[start : start + count])))
        start += count
    return found
