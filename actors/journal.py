"""The one writer. Whatever has queued is committed as one transaction, so one flush serves many senders."""

import time
from typing import Any

from actors.runtime.actor import log
from actors.runtime.clock_watch import LOOK_SECONDS, ClockWatch
from actors.runtime.services import DISK, WRITES, Batch
from actors.runtime.worker import Worker
from policy.severity import with_overrides
from protocols.advice import AppliedAdvice
from protocols.events import KINDS
from protocols.reports import Problem
from stream.reports.advice import applied_advice
from stream.store import Damaged, DiskFull, Store, Unavailable
from stream.views.reader import Views


class Journal(Worker):
    exclusive = True
    topic = WRITES
    works_when_deposed = True
    _head = 0

    def setup(self) -> None:
        self._store = self.services.journal.abandoned or Store(self.services.folder.store, self.services.term)
        self.resources.callback(self._release_store)
        self._head, self.services.journal.backlog = self._store.head, self._store.backlog
        self._clock_watch = ClockWatch(self, Views(self._store.db))
        self._follow_advice()
        self.services.journal.served, self.services.journal.occupied_since = True, None
        # A predecessor may have died between a commit and its wake-ups.
        self.services.journal.notify_all()
        super().setup()

    def teardown(self) -> None:
        journal = self.services.journal
        journal.served, journal.occupied_since = False, journal.occupied_since or time.monotonic()
        super().teardown()

    def _follow_advice(self) -> None:
        """The journal starts first and writes every change, so no other actor wakes to the old rules."""
        if not self.services.journal.damage:
            self.services.settings.follow_advice(applied_advice(Views(self._store.db)).proposals)

    def _release_store(self) -> None:
        if self.services.journal.damage:
            self.services.journal.abandoned = self._store
        else:
            self._store.close()

    def work(self) -> float:
        journal = self.services.journal
        journal.occupied_since = time.monotonic()
        batches = journal.take()
        # Not Unavailable, which invites a second try: a writer must start afresh and look.
        failure: Exception = RuntimeError("the journal crashed during this write")
        try:
            self._clock_watch.record_step(self._write_making_room)
            self._write_making_room(self._clock_watch.without_outdated(batches))
            failure, journal.occupied_since = Unavailable(self.services.journal.trouble), None
        finally:
            for batch in batches:
                if not batch.done.done():
                    journal.fail(batch, failure)
            batches.clear()
        return LOOK_SECONDS

    def _write_making_room(self, batches: list[Batch]) -> None:
        if batches and isinstance(self._write(batches), DiskFull):
            self.services.folder.reserve.unlink(missing_ok=True)
            self.services.journal.disk_full = True
            self.services.journal.notify([DISK])
            # One by one, so that a large batch that still does not fit costs no other.
            for batch in batches:
                self._write([batch])

    def _write(self, batches: list[Batch]) -> Unavailable | None:
        settings, now = self.settings, self.clock.now()
        commits = [
            c._replace(drafts=with_overrides(settings, c.drafts, now)) for batch in batches for c in batch.commits
        ]
        try:
            if damage := self.services.journal.damage:
                raise Damaged(damage)
            appended = self._store.append(commits, self.clock.now())
        except Unavailable as error:
            if isinstance(error, Damaged):
                self.services.journal.damage = str(error)
                error = Damaged(f"the store cannot be used: {error}")
            if self.services.journal.trouble != str(error):
                log.error("%s", error)
            self.services.journal.trouble = str(error)
            return error
        if self._store.head > self._head:
            self._head, self.services.journal.trouble = self._store.head, None
        self.services.journal.backlog = self._store.backlog
        if KINDS[AppliedAdvice] in appended.topics:
            self._follow_advice()
        self.services.journal.notify(appended.topics)
        start = 0
        for batch in batches:
            batch.done.set_result(appended.outcomes[start : start + len(batch.commits)])
            start += len(batch.commits)
        return None

    def describe(self) -> dict[str, Any]:
        return {"head": self._head, "waitingCommits": len(self.services.journal.waiting)}

    def problems(self) -> list[Problem]:
        return [Problem(self.services.journal.trouble, serious=True)] if self.services.journal.trouble else []
