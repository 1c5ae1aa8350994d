"""Stores that released versions really wrote. The script beside each says what it holds."""

import gzip
import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

LEFT_AT = datetime(2027, 1, 7, 22, 2, tzinfo=UTC)
"""A minute after the last event."""


def write_format_1(path):
    """Returns the messages that the owner's phone showed, each as its fields."""
    path.parent.mkdir(exist_ok=True)
    dump = gzip.decompress(Path(__file__).with_name("format_1.sql.gz").read_bytes()).decode()
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript(f"PRAGMA synchronous = OFF; {dump} PRAGMA journal_mode = WAL;")
        shown = [json.loads(message) for (message,) in db.execute("SELECT message FROM phone")]
        db.execute("DROP TABLE phone")
    return shown
