"""Finds the incidents that share an alert's name and place, and so differ only in the mark after the `~`."""

from collections.abc import Iterable

import msgspec

from protocols.incidents import Incident, Key
from stream.views.reader import Views, as_list

Labels = dict[str, str]
_MOST = 2000


class Siblings:
    """Keeps what it has read, so it is for one moment of the stream. It maps labels to the open names."""

    def __init__(self, views: Views) -> None:
        self._views = views
        self._read: dict[Key, dict[frozenset[tuple[str, str]], list[str]]] = {}

    def twin(self, key: Key, labels: Labels) -> Key | None:
        """The same alert, open at another severity."""
        found = self._of(key).get(_but_severity(labels), []) if "severity" in labels else []
        return next(((key[0], name) for name in found if name != key[1]), None)

    def others(self, key: Key, labels: Labels) -> list[Labels]:
        """The labels of the rest, twins aside."""
        own = _but_severity(labels)
        severity = {"severity": labels["severity"]} if "severity" in labels else {}
        return [dict(each) | severity for each in self._of(key) if each and each != own] if labels else []

    def _of(self, key: Key) -> dict[frozenset[tuple[str, str]], list[str]]:
        source, (stem, marked, _) = key[0], key[1].rpartition("~")
        if not marked:
            return {}
        if (source, stem) not in self._read:
            # DEL follows `~`, so the range holds every mark.
            sql = """SELECT anomaly, status = 'open', coalesce(json_extract(body, '$.payload.labels'), '{}')
                     FROM incidents CROSS JOIN events ON sequence = json_extract(incidents.state, '$.firing')
                     WHERE incidents.source = ?1 AND anomaly > ?2 || '~' AND anomaly < ?2 || char(127) LIMIT ?3"""
            found = self._read[source, stem] = {}
            for name, is_open, labels in self._views.db.execute(sql, (source, stem, _MOST)):
                found.setdefault(_but_severity(msgspec.json.decode(labels)), []).extend([name] * is_open)
        return self._read[source, stem]


def with_aliases(views: Views, keys: Iterable[Key]) -> list[Incident]:
    """The siblings of these that go on under another alert's name."""
    if not (stems := {(source, name.rpartition("~")[0]) for source, name in keys}):
        return []
    sql = """SELECT source, anomaly FROM json_each(?) AS stem CROSS JOIN incidents
             ON source = json_extract(stem.value, '$[0]') AND anomaly > json_extract(stem.value, '$[1]') || '~'
             AND anomaly < json_extract(stem.value, '$[1]') || char(127) WHERE instr(state, '"aliases":["')"""
    found = views.db.execute(sql, [as_list(stems)]).fetchall()
    return [row.incident for row in views.incidents(found).values()]


def _but_severity(labels: Labels) -> frozenset[tuple[str, str]]:
    return frozenset(pair for pair in labels.items() if pair[0] != "severity")
