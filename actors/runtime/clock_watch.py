"""Notices, for the journal, that the machine's clock has been set back.

Stored times are by the wall clock. When it goes forward they simply come due, as after sleep. When it goes back they
would all be too far off, so the step is recorded ahead of any other write, and stream/views/clock.py moves them.
While the gateway runs, a step shows against the monotonic clock. At a start, it shows against the newest event.
"""

import sqlite3
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from datetime import timedelta

from actors.runtime.actor import log
from actors.runtime.services import Batch
from actors.runtime.worker import Worker
from protocols.clock import ClockSetBack
from protocols.events import Configured, Decision, Draft, Payload, new_flow_id
from protocols.inbound import Mutes
from protocols.record import GATEWAY
from protocols.text import span
from stream.store import Commit, LostRace
from stream.views.reader import Views

LOOK_SECONDS = 10
_TOLERANCE = timedelta(seconds=5)
_UNREADABLE = sqlite3.Error, ValueError, KeyError
"""A damaged store must not crash the journal here: its next write finds the damage, and says so."""


class ClockWatch:
    def __init__(self, journal: Worker, views: Views) -> None:
        self._journal, self._views, self._clock = journal, views, journal.clock
        self._queue = journal.services.journal
        self._read, self._read_at = self._clock.now(), self._clock.monotonic()
        with suppress(IndexError, *_UNREADABLE):
            self._read = views.events([views.head()])[0].recorded_at

    def record_step(self, write: Callable[[list[Batch]], object]) -> None:
        at, now = self._clock.monotonic(), self._clock.now()
        if self._clock.monotonic() - at > 1:
            return  # The thread was held up between the two clocks, so they cannot be compared.
        expected = self._read + timedelta(seconds=at - self._read_at)
        if expected - now > _TOLERANCE:
            commit = Commit(self._drafts(ClockSetBack(expected, now)), self._journal.origin, self._journal.generation)
            write([batch := Batch([commit], Future())])
            if not batch.done.done():
                return  # The store cannot write. The step will be found again.
            log.warning("the clock was set back by %s, and the timers have moved with it", span(expected - now))
            self._queue.clock_steps += 1
            self._queue.notify_all()
        self._read, self._read_at = now, at

    def without_outdated(self, batches: list[Batch]) -> list[Batch]:
        """Refuses decisions that were begun before a step, since they hold the old clock's times."""
        for batch in batches:
            drafts = (draft for commit in batch.commits for draft in commit.drafts)
            outdated = batch.clock_steps not in (None, self._queue.clock_steps)
            if outdated and any(type(draft.payload) is Decision for draft in drafts):
                batch.done.set_result([LostRace("the clock was set back") for _ in batch.commits])
        return [batch for batch in batches if not batch.done.done()]

    def _drafts(self, step: ClockSetBack) -> list[Draft]:
        # As with a new config, the digest and the holds for quiet hours are worked out again from the calendar.
        zone = self._journal.settings.timezone
        payloads: list[Payload] = [step, Configured(str(zone), zone.splits_hours)]
        with suppress(*_UNREADABLE):
            if mutes := self._views.latest(Mutes):
                payloads.append(step.moved_in(mutes.payload))
        flow = new_flow_id()
        return [Draft(GATEWAY, flow, payload) for payload in payloads]
