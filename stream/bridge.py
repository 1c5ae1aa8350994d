"""The bridge's views."""

import sqlite3
from collections.abc import Iterable
from typing import Any

from protocols.events import Event

TABLES = ""
FOLDED: tuple[type, ...] = ()


def fold(db: sqlite3.Connection, event: Event[Any]) -> Iterable[str]:
    """Takes an event of a type in FOLDED. Returns the topics to wake."""
    return ()
