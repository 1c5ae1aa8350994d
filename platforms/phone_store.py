"""What a chat service would keep for us, where the gateway is the service: phones, and the messages for them.

It is a file of its own, beside the stream. Push subscriptions are secrets, so they must stay out of everything that is
made from the stream, and a phone must still ring when the stream is damaged.

Each message and each edit has the next number, which its id spells out. So a phone's last id says where it left off,
even after that message has been removed.
"""

import hmac
import os
import re
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from actors.runtime.clock import Clock
from config.state.folder import DataFolder
from protocols.deliveries import Part
from protocols.intake import BadInput
from protocols.phones import Phone
from stream.phone_backup import CONFIGURED
from stream.store import Unavailable

KEPT_FOR = timedelta(days=7)
MAX_PHONES = 20
_MAX_MESSAGES = 10_000
_PART = msgspec.json.Decoder(Part)
_TABLES = """
CREATE TABLE IF NOT EXISTS secret (id INTEGER PRIMARY KEY, bytes BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS phones (
    id TEXT PRIMARY KEY, platform TEXT NOT NULL, name TEXT NOT NULL, state TEXT NOT NULL, added_at REAL NOT NULL,
    seen_at REAL, digest BLOB NOT NULL UNIQUE, subscription TEXT);
-- `awaited`: no phone has fetched it, and the sender has yet to act on that.
CREATE TABLE IF NOT EXISTS messages (
    number INTEGER PRIMARY KEY AUTOINCREMENT, platform TEXT NOT NULL, key TEXT UNIQUE, edit_of INTEGER,
    at REAL NOT NULL, priority INTEGER NOT NULL, awaited INTEGER NOT NULL, part TEXT NOT NULL);
-- Messages that the trace calls unfetched, until it has been put right.
CREATE TABLE IF NOT EXISTS missed (
    number INTEGER PRIMARY KEY REFERENCES messages ON DELETE CASCADE, platform TEXT NOT NULL, at REAL NOT NULL,
    stranded INTEGER NOT NULL, fetched INTEGER NOT NULL);
CREATE INDEX IF NOT EXISTS missed_fetched ON missed (platform) WHERE fetched;
CREATE INDEX IF NOT EXISTS missed_by_age ON missed (platform, at);
CREATE INDEX IF NOT EXISTS messages_awaited ON messages (platform) WHERE awaited;
CREATE INDEX IF NOT EXISTS messages_edits ON messages (edit_of) WHERE edit_of IS NOT NULL;
CREATE INDEX IF NOT EXISTS messages_by_age ON messages (at);
"""
_watchers: dict[Callable[[], None], Path] = {}
"""Whom to wake after a write, and to which file. It is global, since writers and readers each open their own store."""


class Kept(NamedTuple):
    number: int
    platform: str
    id: str
    first_id: str
    """Its own, unless it is an edit."""
    at: int
    priority: int
    """On ntfy's scale: 2 makes no sound, and 5 is a critical."""
    part: Part

    @property
    def expires(self) -> int:
        return self.at + int(KEPT_FOR.total_seconds())


class PhoneStore:
    """Any thread may call it. It opens the file at first use, and raises Unavailable for any trouble with it."""

    def __init__(self, data_dir: str, clock: Clock) -> None:
        self._path, self._clock = DataFolder(Path(data_dir)).phones, clock
        self._db: sqlite3.Connection | None = None
        self._lock = threading.RLock()

    def close(self) -> None:
        with self._lock:
            if self._db:
                self._db.close()
            self._db = None

    def key(self, purpose: str) -> bytes:
        return hmac.digest(self._secret, purpose.encode(errors="replace"), "sha256")

    @contextmanager
    def watching(self, wake: Callable[[], None]) -> Iterator[None]:
        """`wake` is called, on the writer's thread, after each new message and each revocation."""
        _watchers[wake] = self._path
        try:
            yield
        finally:
            del _watchers[wake]

    # Phones

    def phones(self) -> list[Phone]:
        return self._phones("true")

    def active(self, id_: str) -> Phone | None:
        return next(iter(self._phones("id = ? AND state = 'active'", id_)), None)

    def holder(self, token: str) -> Phone | None:
        found = self._phones("digest = ? AND state = 'active' AND subscription IS NULL", self.key(f"phone {token}"))
        return next(iter(found), None)

    def subscriptions(self) -> dict[str, str]:
        """By phone. These are secrets."""
        return dict(self._read("SELECT id, subscription FROM phones WHERE subscription IS NOT NULL"))

    def add(self, platform: str, name: str, credential: str, subscription: str | None = None) -> Phone:
        """`credential` is its token or endpoint. A phone that is added again stays as it is."""
        digest = self.key(f"phone {credential}")
        with self._writing() as db:
            # It takes the place of the dead subscription that the owner was told to renew.
            db.execute("DELETE FROM phones WHERE state != 'active' AND digest = ?", [digest])
            db.execute("DELETE FROM phones WHERE state = 'dead' AND name = ?", [name])
            if len(self._phones("state = 'active' AND digest != ?", digest)) >= MAX_PHONES:
                raise BadInput(f"there are {MAX_PHONES} phones already; revoke one first")
            self._insert_phone(db, platform, name, digest, subscription)
        return self._phones("digest = ?", digest)[0]

    def set_configured(self, platform: str, token: str) -> None:
        """The config's earlier token stops working, and one that was revoked stays so."""
        digest = self.key(f"phone {token}")
        if not self._phones("digest = ?", digest):
            with self._writing() as db:
                self._insert_phone(db, platform, CONFIGURED, digest, None)
        if self._phones(outdated := "name = ? AND state = 'active' AND digest != ?", CONFIGURED, digest):
            with self._writing() as db:
                db.execute(f"DELETE FROM phones WHERE {outdated}", (CONFIGURED, digest))

    def retire(self, id_: str, state: str) -> None:
        with self._writing() as db:
            db.execute("UPDATE phones SET state = ?, subscription = NULL WHERE id = ?", (state, id_))
        self._wake_watchers()

    def _insert_phone(
        self, db: sqlite3.Connection, platform: str, name: str, digest: bytes, subscription: str | None
    ) -> None:
        db.execute(
            """INSERT INTO phones VALUES (?, ?, ?, 'active', ?, NULL, ?, ?)
               ON CONFLICT (digest) DO UPDATE SET subscription = excluded.subscription""",
            (os.urandom(4).hex(), platform, name, self._now(), digest, subscription),
        )

    def _phones(self, where: str, *arguments: object) -> list[Phone]:
        sql = f"SELECT id, platform, name, state, added_at, seen_at FROM phones WHERE {where} ORDER BY added_at, rowid"
        return [
            Phone(id_, platform, name, state, _time(added_at), seen_at and _time(seen_at))
            for id_, platform, name, state, added_at, seen_at in self._read(sql, *arguments)
        ]

    # Messages

    def keep(self, platform: str, key: str, part: Part, priority: int, *, awaited: bool) -> Kept:
        """A second call with one key returns what the first kept, and only starts the wait for a phone afresh."""
        with self._writing() as db:
            db.execute("UPDATE messages SET awaited = ?, at = ? WHERE key = ?", (awaited, self._now(), key))
            if not (found := self._messages("key = ?", key)):
                found = self._insert_message(db, platform, key, None, priority, awaited, part)
        self._wake_watchers()
        return found[0]

    def keep_edit(self, platform: str, message_id: str, part: Part, priority: int) -> Kept | None:
        """It replaces any earlier edit. None if the message was never in this file."""
        if (first := self.number_of(message_id)) is None:
            return None
        with self._writing() as db:
            db.execute("DELETE FROM messages WHERE edit_of = ?", [first])
            (edit,) = self._insert_message(db, platform, None, first, priority, False, part)
        self._wake_watchers()
        return edit

    def message(self, id_: str, *, as_edited: bool = False) -> Kept | None:
        found = self._messages("number = ?1 OR (?2 AND edit_of = ?1)", self.number_of(id_), as_edited)
        return found[-1] if found else None

    def after(self, platform: str, number: int, limit: int) -> list[Kept]:
        return self._messages("platform = ? AND number > ?", platform, number, limit=limit)

    def number_of(self, id_: str) -> int | None:
        return int(id_[4:], 16) if re.fullmatch(f"{self._id_prefix}[0-9a-f]{{8}}", id_) else None

    def last_number(self, platform: str, before: float = float("inf")) -> int:
        sql = "SELECT number FROM messages WHERE platform = ? AND +at < ? ORDER BY number DESC LIMIT 1"
        return next((number for (number,) in self._read(sql, platform, before)), 0)

    def awaited(self, platform: str, limit: int) -> list[tuple[str, float]]:
        """The oldest ids that no phone has fetched, each with its age in seconds."""
        sql = "SELECT number, at FROM messages WHERE awaited AND platform = ? ORDER BY number LIMIT ?"
        return [(self._id(number), self._now() - at) for number, at in self._read(sql, platform, limit)]

    def stop_awaiting(self, ids: list[str], fetched_by: Phone | None = None) -> None:
        numbers = [[self.number_of(id_)] for id_ in ids]
        with self._writing() as db:
            db.executemany("UPDATE messages SET awaited = 0 WHERE number = ? AND awaited", numbers)
            if fetched_by:
                db.executemany("UPDATE missed SET fetched = 1 WHERE number = ?", numbers)
                db.execute("UPDATE phones SET seen_at = ? WHERE id = ?", (self._now(), fetched_by.id))

    def note_missed(self, id_: str, *, stranded: bool) -> None:
        """`stranded`: a critical with no other platform to go to. A phone may have fetched it a moment ago."""
        sql = "INSERT OR IGNORE INTO missed SELECT number, platform, ?, ?, NOT awaited FROM messages WHERE number = ?"
        with self._writing() as db:
            db.execute(sql, (self._now(), stranded, self.number_of(id_)))

    def fetched_late(self, platform: str, limit: int) -> list[str]:
        sql = "SELECT number FROM missed WHERE fetched AND platform = ? LIMIT ?"
        return [self._id(number) for (number,) in self._read(sql, platform, limit)]

    def forget_missed(self, ids: list[str]) -> None:
        with self._writing() as db:
            db.executemany("DELETE FROM missed WHERE number = ?", [[self.number_of(id_)] for id_ in ids])

    def missed_since_last_seen(self, platform: str) -> tuple[bool, float | None]:
        """Whether any was missed since a phone was last heard from, and when the last stranded one was."""
        sql = """SELECT count(*) > 0, max(at) FILTER (WHERE stranded) FROM missed WHERE platform = ?1
                 AND at > (SELECT coalesce(max(seen_at), 0) FROM phones WHERE platform = ?1) AND NOT fetched"""
        ((missed, stranded_at),) = self._read(sql, platform)
        return bool(missed), stranded_at

    def has_served(self, platform: str) -> bool:
        """Whether a phone that still works has ever subscribed or connected here."""
        where = "platform = ? AND state = 'active' AND coalesce(seen_at, subscription) IS NOT NULL"
        return bool(self._phones(where, platform))

    def _insert_message(
        self,
        db: sqlite3.Connection,
        platform: str,
        key: str | None,
        edit_of: int | None,
        priority: int,
        awaited: bool,
        part: Part,
    ) -> list[Kept]:
        row = platform, key, edit_of, self._now(), priority, awaited, msgspec.json.encode(part).decode()
        number = db.execute("INSERT INTO messages VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row).lastrowid or 0
        db.execute("DELETE FROM messages WHERE at < ? AND NOT awaited", [self._now() - KEPT_FOR.total_seconds()])
        # By count, since numbers leap at a restore.
        oldest = "SELECT number FROM messages ORDER BY number LIMIT max(0, (SELECT count(*) FROM messages) - ?)"
        db.execute(f"DELETE FROM messages WHERE number IN ({oldest}) AND NOT awaited", [_MAX_MESSAGES])
        return self._messages("number = ?", number)

    def _messages(self, where: str, *arguments: object, limit: int = -1) -> list[Kept]:
        sql = f"""SELECT number, platform, edit_of, at, priority, part FROM messages
                  WHERE {where} ORDER BY number LIMIT {limit}"""
        return [
            Kept(n, platform, self._id(n), self._id(edit_of or n), int(at), priority, _PART.decode(part))
            for n, platform, edit_of, at, priority, part in self._read(sql, *arguments)
        ]

    def _id(self, number: int) -> str:
        return f"{self._id_prefix}{number:08x}"

    @cached_property
    def _id_prefix(self) -> str:
        """The apps drop an id that they have seen, so a new file must not use the old one's."""
        return "".join(chr(ord("g") + byte % 20) for byte in self.key("ids")[:4])

    # The file

    @cached_property
    def _secret(self) -> bytes:
        return bytes(self._read("SELECT bytes FROM secret")[0][0])

    def _now(self) -> float:
        return self._clock.now().timestamp()

    def _wake_watchers(self) -> None:
        for wake, path in _watchers.copy().items():
            if path == self._path:
                wake()

    def _read(self, sql: str, *arguments: object) -> list[Any]:
        with self._opened() as db:
            return db.execute(sql, arguments).fetchall()

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._opened() as db, db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                self._db = self._db or _open(self._path)
                yield self._db
            except (sqlite3.Error, OSError) as error:
                raise Unavailable(f"cannot use {self._path}: {error}") from None


_OPENING = threading.Lock()
"""SQLite does not wait for a connection that is turning the write-ahead log on."""


def _open(path: Path) -> sqlite3.Connection:
    with _OPENING:
        if not path.exists():
            path.touch(0o600)
        db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        try:
            db.executescript(f"""
                PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;
                PRAGMA foreign_keys = ON; PRAGMA cache_size = -256; {_TABLES}
                INSERT INTO secret SELECT 1, x'{os.urandom(32).hex()}' WHERE NOT EXISTS (SELECT 1 FROM secret);
            """)
        except BaseException:
            db.close()
            raise
    return db


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
