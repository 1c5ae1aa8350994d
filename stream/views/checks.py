"""The views of dead-man checks."""

import sqlite3
from collections.abc import Iterable

import msgspec

from protocols.checks import MAX_UNKNOWN, CheckDeadline, CheckRemoved, CheckState, UnknownCheck
from protocols.events import Event
from stream.sql import TIMERS

FOLDED = (CheckState, CheckDeadline, CheckRemoved, UnknownCheck)


def fold(db: sqlite3.Connection, event: Event) -> Iterable[str]:
    match event.payload:
        case CheckState(slug=slug, late_at=late_at) as state:
            row = slug, late_at and late_at.timestamp(), msgspec.json.encode(state).decode()
            db.execute("REPLACE INTO checks VALUES (?, ?, ?)", row)
        case CheckDeadline(slug):
            db.execute("UPDATE checks SET late_at = NULL WHERE slug = ?", [slug])
        case CheckRemoved(slug):
            db.execute("DELETE FROM checks WHERE slug = ?", [slug])
        case UnknownCheck(slug):
            db.execute("REPLACE INTO unknown_checks VALUES (?, ?)", (slug, event.recorded_at.timestamp()))
            newest = "SELECT slug FROM unknown_checks ORDER BY pinged_at DESC, slug LIMIT ?"
            db.execute(f"DELETE FROM unknown_checks WHERE slug NOT IN ({newest})", [MAX_UNKNOWN])
    return [TIMERS]
