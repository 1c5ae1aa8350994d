"""Looks for three patterns in what pinged, and drafts a rule for each. Only a replay says whether one helps.

Every rule names the source, the alert and the severity that was seen, so it lets go of an alert that grows worse.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta
from math import ceil
from operator import attrgetter
from typing import NamedTuple

from config.rules import Match
from hushgate.advice import routine
from hushgate.advice.outcome import Occurrence
from protocols.advice import FEWEST_DAYS, FEWEST_PINGS, Proposal
from protocols.events import fingerprint
from protocols.label_view import label_view, rule_view
from protocols.matchers import Matcher, Matchers, format_matchers
from protocols.messages import Message, Severity
from protocols.record import GATEWAY
from protocols.text import one_line, plural

_WAITS = (2, 5, 10, 15, 20)
"""The minutes that a `for` may have."""
_MOSTLY, _NEARLY_ALL = 0.75, 0.9
_FOLLOWS_WITHIN = timedelta(minutes=10)
_HOST_LABELS = ("instance", "host", "hostname", "node")
_MOST_LEADERS = 50
_AT = attrgetter("at")

type Group = list[Occurrence]
"""What one rule would match, oldest first."""


class Finding(NamedTuple):
    proposal: Proposal
    pings: int
    subject: str
    pattern: str
    """It completes "<subject> pinged N times"."""


def findings(occurrences: Iterable[Occurrence], is_protected: Callable[[Matchers], bool]) -> list[Finding]:
    """The loudest first, and one at most for each alert."""
    alerts: defaultdict[Matchers, Group] = defaultdict(list)
    reports: defaultdict[Matchers, Group] = defaultdict(list)
    for each in sorted(occurrences, key=_AT):
        if each.source != GATEWAY and each.message.anomaly_id:
            alerts[_naming(rule_view(each.source, each.message))].append(each)
        elif each.source != GATEWAY and (matchers := _routine_success(each)):
            reports[matchers].append(each)

    def eligible(groups: dict[Matchers, Group]) -> Iterator[tuple[Matchers, Group]]:
        for matchers, group in groups.items():
            if _recurs(group) and _can_be_written(matchers) and not is_protected(matchers):
                yield matchers, group

    leaders = sorted(filter(_recurs, alerts.values()), key=len, reverse=True)
    # Nothing is left to an alert that may itself be put off.
    leaders = [group for group in leaders if not _wait_for(group) or all(each.critical for each in group)]
    found = [
        _follows(group, leaders[:_MOST_LEADERS]) or _mends_itself(matchers, group)
        for matchers, group in eligible(alerts)
    ]
    found += [_succeeds(matchers, group) for matchers, group in eligible(reports)]
    return sorted(filter(None, found), key=lambda each: (-each.pings, each.proposal.name))


def _recurs(group: Group) -> bool:
    """One bad day is no habit."""
    pinged = _pinged(group)
    return min(len(pinged), _pings(group)) >= FEWEST_PINGS and len({each.at.date() for each in pinged}) >= FEWEST_DAYS


def _pinged(group: Group) -> Group:
    return [each for each in group if each.pings]


def _pings(group: Group) -> int:
    return len({ping.message for each in group for ping in each.pings})


def _lengths(group: Group) -> list[timedelta]:
    return sorted(each.mended_at - each.at for each in _pinged(group) if each.mended_at)


def _wait_for(group: Group) -> int | None:
    lengths = _lengths(group)
    brief = {minutes: bisect_left(lengths, timedelta(minutes=minutes)) for minutes in _WAITS}
    if (most := brief[_WAITS[-1]]) < _MOSTLY * len(_pinged(group)):
        return None
    return next(minutes for minutes, count in brief.items() if count >= _NEARLY_ALL * most)


def _mends_itself(matchers: Matchers, group: Group) -> Finding | None:
    if not (wait := _wait_for(group)):
        return None
    brief, name = [each for each in _lengths(group) if each < timedelta(minutes=wait)], _alert_name(group)
    within = plural(max(1, ceil(brief[-1].total_seconds() / 60)), "minute")
    runs = len(_pinged(group))
    often = "each time" if len(brief) == runs else f"in {len(brief):,} of {runs:,} cases"
    proposal = Proposal(_rule_name(name, "for", matchers), "for", matchers, wait)
    return Finding(proposal, _pings(group), name, f"and mended itself within {within} {often}")


def _follows(group: Group, leaders: Sequence[Group]) -> Finding | None:
    """Of several leaders, the one that comes first: it is likeliest to be the cause."""
    found = []
    for leader in leaders:
        # An alert that is always there leads everything, and explains nothing.
        if leader is not group and len(leader) <= 2 * len(group):
            for equal in _ties(leader, group):
                if gaps := _gaps(leader, group, equal):
                    found.append((max(gaps), leader, equal))
                    break
    if not found:
        return None
    gap, leader, equal = max(found, key=lambda each: each[0])
    source, target = (_naming(label_view(each[0].source, each[0].message)) for each in (leader, group))
    if not (_can_be_written(source) and _can_be_written(target)):
        return None
    name, within = _alert_name(group), plural(max(1, ceil(gap.total_seconds() / 60)), "minute")
    proposal = Proposal(_rule_name(name, "inhibit", source + target), "inhibit", target, 0, source, equal)
    same = f" on the same {equal[0]}" if equal else ""
    return Finding(proposal, _pings(group), name, f"and always began within {within} of {_alert_name(leader)}{same}")


def _ties(leader: Group, group: Group) -> Iterator[tuple[str, ...]]:
    """The `equal` labels to try. With none, one host's alert could hide another's, so each must be one incident."""
    both = leader + group
    shared = [name for name in _HOST_LABELS if all(each.message.labels.get(name) for each in both)]
    yield from ((name,) for name in shared)
    if not shared and leader[0].source == group[0].source and len({each.message.anomaly_id for each in both}) == 2:
        yield ()


def _gaps(leader: Group, group: Group, equal: tuple[str, ...]) -> list[timedelta]:
    """How long after its leader each one began. Empty if any began alone."""
    gaps = []
    for each in group:
        recent = leader[
            bisect_left(leader, each.at - _FOLLOWS_WITHIN, key=_AT) : bisect_right(leader, each.at, key=_AT)
        ]
        for lead in recent:
            same = all(lead.message.labels[name] == each.message.labels[name] for name in equal)
            if same and lead.sequence < each.sequence and (lead.mended_at is None or lead.mended_at > each.at):
                gaps.append(each.at - lead.at)
                break
        else:
            return []
    return gaps


def _routine_success(report: Occurrence) -> Matchers:
    message = report.message
    words = {"title": message.title or "", "text": message.text}
    ordinary = type(message) is Message and message.kind == "alert" and message.severity is Severity.NORMAL
    if not ordinary or len(message.text) > routine.LONGEST or words.keys() & message.labels.keys():
        return ()
    if not routine.is_success([*words.values(), *message.labels.values()]):
        return ()
    # A label may be all that tells a failure apart, so each must be the same too.
    labels = rule_view(report.source, message)
    same = [Matcher(name, "=", labels[name]) for name in dict.fromkeys(("source", "severity", *sorted(message.labels)))]
    return (*same, *(Matcher(name, "=~" if said else "=", routine.pattern_of(said)) for name, said in words.items()))


def _succeeds(matchers: Matchers, group: Group) -> Finding:
    source, message = group[-1].source, group[-1].message
    proposal = Proposal(_rule_name(source, "digest", matchers), "digest", matchers)
    subject = f"“{one_line(message.title or message.text, 50)}” from {one_line(source, 40)}"
    return Finding(proposal, _pings(group), subject, "only to report success")


def _naming(labels: dict[str, str]) -> Matchers:
    return tuple(Matcher(name, "=", labels[name]) for name in ("source", "alertname", "severity"))


def _alert_name(group: Group) -> str:
    return one_line(rule_view(group[0].source, group[0].message)["alertname"], 60)


def _rule_name(subject: str, kind: str, matchers: Matchers) -> str:
    """Only letters and digits: in a name, `${NAME}` would read the environment."""
    words = re.findall(r"[A-Za-z0-9]+", subject[:40])
    return "-".join(("advice", *words, fingerprint((kind, matchers))[:8]))


def _can_be_written(matchers: Matchers) -> bool:
    """Whether the config would read these very matchers back, and a terminal show them as they are."""
    written = format_matchers(matchers)
    try:
        return written.isprintable() and Match.parse(written).matchers == matchers
    except ValueError:
        return False
