"""A *term*: one host's time as the holder of the lease on the shared log.

Any doubt ends it for good: a lease that may have lapsed, an append whose outcome is unknown, or one that
reached Redis and not the local store. The host then learns what happened from the log, as a standby does.
"""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import redis

from protocols.events import Event
from stream.standby.redis_log import Fenced, Holder, Position, RedisLog
from stream.store import Unavailable

_TRUSTED = 0.8
"""Of the lease's time. The rest allows for clocks that run at different speeds."""
_RENEWALS = 8
_RETRY_SECONDS = 1.0


class Term:
    def __init__(
        self,
        log: RedisLog,
        holder: Holder,
        seconds: float,
        found: Position | None,
        local: Position,
        on_end: Callable[[], None],
    ) -> None:
        """Takes the lease if the log is still at `found`, or raises Fenced. Appends go on from `local`."""
        self._log, self.holder, self._seconds = log, holder, seconds
        self.began_at = self.position = local
        self._ended = threading.Event()
        self.why_ended = "this host is stopping"
        self._on_end = on_end
        self._trusted_until = time.monotonic() + seconds * _TRUSTED
        log.acquire(holder, seconds, found)
        self._renewer = threading.Thread(target=self._renew, name="lease", daemon=True)
        self._renewer.start()

    @property
    def held(self) -> bool:
        if time.monotonic() > self._trusted_until:
            self._end("its lease ran out")
        return not self._ended.is_set()

    def close(self) -> None:
        """Hands the lease back, so that a standby need not wait for it to run out."""
        self._ended.set()
        self._renewer.join()
        with suppress(redis.RedisError, Fenced):
            self._log.release(self.holder)

    @contextmanager
    def appending(self, events: Sequence[Event]) -> Iterator[None]:
        if self.held:
            try:
                self._append(events)
            except (redis.RedisError, Fenced) as error:
                self._end(f"an append failed: {error}")
            else:
                try:
                    yield
                except BaseException as error:
                    self._end(f"its store missed an append: {error}")
                    raise
                return
        raise Unavailable(f"this host is no longer the owner: {self.why_ended}")

    def _append(self, events: Sequence[Event]) -> None:
        give_up_at = time.monotonic() + _RETRY_SECONDS
        while True:
            try:
                self.position = self._log.append(self.holder, self.position, events)
                return
            except redis.ConnectionError:  # A dropped connection need not cost a term.
                if time.monotonic() > give_up_at:
                    raise
                time.sleep(0.05)

    def _renew(self) -> None:
        while not self._ended.wait(self._seconds / _RENEWALS) and self.held:
            asked_at = time.monotonic()
            try:
                self._log.renew(self.holder, self._seconds)
            except Fenced as error:
                self._end(str(error))
            except redis.RedisError:
                continue
            else:
                self._trusted_until = asked_at + self._seconds * _TRUSTED

    def _end(self, why: str) -> None:
        if not self._ended.is_set():
            self.why_ended = why
            self._ended.set()
            self._on_end()
