"""When a platform may be called: its rate limit, and how it has been answering."""

from collections import Counter

from actors.runtime.backoff import backoff
from platforms.base import Limits, PlatformError
from protocols.aggregates import GAP_SECONDS
from protocols.deliveries import Delivery
from protocols.reports import Problem

_GRACE_SECONDS = 60


class Pacer:
    """A token bucket."""

    def __init__(self, limits: Limits, now: float) -> None:
        self._rate, self._burst = limits.per_second, limits.burst
        self._full_at = now

    def wait(self, now: float, keep: int) -> float:
        """Seconds until a call would still leave `keep` calls for something more urgent."""
        if self._rate is None:
            return 0
        return max(0, self._full_at - now - max(0, self._burst - 1 - keep) / self._rate)

    def spend(self, now: float) -> None:
        if self._rate is not None:
            self._full_at = max(self._full_at, now) + 1 / self._rate


class Link:
    """A platform's health. Times are monotonic, so time that the machine slept does not count as an outage."""

    def __init__(self) -> None:
        self.connected = False
        self.proven = False
        """It has worked since it last failed."""
        self.paused_until = 0.0
        self.error: PlatformError | None = None
        self.refuses_connection = False
        self.shunned_until = 0.0
        """No message should be moved here before then, or two failing platforms would toss it back and forth."""
        self._failures = 0
        self._failing_since: float | None = None

    @property
    def blocked(self) -> bool:
        return self.error is not None and self.error.fault == "blocked"

    def failed(self, error: PlatformError, now: float, *, connecting: bool = False) -> None:
        self._failing_since = now if self._failing_since is None else self._failing_since
        self.error, self.proven, self.refuses_connection = error, False, connecting
        if error.fault == "throttled":
            self.paused_until = now + error.retry_after
        else:
            self.connected, self._failures = False, self._failures + 1
            # A token does not mend itself, but a chat is unblocked with one tap.
            first, longest = (5, 300 if connecting else 20) if self.blocked else (0.5, 20)
            self.paused_until = now + backoff(self._failures, first, longest)
        if self.given_up(now):
            self.shunned_until = max(self.paused_until, now + GAP_SECONDS)

    def idle(self) -> None:
        """It is connected, and no message waits that could show whether it works again."""
        if self._failing_since is None or self.refuses_connection:
            self.worked()
        elif not self.blocked:
            # Its time runs on: if the next message fails too, that one does not wait five minutes more.
            self.error = None

    def worked(self) -> None:
        self.error, self.proven, self.refuses_connection = None, True, False
        self._failures, self._failing_since, self.shunned_until = 0, None, 0

    def given_up(self, now: float) -> bool:
        """Its messages should go elsewhere."""
        return self._lasts(now, GAP_SECONDS)

    def problem(self, platform: str, now: float) -> Problem | None:
        lasting = self._lasts(now, _GRACE_SECONDS)
        if self.error is None or (self.error.fault == "throttled" and not lasting):
            return None
        return Problem(f"cannot deliver to {platform}: {self.error}", serious=lasting, fault=self.error.fault)

    def _lasts(self, now: float, seconds: float) -> bool:
        if self.error is None or self._failing_since is None:
            return False
        until = max(now, self.paused_until) if self.error.fault == "throttled" else now
        return self.blocked or until - self._failing_since >= seconds


class Suspects:
    """A server error does not say whether the platform or the message is at fault.

    After three failures the next in line goes first. If that arrives and the first fails again, it is the
    message. Until then the order holds, and few messages become possible repeats.

    With no other to try, it is now and then tried as a file, straight after failing as text.
    """

    def __init__(self) -> None:
        self._failures: Counter[int] = Counter()
        self._overtaken: set[int] = set()
        self._just_failed: int | None = None

    @property
    def lookahead(self) -> int:
        return len(self._failures) + 1

    def pick(self, queued: list[Delivery]) -> Delivery:
        return min(queued, key=lambda delivery: self._failures[delivery.id] // 3)

    def to_blame(self, delivery: int) -> bool:
        """Notes a failure."""
        if delivery not in self._overtaken:
            self._failures[delivery] += 1
        return delivery in self._overtaken

    def start_trial(self, delivery: int) -> bool:
        """Whether this failure is one after which the file is tried."""
        failures = self._failures[delivery]
        self._just_failed = delivery if failures > 6 and failures % 3 == 1 else None
        return self._just_failed is not None

    def take_trial(self, delivery: int) -> bool:
        on_trial, self._just_failed = self._just_failed == delivery, None
        return on_trial

    def delivered(self, delivery: int) -> None:
        self._overtaken = (self._overtaken | self._failures.keys()) - {delivery}
        self._failures.clear()
