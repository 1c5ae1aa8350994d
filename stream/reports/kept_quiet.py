"""How much each rule and silence kept quiet. A decider counts a hit by naming it in `Decision.quieted`."""

from datetime import datetime
from typing import NamedTuple

from stream.views.reader import Views
from stream.views.tallies import KEPT_QUIET, hour_of


class KeptQuiet(NamedTuple):
    kind: str
    name: str
    times: int


def kept_quiet(views: Views, start: datetime, end: datetime) -> list[KeptQuiet]:
    """The busiest first. It counts whole hours, and leaves the one that `end` lies in to the next period."""
    sql = """SELECT subject, sum(count) FROM tallies WHERE hour >= ? AND hour < ? AND measure = ?
             GROUP BY 1 ORDER BY 2 DESC, 1"""
    rows = views.db.execute(sql, (hour_of(start), hour_of(end), KEPT_QUIET))
    return [KeptQuiet(kind, name, times) for subject, times in rows for kind, _, name in [subject.partition("\n")]]
