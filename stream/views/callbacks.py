"""Finds the next callback to post for each source."""

from protocols.events import KINDS
from protocols.inbound import CallbackRequested
from protocols.record import moment
from stream.views.reader import Job, Views


def next_callbacks(views: Views, tries_in_line: int, limit: int) -> list[Job]:
    """For each source: its oldest that is still in line, and the soonest due of those that have stepped aside."""
    sql = """SELECT id, tries, not_before, min(iif(tries < ?2, id, not_before)) FROM jobs WHERE kind = ?1
             GROUP BY source, tries < ?2 ORDER BY id LIMIT ?3"""
    rows = views.db.execute(sql, (KINDS[CallbackRequested], tries_in_line, limit)).fetchall()
    events = views.events(row[0] for row in rows)
    return [Job(event, tries, moment(at)) for event, (_, tries, at, _) in zip(events, rows, strict=True)]
