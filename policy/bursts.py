"""The burst gate. It counts one source's pings and reads no text."""

from datetime import datetime, timedelta

from config.settings import Burst
from protocols.aggregates import Allowance

_HOUR = timedelta(hours=1)
_LONGEST_HOLD_SECONDS = 1800
_CRITICAL_HOLD_SECONDS = (30, 300)


def hold_for(allowance: Allowance, burst: Burst, critical: bool, now: datetime) -> timedelta | None:
    """How long the next ping should gather others. None: it goes at once."""
    allowance = _recent(allowance, now)
    # In a storm even the free pings gather, or every lull would set off three more.
    if not allowance.gathered and len(allowance.pings) < burst.free:
        return None
    first, longest = _CRITICAL_HOLD_SECONDS if critical else (burst.hold_s, _LONGEST_HOLD_SECONDS)
    return timedelta(seconds=min(longest, min(first, burst.hold_s) * 2 ** min(allowance.gathered, 32)))


def after_ping(allowance: Allowance, burst: Burst, now: datetime, *, gathered: bool) -> Allowance:
    # The storm has not ended while a message was gathering, so the hour is counted to the start of the longest hold.
    storm = _recent(allowance, now - timedelta(seconds=_LONGEST_HOLD_SECONDS))
    pings = (*_recent(allowance, now).pings, now)[-max(1, burst.free) :]
    return Allowance(pings, storm.gathered + 1 if gathered else 0)


def _recent(allowance: Allowance, now: datetime) -> Allowance:
    """An hour with no ping ends the storm."""
    pings = allowance.pings
    if pings and now - pings[0] >= _HOUR:
        pings = tuple(at for at in pings if now - at < _HOUR)
    return Allowance(pings, allowance.gathered if pings else 0)
