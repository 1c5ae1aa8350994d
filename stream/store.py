"""The one writer of the store.

It checks each commit against what is already there, numbers the events of those that pass, and writes them and the
views that follow from them in one transaction. When `append` returns, they are in the files that a restart opens.
"""

import sqlite3
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, Protocol

import msgspec

from protocols.events import KINDS, Decision, Draft, Event, Origin, repeat_id
from protocols.upkeep import Pruned
from stream import retention, soundness
from stream.schema import open_for_writing
from stream.sql import execute_rows
from stream.views.fold import Fold

_INSERT = "INSERT INTO events VALUES {rows}"


class Refused(Exception):
    """The store will never take this commit. Nothing of it was written."""


class LostRace(Refused):
    """Another decider wrote first. Read again."""


class AlreadyDecided(LostRace):
    pass


class Retired(Refused):
    pass


class Unavailable(Exception):
    """The store cannot write just now. Trying again may work, and an actor that does so never writes twice."""


class DiskFull(Unavailable):
    pass


class Damaged(Unavailable):
    """Its files are gone or corrupt. Only stream/salvage.py can help."""


@dataclass
class Generation:
    """One generation of one actor. Its supervisor retires it, and from then on it can write nothing."""

    name: str
    number: int = 1
    retired: bool = False


class Commit(NamedTuple):
    drafts: Sequence[Draft]
    origin: Origin
    generation: Generation
    read_at: int | None = None
    """The head of the stream when a decider read the aggregates and allowances that its receipts overwrite."""


Outcome = list[str] | Refused
"""The flow of each draft (for a repeated id, the first one's), or why the commit was refused."""


@dataclass
class Appended:
    outcomes: list[Outcome] = field(default_factory=list)
    topics: set[str] = field(default_factory=set)
    """Who has new work: lanes, platforms and the timers."""


class SharedLog(Protocol):
    """The log of several hosts. A store that has one is a copy of it."""

    def appending(self, events: Sequence[Event]) -> AbstractContextManager[None]:
        """Inside, it holds the events. After any failure, its own or one inside, it takes no more from this store."""


class Store:
    def __init__(self, path: Path | str, shared: SharedLog | None = None) -> None:
        self.db = open_for_writing(path)
        self._path, self._shared = path, shared
        self.head: int = self.db.execute("SELECT coalesce(max(sequence), 0) FROM events").fetchone()[0]
        self._held_state_moved_at = self.head
        self.backlog: int = self.db.execute("SELECT count(*) FROM undecided").fetchone()[0]
        self._stamp = soundness.stamp(path) if path else None

    def close(self) -> None:
        self.db.close()

    def append(self, commits: Sequence[Commit], now: datetime) -> Appended:
        self._check_files(written=False)
        try:
            self.db.execute("BEGIN IMMEDIATE")
            try:
                outcomes, events, moved_at = self._validate(commits, now)
                fold = self.apply(events)
                # Only now, so that no batch that cannot be folded reaches the other hosts.
                with self._shared.appending(events) if self._shared and events else nullcontext():
                    self.db.commit()
            except BaseException:
                self.db.rollback()
                self._check_files(written=True)  # A write that fails may have changed them too.
                raise
        except sqlite3.DatabaseError as error:
            if soundness.is_corruption(error):
                raise Damaged("it is corrupt") from error
            if not isinstance(error, sqlite3.OperationalError):
                raise
            if error.sqlite_errorname in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE"):
                raise DiskFull("the disk is full") from error
            raise Unavailable(f"the store cannot write: {error}") from error
        self._check_files(written=True)
        self.head += len(events)
        self._held_state_moved_at = moved_at
        self.backlog += fold.backlog_change
        return Appended(outcomes, fold.topics)

    def _check_files(self, *, written: bool) -> None:
        if (before := self._stamp) is None:
            return
        found = soundness.stamp(self._path)
        if found.inodes != before.inodes:
            raise Damaged("its files were deleted or replaced")
        if not written and found != before and not soundness.looks_sound(self._path, self.head):
            raise Damaged("its files were overwritten")
        self._stamp = found

    def apply(self, events: Sequence[Event]) -> Fold:
        """Takes events that are already numbered, inside the caller's transaction."""
        fold = Fold(self.db)
        rows = []
        for event in events:
            body = msgspec.json.encode(event).decode()
            rows.append((event.sequence, event.flow_id, event.aggregate, body))
            fold.add(event, len(body))
            if type(event.payload) is Pruned:
                execute_rows(self.db, _INSERT, rows)
                rows = []
                retention.fold(self.db, event.payload)
        execute_rows(self.db, _INSERT, rows)
        fold.flush()
        return fold

    def _validate(self, commits: Sequence[Commit], now: datetime) -> tuple[list[Outcome], list[Event], int]:
        flows = self._first_flows(commits)
        decided: set[int] = set()
        outcomes: list[Outcome] = []
        events: list[Event] = []
        moved_at = self._held_state_moved_at
        for drafts, origin, generation, read_at in commits:
            if refusal := self._refusal(
                drafts, generation, decided, outdated=read_at is not None and read_at < moved_at
            ):
                outcomes.append(refusal)
                continue
            outcome = []
            for draft in drafts:
                source, flow, payload = draft.source, draft.flow_id, draft.payload
                if (id_ := repeat_id(payload)) is not None:
                    if first := flows.get((source, id_)):
                        outcome.append(first)
                        continue
                    flows[source, id_] = flow
                sequence = self.head + len(events) + 1
                kind = KINDS[type(payload)]
                events.append(Event(sequence, kind, source, flow, now, origin, payload, draft.aggregate))
                outcome.append(flow)
            outcomes.append(outcome)
            if read_at is not None:
                moved_at = self.head + len(events)
        return outcomes, events, moved_at

    def _refusal(
        self, drafts: Sequence[Draft], generation: Generation, decided: set[int], outdated: bool
    ) -> Refused | None:
        if generation.retired:
            return Retired(f"generation {generation.number} of {generation.name} is retired")
        inputs = [n for draft in drafts if type(draft.payload) is Decision for n in draft.payload.inputs]
        if inputs and (self._count_undecided(inputs) != len(inputs) or not decided.isdisjoint(inputs)):
            return AlreadyDecided("a receipt names an input that is not waiting for one")
        if outdated:
            return LostRace("the aggregates have changed since these decisions read them")
        decided.update(inputs)
        return None

    def _count_undecided(self, inputs: list[int]) -> int:
        sql = "SELECT count(*) FROM undecided WHERE input IN (SELECT value FROM json_each(?))"
        return int(self.db.execute(sql, [msgspec.json.encode(inputs).decode()]).fetchone()[0])

    def _first_flows(self, commits: Sequence[Commit]) -> dict[tuple[str, str], str]:
        ids = [
            (draft.source, id_)
            for commit in commits
            for draft in commit.drafts
            if (id_ := repeat_id(draft.payload)) is not None
        ]
        sql = """SELECT source, id, flow FROM (VALUES {rows})
                 CROSS JOIN message_ids ON source = column1 AND id = column2"""
        return {(source, id_): flow for source, id_, flow in execute_rows(self.db, sql, ids)}
