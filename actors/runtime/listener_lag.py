"""Tracks whether each listener has caught up. Until it has, the owner may have replied without our knowing."""

from datetime import datetime, timedelta

from actors.runtime.clock import Clock

_FRESH = timedelta(seconds=90)
"""A live connection gives a sign of life sooner than this."""
_PATIENCE_SECONDS = 3600


class ListenerLag:
    """The listeners write it and triage reads it. It outlives both, so a restart does not make triage wait anew."""

    def __init__(self) -> None:
        self._stored_through: dict[str, datetime] = {}
        self._awaited_since: dict[str, float] = {}

    def caught_up(self, platform: str, through: datetime) -> None:
        self._stored_through[platform] = through
        self._awaited_since.pop(platform, None)

    def lost(self, platform: str) -> None:
        self._stored_through.pop(platform, None)

    def worth_waiting_for(self, platform: str, clock: Clock) -> bool:
        """It is behind, but not for so long that it may never catch up."""
        if (through := self._stored_through.get(platform)) and clock.now() - through < _FRESH:
            return False
        now = clock.monotonic()
        return now - self._awaited_since.setdefault(platform, now) < _PATIENCE_SECONDS
