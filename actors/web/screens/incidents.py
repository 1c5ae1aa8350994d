"""Open incidents by host, and one incident with its episodes."""

from collections import defaultdict
from datetime import timedelta
from functools import cache
from typing import Any, NamedTuple

from actors.ingress.gate import NotFound
from actors.web.screens.visit import PAGE, Visit
from policy.wording.silences import describe
from protocols.incidents import Key
from protocols.intake import BadInput
from protocols.label_view import host_of, label_view
from protocols.matchers import BadMatcher, Matcher, Matchers, format_matchers, matches, parse_matchers
from protocols.silences import HOST_LABEL
from stream.reports.episodes import episodes
from stream.reports.open_list import WINDOW, Outline, inhibited_by
from stream.reports.verdicts import of_flow

_GROUPS, _OF_A_GROUP = 10, 3
_EPISODES = 50


class Group(NamedTuple):
    """The incidents of one host, or those of one source that name none."""

    name: str
    matchers: Matchers
    size: int
    shown: list[Key]


def read_matchers(written: str) -> Matchers:
    try:
        return parse_matchers(written) if written.strip() else ()
    except BadMatcher as error:
        raise BadInput(f'Write matchers like env="prod", job=~"db.*": {error}') from None


def incidents(visit: Visit) -> dict[str, Any]:
    start, skip, total = visit.number("start"), visit.number("skip"), visit.views.count_open_incidents()
    matchers = read_matchers(visit.query.get("match", ""))
    found = [each for each in visit.outlines(start) if not matchers or _matches(matchers, each)]
    found.sort(key=lambda each: (bool(visit.hushed(each)), -each.severity.rank))
    groups = _grouped(found)
    if len(groups) == 1:
        shown = [groups[0]._replace(shown=groups[0].shown[skip : skip + PAGE])]
        pages = visit.pages(len(found))
    else:
        shown = [each._replace(shown=each.shown[:_OF_A_GROUP]) for each in groups] if len(found) > PAGE else groups
        shown = shown[skip : skip + _GROUPS] if len(found) > PAGE else shown
        pages = visit.pages(len(groups), len(shown))

    @cache
    def narrowed(*more: Matcher) -> str:
        return visit.here(match=format_matchers(tuple(dict.fromkeys((*matchers, *more)))), skip=None, start=None)

    def without(matcher: Matcher) -> str:
        rest = tuple(each for each in matchers if each != matcher)
        return visit.here(match=rest and format_matchers(rest), skip=None, start=None)

    return {
        "total": total,
        "found": len(found),
        "filters": [(describe((each,)), without(each)) for each in matchers],
        "match": format_matchers(matchers) if matchers else "",
        "narrowed": narrowed,
        "groups": shown,
        "cards": visit.cards(key for group in shown for key in group.shown),
        "window": (start + 1, min(total, start + WINDOW)) if total > WINDOW else None,
        "first": pages["first"] or (start and visit.here(start=None)),
        "next": pages["next"] or (start + WINDOW < total and visit.here(start=start + WINDOW, skip=None)),
    }


def _matches(matchers: Matchers, outline: Outline) -> bool:
    labels = label_view(outline.key[0], outline.message)
    return matches(matchers, labels | {HOST_LABEL: host_of(labels) or ""})


def _grouped(found: list[Outline]) -> list[Group]:
    """Each stands where its first incident does."""
    keys: defaultdict[tuple[str, str], list[Key]] = defaultdict(list)
    for each in found:
        host = host_of(each.message.labels) or ""
        keys[host, "" if host else each.message.labels.get("source", each.key[0])].append(each.key)
    return [
        Group(
            host or f"From {source}",
            (Matcher(HOST_LABEL, "=", host), *[Matcher("source", "=", source)] * (not host)),
            len(members),
            members,
        )
        for (host, source), members in keys.items()
    ]


def incident(visit: Visit) -> dict[str, Any]:
    """It is named by a report of it, since its own name may hold any character."""
    reports = visit.views.events([visit.number("of")])
    keys = [(each.source, name) for each in reports if (name := getattr(each.payload, "anomaly_id", None))]
    if (card := next(iter(visit.cards(keys).values()), None)) is None:
        raise NotFound("There is no such incident. It may be older than the history that is kept.")
    runs = episodes(visit.views, card.incident, _EPISODES + 1)
    listed, inhibitor = runs[:_EPISODES], card.incident.inhibitor if card.is_open else None
    whole = max(visit.now - listed[-1].began_at, timedelta(minutes=1)) if listed else timedelta()
    return {
        "card": card,
        "verdict": of_flow(visit.views, card.incident.flow_id, visit.now),
        "episodes": listed,
        "more_episodes": len(runs) > _EPISODES,
        "bars": [
            (each.severity, 1 - (visit.now - each.began_at) / whole, (end - each.began_at) / whole)
            for each in listed
            for end in [visit.now if each.is_open else each.ended_at or each.began_at]
        ],
        "inhibitors": visit.cards([inhibitor] if inhibitor else []).values(),
        "held_back": visit.cards(inhibited_by(visit.views, card.incident.key, PAGE)).values(),
    }
