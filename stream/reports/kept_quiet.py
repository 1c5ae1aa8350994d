"""How much each rule and silence kept quiet. A decider counts a hit by naming it in `Decision.quieted`."""

from collections import Counter
from datetime import UTC, datetime
from typing import NamedTuple

from stream.reports.history import last_before
from stream.views.reader import Views
from stream.views.tallies import KEPT_QUIET, hour_of

_MOST_READ = 20_000


class KeptQuiet(NamedTuple):
    kind: str
    name: str
    times: int


def kept_quiet(views: Views, start: datetime, end: datetime) -> list[KeptQuiet]:
    """The busiest first. Whole hours come from the tallies, and the minutes at either end from the receipts."""
    sql = "SELECT subject, sum(count) FROM tallies WHERE hour >= ? AND hour < ? AND measure = ? GROUP BY 1"
    counts = Counter(dict(views.db.execute(sql, (hour_of(start), hour_of(end), KEPT_QUIET))))
    counts = counts + _since_the_hour(views, end) - _since_the_hour(views, start)
    rows = sorted(counts.items(), key=lambda row: (-row[1], row[0]))
    return [KeptQuiet(kind, name, times) for subject, times in rows for kind, _, name in [subject.partition("\n")]]


def _since_the_hour(views: Views, at: datetime) -> Counter[str]:
    """In a flood it stops short. The next period stops at the same place, and so counts the rest."""
    if not views.value("SELECT 1 FROM tallies WHERE hour = ? AND measure = ?", hour_of(at), KEPT_QUIET):
        return Counter()
    after = last_before(views, datetime.fromtimestamp(hour_of(at) * 3600, UTC))
    through = min(last_before(views, at), after + _MOST_READ)
    sql = """SELECT json_extract(hit.value, '$[0]') || char(10) || json_extract(hit.value, '$[1]'),
                    sum(json_array_length(body, '$.payload.inputs'))
             FROM events CROSS JOIN json_each(body, '$.payload.quieted') AS hit
             WHERE sequence > ? AND sequence <= ? AND instr(body, '"quieted":') GROUP BY 1"""
    return Counter(dict(views.db.execute(sql, (after, through))))
