"""Sums up many items in few lines: worst first, like with like, and the odd one out on a line of its own."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from policy.subjects import likeness
from policy.wording import items as wording
from policy.wording import names
from policy.wording.contents import Item
from policy.wording.items import Style
from protocols.label_view import host_of
from protocols.messages import Severity
from protocols.text import clip, one_line, plural, utf16_length

_FEW = 3
"""Fewer than this are not worth summing up."""
_LONGEST_LINE = 240
_ROOM_FOR_NAMES = 60


class Row(NamedTuple):
    text: str
    items: list[Item]
    """Those that it names or counts."""


def worst_first(items: Iterable[Item], style: Style) -> list[Item]:
    """An alert that fires at two severities is listed once, at the worse."""
    stories: dict[Hashable, Item] = {}
    for item in sorted(items, key=lambda item: (_rank(item, style), bool(item.twin))):
        stories.setdefault(_story(item), item)
    return list(stories.values())


def rows(items: list[Item], style: Style) -> list[Row]:
    groups = _grouped(worst_first(items, style), lambda item: _sort_of(item, style))
    # Among criticals the odd one leads. Elsewhere the largest group does, so that most is told in least room.
    groups.sort(key=lambda group: (_rank(group[0], style), len(group) * (1 if count_critical(group, style) else -1)))
    widespread = {id(group) for group in groups if len({_host(item) for item in group}) >= _FEW}
    local = [item for group in groups if id(group) not in widespread for item in group if _host(item)]
    hosts = {_host(crowd[0]): crowd for crowd in _grouped(local, _host) if _has_a_lead(crowd, style)}
    folded = {id(item) for crowd in hosts.values() for item in crowd}
    found = []
    for group in groups:
        for item in group:
            if id(item) in folded and (crowd := hosts.pop(_host(item), None)):
                found += [Row(wording.line(crowd[0], style), crowd[:1]), Row(_also(crowd[1:], style), crowd[1:])]
        rest = [item for item in group if id(item) not in folded]
        if len(rest) >= _FEW:
            found.append(Row(_alike(rest, style), rest))
        else:
            found += [Row(wording.line(item, style), [item]) for item in rest]
    return found


def fit(found: list[Row], style: Style, lines: int, room: int) -> list[str]:
    """As many rows as fit, then a count of the rest, in which criticals are counted apart."""
    texts = [clip(row.text, _LONGEST_LINE) for row in found]
    if len(texts) <= lines and utf16_length("\n".join(texts)) <= room:
        return texts
    kept: list[str] = []
    room -= len("… and 50,000 more, 50,000 critical")
    for text in texts[: lines - 1]:
        if (room := room - utf16_length(text) - 1) < 0:
            break
        kept.append(text)
    rest = [item for row in found[len(kept) :] for item in row.items]
    return [*kept, f"… and {len(rest):,} more{criticals_among(rest, style)}"]


def count_critical(items: Iterable[Item], style: Style) -> int:
    return sum(wording.severity_of(item, style) is Severity.CRITICAL for item in items)


def criticals_among(items: Iterable[Item], style: Style) -> str:
    return f", {count:,} critical" if (count := count_critical(items, style)) else ""


def _story(item: Item) -> Hashable:
    labels = item.message.labels
    if item.incident is None or "severity" not in labels or "~" not in item.incident.anomaly_id:
        return id(item)
    rest = frozenset(pair for pair in labels.items() if pair[0] != "severity")
    return item.source, item.incident.anomaly_id.rpartition("~")[0], rest, bool(item.is_open or item.twin)


def _rank(item: Item, style: Style) -> tuple[bool, int]:
    over = item.incident if wording.ending(item) and not item.twin else None
    return bool(over), -(over.severity if over else wording.severity_of(item, style)).rank


def _sort_of(item: Item, style: Style) -> Hashable:
    message, incident = item.message, item.incident
    state = incident and (wording.ending(item), incident.acknowledged, incident.between_runs, item.reminder)
    words = names.summary(item.source, message) if incident else message.text
    signs = names.signs(item.source, message)
    return _rank(item, style), state, message.kind, signs, likeness(message.labels, message.title, words)


def _grouped(items: list[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _host(item: Item) -> str | None:
    return host_of(item.message.labels) if item.incident and not wording.ending(item) else None


def _has_a_lead(crowd: list[Item], style: Style) -> bool:
    if len(crowd) > 1 and crowd[1].folded and not crowd[0].folded:
        return True
    return len(crowd) >= _FEW and _sort_of(crowd[0], style) != _sort_of(crowd[1], style)


def _also(followers: list[Item], style: Style) -> str:
    kinds = _grouped(followers, wording.name_of)
    name = wording.name_of(followers[0]) if len(kinds) == 1 else ""
    listed = _members(followers) if name else [each for kind in kinds for each in _with_their_name(kind)]
    notes = (name + criticals_among(followers, style)).removeprefix(", ")
    return f"Also on {one_line(_host(followers[0]) or '', 60)}: {_some(listed)}{f' ({notes})' * bool(notes)}"


def _with_their_name(kind: list[Item]) -> list[str]:
    name = wording.name_of(kind[0]) or names.summary(kind[0].source, kind[0].message)
    return [name] if len(kind) == 1 else [each if name in each else f"{name} {each}" for each in _members(kind)]


def _alike(group: list[Item], style: Style) -> str:
    first, count, sources = group[0], f"{len(group):,}", list(dict.fromkeys(item.source for item in group))
    whose = f" · from {_some([one_line(each, 40) for each in sources])}" * style.with_source
    if first.incident is None:
        newest = wording.line(group[-1]._replace(times=1), style._replace(with_source=False))
        total = sum(item.times for item in group)
        return f"• {total:,} similar messages, the latest: {clip(newest.removeprefix('• '), 150)}{whose}"
    name, places = first.message.labels.get("alertname"), [names.place_of(item.message.labels) for item in group]
    if not name:
        what = f"{count} like “{one_line(names.summary(first.source, first.message), 80)}”: {_some(_members(group))}"
    elif all(places) and len(distinct := sorted(set(places))) > 1:
        where = plural(len(distinct), "pod" if "pod" in first.message.labels else "host")
        several = f" ({count} alerts)" * (len(distinct) < len(group))
        what = f"{one_line(name, 60)} on {where}{several}: {_some(distinct)}"
    else:
        what = f"{one_line(name, 60)}{f' on {places[0]}' * all(places)} ({count} alerts): {_some(_members(group))}"
    if over := wording.ending(first):
        return f"{over[0]} {over[1]}: {what}{whose}"
    states = [first.severity.value] * (first.severity is not Severity.NORMAL)
    states += ["acknowledged"] * first.incident.acknowledged + ["keeps failing"] * first.incident.between_runs
    still = "Still down, not acknowledged: " * first.reminder
    return f"{wording.ICONS[first.severity]} {still}{' · '.join([what, *states])}{whose}"


def _members(group: list[Item]) -> list[str]:
    """A word or two for each, that the others do not share."""
    telling = names.differing([item.message.labels for item in group])
    values = (" ".join(names.label_value(i.message.labels.get(name, "")) for name in telling).strip() for i in group)
    return [value or wording.subject(item) for value, item in zip(values, group, strict=True)]


def _some(words: list[str]) -> str:
    """All of a few short ones, else the first three and a count."""
    if len(words) <= _FEW + 1 and len(whole := ", ".join(words)) <= _ROOM_FOR_NAMES:
        return whole
    shown = [clip(word, 40) for word in words[:_FEW]]
    return ", ".join(shown) + f" and {len(words) - _FEW:,} more" * (len(words) > _FEW)
