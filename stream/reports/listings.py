"""What the page lists. Each query reads a screenful, however large the store is."""

from datetime import datetime
from typing import Literal, NamedTuple

from protocols.aggregates import Aggregate
from protocols.deliveries import Delivery, PartConfirmed
from protocols.events import Event
from protocols.incidents import Incident, Notice
from protocols.messages import Message
from protocols.record import Report
from stream.reports.queries import open_in_order
from stream.reports.search import IS_MESSAGE
from stream.views.reader import Views, as_list
from stream.views.tallies import HUSHED

Outcome = Literal["pinged", "digest", "silent", "sending", "held", "quiet", "undecided"]
_SCANNED = 10_000
_WAITS = "('not-before', 'batch', 'nudge')"
"""Aggregates that hold a message for a time, and are never sent themselves."""


class Entry(Report, frozen=True):
    """A message that came in, and what became of it."""

    sequence: int
    flow_id: str
    at: datetime
    source: str
    title: str | None
    text: str
    severity: str | None
    anomaly_id: str | None
    state: str | None
    outcome: Outcome
    reason: str | None


class Described(NamedTuple):
    incident: Incident
    message: Message


class Sent(NamedTuple):
    """A message that went out: as things now stand if it is about one thing, otherwise as it was sent."""

    delivery: Delivery
    aggregate: Aggregate
    message: Message
    incident: Incident | None


def messages_before(views: Views, before: int, limit: int) -> tuple[list[int], int | None]:
    """The sequences of the newest, and the `before` for those that are older still."""
    top = views.value("SELECT max(sequence) FROM events WHERE sequence < ?", before) or 0
    sql = f"SELECT sequence FROM events WHERE sequence BETWEEN ? AND ? AND {IS_MESSAGE} ORDER BY sequence DESC LIMIT ?"
    found = views.states(int, f"SELECT sequence AS state FROM ({sql})", top - _SCANNED, top, limit)
    end = min(found) if len(found) == limit else top - _SCANNED
    return found, end if views.value("SELECT 1 FROM events WHERE sequence < ?", end) else None


# What is sent may not be the message itself but what follows it on its flow: a notice, or its release from a wait.
_ENTRIES = f"""
WITH chosen AS (
    SELECT sequence, flow, body, coalesce(
        (SELECT input FROM events AS later CROSS JOIN members ON input = later.sequence
             CROSS JOIN aggregates ON aggregates.id = members.aggregate
         WHERE later.flow = events.flow AND later.sequence >= events.sequence
             AND (open OR json_extract(state, '$.reason') NOT IN {_WAITS})
         ORDER BY json_extract(state, '$.reason') IN {_WAITS}, later.sequence), sequence) AS carried
    FROM json_each(?) CROSS JOIN events ON sequence = value)
SELECT json_object(
    'sequence', chosen.sequence, 'flowId', chosen.flow, 'at', json_extract(chosen.body, '$.recordedAt'),
    'source', coalesce(
        json_extract(chosen.body, '$.payload.authorNames[0]')
            || coalesce(' in #' || json_extract(chosen.body, '$.payload.channel'), ' in a DM'),
        json_extract(chosen.body, '$.source')),
    'title', json_extract(chosen.body, '$.payload.title'),
    'text', substr(coalesce(
        json_extract(chosen.body, '$.payload.text'), json_extract(chosen.body, '$.payload.message.text'), ''), 1, 300),
    'severity', json_extract(chosen.body, '$.payload.severity'),
    'anomalyId', json_extract(chosen.body, '$.payload.evidence.anomalyId'),
    'state', json_extract(chosen.body, '$.payload.evidence.state'),
    'reason', json_extract(receipt.body, '$.payload.reason'),
    'outcome', coalesce(
        (SELECT CASE WHEN status = 'queued' THEN 'sending' WHEN status != 'sent' THEN 'quiet'
                     WHEN aggregates.key = 'digest' THEN 'digest' WHEN pinged_at THEN 'pinged' ELSE 'silent' END
         FROM deliveries WHERE aggregate = aggregates.id ORDER BY status = 'sent' DESC),
        CASE WHEN aggregates.open THEN 'held' WHEN receipt.body IS NULL THEN 'undecided' ELSE 'quiet' END)) AS state
FROM chosen LEFT JOIN members ON members.input = carried LEFT JOIN aggregates ON aggregates.id = members.aggregate
    LEFT JOIN receipts ON receipts.input = carried LEFT JOIN events AS receipt ON receipt.sequence = receipts.receipt
"""


def entries(views: Views, sequences: list[int]) -> list[Entry]:
    """Newest first."""
    return sorted(views.states(Entry, _ENTRIES, as_list(sequences)), key=lambda entry: -entry.sequence)


def open_incidents(views: Views, limit: int, offset: int = 0, *, waiting_only: bool = False) -> list[Described]:
    incidents = open_in_order(views, limit, offset, waiting_only=waiting_only)
    words = {event.sequence: event.payload for event in views.events(each.firing for each in incidents)}
    return [Described(each, each.worded(words[each.firing])) for each in incidents]


def count_waiting(views: Views, at_most: int) -> int:
    """Questions, and incidents that are neither acknowledged nor snoozed."""
    sql = """SELECT count(*) FROM (SELECT 1 FROM aggregates WHERE key = 'ask' AND open = 1
             UNION ALL SELECT 1 FROM open_incidents WHERE place < ? LIMIT ?)"""
    return int(views.value(sql, HUSHED, at_most))


def last_sent(views: Views, limit: int) -> list[Sent]:
    """An incident is listed once, and a question only when it has ended."""
    sql = "SELECT state FROM deliveries WHERE +status = 'sent' ORDER BY id DESC LIMIT ?"
    found: dict[object, Sent] = {}
    for delivery in views.states(Delivery, sql, limit):
        aggregate = views.aggregate(delivery.aggregate)
        if aggregate and (aggregate.reason != "ask" or aggregate.closed_at):
            sent = Sent(delivery, aggregate, *_contents(views, aggregate, delivery))
            found.setdefault(sent.incident.key if sent.incident else aggregate.id, sent)
    return list(found.values())


def _contents(views: Views, aggregate: Aggregate, delivery: Delivery) -> tuple[Message, Incident | None]:
    if aggregate.traits.single and (members := views.members(aggregate.id, newest=1)):
        event: Event = members[0].event
        if isinstance(event.payload, Message):
            return event.payload, None
        if isinstance(event.payload, Notice):
            for known in views.incidents([(event.source, event.payload.anomaly_id)]).values():
                for words in views.events([known.incident.firing]):
                    return known.incident.worded(words.payload), known.incident
    sql = """SELECT body FROM events WHERE aggregate = ?1 AND sequence > ?2
             AND json_extract(body, '$.payload.delivery') = ?2 AND json_extract(body, '$.payload.messageId') NOT NULL
             AND json_extract(body, '$.kind') != 'fallback.delivered' LIMIT ?3"""
    events = views.select_events(sql, aggregate.id, delivery.id, len(delivery.posted))
    title, _, text = "\n".join(e.payload.text for e in events if isinstance(e.payload, PartConfirmed)).partition("\n")
    return Message(text.strip(), title=title), None
