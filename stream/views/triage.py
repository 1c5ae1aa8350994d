"""Triage's views. They name channel messages by sequence and hold none of their text."""

import sqlite3
from collections.abc import Iterable
from datetime import timedelta

import msgspec

from protocols.events import Event
from protocols.triage import Correction, Noted, Preference, Reported
from stream.views.reader import as_list

TABLES = """
-- `digest` is the id of the digest that reported the row, or 0 while it waits for one.
CREATE TABLE shelved (
    digest INTEGER, place TEXT, thread TEXT, name TEXT NOT NULL, fyi INTEGER NOT NULL, noise INTEGER NOT NULL,
    newest INTEGER NOT NULL, by_model INTEGER NOT NULL, PRIMARY KEY (digest, place, thread)) WITHOUT ROWID;

CREATE TABLE passed (
    message INTEGER PRIMARY KEY, place TEXT NOT NULL, message_id TEXT NOT NULL, conversation TEXT NOT NULL,
    threaded INTEGER NOT NULL, personal INTEGER NOT NULL, sent_at REAL NOT NULL, noted_at REAL NOT NULL,
    digest INTEGER NOT NULL);
CREATE INDEX passed_of_id ON passed (place, message_id);
CREATE INDEX passed_of_digest ON passed (digest) WHERE personal;
CREATE INDEX passed_of_age ON passed (noted_at);

-- Kept apart from what they answer, since a platform may deliver a reply before the message that it follows.
CREATE TABLE owner_acts (
    place TEXT, answers TEXT, at REAL NOT NULL, noted_at REAL NOT NULL, PRIMARY KEY (place, answers)) WITHOUT ROWID;
CREATE INDEX owner_acts_of_age ON owner_acts (noted_at);

CREATE TABLE preferences (rule TEXT, subject TEXT, PRIMARY KEY (rule, subject)) WITHOUT ROWID;

CREATE TABLE corrections (filed INTEGER PRIMARY KEY, message INTEGER NOT NULL UNIQUE, category TEXT NOT NULL);
"""
FOLDED: tuple[type, ...] = (Noted, Reported, Preference, Correction)

MAX_CORRECTIONS = 8
_MEMORY = timedelta(days=30)
_DIGESTS_KEPT = 7
"""A digest is read again when it is sent late, or edited."""


def fold(db: sqlite3.Connection, event: Event) -> Iterable[str]:
    """Takes an event of a type in FOLDED. Returns the topics to wake."""
    match event.payload:
        case Noted() as noted:
            _noted(db, event.carrying(noted))
        case Reported(digest):
            db.execute("UPDATE passed SET digest = ? WHERE digest = 0 AND personal", [digest])
            db.execute("UPDATE shelved SET digest = ? WHERE digest = 0", [digest])
            kept = "SELECT DISTINCT digest FROM shelved ORDER BY digest DESC LIMIT ?"
            db.execute(f"DELETE FROM shelved WHERE digest NOT IN ({kept})", [_DIGESTS_KEPT])
        case Preference(rule, subject, True):
            db.execute("REPLACE INTO preferences VALUES (?, ?)", (rule, subject))
        case Preference(rule, subject, False):
            db.execute("DELETE FROM preferences WHERE rule = ? AND subject = ?", (rule, subject))
        case Correction(message, category):
            db.execute("REPLACE INTO corrections VALUES (?, ?, ?)", (event.sequence, message, category))
            kept = "SELECT filed FROM corrections ORDER BY filed DESC LIMIT ?"
            db.execute(f"DELETE FROM corrections WHERE filed NOT IN ({kept})", [MAX_CORRECTIONS])
    return ()


def _noted(db: sqlite3.Connection, event: Event[Noted]) -> None:
    noted, now = event.payload, event.recorded_at.timestamp()
    if noted.shelved:
        db.execute(
            f"""INSERT INTO shelved SELECT 0, {_columns(7)} FROM json_each(?) WHERE true
                ON CONFLICT DO UPDATE SET name = excluded.name, fyi = fyi + excluded.fyi,
                    noise = noise + excluded.noise, newest = max(newest, excluded.newest),
                    by_model = iif(excluded.newest > newest, excluded.by_model, by_model)""",
            [as_list(map(msgspec.structs.astuple, noted.shelved))],
        )
    if noted.passed:
        rows = ((*msgspec.structs.astuple(each)[:-1], each.sent_at.timestamp()) for each in noted.passed)
        db.execute(f"INSERT INTO passed SELECT {_columns(7)}, ?, 0 FROM json_each(?)", (now, as_list(rows)))
        db.execute("DELETE FROM passed WHERE noted_at < ?", [now - _MEMORY.total_seconds()])
    if noted.acts:
        # To answer one message is to answer its conversation so far.
        db.execute(
            f"""WITH acts(place, answers, at) AS (SELECT {_columns(3)} FROM json_each(?2))
                INSERT INTO owner_acts
                SELECT place, answers, at, ?1 FROM acts
                UNION ALL SELECT acts.place, conversation, max(at, sent_at), ?1
                    FROM acts CROSS JOIN passed WHERE passed.place = acts.place AND message_id = answers
                    AND conversation != message_id
                ON CONFLICT DO UPDATE SET at = max(at, excluded.at), noted_at = excluded.noted_at""",
            (now, as_list((act.place, act.answers, act.at.timestamp()) for act in noted.acts)),
        )
        db.execute("DELETE FROM owner_acts WHERE noted_at < ?", [now - _MEMORY.total_seconds()])


def _columns(count: int) -> str:
    return ", ".join(f"json_extract(value, '$[{index}]')" for index in range(count))
