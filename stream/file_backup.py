"""Carries messages' files inside a backup, so that it stays one file and is restored by copying it.

They are in a table that no live store has. A gateway that finds it at the start moves them back to their folder.
"""

import sqlite3
from contextlib import closing, suppress
from hashlib import sha256
from pathlib import Path

from config.state.folder import write_durably

TABLE = "backed_up_files"


def pack(backup: Path, folder: Path) -> None:
    with closing(sqlite3.connect(backup)) as db, db:
        # A store that is restored and not yet started has them still. One of format 1 has none.
        if has_table(db, TABLE) or not has_table(db, "files"):
            return
        for (digest,) in db.execute("SELECT DISTINCT digest FROM files").fetchall():
            with suppress(FileNotFoundError):  # It made room for another, or is on the other host.
                content = (folder / digest).read_bytes()
                db.execute(f"CREATE TABLE IF NOT EXISTS {TABLE} (content BLOB NOT NULL)")
                db.execute(f"INSERT INTO {TABLE} VALUES (?)", [content])


def unpack(store: Path, folder: Path) -> None:
    """If it is cut short, the next start does it again."""
    if not store.exists():
        return
    with closing(sqlite3.connect(f"{store.as_uri()}?mode=ro", uri=True)) as db:
        if not has_table(db, TABLE):
            return
        folder.mkdir(mode=0o700, exist_ok=True)
        for (content,) in db.execute(f"SELECT content FROM {TABLE}"):
            write_durably(folder / sha256(content).hexdigest(), content)
    with closing(sqlite3.connect(store, isolation_level=None)) as db:
        # VACUUM leaves no freed page, so zeroing them first would only need as much room again.
        db.executescript(f"PRAGMA secure_delete = OFF; DROP TABLE {TABLE}; VACUUM;")


def has_table(db: sqlite3.Connection, table: str) -> bool:
    return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [table]).fetchone())
