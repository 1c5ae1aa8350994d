"""Open incidents with their labels, and what inhibits them, read in bulk."""

from collections.abc import Iterable, Iterator
from itertools import batched

from protocols.incidents import Incident, Key
from protocols.messages import Message
from stream.views.inhibition import key_text
from stream.views.reader import Views, as_list

_AT_ONCE = 256


def open_alerts(views: Views) -> Iterator[tuple[Incident, Message]]:
    """Each open incident, with its newest firing report. `Incident.inhibitor` is what inhibits it now."""
    keys = views.states(
        tuple[str, str], "SELECT json_array(source, anomaly) AS state FROM incidents WHERE status = 'open'"
    )
    for some in batched(keys, _AT_ONCE, strict=False):
        incidents = [row.incident for row in views.incidents(some).values()]
        firing = {event.sequence: event.payload for event in views.events(each.firing for each in incidents)}
        yield from ((each, each.worded(firing[each.firing])) for each in incidents)


def any_ruled(views: Views) -> bool:
    """Whether a rule or an inhibit rule had matched any open incident when it was last judged."""
    sql = """SELECT 1 FROM incidents WHERE status = 'open'
             AND coalesce(json_extract(state, '$.ruling'), json_extract(state, '$.roles[0]')) IS NOT NULL"""
    return bool(views.value(sql))


def count_inhibited(views: Views, inhibitors: Iterable[Incident]) -> dict[Key, int]:
    """How many each holds back, for those that hold any."""
    keys = {key_text(each.key): each.key for each in inhibitors if each.live_roles}
    sql = """SELECT json_array(inhibitor, count(DISTINCT json_array(source, anomaly))) AS state FROM inhibition_roles
             WHERE inhibitor IN (SELECT value FROM json_each(?)) GROUP BY inhibitor"""
    return {keys[text]: count for text, count in views.states(tuple[str, int], sql, as_list(keys))} if keys else {}
