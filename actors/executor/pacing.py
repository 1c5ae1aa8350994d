"""When a platform may be called: its rate limit, and how it has been answering."""

from collections import Counter

from actors.kit.backoff import backoff
from actors.platforms.base import Limits, PlatformError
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
    """Times are monotonic, so a machine that wakes from sleep starts with its whole grace."""

    def __init__(self) -> None:
        self.connected = False
        self.paused_until = 0.0
        self.error: PlatformError | None = None
        self._failures = 0
        self._failing_since = 0.0

    def failed(self, error: PlatformError, now: float) -> None:
        if error.fault == "throttled":
            self.paused_until = now + error.retry_after
            return
        if self.error is None:
            self._failing_since = now
        self.error, self.connected = error, False
        self._failures += 1
        self.paused_until = now + backoff(self._failures, 5 if error.fault == "blocked" else 0.5, 20)

    def worked(self) -> None:
        self.error, self._failures = None, 0

    def given_up(self, now: float) -> bool:
        """Its messages should go elsewhere."""
        return self.error is not None and (self.error.fault == "blocked" or now - self._failing_since >= GAP_SECONDS)

    def problem(self, platform: str, now: float) -> Problem | None:
        if (error := self.error) is None:
            return None
        lasting = error.fault == "blocked" or now - self._failing_since > _GRACE_SECONDS
        return Problem(f"cannot deliver to {platform}: {error}", serious=lasting)


class Suspects:
    """A server error does not say whether the platform or the message is at fault.

    After three failures the next in line goes first. If that arrives and the first fails again, it is the
    message. Until then the order holds, and few messages become possible repeats.
    """

    def __init__(self) -> None:
        self._failures: Counter[int] = Counter()
        self._overtaken: set[int] = set()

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

    def delivered(self, delivery: int) -> None:
        self._overtaken = (self._overtaken | self._failures.keys()) - {delivery}
        self._failures.clear()
