"""Which alerts can hold back which others, by the owner's `inhibit_rules`.

Each rule sorts the alerts that it matches into groups, by their `equal` labels. As in Alertmanager, a label missing on
both sides counts as the same, and an alert that matches both sides of a rule is not inhibited by another that does.
So that a typo in `equal` cannot hide an outage, a group crosses sources only if the alerts have every `equal` label.

This file gives an alert its roles. policy/incidents/inhibitors.py finds who else is in its groups.
"""

from collections.abc import Iterable

from config.rules import InhibitRule
from protocols.events import fingerprint
from protocols.matcher_index import MatcherIndex
from protocols.matchers import Labels
from protocols.rulings import Role, Side

INHIBITED_BY: dict[Side, tuple[Side, ...]] = {"target": ("inhibitor", "both"), "both": ("inhibitor",), "inhibitor": ()}
INHIBITS: dict[Side, tuple[Side, ...]] = {"inhibitor": ("target", "both"), "both": ("target",), "target": ()}


class InhibitRules:
    def __init__(self, rules: Iterable[InhibitRule]) -> None:
        # A rule goes by what it says, so that adding another above it moves no alert to a new group.
        self._rules = [(fingerprint((r.sources, r.targets, r.equal)), r.equal, r.shown_name, r) for r in rules]
        self._index = MatcherIndex(
            (matchers, (position, inhibits))
            for position, (*_, rule) in enumerate(self._rules)
            for matchers, inhibits in ((rule.sources, True), (rule.targets, False))
        )

    def roles_of(self, source: str, labels: Labels) -> dict[Role, str]:
        """Each with its rule's name, in the rules' order. Labels are those of `label_view`."""
        sides: dict[int, Side] = {}
        for position, inhibits in self._index.find(labels):
            sides[position] = "both" if position in sides else "inhibitor" if inhibits else "target"
        roles = {}
        for position, side in sides.items():
            mark, names, name, _ = self._rules[position]
            equal = [labels.get(label, "") for label in names]
            roles[fingerprint((mark, equal, None if equal and all(equal) else source)), side] = name
        return roles
