"""Keeps one connection to a platform, and notices when it is deaf, refused, contested or was away."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from actors.listener.inbox import StoreInbox
from actors.runtime.actor import StartContext, log
from actors.runtime.backoff import backoff
from actors.runtime.services import Services
from actors.runtime.worker import Worker
from platforms.feed import BadCredentials, Feed, FeedError
from platforms.registry import open_feed
from protocols.aggregates import GAP_SECONDS
from protocols.events import Draft, Event
from protocols.inbound import AskReoffer, Cursor
from protocols.messages import Severity
from protocols.reports import Problem

_TICK_SECONDS = 10
_GRACE_SECONDS = 60
_BAD_CREDENTIALS_RETRY_SECONDS = 300
_RIVAL_SIGNS, _RIVAL_SECONDS = 3, 600
_CATCH_UP_SECONDS = 2
"""An answer that was typed during a gap gets this long to arrive before its question is offered again."""
_GAP, _TAP_LIFE = timedelta(seconds=GAP_SECONDS), timedelta(seconds=150)
_MAX_REOFFERS = 20


class Deaf(Exception):
    pass


class Listener(Worker):
    exclusive = True

    def __init__(self, context: StartContext, services: Services, platform: str) -> None:
        super().__init__(context, services)
        self._platform = platform
        self._run: Future[None] | None = None
        self._feed: Feed | None = None
        self._listening = False
        self._connect_at = self._connected_at = self._sign_of_life = 0.0
        self._failures = 0
        self._failure: FeedError | None = None
        self._failing_since = 0.0
        self._rivals: deque[tuple[float, str]] = deque(maxlen=_RIVAL_SIGNS)
        self._reported: dict[str, bool] = {}
        self._gap: tuple[float, timedelta] | None = None
        # In a file and not in the stream, which an idle gateway should not grow.
        self._heard_file = services.folder.path / f"heard-{platform}"
        self._heard_at = self._saved_heard_at = self._last_heard()

    def work(self) -> float:
        now = self.clock.monotonic()
        if self._run and self._run.done():
            self._ended(self._run, now)
        if self._run is None and now >= self._connect_at:
            self._connect()
        if self._run and self._feed and now - self._sign_of_life > self._feed.deaf_after_seconds:
            raise Deaf(f"connected to {self._platform}, but heard nothing for {now - self._sign_of_life:.0f} s")
        if self._run and self._listening and self._heard_at and self._feed and not self._feed.backlog:
            self.services.listener_lag.caught_up(self._platform, self._heard_at)
        self._tell_owner()
        if self._gap and now >= self._gap[0]:
            self._reoffer_asks(self._gap[1])
            self._gap = None
        self._save_heard()
        due = (None if self._run else self._connect_at, self._gap[0] if self._gap else None)
        return min([_TICK_SECONDS, *(at - now for at in due if at is not None)])

    def _connect(self) -> None:
        cursor = self.views.latest(Cursor, self._platform)
        self._feed, self._listening = None, False
        self._run = self.run_beside(self._listen(cursor.payload.position if cursor else None))

    async def _listen(self, cursor: str | None) -> None:
        feed = open_feed(self._platform, self.settings.platforms, self.clock)
        # Only now, since loading an SDK can take seconds.
        self._connected_at = self._sign_of_life = self.clock.monotonic()
        self._feed = feed
        await feed.run(StoreInbox(self.services, self.generation, self._platform, cursor, self._heard, self._rival))

    def _ended(self, run: Future[None], now: float) -> None:
        error = run.exception() or FeedError("the connection closed")
        if not isinstance(error, FeedError):
            # Not a crash: a supervisor would reconnect faster than some platforms allow.
            log.error("the %s listener failed", self._platform, exc_info=error)
            error = FeedError(type(error).__name__)
        if self._failure is None:
            self._failing_since = now
        if type(error) is not type(self._failure):
            log.warning("cannot listen to %s, and will keep trying: %s", self._platform, error)
        self._failures = 1 + (self._failures if now - self._connected_at < _GRACE_SECONDS else 0)
        wait = max(error.retry_after, backoff(self._failures, 0.5, (self._feed or Feed).longest_backoff_seconds))
        self._connect_at = now + (_BAD_CREDENTIALS_RETRY_SECONDS if isinstance(error, BadCredentials) else wait)
        self._run, self._failure = None, error
        self.services.listener_lag.lost(self._platform)

    def _heard(self) -> None:
        now, before = self.clock.now(), self._heard_at
        self._sign_of_life, self._heard_at = self.clock.monotonic(), now
        if before and now - before > _GAP:
            self._gap = (self._sign_of_life + _CATCH_UP_SECONDS, now - before)
        if self._gap or not self._listening:
            self._failure, self._listening = None, True
            self.wake()

    def _rival(self, what: str) -> None:
        self._sign_of_life = self.clock.monotonic()
        self._rivals.append((self._sign_of_life, what))
        self.wake()

    def _refusal(self) -> str | None:
        if isinstance(failure := self._failure, BadCredentials):
            return f"Cannot listen to {self._platform}: {failure}"
        return self._feed.trouble if self._feed else None

    def _contest(self) -> str | None:
        signs = list(self._rivals)
        if len(signs) == _RIVAL_SIGNS and self.clock.monotonic() - signs[0][0] < _RIVAL_SECONDS:
            return f"Another program listens with the same {self._platform} token, and takes answers: {signs[-1][1]}"
        return None

    def _one_way(self) -> str | None:
        """A question arrived and cannot be answered. Any other outage may be the network's, and is not worth a ping."""
        if self._failure is None or self._contest():
            return None
        if any(not self._heard_at or at > self._heard_at for _, at in self._asks_older_than(_GAP)):
            return f"Your answers on {self._platform} are not arriving: {self._failure}"
        return None

    def _tell_owner(self) -> None:
        """Reports the faults that only the owner can mend."""
        working = self._listening and self._failure is None
        # A new connection has not yet had the chance to see whether a rival is still there.
        alone = working and self._sign_of_life - self._connected_at >= _GRACE_SECONDS
        unheard = self._refusal() or self._one_way()
        for subject, trouble, over in (("listener", unheard, working), ("rival", self._contest(), alone)):
            if (trouble or over) and self._reported.get(subject) != bool(trouble):
                text = trouble or f"Listening to {self._platform} works again."
                self.report(f"{self._platform}-{subject}", text, Severity.HIGH if trouble else None)
                self._reported[subject] = bool(trouble)

    def _reoffer_asks(self, gap: timedelta) -> None:
        self.append(
            [
                Draft(ask.source, ask.flow_id, AskReoffer(ask.sequence, self._platform, gap.total_seconds()))
                for ask, _ in self._asks_older_than(_TAP_LIFE)
            ]
        )

    def _asks_older_than(self, age: timedelta) -> Iterator[tuple[Event, datetime]]:
        """The open ones on this platform, and when each arrived."""
        for ask in self.views.open_asks(_MAX_REOFFERS):
            sent = self.views.sent(ask.sequence, self._platform)
            if sent and sent.sent_at and self.clock.now() - sent.sent_at > age:
                yield ask, sent.sent_at

    def _last_heard(self) -> datetime | None:
        try:
            return datetime.fromisoformat(self._heard_file.read_text())
        except OSError, ValueError:
            return None

    def _save_heard(self) -> None:
        # Not while a gap is unhandled, so that a crash now finds it again.
        if self._heard_at and self._heard_at != self._saved_heard_at and not self._gap:
            self._saved_heard_at = self._heard_at
            with suppress(OSError):
                self._heard_file.write_text(self._heard_at.isoformat())

    def describe(self) -> dict[str, Any]:
        state = "waiting" if self._run is None else "listening" if self._listening else "connecting"
        feed = self._feed
        return {"state": state, "lastHeard": self._heard_at, "backlog": feed.backlog if feed else 0}

    def problems(self) -> list[Problem]:
        if trouble := self._refusal() or self._contest():
            return [Problem(trouble, serious=True, fault="blocked")]
        failure = self._failure
        lasting = failure and self.clock.monotonic() - self._failing_since > _GRACE_SECONDS
        return [Problem(f"cannot listen to {self._platform}: {failure}")] if lasting else []
