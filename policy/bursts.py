"""The arithmetic of the burst gate: how many pings go at once, and how long the rest gather.

A *burst* is one sender pinging often. A sender is a source, or one ntfy topic of it, and has an allowance for each of
critical, high and the rest. A *storm* is many senders pinging the same destinations at one severity within a few
minutes. In both, each gathered message doubles the next hold. The stages that apply this are in pipeline.py.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from config.settings import Burst
from policy.subjects import Subject
from protocols.aggregates import Allowance
from protocols.events import fingerprint
from protocols.messages import Severity

_HOUR = timedelta(hours=1)
_LONGEST_HOLD_SECONDS = 1800
_HOLD_SECONDS = {Severity.CRITICAL: (30, 300), Severity.HIGH: (60, 300)}
_UNLIKE_HOLD = timedelta(seconds=25)
"""The promise is 30 seconds, which must cover the sending too."""
_STORM_WINDOW = timedelta(minutes=5)
_MAX_LIKENESSES = 32
_FREE_TESTS = 10


def _tier(severity: Severity) -> str:
    return severity.value if severity in _HOLD_SECONDS else "ordinary"


def _is_test(subject: Subject) -> bool:
    return subject.said is not None and subject.said.is_test and not subject.urgent


def limits_for(burst: Burst, subjects: Sequence[Subject]) -> Burst:
    """Whoever sets up their senders presses many test buttons, and waits for each message."""
    return replace(burst, free=max(burst.free, _FREE_TESTS)) if subjects and _is_test(subjects[0]) else burst


def _tier_of(subject: Subject) -> str:
    """What a rule says must ping does not wait behind its source's other messages."""
    if _is_test(subject):
        return "test"
    return "ruled" if subject.urgent and not subject.critical else _tier(subject.severity)


def allowance_name(subject: Subject) -> str:
    # On an incident, `topic` is some other program's label, such as Kafka's.
    topic = None if subject.incident else subject.labels.get("topic")
    return f"{_tier_of(subject)}:{fingerprint(topic)}" if topic else _tier_of(subject)


def catch_up_allowance(critical: bool) -> str:
    return "critical" if critical else "ordinary"


def storm_name(subject: Subject) -> str:
    return f"{'ask-' * (subject.kind == 'ask')}{_tier_of(subject)}/{subject.route}"


def hold_for(allowance: Allowance, burst: Burst, severity: Severity, now: datetime) -> timedelta | None:
    """How long one sender's next ping should gather others. None: it goes at once."""
    allowance = _recent(allowance, now)
    # In a burst even the free pings gather, or every pause would set off three more.
    if not allowance.gathered and len(allowance.pings) < burst.free:
        return None
    return _hold(allowance, burst, severity)


def after_ping(
    allowance: Allowance, burst: Burst, now: datetime, told: Sequence[Subject], *, gathered: bool
) -> Allowance:
    # The burst has not ended while a message was gathering, so the hour is counted to the start of the longest hold.
    so_far = _recent(allowance, now, _HOUR + timedelta(seconds=_LONGEST_HOLD_SECONDS))
    pings = (*_recent(allowance, now).pings, now)[-max(1, limits_for(burst, told).free) :]
    return Allowance(pings, so_far.gathered + 1 if gathered else 0, _likenesses(so_far, told))


def storm_hold_for(allowance: Allowance, burst: Burst, severity: Severity, now: datetime) -> timedelta | None:
    stormy = len(allowance.senders) >= (size := storm_size(burst)) and len(_senders(allowance, now)) >= size
    return _hold(allowance, burst, severity) if stormy else None


def storm_size(burst: Burst) -> int:
    """So many senders ping at once. The next makes it a storm."""
    return max(5, burst.free + 2)


def after_storm_ping(
    allowance: Allowance, burst: Burst, now: datetime, told: Sequence[Subject], *, gathered: bool
) -> Allowance:
    """Senders count from when they sent, so a storm is over five minutes after they slow down."""
    senders = _senders(allowance, now)
    for subject in told:
        senders[f"{subject.source}/{allowance_name(subject)}"] = subject.at
    newest = dict(sorted(senders.items(), key=lambda sender: sender[1])[-storm_size(limits_for(burst, told)) :])
    likenesses = _likenesses(allowance if gathered or _senders(allowance, now) else Allowance(), told)
    return Allowance((), allowance.gathered + 1 if gathered else 0, likenesses, newest)


def sooner_if_unlike(deadline: datetime, allowance: Allowance, subject: Subject) -> datetime:
    """A critical of a sort that the owner has not been told of does not wait out a hold that others earned."""
    unlike = subject.critical and subject.likeness not in allowance.likenesses
    return min(deadline, subject.at + _UNLIKE_HOLD) if unlike else deadline


def _hold(allowance: Allowance, burst: Burst, severity: Severity) -> timedelta:
    first, longest = _HOLD_SECONDS.get(severity, (burst.hold_s, _LONGEST_HOLD_SECONDS))
    return timedelta(seconds=min(longest, min(first, burst.hold_s) * 2 ** min(allowance.gathered, 32)))


def _likenesses(allowance: Allowance, told: Iterable[Subject]) -> tuple[int, ...]:
    new = dict.fromkeys(subject.likeness for subject in told if subject.critical)
    return (*(old for old in allowance.likenesses if old not in new), *new)[-_MAX_LIKENESSES:]


def _senders(allowance: Allowance, now: datetime) -> dict[str, datetime]:
    return {name: at for name, at in allowance.senders.items() if now - _STORM_WINDOW < at <= now}


def _recent(allowance: Allowance, now: datetime, within: timedelta = _HOUR) -> Allowance:
    """An hour with no ping ends the burst. So does a clock that is set back."""
    pings = tuple(at for at in allowance.pings if now - within < at <= now)
    return replace(allowance, pings=pings) if pings else Allowance()
