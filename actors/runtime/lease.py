"""The heartbeat: a lease that lapses unless the agent shows that it works. Fallback takes over when it does.

It is kept only in this process's memory, so nothing outside can forge it.
"""

from collections.abc import Callable

from actors.runtime.clock import Clock

HEARTBEAT = "heartbeat"
_GRACE_SECONDS = 60


class Lease:
    def __init__(self, clock: Clock, seconds: float, changed: Callable[[], None]) -> None:
        self._clock, self._changed = clock, changed
        # A new process counts as alive until its first verdict.
        self._expires_at = clock.monotonic() + seconds
        self.revoked_for: str | None = None
        self.model_benched = False
        """The model has failed for so long that the rules judge stands in for it."""
        self._offset = self._clock_offset()
        self._grace_ends_at = 0.0

    def remaining(self) -> float:
        return max(0, self._expires_at - self._clock.monotonic())

    def renew(self, seconds: float) -> None:
        self._expires_at, self.revoked_for = self._clock.monotonic() + seconds, None
        self._changed()

    def revoke(self, reason: str) -> None:
        self._expires_at, self.revoked_for = self._clock.monotonic(), reason
        self._changed()

    def just_woke(self) -> bool:
        """For a minute after the machine slept, the network may be down with nobody at fault."""
        offset, now = self._clock_offset(), self._clock.monotonic()
        if offset - self._offset > 5:
            self._grace_ends_at = now + _GRACE_SECONDS
        self._offset = offset
        return now < self._grace_ends_at

    def _clock_offset(self) -> float:
        return self._clock.now().timestamp() - self._clock.monotonic()
