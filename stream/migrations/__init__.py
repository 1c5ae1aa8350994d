"""Brings a store of an earlier format up to date, in place.

Each format after the first has one script here, `to_format_N.sql`, whose opening comment says how to add to it.
Only the views change: events are never rewritten, so two hosts that upgrade their copies of one log still agree.
All the scripts run in one transaction with the new format number. A crash leaves the old store, untouched.
"""

import logging
import sqlite3
import time
from importlib.resources import files

FORMAT_VERSION = 2

_REPORT_SECONDS = 5
_log = logging.getLogger("hushgate")


def format_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def migrate(db: sqlite3.Connection, to: int = FORMAT_VERSION) -> None:
    steps = "\n".join(_script(f"to_format_{number}") for number in range(format_of(db) + 1, to + 1))
    try:
        db.executescript(f"BEGIN IMMEDIATE;\n{steps}\nPRAGMA user_version = {to}; COMMIT;")
    finally:
        db.rollback()


def migrate_with_progress(db: sqlite3.Connection) -> None:
    began = reported = time.monotonic()

    def report() -> None:
        nonlocal reported
        if (now := time.monotonic()) - reported >= _REPORT_SECONDS:
            reported = now
            _log.info("still upgrading the store, after %.0f s; it is safe to stop", now - began)

    _log.info("upgrading the store from format %d to %d", format_of(db), FORMAT_VERSION)
    db.set_progress_handler(report, 100_000)
    try:
        migrate(db)
    finally:
        db.set_progress_handler(None, 0)
    _log.info("the store is upgraded, in %.1f s", time.monotonic() - began)


def empty_store(version: int) -> sqlite3.Connection:
    """A temporary store with the tables of that format."""
    db = sqlite3.connect("", isolation_level=None)
    db.executescript(f"{_script('format_1')}\nPRAGMA user_version = 1;")
    migrate(db, version)
    return db


def _script(name: str) -> str:
    return files(__name__).joinpath(f"{name}.sql").read_text()
