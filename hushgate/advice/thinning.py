"""Leaves out of a history the repeats that no ping depends on, so that it can be replayed many times.

Most of a large store is monitors saying the same again. Between two others, such a repeat moves only a count and a
last-seen time. These are kept: the first and last of a series, each day's first (the daily cap starts afresh), one in
twelve hours (an incident goes stale), and all of an incident whose rate or pulse matters.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from msgspec.structs import replace

from config.calendar import local_day
from config.settings import Settings
from policy.incidents import rates
from policy.incidents.expected import is_expected
from policy.incidents.holds import match
from protocols.incidents import IncidentAction, Key, Rate
from protocols.messages import Evidence, Message
from replay.batching import Arrival

_LONGEST_GAP = timedelta(hours=12)


@dataclass(slots=True)
class _Series:
    says: Message
    kept_at: datetime
    observed_at: datetime
    day: object
    spare: int | None = None
    """The position of its newest, which can go if another follows soon."""
    spare_at: datetime | None = None


def thinned(read: Callable[[], Iterable[Arrival]], settings: Settings, before: Mapping[Key, Rate]) -> list[Arrival]:
    """`before` has each incident's rate at the start. The history is read again if some incident must stay whole."""
    leaping: set[Key] = set()
    kept = _without_repeats(_noting_leaps(read(), before, leaping), settings, whole=set())
    # Fewer repeats lower the bar for a leap, so one could appear that never was.
    for _ in _noting_leaps(kept, before, leaping):
        pass
    return _without_repeats(read(), settings, whole=leaping) if leaping else kept


def _noting_leaps(arrivals: Iterable[Arrival], before: Mapping[Key, Rate], leaping: set[Key]) -> Iterable[Arrival]:
    known = dict(before)
    for arrival in arrivals:
        message = arrival.draft.payload
        if type(message) is Message and (said := message.evidence) and said.anomaly_id and said.state != "resolved":
            key = arrival.draft.source, said.anomaly_id
            known[key] = rate = rates.counted(known.get(key), _observed_at(arrival, said))
            if rates.leaps(rate):
                leaping.add(key)
        yield arrival


def _without_repeats(arrivals: Iterable[Arrival], settings: Settings, whole: set[Key]) -> list[Arrival]:
    kept: dict[int, Arrival] = {}
    series: dict[Key, _Series] = {}
    last_at = day = None
    for position, arrival in enumerate(arrivals):
        kept[position] = arrival
        at, source, message = arrival.at, arrival.draft.source, arrival.draft.payload
        if type(message) is IncidentAction:
            series.pop((source, message.anomaly_id), None)
        if not (type(message) is Message and (evidence := message.evidence) and evidence.anomaly_id):
            continue
        if at != last_at:
            last_at, day = at, local_day(settings, at)
        key, observed_at = (source, evidence.anomaly_id), _observed_at(arrival, evidence)
        says = replace(message, id=None, evidence=replace(evidence, observed_at=None))
        known = series.get(key)
        if known and known.says == says and known.day == day and known.observed_at <= observed_at:
            if known.spare is not None and at - known.kept_at <= _LONGEST_GAP:
                del kept[known.spare]
            elif known.spare_at:
                known.kept_at = known.spare_at
            known.spare, known.spare_at, known.observed_at = position, at, observed_at
        elif key not in whole and _is_ordinary(settings, source, message, at):
            series[key] = _Series(says, at, observed_at, day)
        else:
            series.pop(key, None)
    return list(kept.values())


def _observed_at(arrival: Arrival, evidence: Evidence) -> datetime:
    return min(evidence.observed_at or arrival.queued_at or arrival.at, arrival.at)


def _is_ordinary(settings: Settings, source: str, report: Message, at: datetime) -> bool:
    evidence = report.evidence
    assert evidence
    if evidence.state != "open" or evidence.ends_at or report.format or report.not_before or report.expires_at:
        return False
    severity, outcome, _ = match(settings, source, report, at)
    expected = outcome.action == "expect" or is_expected(report.anomaly_id or "", severity, report.labels)
    return not (expected or outcome.until)
