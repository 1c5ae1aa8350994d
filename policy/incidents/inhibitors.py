"""Finds an incident's inhibitor among the stored incidents, and those that the latch's present batch has moved.

A look reads a few members of the incident's own groups, however many incidents are open. When an inhibitor comes, goes
or changes, each target that it concerns gets a timer's input, and is judged again in a later batch.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from policy.inhibition import INHIBITED_BY, INHIBITS
from protocols.events import Draft
from protocols.incidents import Incident, IncidentDeadline, Key
from protocols.messages import Severity
from protocols.rulings import Role
from stream.views import inhibition
from stream.views.reader import Views

_CANDIDATES = 8
_LONGEST_CHAIN = 8


class Inhibitor(NamedTuple):
    key: Key
    rule: str
    heard: bool
    """The owner has heard or will hear of it, or of what inhibits it in turn."""


class Inhibitors:
    def __init__(self, views: Views) -> None:
        self._views = views
        self._known: dict[Key, Incident] = {}
        self._stored: dict[Role, list[Key]] = {}
        # What this batch has done.
        self._joined: defaultdict[Role, dict[Key, None]] = defaultdict(dict)
        self._moved: set[Key] = set()
        self._changed: set[Key] = set()

    def read_ahead(self, roles: Iterable[Role]) -> None:
        """Two queries, however many roles there are."""
        groups = (group for group, _ in roles if (group, "both") not in self._stored)
        if wanted := {(group, side) for group in groups for side in INHIBITED_BY["target"]}:
            found = inhibition.some_members(self._views.db, wanted, _CANDIDATES)
            self._stored |= {role: found.get(role, []) for role in wanted}
            self._read(key for keys in found.values() for key in keys)

    def incident(self, key: Key) -> Incident | None:
        self._read([key])
        return self._known.get(key)

    def of(self, target: Incident, roles: dict[Role, str]) -> Inhibitor | None:
        """The incident's inhibitor, preferring one that the owner hears of."""
        self.read_ahead(roles)
        unheard = None
        for (group, side), rule in roles.items():
            for other in (each for other_side in INHIBITED_BY[side] for each in self._members((group, other_side))):
                if heard := self._is_heard(other, target):
                    return Inhibitor(other.key, rule, heard=True)
                if heard is not None:
                    unheard = unheard or Inhibitor(other.key, rule, heard=False)
        return unheard

    def moved(self, before: Incident | None, after: Incident) -> None:
        if after.roles is None:
            return
        self._known[after.key] = after
        self._moved.add(after.key)
        had, has = before.live_roles if before else (), after.live_roles
        if before and any(INHIBITS[side] for _, side in had) and _standing(before) != _standing(after):
            self._changed.add(after.key)
        if had != has:
            for role in had:
                self._joined[role].pop(after.key, None)
            for role in has:
                self._joined[role][after.key] = None

    def reviews(self) -> list[Draft[IncidentDeadline]]:
        """For the targets of what has changed, and of each group's first inhibitor."""
        begun = {role for role, keys in self._joined.items() if keys and INHIBITS[role[1]]}
        self.read_ahead(begun)
        exposed = {(role[0], side) for role in begun if not self._stored[role] for side in INHIBITS[role[1]]}
        if not (exposed or self._changed):
            return []
        keys = inhibition.targets(self._views.db, self._changed, exposed) | self._moved
        self._read(keys)
        return [
            Draft(target.source, target.flow_id, IncidentDeadline(target.anomaly_id))
            for target in map(self._known.__getitem__, sorted(keys))
            if (target.inhibitor in self._changed if target.inhibitor else not exposed.isdisjoint(target.live_roles))
        ]

    def _read(self, keys: Iterable[Key]) -> None:
        if missing := {key for key in keys if key not in self._known}:
            self._known |= {key: row.incident for key, row in self._views.incidents(missing).items()}

    def _members(self, role: Role) -> Iterator[Incident]:
        for key in (*self._stored[role], *islice(self._joined.get(role, ()), _CANDIDATES)):
            if role in self._known[key].live_roles:
                yield self._known[key]

    def _is_heard(self, inhibitor: Incident, target: Incident) -> bool | None:
        """None if the target itself holds it back: two alerts must not hide each other."""
        for _ in range(_LONGEST_CHAIN):
            if inhibitor.key == target.key:
                return None
            outage, held = inhibitor.outage, inhibitor.held
            if inhibitor.acknowledged or (outage and outage.pinged and outage.heard):
                return True
            if not (held and held.lasting):
                # A milder one may wait out quiet hours that the target would break.
                return inhibitor.severity.rank >= max(target.severity.rank, Severity.NORMAL.rank)
            above = held.cause == "inhibited" and inhibitor.inhibitor and self.incident(inhibitor.inhibitor)
            if not above:
                break
            inhibitor = above
        return False


def _standing(incident: Incident) -> object:
    """The parts of an inhibitor's state whose change can end a hold."""
    return incident.live_roles, incident.severity, incident.held and incident.held.lasting and incident.held.cause
