"""Tells whether a store can still be trusted.

SQLite goes on writing to a file that was deleted or replaced, and reports success. So the writer looks at the files
around each commit, and a commit counts only if they are still the ones that a restart would open.
"""

import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

ENDINGS = ("", "-wal", "-shm")
_GLANCE_SECONDS = 0.25


class Stamp(NamedTuple):
    inodes: tuple[int | None, ...]
    contents: tuple[tuple[int, int] | None, ...]
    """Size and time. Not of the `-shm` file, which readers write to."""


def stamp(path: Path | str) -> Stamp:
    found = [_stat(f"{path}{ending}") for ending in ENDINGS]
    return Stamp(
        tuple(each and each.st_ino for each in found),
        tuple(each and (each.st_size, each.st_mtime_ns) for each in found[:2]),
    )


def _stat(name: str) -> os.stat_result | None:
    try:
        return os.stat(name)
    except FileNotFoundError, NotADirectoryError:
        return None


def is_corruption(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def looks_sound(path: Path | str, head: int) -> bool:
    """After another program wrote to it, which may have been a harmless checkpoint. It takes a moment at most."""
    deadline = time.monotonic() + _GLANCE_SECONDS
    return is_sound(path, head, lambda: time.monotonic() > deadline)


def is_sound(path: Path | str, head: int = 0, give_up: Callable[[], bool] = bool) -> bool:
    """False only if damage is found, or the log ends before `head`. It reads all of the store."""
    try:
        with closing(sqlite3.connect(f"{Path(path).absolute().as_uri()}?mode=ro", uri=True)) as db:
            db.set_progress_handler(give_up, 10_000)
            return bool(
                db.execute("SELECT coalesce(max(sequence), 0) FROM events").fetchone()[0] >= head
                and db.execute("PRAGMA integrity_check(1)").fetchone() == ("ok",)
                and not db.execute("SELECT 1 FROM events WHERE NOT json_valid(body)").fetchone()
            )
    except sqlite3.Error as error:
        # A plain SQLITE_ERROR: the table is not there.
        return not is_corruption(error) and getattr(error, "sqlite_errorname", "") != "SQLITE_ERROR"
