"""Finds messages by their words.

The index is a cache in a file of its own, filled from the log after the fact, so that no write waits for it.
"""

import sqlite3
import time
from pathlib import Path
from typing import NamedTuple

from protocols import upkeep
from protocols.text import printable

FILE = "search.sqlite"
STEP = 2000
"""Events read for one transaction. A search reads this many itself, so that it finds the newest too."""

INDEXED_CHARACTERS = 4000
"""Of a message's text, and as many again of its link, labels, evidence and files' names."""
_MAX_WORDS = 12
_MAX_ENDINGS = 48
_VERSION = 3
"""Raise it when what is indexed changes, and the index is made afresh."""

# FTS5 looks for words that occur together until it finds them, whatever range of rows is asked for. So each message is
# also indexed under a word for its block of events, and a search asks for one block at a time, and can stop after any.
BLOCK = 200_000
_BLOCK_MARK = "\ue000"  # For private use: a letter to the tokenizer, and on no keyboard.
CPU_SECONDS = 0.03
"""After this much work, a search begins no further block."""

# By flow first, so that the large bodies of a snapshot are not even read. A message that a decider hands on is new,
# such as a check's, unless it is one that has waited for its time.
IS_MESSAGE = f"""flow != '{upkeep.FLOW}' AND CASE json_extract(body, '$.kind')
    WHEN 'message.requested' THEN 1 WHEN 'channel.message.received' THEN 1 WHEN 'owner.message' THEN 1
    WHEN 'bridge.observed' THEN 1 WHEN 'message.due' THEN json_extract(body, '$.payload.notBefore') IS NULL END"""
"""Of the events, those that history lists."""

_TEXT = " || ' ' || ".join(
    f"coalesce(json_extract(body, '$.{field}'), '')"
    for field in (
        "source",
        "payload.title",
        "payload.evidence.anomalyId",
        "payload.text",
        "payload.message.text",
        "payload.channel",
        "payload.authorNames[0]",
    )
)

_FACTS = """(SELECT group_concat(iif(typeof(key) = 'text', key || ' ', '') || atom, ' ') FROM json_tree(json_extract(
    body -> 'payload', '$.url', '$.link', '$.choices', '$.labels', '$.evidence.evidence')))"""
_FILES = "(SELECT group_concat(value ->> 'name', ' ') FROM json_each(body, '$.payload.files'))"
_INDEXED = f"""substr({_TEXT}, 1, {INDEXED_CHARACTERS}) || ' '
               || substr(concat_ws(' ', {_FILES}, {_FACTS}), 1, {INDEXED_CHARACTERS})"""

_FTS = "fts5(text, tokenize = 'unicode61 remove_diacritics 2')"
_WORDS = f"CREATE VIRTUAL TABLE IF NOT EXISTS words USING {_FTS}"
# What is typed is split and folded by the index's own tokenizer.
_VOCABULARIES = f"""
PRAGMA temp_store = MEMORY;
CREATE VIRTUAL TABLE temp.typed USING {_FTS};
CREATE VIRTUAL TABLE temp.typed_terms USING fts5vocab(temp, typed, instance);
CREATE VIRTUAL TABLE temp.terms USING fts5vocab(main, words, instance);
"""
_TABLES = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = OFF;  -- It would write the whole index over in order to drop it.
{_WORDS};
-- The last event that was read, whose flow shows whether the store is the same one, and the head when reading began.
CREATE TABLE IF NOT EXISTS progress (sequence INTEGER NOT NULL, flow TEXT NOT NULL, begun INTEGER NOT NULL);
"""


class Found(NamedTuple):
    sequences: list[int]
    """Newest first."""
    unread: int
    """How many of the newest events the index has yet to read."""
    too_short: tuple[str, ...] = ()
    """Typed words that begin too many others for all to be tried."""
    stopped_at: int | None = None
    """If it ran out of time, the `before` from which to go on."""


class Index:
    def __init__(self, store: Path) -> None:
        self._db = sqlite3.connect(store.with_name(FILE).as_uri(), uri=True, isolation_level=None)
        try:
            self._db.executescript(_TABLES)
            if self._db.execute("PRAGMA user_version").fetchone()[0] != _VERSION:
                self._db.executescript(f"DELETE FROM progress; PRAGMA user_version = {_VERSION}")
            self._db.execute("ATTACH ? AS store", [f"{store.as_uri()}?mode=ro"])
        except BaseException:
            self._db.close()
            raise

    def close(self) -> None:
        self._db.close()

    def find(self, query: str, before: int, limit: int, after: int = 0) -> Found:
        """Messages that have each of the words, whole or as the start of a longer one."""
        if 0 < self.unread() <= STEP:
            self.read_on()
        if not self._db.execute("SELECT 1 FROM temp.sqlite_schema").fetchone():
            self._db.executescript(_VOCABULARIES)
        meanings = {word: self._meanings(word) for word in printable(query).split()[:_MAX_WORDS]}
        # In quotes, nothing that a person types is query syntax.
        match = " AND ".join(f'("{'" OR "'.join(each)}")' for each in meanings.values() if each) or '""'
        too_short = tuple(word for word, each in meanings.items() if len(each) > _MAX_ENDINGS)
        if len(meanings) == 1:
            return Found(self._matching(match, after, before, limit), self.unread(), too_short)
        found, stopped_at = self._matching_by_block(match, after, min(before, self._head() + 1), limit)
        return Found(found, self.unread(), too_short, stopped_at)

    def _matching(self, match: str, after: int, before: int, limit: int) -> list[int]:
        sql = "SELECT rowid FROM words WHERE words MATCH ? AND rowid > ? AND rowid < ? ORDER BY rowid DESC LIMIT ?"
        return [sequence for (sequence,) in self._db.execute(sql, (match, after, before, limit))]

    def _matching_by_block(self, match: str, after: int, before: int, limit: int) -> tuple[list[int], int | None]:
        found: list[int] = []
        deadline = time.thread_time() + CPU_SECONDS
        while True:
            block = (before - 1) // BLOCK
            start = max(block * BLOCK, after + 1)
            found += self._matching(f'"{_BLOCK_MARK}{block}" AND {match}', start - 1, before, limit - len(found))
            if len(found) == limit or start == after + 1:
                return found, None
            if time.thread_time() >= deadline:
                return found, start
            before = start

    def _meanings(self, word: str) -> list[str]:
        """The phrases that it stands for. FTS5's own `word*` would read every message that has one of them."""
        self._db.execute("REPLACE INTO typed (rowid, text) VALUES (1, ?)", [word])
        terms = [term for (term,) in self._db.execute("SELECT term FROM typed_terms ORDER BY offset")]
        if not terms:
            return []
        *first, start = terms
        endings: list[str] = []
        sql = "SELECT term FROM terms WHERE term >= ? LIMIT 1"
        while len(endings) <= _MAX_ENDINGS:
            row = self._db.execute(sql, [endings[-1] + " " if endings else start]).fetchone()
            # db-1 is another host than db-10.
            if not row or not row[0].startswith(start) or (endings == [start] and start[-1].isdigit()):
                break
            endings.append(row[0])
        return [" ".join((*first, ending)) for ending in endings or [start]]

    def unread(self) -> int:
        return self._head() - (self._read_to() or 0)

    def read_on(self) -> None:
        with self._db:
            # Not IMMEDIATE, which would ask for the store's lock too. The first write takes the index's alone.
            self._db.execute("BEGIN")
            self._db.execute("DELETE FROM progress WHERE false")
            if (start := self._read_to()) is None:
                for statement in ("DELETE FROM progress", "DROP TABLE words", _WORDS):
                    self._db.execute(statement)
            last = self._db.execute(
                "SELECT max(sequence), flow FROM (SELECT sequence, flow FROM events WHERE sequence > ? LIMIT ?)",
                (start or 0, STEP),
            ).fetchone()
            if last[0] is None:
                return
            self._db.execute(
                f"""INSERT INTO words (rowid, text)
                    SELECT sequence, {_INDEXED} || ' {_BLOCK_MARK}' || (sequence / {BLOCK})
                    FROM events WHERE sequence > ? AND sequence <= ? AND {IS_MESSAGE}""",
                (start or 0, last[0]),
            )
            self._db.execute(
                "REPLACE INTO progress (rowid, sequence, flow, begun) "
                "VALUES (1, ?, ?, coalesce((SELECT begun FROM progress), ?))",
                (*last, self._head()),
            )

    def forget_what_is_gone(self) -> None:
        """Starts afresh if events were pruned or the store was replaced. FTS5 would keep the words of a deleted row."""
        pruned = f"""SELECT 1 FROM events WHERE flow = '{upkeep.FLOW}' AND sequence > (SELECT begun FROM progress)
                     AND json_extract(body, '$.kind') = 'stream.pruned'
                     AND json_extract(body, '$.payload.table') = 'events'"""
        if self._read_to() is None or self._db.execute(pruned).fetchone():
            self._db.execute("DELETE FROM progress")
            self.read_on()
            self._db.execute("VACUUM")

    def _head(self) -> int:
        return self._db.execute("SELECT max(sequence) FROM events").fetchone()[0] or 0

    def _read_to(self) -> int | None:
        """None if nothing is read yet, or if the store is not the one that was read: a restored backup, say."""
        sql = """SELECT sequence FROM progress LEFT JOIN events USING (sequence)
                 WHERE coalesce(progress.flow = events.flow, sequence < ?)"""
        row = self._db.execute(sql, [self._head()]).fetchone()
        return row[0] if row else None


def discard(store: Path) -> None:
    for ending in ("", "-wal", "-shm"):
        store.with_name(FILE + ending).unlink(missing_ok=True)
