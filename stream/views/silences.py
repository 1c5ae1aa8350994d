"""The view of silences: the newest state of each. `ends_at` is no REAL, so a clock step leaves it alone."""

import math
import sqlite3
from collections.abc import Iterable
from datetime import datetime, timedelta

import msgspec

from protocols.events import Event
from protocols.silences import Silence
from stream.views.reader import Views

FOLDED = (Silence,)

_EXPIRED_LISTED_FOR = timedelta(hours=120)
_MAX_EXPIRED_LISTED = 5000
_UNEXPIRED = "FROM silences WHERE ends_at > ? AND json_extract(state, '$.endedByHand') IS NULL"


def fold(db: sqlite3.Connection, event: Event[Silence]) -> Iterable[str]:
    silence = event.payload
    row = silence.id, event.sequence, math.ceil(silence.ends_at.timestamp()), msgspec.json.encode(silence).decode()
    db.execute("REPLACE INTO silences VALUES (?, ?, ?, ?)", row)
    return ()


def version(views: Views) -> str | None:
    """Differs after any change, and between stores. None while there is no silence."""
    found: str | None = views.value("SELECT sequence || id || ends_at FROM silences ORDER BY sequence DESC LIMIT 1")
    return found


def by_id(views: Views, id_: str) -> Silence | None:
    return views.state(Silence, "SELECT state FROM silences WHERE id = ?", id_.lower())


def unexpired(views: Views, now: datetime) -> list[Silence]:
    """In Alertmanager's order: the active by their ends, then the pending by their starts."""
    found = views.states(Silence, f"SELECT state {_UNEXPIRED}", now.timestamp())
    found = [each for each in found if each.ends_at > now]
    return sorted(found, key=lambda each: (True, each.starts_at) if each.starts_at > now else (False, each.ends_at))


def lately_expired(views: Views, now: datetime) -> list[Silence]:
    """The latest first."""
    sql = """SELECT state FROM silences WHERE ends_at > ? AND (ends_at <= ? OR json_extract(state, '$.endedByHand'))
             ORDER BY ends_at DESC LIMIT ?"""
    found = views.states(
        Silence, sql, (now - _EXPIRED_LISTED_FOR).timestamp(), now.timestamp() + 1, _MAX_EXPIRED_LISTED
    )
    return sorted((each for each in found if each.state(now) == "expired"), key=lambda each: each.ends_at, reverse=True)


def load(views: Views, now: datetime, besides: str) -> tuple[int, int, int]:
    """Of the unexpired ones: their number, their stored characters and the size of their regexes."""
    sql = f"SELECT count(*), total(length(state)), total(json_extract(state, '$.regexSize')) {_UNEXPIRED} AND id != ?"
    count, characters, regex_size = views.db.execute(sql, (now.timestamp(), besides)).fetchone()
    return count, int(characters), int(regex_size)
