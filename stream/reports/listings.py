"""What the page lists. Each query reads a screenful, however large the store is."""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import NamedTuple

from protocols.aggregates import Aggregate
from protocols.deliveries import Delivery
from protocols.events import KINDS, Event
from protocols.incidents import Incident
from protocols.messages import Message
from protocols.record import Report
from protocols.reminders import Acknowledged
from stream.reports.search import IS_MESSAGE
from stream.views.reader import Views, as_list

WINDOW = 2000
"""How many messages history reads at a time."""
_SCANNED = 10_000
_COMPARED = 4096
_ASKED = "FROM aggregates WHERE key = 'ask' AND open = 1 AND deadline > ?"
_CRITICALS_WAIT_FOR = timedelta(days=1)


class Entry(Report, frozen=True):
    """A message that came in."""

    sequence: int
    flow_id: str
    at: datetime
    source: str
    title: str | None
    text: str
    severity: str | None
    anomaly_id: str | None
    state: str | None
    labels: dict[str, str]


class Window(NamedTuple):
    sequences: list[int]
    """Of messages, newest first."""
    older: int | None
    """The `before` of the next window."""


class Sent(NamedTuple):
    """A message that went out: as things now stand if it is about one thing, otherwise as it was sent."""

    delivery: Delivery
    aggregate: Aggregate
    message: Message
    incident: Incident | None


def messages_between(views: Views, after: int, before: int) -> Window:
    top = views.value("SELECT max(sequence) FROM events WHERE sequence < ?", before) or 0
    sql = f"SELECT sequence FROM events WHERE sequence BETWEEN ? AND ? AND {IS_MESSAGE} ORDER BY sequence DESC LIMIT ?"
    found = views.states(int, f"SELECT sequence AS state FROM ({sql})", max(after + 1, top - _SCANNED), top, WINDOW)
    end = min(found) if len(found) == WINDOW else top - _SCANNED
    return Window(found, end if views.value("SELECT 1 FROM events WHERE sequence < ?", end) else None)


def alike(views: Views, sequences: list[int]) -> list[list[int]]:
    """Sorts messages into one incident's reports, its recoveries, or repeats of one message. All are newest first."""
    sql = """SELECT json_array(sequence, body ->> 'source', CASE
                 WHEN body ->> '$.payload.evidence.anomalyId' NOT NULL THEN json_array(
                     body ->> '$.payload.evidence.anomalyId', body ->> '$.payload.evidence.state' IS 'resolved')
                 WHEN body ->> 'kind' = 'message.requested' AND body ->> '$.payload.kind' IS NOT 'ask'
                     AND octet_length(body) < ?
                 THEN json_remove(body -> 'payload', '$.id', '$.evidence.observedAt')
                 ELSE sequence END || '') AS state
             FROM json_each(?) CROSS JOIN events ON sequence = value"""
    groups = defaultdict(list)
    for sequence, *key in sorted(views.states(tuple[int, str, str], sql, _COMPARED, as_list(sequences)), reverse=True):
        groups[tuple(key)].append(sequence)
    return list(groups.values())


_ENTRIES = """
SELECT json_object(
    'sequence', sequence, 'flowId', flow, 'at', body ->> 'recordedAt',
    'source', coalesce(
        (body ->> '$.payload.authorNames[0]') || coalesce(' in #' || (body ->> '$.payload.channel'), ' in a DM'),
        body ->> 'source'),
    'title', body ->> '$.payload.title',
    'text', substr(coalesce(body ->> '$.payload.text', body ->> '$.payload.message.text', ''), 1, 300),
    'severity', body ->> '$.payload.severity', 'anomalyId', body ->> '$.payload.evidence.anomalyId',
    'state', body ->> '$.payload.evidence.state', 'labels', json(coalesce(body -> '$.payload.labels', '{}'))) AS state
FROM json_each(?) CROSS JOIN events ON sequence = value"""


def entries(views: Views, sequences: list[int]) -> list[Entry]:
    """Newest first."""
    return sorted(views.states(Entry, _ENTRIES, as_list(sequences)), key=lambda entry: -entry.sequence)


def questions(views: Views, now: datetime, limit: int, skip: int = 0) -> list[Event[Message]]:
    """Criticals first. Then each source in turn, so that a flood hides no other, with what expires soonest first."""
    sql = f"""SELECT id AS state FROM (
                  SELECT id, deadline, state ->> 'critical' AS critical, state ->> 'source' AS source {_ASKED})
              ORDER BY critical DESC, row_number() OVER (PARTITION BY critical, source ORDER BY deadline, id),
                  deadline, id LIMIT ? OFFSET ?"""
    order = views.states(int, sql, now.timestamp(), limit, skip)
    return sorted(views.events(order), key=lambda event: order.index(event.sequence))


def count_questions(views: Views, now: datetime) -> int:
    return int(views.value(f"SELECT count(*) {_ASKED}", now.timestamp()))


def unacknowledged(views: Views, now: datetime, limit: int) -> list[Event[Message]]:
    """The past day's plain criticals that were sent, or are being sent, and have had no Ack. The newest come first."""
    sql = f"""SELECT min(sequence) AS state FROM (
                  SELECT input FROM (
                      SELECT DISTINCT aggregate FROM (
                          SELECT aggregate, critical FROM deliveries ORDER BY id DESC LIMIT {_SCANNED}) WHERE critical
                  ) CROSS JOIN members USING (aggregate) LIMIT {WINDOW}
              ) CROSS JOIN events ON sequence = input
              WHERE body ->> 'kind' IN ('message.requested', 'message.due') AND body ->> '$.payload.reminder' IS NULL
                  AND body ->> '$.payload.severity' = 'critical' AND body ->> '$.payload.kind' IS NOT 'ask'
                  AND unixepoch(body ->> 'recordedAt') > ?1
                  AND coalesce(unixepoch(body ->> '$.payload.expiresAt') > ?2, true)
                  AND NOT EXISTS (SELECT 1 FROM events AS own WHERE own.flow = events.flow AND own.body ->> 'kind' = ?3)
              GROUP BY flow ORDER BY 1 DESC LIMIT ?4"""
    since = now - _CRITICALS_WAIT_FOR
    return views.events(views.states(int, sql, since.timestamp(), now.timestamp(), KINDS[Acknowledged], limit))[::-1]


def last_sent(views: Views, limit: int) -> list[Sent]:
    """An incident is listed once, and a question only when it has ended."""
    sql = """SELECT state FROM deliveries WHERE +status = 'sent' AND NOT EXISTS (
                 SELECT 1 FROM aggregates WHERE id = aggregate AND key = 'ask' AND open) ORDER BY id DESC LIMIT ?"""
    found: dict[object, Sent] = {}
    for delivery in views.states(Delivery, sql, limit):
        if aggregate := views.aggregate(delivery.aggregate):
            sent = Sent(delivery, aggregate, *_contents(views, aggregate, delivery))
            found.setdefault(sent.incident.key if sent.incident else aggregate.id, sent)
    return list(found.values())


def _contents(views: Views, aggregate: Aggregate, delivery: Delivery) -> tuple[Message, Incident | None]:
    if aggregate.traits.single and (members := views.member_events(aggregate.id, newest=1)):
        if isinstance(members[0].payload, Message):
            return members[0].payload, None
        for incident in views.incidents_of(members):
            for words in views.events([incident.firing]):
                return incident.worded(words.payload), incident
    # Only the text is taken out, since the first part's event also holds the attached list, which can be megabytes.
    sql = """SELECT coalesce(body ->> '$.payload.text', '') FROM events WHERE aggregate = ?1 AND sequence > ?2
             AND json_extract(body, '$.payload.delivery') = ?2 AND json_extract(body, '$.payload.messageId') NOT NULL
             AND json_extract(body, '$.kind') IN ('delivery.confirmed', 'delivery.part.confirmed') LIMIT ?3"""
    parts = views.db.execute(sql, (aggregate.id, delivery.id, sum(not part.file for part in delivery.posted)))
    title, _, text = "\n".join(text for (text,) in parts).partition("\n")
    return Message(text.strip(), title=title), None
