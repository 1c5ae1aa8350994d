"""Notices when a known condition is reported far more often than it ever was. No I/O.

Each incident counts its reports in the present minute, and keeps its busiest earlier minute. That peak takes in
recent minutes late, or a leap that builds up over a few would raise its own bar. It fades, so one bad day does not
hide every later one. What a leap leads to is in policy/surges.py.
"""

from datetime import datetime, timedelta

from protocols.incidents import Rate

_MINUTE = timedelta(minutes=1)
_SETTLES_AFTER = timedelta(minutes=10)
_HALF_LIFE = timedelta(days=7)
_KNOWN_AFTER = timedelta(hours=1)
_FEWEST = 100
_FACTOR = 10


def counted(rate: Rate | None, at: datetime) -> Rate:
    """`at` is when it was observed, so a backlog that arrives at once is no leap."""
    if rate is None:
        return Rate(at, 1, at)
    if at - rate.minute < _MINUTE:
        return Rate(rate.minute, rate.count + 1, rate.settled_at, rate.recent, rate.peak, rate.known)
    recent, age = max(rate.recent, rate.count), at - rate.settled_at
    if age < (_SETTLES_AFTER if rate.known else _KNOWN_AFTER):
        return Rate(at, 1, rate.settled_at, recent, rate.peak, rate.known)
    return Rate(at, 1, at, 0, round(max(rate.peak, recent) * 0.5 ** (age / _HALF_LIFE), 3), known=True)


def leaps(rate: Rate) -> bool:
    """True for the one report that crosses the bar."""
    return rate.count >= _FEWEST and rate.known and rate.recent < rate.count == max(_FEWEST, int(rate.peak * _FACTOR))
