"""Reads the log in order, and the pings that it records."""

from bisect import bisect_left
from collections.abc import Callable, Container, Iterable, Iterator
from datetime import datetime
from functools import partial
from typing import NamedTuple

from protocols import upkeep
from protocols.aggregates import Aggregate
from protocols.deliveries import Delivery
from protocols.events import KINDS, Event, Payload, Sendable
from protocols.silences import Silence
from protocols.triage import Category, Preference, Triaged
from stream import retention
from stream.store import Store
from stream.views import silences
from stream.views.fold import Fold
from stream.views.reader import Views, as_list

PAGE = 512
"""Few enough to hold in memory even if each is as large as a message may be."""


class Ping(NamedTuple):
    aggregate: Aggregate
    due_at: datetime
    sent_at: datetime
    members: list[Event[Sendable]]
    text: str


def extent(views: Views) -> tuple[datetime, datetime]:
    """From when to when the log is whole."""
    return time_after(views, _pruned_through(views)), time_after(views, views.head() - 1)


def last_before(views: Views, at: datetime) -> int:
    """The sequence after which everything was recorded at this time or later."""
    return bisect_left(range(views.head()), at, _pruned_through(views), key=partial(time_after, views))


def time_after(views: Views, sequence: int) -> datetime:
    sql = "SELECT body FROM events WHERE sequence > ? ORDER BY sequence LIMIT 1"
    return views.select_events(sql, sequence)[0].recorded_at


def _pruned_through(views: Views) -> int:
    snapshot = retention.last_snapshot(views)
    return min(snapshot.payload.pruned_through, views.head() - 1) if snapshot else 0


def restore(live: Views, through: int, into: Store, advance: Callable[[int], None]) -> None:
    """Gives an empty store the state that the live one had after this sequence.

    Pruned history cannot be folded, but a receipt carries whole states: only what none has touched since is missing.
    """
    pruned = _pruned_through(live)
    into.db.execute("BEGIN")
    fragments = live.db.execute("SELECT * FROM events WHERE sequence <= ?", [pruned])
    into.db.executemany("INSERT INTO events VALUES (?, ?, ?, ?)", fragments)
    taught = Fold(into.db)
    for event in between(live, 0, pruned, [Preference, Silence]):
        # Not as an input, which would wait for a second receipt.
        if isinstance(event.payload, Silence):
            silences.fold(into.db, event.carrying(event.payload))
            continue
        taught.add(event, 0)
    advance(pruned)
    for events in pages(live, pruned, through):
        _fold_what_can_be([event for event in events if event.flow_id != upkeep.FLOW], into)
        advance(PAGE)
    into.db.commit()
    into.head, into.backlog = through, Views(into.db).value("SELECT count(*) FROM undecided")


def _fold_what_can_be(events: list[Event], into: Store) -> None:
    into.db.execute("SAVEPOINT page")
    try:
        into.apply(events)
    except TypeError:  # One is about a delivery that was pruned.
        into.db.execute("ROLLBACK TO page")
        for half in (events[: len(events) // 2], events[len(events) // 2 :]) if len(events) > 1 else ():
            _fold_what_can_be(half, into)
    into.db.execute("RELEASE page")


def category_of(views: Views, flow_id: str) -> Category | None:
    """What triage made of a channel message."""
    return next((event.payload.category for event in views.on_flow(flow_id) if type(event.payload) is Triaged), None)


def between[P: Payload = Payload](
    views: Views, after: int, through: int, kinds: Iterable[type[P]] = ()
) -> list[Event[P]]:
    """With no kinds, every event."""
    sql = "SELECT body FROM events WHERE sequence > ? AND sequence <= ?"
    if names := [KINDS[kind] for kind in kinds]:
        sql += " AND json_extract(body, '$.kind') IN (SELECT value FROM json_each(?))"
        return views.select_events(sql, after, through, as_list(names))
    return views.select_events(sql, after, through)


def pages[P: Payload = Payload](
    views: Views, after: int, through: int, kinds: Iterable[type[P]] = ()
) -> Iterator[list[Event[P]]]:
    for start in range(after, through, PAGE):
        yield between(views, start, min(start + PAGE, through), kinds)


def shown(views: Views, delivery: Delivery) -> list[Event[Sendable]]:
    """The members that a message was sent with."""
    omitted = set(delivery.rendering.omitted if delivery.rendering else ())
    return [event for event in views.member_events(delivery.aggregate) if event.sequence not in omitted]


def pings(views: Views, since: datetime, skipping: Container[int] = ()) -> Iterator[Ping]:
    """Oldest first. A message's copies on other platforms count as one."""
    sql = """SELECT state, min(pinged_at) FROM deliveries WHERE pinged_at >= ?
             GROUP BY +aggregate ORDER BY 2, id"""
    text = """SELECT json_extract(body, '$.payload.text') FROM events
              WHERE aggregate = ? AND json_extract(body, '$.payload.rendering') IS NOT NULL ORDER BY sequence"""
    for delivery in views.states(Delivery, sql, since.timestamp()):
        aggregate = None if delivery.aggregate in skipping else views.aggregate(delivery.aggregate)
        if aggregate and delivery.sent_at:
            said = views.value(text, aggregate.id) or delivery.gist
            yield Ping(aggregate, delivery.due_at, delivery.sent_at, shown(views, delivery), said)
