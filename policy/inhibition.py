"""Which open alerts hold back which others, by the owner's `inhibit_rules`.

As in Alertmanager, a target is inhibited while an inhibitor has the same value for each `equal` label, where a label
missing on both sides counts as the same. An alert that matches both sides of a rule is not inhibited by another that
does. An inhibitor that is itself silenced or inhibited still counts.

Two things differ, so that a forgotten alert or a typo in `equal` cannot hide an outage. Inhibition crosses sources
only if the rule has `equal` labels and the alerts have them all. And an inhibitor counts only for as long as its
sender vouches for it.
"""

from collections.abc import Hashable, Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from config.rules import InhibitRule
from protocols.matcher_index import MatcherIndex
from protocols.matchers import Labels

_WITHOUT_AN_END = timedelta(days=1)


class Inhibition[K](NamedTuple):
    rule: str
    inhibitor: K
    until: datetime
    """Ask again then: the inhibitor may have been reported again, or there may be another."""


class _Group(NamedTuple):
    """Alerts that one rule sees as being about the same thing."""

    rule: int
    equal: tuple[str, ...]
    source: str | None
    """None where the rule crosses sources."""


class _Role(NamedTuple):
    group: _Group
    inhibits: bool
    is_target: bool


def inhibits_until(ends_at: datetime | None, last_report: datetime) -> datetime:
    """`ends_at` is None if its sender gave no `endsAt`."""
    return ends_at or last_report + _WITHOUT_AN_END


class Inhibitions[K: Hashable]:
    """The open alerts, each under a key of the caller's. Labels are those of `label_view`.

    Each call costs about as much as matching one alert, however many are open. Build another when the rules change.
    """

    def __init__(self, rules: Iterable[InhibitRule]) -> None:
        self._rules = tuple(rules)
        self._names = [rule.shown_name for rule in self._rules]
        self._index = MatcherIndex(
            (matchers, (position, inhibits))
            for position, rule in enumerate(self._rules)
            for matchers, inhibits in ((rule.sources, True), (rule.targets, False))
        )
        self._roles: dict[K, list[_Role]] = {}
        self._members: dict[_Role, dict[K, datetime]] = {}

    def put(self, key: K, source: str, labels: Labels, until: datetime) -> None:
        """An alert opened or changed. `until` is from `inhibits_until`."""
        self.remove(key)
        if roles := self._roles_of(source, labels):
            self._roles[key] = roles
            self.extend(key, until)

    def extend(self, key: K, until: datetime) -> None:
        """An alert was reported again, with the same labels."""
        for role in self._roles.get(key, ()):
            self._members.setdefault(role, {})[key] = until

    def remove(self, key: K) -> None:
        """An alert was resolved, was closed or lapsed."""
        for role in self._roles.pop(key, ()):
            del self._members[role][key]
            if not self._members[role]:
                del self._members[role]

    def inhibition_of(self, key: K, source: str, labels: Labels, now: datetime) -> Inhibition[K] | None:
        """By the first rule that applies. The alert itself need not have been put."""
        for role in self._roles_of(source, labels):
            if role.is_target:
                for other, until in self._in(role.group, inhibits=True, with_both=not role.inhibits):
                    if until > now and other != key:
                        return Inhibition(self._names[role.group.rule], other, until)
        return None

    def is_target(self, labels: Labels) -> bool:
        """Whether an inhibitor that is yet to arrive could hold it back."""
        return any(not inhibits for _, inhibits in self._index.find(labels))

    def targets_of(self, key: K) -> list[K]:
        """The open alerts that this one holds back while it counts. Ask before removing it."""
        roles = (role for role in self._roles.get(key, ()) if role.inhibits)
        found = (self._in(role.group, inhibits=False, with_both=not role.is_target) for role in roles)
        return list({other: None for members in found for other, _ in members})

    def _in(self, group: _Group, *, inhibits: bool, with_both: bool) -> Iterator[tuple[K, datetime]]:
        """Those on one side of the rule and, if `with_both`, those on both sides."""
        yield from self._members.get(_Role(group, inhibits, not inhibits), {}).items()
        if with_both:
            yield from self._members.get(_Role(group, True, True), {}).items()

    def _roles_of(self, source: str, labels: Labels) -> list[_Role]:
        sides, roles = dict.fromkeys(self._index.find(labels)), []
        for position in {position: None for position, _ in sides}:
            equal = tuple([labels.get(name, "") for name in self._rules[position].equal])
            group = _Group(position, equal, None if equal and all(equal) else source)
            roles.append(_Role(group, (position, True) in sides, (position, False) in sides))
        return roles
