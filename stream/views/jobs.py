"""The jobs that wait: callbacks to post, and work for the owner's workers."""

from datetime import datetime
from typing import Any, NamedTuple

from protocols.events import KINDS, Event
from protocols.inbound import CallbackRequested
from protocols.record import moment
from stream.views.reader import Views


class Job(NamedTuple):
    event: Event[Any]
    tries: int
    not_before: datetime


def oldest_jobs(views: Views, kind: type, limit: int) -> list[Job]:
    return _jobs(views, "SELECT id, tries, not_before FROM jobs WHERE kind = ? ORDER BY id LIMIT ?", KINDS[kind], limit)


def next_callbacks(views: Views, tries_in_line: int, limit: int) -> list[Job]:
    """For each source: its oldest that is still in line, and the soonest due of those that have stepped aside."""
    sql = """SELECT id, tries, not_before, min(iif(tries < ?2, id, not_before)) FROM jobs WHERE kind = ?1
             GROUP BY source, tries < ?2 ORDER BY id LIMIT ?3"""
    return _jobs(views, sql, KINDS[CallbackRequested], tries_in_line, limit)


def _jobs(views: Views, sql: str, *arguments: object) -> list[Job]:
    rows = views.db.execute(sql, arguments).fetchall()
    events = views.events(row[0] for row in rows)
    return [Job(event, tries, moment(at)) for event, (_, tries, at, *_) in zip(events, rows, strict=True)]
