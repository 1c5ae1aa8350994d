"""Carries phones.sqlite inside a backup, as file_backup.py does for files. Without it a restore would ring no phone."""

import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from config.state.folder import move_durably
from stream import copies
from stream.file_backup import has_table

TABLE = "backed_up_phones"
CONFIGURED = "the token in the config"
"""The name of the one phone that a gateway adds by itself."""


def pack(backup: Path, phones: Path) -> None:
    with closing(sqlite3.connect(backup)) as db, db:
        # A store that is restored and not yet started has them still.
        if has_table(db, TABLE) or not phones.exists():
            return
        with copies.scratch(backup.with_name(f"{backup.name}.phones")) as draft:
            with closing(sqlite3.connect(phones)) as live:
                copies.copy(live, draft)
            db.execute(f"CREATE TABLE {TABLE} AS SELECT ? AS content", [draft.read_bytes()])


def unpack(store: Path, phones: Path) -> None:
    """If it is cut short, the next start does it again."""
    if not store.exists():
        return
    with closing(sqlite3.connect(f"{store.as_uri()}?mode=ro", uri=True)) as db:
        if not has_table(db, TABLE):
            return
        (content,) = db.execute(f"SELECT content FROM {TABLE}").fetchone()
    with copies.scratch(phones.with_name(f"{phones.name}.restored")) as draft:
        draft.write_bytes(content)
        with closing(sqlite3.connect(draft)) as restored, restored:
            (secret,) = restored.execute("SELECT bytes FROM secret").fetchone() or (b"",)
            # Phones have seen messages that the backup has not, and would drop new ones with those numbers.
            restored.execute("INSERT INTO messages VALUES (?, '', NULL, NULL, 0, 0, 0, '')", [_next_number(restored)])
            restored.execute("DELETE FROM messages WHERE platform = ''")
        if not _is_newer(phones, secret):
            for ending in ("-wal", "-shm"):
                phones.with_name(phones.name + ending).unlink(missing_ok=True)
            move_durably(draft, phones)
    with closing(sqlite3.connect(store, isolation_level=None)) as db:
        # It holds secrets, which must stay out of all that is made from the store.
        db.executescript(f"PRAGMA secure_delete = ON; DROP TABLE {TABLE};")


def _next_number(db: sqlite3.Connection) -> int:
    """Messages come at less than one a second, so the time is past any number, even after an earlier restore."""
    (last,) = db.execute("SELECT coalesce(max(seq), 0) FROM sqlite_sequence").fetchone()
    return max(int(last) + 1, int(time.time()))


def _is_newer(phones: Path, secret: bytes) -> bool:
    """The backup's own file later on, which knows of revocations since, or one that the owner has added phones to."""
    if phones.exists():
        with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(phones)) as db:
            sql = "SELECT 1 FROM secret WHERE bytes = ? UNION SELECT 1 FROM phones WHERE name != ? AND state = 'active'"
            return db.execute("PRAGMA quick_check").fetchone() == ("ok",) and bool(
                db.execute(sql, (secret, CONFIGURED)).fetchone()
            )
    return False
