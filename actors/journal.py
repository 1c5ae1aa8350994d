"""The one writer. Whatever has queued is committed as one transaction, so one flush serves many senders."""

import time
from contextlib import closing
from typing import Any

from actors.runtime.actor import log
from actors.runtime.services import DISK, WRITES, Batch
from actors.runtime.worker import Worker
from protocols.reports import Problem
from stream.store import DiskFull, Store, Unavailable


class Journal(Worker):
    exclusive = True
    topic = WRITES
    works_when_deposed = True
    _head = 0
    _trouble: str | None = None

    def setup(self) -> None:
        self._store = self.resources.enter_context(closing(Store(self.services.folder.store, self.services.term)))
        self._head, self.services.journal.backlog = self._store.head, self._store.backlog
        self.services.journal.served, self.services.journal.occupied_since = True, None
        # A predecessor may have died between a commit and its wake-ups.
        self.services.journal.notify_all()
        super().setup()

    def teardown(self) -> None:
        journal = self.services.journal
        journal.served, journal.occupied_since = False, journal.occupied_since or time.monotonic()
        super().teardown()

    def work(self) -> None:
        journal = self.services.journal
        journal.occupied_since = time.monotonic()
        batches = journal.take()
        # Not Unavailable, which invites a second try: a writer must start afresh and look.
        failure: Exception = RuntimeError("the journal crashed during this write")
        try:
            self._write_making_room(batches)
            failure, journal.occupied_since = Unavailable(self._trouble), None
        finally:
            for batch in batches:
                if not batch.done.done():
                    batch.done.set_exception(failure)

    def _write_making_room(self, batches: list[Batch]) -> None:
        if batches and isinstance(self._write(batches), DiskFull):
            self.services.folder.reserve.unlink(missing_ok=True)
            self.services.journal.disk_full = True
            self.services.journal.notify([DISK])
            # One by one, so that a large batch that still does not fit costs no other.
            for batch in batches:
                self._write([batch])

    def _write(self, batches: list[Batch]) -> Unavailable | None:
        commits = [commit for batch in batches for commit in batch.commits]
        try:
            appended = self._store.append(commits, self.clock.now())
        except Unavailable as error:
            if self._trouble != str(error):
                log.error("%s", error)
            self._trouble = str(error)
            return error
        if self._store.head > self._head:
            self._head, self._trouble = self._store.head, None
        self.services.journal.backlog = self._store.backlog
        self.services.journal.notify(appended.topics)
        start = 0
        for batch in batches:
            batch.done.set_result(appended.outcomes[start : start + len(batch.commits)])
            start += len(batch.commits)
        return None

    def describe(self) -> dict[str, Any]:
        return {"head": self._head, "waitingCommits": len(self.services.journal.waiting)}

    def problems(self) -> list[Problem]:
        return [Problem(self._trouble, serious=True)] if self._trouble else []
