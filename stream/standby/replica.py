"""The local store as a copy of the shared log: how the two stand, and how to bring them together."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Literal

from config.state.folder import DataFolder, write_durably
from protocols.events import KINDS, Event
from protocols.messages import Message
from protocols.upkeep import FormatRequired
from stream import copies
from stream.migrations import FORMAT_VERSION
from stream.salvage import as_request
from stream.schema import StoreError, open_for_reading, open_for_writing
from stream.standby.redis_log import START, Holder, Position, RedisLog, State
from stream.store import Store
from stream.views.reader import Views

Standing = Literal["level", "behind", "ahead"]
"""Ahead: the store holds all that Redis does and more, because it is moving there or Redis has lost some."""


class ForeignStore(Exception):
    pass


class Replica:
    """For a host that does not hold the lease."""

    def __init__(self, folder: DataFolder, log: RedisLog) -> None:
        self._folder, self._log = folder, log
        self._store = Store(folder.store)
        self._views = Views(self._store.db)

    def close(self) -> None:
        self._store.close()

    @property
    def position(self) -> Position:
        return _head(self._views)

    def follow(self, state: State, going_on: Callable[[], bool]) -> Standing:
        """One step towards the log. Anything but `behind` says how the store stood to `state`."""
        ours = self.position
        if state.position is None:
            return "ahead"
        if ours == state.position:
            self._join(state.id)
            return "level"
        if _position(self._views, state.position.sequence) == state.position:
            return "ahead"
        entries = self._log.after(ours.sequence)
        if entries and entries[0].after == ours:
            self._take([event for entry in entries for event in entry.events])
        else:
            self._start_from_image(state, going_on)
        self._join(state.id)
        return "behind"

    def _take(self, events: list[Event]) -> None:
        if any(type(event.payload) is FormatRequired and event.payload.format > FORMAT_VERSION for event in events):
            raise StoreError("the owner runs a newer hushgate; upgrade this host")
        with self._store.db as db:
            db.execute("BEGIN IMMEDIATE")
            self._store.apply(events)

    def _start_from_image(self, state: State, going_on: Callable[[], bool]) -> None:
        ours = self.position
        with copies.scratch(self._folder.path / "image.sqlite") as file:
            copies.unpack(_while(going_on, self._log.image()), file)
            with closing(Views(open_for_writing(file))) as image:  # This upgrades an older version's image.
                theirs, image_head = _position(image, ours.sequence), image.head()
            if theirs != ours and self._joined() != state.id:
                raise ForeignStore(
                    f"{self._folder.store} is not a copy of the log in Redis. To use the log, move that file away. "
                    "To use the file, stop every host and delete the keys under `stream.prefix`, or choose another"
                )
            # With no event to compare, retention has removed it: the host was away for months.
            if theirs != ours and (theirs or ours.sequence > image_head):
                self._set_aside()
            copies.restore(file, self._store.db)

    def _set_aside(self) -> None:
        with copies.scratch(self._folder.path / "diverging.sqlite") as file:
            copies.copy(self._store.db, file)
            file.rename(self._folder.path / f"diverged-{time.time_ns()}.new")

    def rescue(self) -> Iterator[tuple[Path, int]]:
        """Once level: spools the unsent messages that only a store that was set aside has. Yields it, and how many."""
        for file in self._folder.path.glob("diverged-*.new"):
            with closing(Views(open_for_reading(file, older_too=True))) as old:
                unsent = _unsent(old, after=_last_in_common(old, self._views))
            for event in unsent:
                self._folder.add_to_spool(as_request(event))
            yield file.rename(file.with_suffix(".sqlite")), len(unsent)

    def _joined(self) -> str:
        return self._folder.log_id.read_text() if self._folder.log_id.exists() else ""

    def _join(self, id_: str) -> None:
        if self._joined() != id_:
            write_durably(self._folder.log_id, id_.encode())

    def id_for_restart(self, state: State) -> str:
        """The log keeps its id when Redis loses it, so that the other hosts still know it for theirs."""
        self._join(self._joined() or state.id or os.urandom(8).hex())
        return self._joined()


def upload(folder: DataFolder, log: RedisLog, holder: Holder, going_on: Callable[[], bool], restart_as: str) -> None:
    with copies.scratch(folder.path / "image.sqlite") as file:
        with closing(open_for_reading(folder.store)) as db:
            db.set_progress_handler(lambda: not going_on(), 1_000_000)
            copies.copy(db, file)
        with closing(Views(open_for_reading(file))) as image:
            position = _head(image)
        log.put_image(holder, _while(going_on, copies.packed(file)), position, restart_as)


def _while[T](going_on: Callable[[], bool], pieces: Iterator[T]) -> Iterator[T]:
    for piece in pieces:
        if not going_on():
            raise sqlite3.OperationalError("interrupted")
        yield piece


def _position(views: Views, sequence: int) -> Position | None:
    if sequence == 0:
        return START
    return next((Position.of(e.sequence, e.flow_id, e.recorded_at) for e in views.events([sequence])), None)


def _head(views: Views) -> Position:
    return _position(views, views.head()) or START


def _last_in_common(old: Views, new: Views) -> int:
    sequence = min(old.head(), new.head())
    while (found := _position(old, sequence)) is None or found != _position(new, sequence):
        sequence -= 1
    return sequence


def _unsent(views: Views, after: int) -> list[Event[Message]]:
    sql = """SELECT body FROM events WHERE sequence > ? AND json_extract(body, '$.kind') = ? AND NOT EXISTS (
                 SELECT 1 FROM members CROSS JOIN deliveries USING (aggregate)
                 WHERE input = sequence AND status = 'sent')"""
    return views.select_events(sql, after, KINDS[Message])
