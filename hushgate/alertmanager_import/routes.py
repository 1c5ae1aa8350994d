"""Flattens Alertmanager's tree of routes into a list of rules that discards the same alerts.

An alert is delivered if any route that takes it has a receiver that delivers. Without `continue` one route takes it,
and the list is the tree with children before parents, each with its ancestors' matchers. A route with `continue` that
delivers settles the question too. One that discards settles nothing, so what follows it is written again under its
matchers, ending in a drop where it would have ended at the parent's receiver.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from msgspec import field

from config.rules import MAX_RULES, EqualMap, Match, RegexMap, all_of
from config.section import Section
from config.values import Value
from protocols.matchers import Matchers


class Route(Section, frozen=True):
    named_receiver: Value | None = field(default=None, name="receiver")
    matchers: Match | None = None
    match: EqualMap | None = None
    match_re: RegexMap | None = None
    continues: bool = field(default=False, name="continue")
    routes: tuple[Route, ...] = ()
    mute_time_intervals: tuple[str, ...] = ()
    active_time_intervals: tuple[str, ...] = ()
    group_by: Any = None
    group_wait: Any = None
    group_interval: Any = None
    repeat_interval: Any = None
    labels: Any = None

    @property
    def receiver(self) -> str:
        """Empty if it is inherited."""
        return str(self.named_receiver or "")

    @property
    def own_matchers(self) -> Matchers:
        return all_of(self.match, self.match_re, self.matchers)

    def walk(self) -> Iterator[Route]:
        yield self
        for child in self.routes:
            yield from child.walk()


class FlatRule(NamedTuple):
    matchers: Matchers
    receiver: str
    action: str | None = None
    """None lets the alert through, and ends the search."""
    during: str | None = None


type _Rest = Callable[[Matchers], Iterator[FlatRule]]
"""The rules for alerts with these matchers that no route has delivered yet."""


class Flattener:
    def __init__(self, discarding: set[str]) -> None:
        self._discarding = discarding
        self.hours_lost: set[str] = set()
        """The receivers of routes whose time intervals could not be kept."""

    def flatten(self, root: Route) -> list[FlatRule]:
        rules = list(islice(self._route(root, "", (), None), MAX_RULES + 1))
        if len(rules) > MAX_RULES:
            raise ValueError(f"its routes would make over the limit of {MAX_RULES:,} rules")
        return rules

    def _route(self, route: Route, inherited: str, matchers: Matchers, rest: _Rest | None) -> Iterator[FlatRule]:
        """`rest` is None where no later route can take the alert."""
        receiver = route.receiver or inherited
        yield from self._children(route, 0, receiver, rest, partial(self._own, route, receiver, rest), matchers)

    def _children(
        self, parent: Route, start: int, receiver: str, rest: _Rest | None, unmatched: _Rest, matchers: Matchers
    ) -> Iterator[FlatRule]:
        deferred = []
        for position, child in enumerate(parent.routes[start:], start):
            narrowed = tuple(dict.fromkeys(matchers + child.own_matchers))
            if contradictory(narrowed):
                continue
            name = child.receiver or receiver
            discard = rest or partial(_drop, name)
            if not child.continues:
                yield from self._route(child, receiver, narrowed, rest)
            elif {each.receiver or name for each in child.walk()} <= self._discarding:
                deferred.append(discard(narrowed))  # All it does is keep the parent from taking the alert.
            else:
                later = partial(self._children, parent, position + 1, receiver, rest, discard)
                yield from self._route(child, receiver, narrowed, later)
        for rules in deferred:
            yield from rules
        yield from unmatched(matchers)

    def _own(self, route: Route, receiver: str, rest: _Rest | None, matchers: Matchers) -> Iterator[FlatRule]:
        if receiver in self._discarding:
            yield from rest(matchers) if rest else _drop(receiver, matchers)
            return
        if rest and (route.mute_time_intervals or route.active_time_intervals):
            self.hours_lost.add(receiver)
        else:
            yield from (FlatRule(matchers, receiver, "digest", name) for name in route.mute_time_intervals)
            if route.active_time_intervals:
                yield from (FlatRule(matchers, receiver, None, name) for name in route.active_time_intervals)
                yield FlatRule(matchers, receiver, "digest")
                return
        yield FlatRule(matchers, receiver)


def _drop(receiver: str, matchers: Matchers) -> Iterator[FlatRule]:
    yield FlatRule(matchers, receiver, "drop")


def contradictory(matchers: Matchers) -> bool:
    """True only if no alert can match. It does not find every such case."""
    fixed = {matcher.name: matcher.value for matcher in matchers if matcher.operator == "="}
    return any(not matcher.matches(fixed[matcher.name]) for matcher in matchers if matcher.name in fixed)


def simplified(rules: list[FlatRule]) -> list[FlatRule]:
    """Without those that an earlier one hides, or that let through what no later one would stop."""
    reachable: list[FlatRule] = []
    covered: list[frozenset[object]] = []
    for rule in rules:
        if not any(map(frozenset(rule.matchers).issuperset, covered)):
            reachable.append(rule)
            covered += [] if rule.during else [frozenset(rule.matchers)]
    needed: list[FlatRule] = []
    for rule in reversed(reachable):
        if rule.action or any(later.action and not contradictory(rule.matchers + later.matchers) for later in needed):
            needed.append(rule)
    return needed[::-1]
