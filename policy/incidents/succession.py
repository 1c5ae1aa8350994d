"""Keeps one incident going when its sender ends an alert and starts its successor in the same request.

A rule whose label holds a reading, such as `used="91"`, makes a new alert of each reading, and so does a change of
`severity`. The incident keeps its first name, and lists the later ones in `aliases`, the current one last. Alerts that
differ in any other way, such as a mount point, are never joined: an Ack of one must not hide the other.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable

from msgspec.structs import replace

from protocols.events import Event, key_of
from protocols.incidents import Incident, Key
from protocols.messages import Message
from stream.views.reader import Views
from stream.views.siblings import with_aliases

_READING = re.compile(r"-?\d+(?:\.\d+)?(?:e[+-]?\d+)? ?[%A-Za-z]{0,3}")
_KEPT = 32
"""Prometheus repeats a resolution for 15 minutes, so former names are remembered for a while."""


def may_have_successor(event: Event[Message]) -> bool:
    return bool("~" in key_of(event)[1] and event.payload.labels)


class Succession:
    """For one batch. It reads and changes `incidents`, which the batch keeps up to date."""

    def __init__(self, views: Views, events: Iterable[Event], incidents: dict[Key, Incident]) -> None:
        self._incidents = incidents
        reports = [event.carrying(event.payload) for event in events if isinstance(event.payload, Message)]
        reports = [event for event in reports if may_have_successor(event)]
        for incident in with_aliases(views, {key for key in map(key_of, reports) if not self._is_open(key)}):
            incidents.setdefault(incident.key, incident)
        self._carriers = {(each.source, name): key for key, each in incidents.items() for name in each.aliases}
        self._together: dict[int, list[Event[Message]]] = {}
        if not all(map(_fires, reports)):
            requests = defaultdict(list)
            for event in reports:
                requests[_story(event)].append(event)
            self._together = {together[0].sequence: together for together in requests.values() if len(together) > 1}

    def incident_for(self, key: Key, event: Event) -> Key | None:
        """Which incident an input is about. None for the resolution of an alert that has a successor."""
        if not isinstance(event.payload, Message):
            return key
        if together := self._together.pop(event.sequence, None):
            self._hand_over(together)
        if not self._carriers:
            return key
        if carrier := self._carrier(key):
            return carrier
        own = self._incidents.get(key)
        if not _fires(event.carrying(event.payload)):
            return None if key in self._carriers or (own and own.aliases) else key
        if own and own.aliases:
            self._incidents[key] = replace(own, aliases=())  # Its first alert fires again, beside the successor.
        return key

    def _carrier(self, key: Key) -> Key | None:
        """The incident whose current alert this is."""
        for each in (key, self._carriers.get(key)) if self._is_open(key) else (self._carriers.get(key), key):
            if each and (found := self._incidents.get(each)) and (found.aliases or (each[1],))[-1] == key[1]:
                return each
        return None

    def _hand_over(self, together: list[Event[Message]]) -> None:
        firing = dict.fromkeys(key_of(event) for event in together if _fires(event))
        ending = dict.fromkeys(self._carrier(key_of(event)) for event in together if key_of(event) not in firing)
        starting = [key for key in firing if not self._is_open(self._carrier(key))]
        for carrier, key in zip((each for each in ending if each and self._is_open(each)), starting, strict=False):
            incident = self._incidents[carrier]
            aliases = (*(name for name in incident.aliases if name != key[1]), key[1])[-_KEPT:]
            # The successor has a start of its own, which is no new episode.
            self._incidents[carrier] = replace(incident, aliases=aliases, episode=None)
            self._carriers[key] = carrier

    def _is_open(self, key: Key | None) -> bool:
        return key in self._incidents and self._incidents[key].status == "open"


def _fires(event: Event[Message]) -> bool:
    return event.payload.evidence is not None and event.payload.evidence.state != "resolved"


def _story(event: Event[Message]) -> Hashable:
    """Equal for alerts of one request, name and place that differ only in severity and readings."""
    labels = {name: "" if _READING.fullmatch(value) else value for name, value in event.payload.labels.items()}
    steady = frozenset((labels | {"severity": ""}).items())
    return event.source, event.recorded_at, key_of(event)[1].rpartition("~")[0], steady
