"""The store's own events: a snapshot of the views, the pruning that it allows, and its format."""

from datetime import datetime
from typing import Any

from protocols.record import Record

FLOW = "retention"
"""They all share it, and a newer snapshot replaces those before it."""


class SnapshotPart(Record, frozen=True):
    as_of: int
    table: str
    rows: bytes
    """MessagePack, compressed."""


class Snapshot(Record, frozen=True):
    """Follows its last part. From here on, a rebuild starts from the parts and folds the events after `as_of`."""

    as_of: int
    pruned_through: int
    """Events up to this one may be missing."""
    kept: int
    """How many events lie between the two, leaving aside those of FLOW."""
    format: int = 1
    """The store's format at the time, which the rows in the parts have."""


class Pruned(Record, frozen=True):
    """One step. It names its rows, so that every host and every rebuild removes the same ones."""

    table: str
    keys: list[list[Any]]
    before: datetime


class FormatRequired(Record, frozen=True):
    """Opens each term of a shared log. A host that reads only earlier formats stops here, and so never takes over."""

    format: int
