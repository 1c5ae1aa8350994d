"""The queries behind `status`, `trace`, `incidents` and `schedule`."""

import sys
from collections import Counter, defaultdict
from datetime import datetime, timedelta

from protocols.aggregates import TRAITS, Aggregate
from protocols.deliveries import Delivery, DeliveryFailed
from protocols.events import KINDS, Decision, Event
from protocols.inbound import Answer, AskClosed, ReplyReport
from protocols.incidents import Incident
from protocols.reports import Counts, OpenIncident, Scheduled, ShadowPing
from stream.views import bridge
from stream.views.reader import Views, as_list
from stream.views.tallies import EVER, HUSHED, hour_of

Tallies = defaultdict[str, Counter[str]]
"""By measure, then by source, decider or platform."""


def trace(views: Views, flow_id: str) -> list[Event]:
    """The flow's own events, the receipts of its inputs, and the story of each message that carried one."""
    own = views.select_events(
        """SELECT body FROM events WHERE sequence IN (
               SELECT sequence FROM events WHERE flow = ?1
               UNION SELECT receipt FROM events CROSS JOIN receipts ON input = sequence WHERE flow = ?1)""",
        flow_id,
    )
    decisions = [event.payload for event in own if isinstance(event.payload, Decision)]
    members = [event.sequence for event in own] + [d.repeat_of for d in decisions if d.repeat_of]
    carriers = views.select_events(
        """WITH ids(id) AS (
               SELECT value FROM json_each(?)
               UNION SELECT aggregate FROM members WHERE input IN (SELECT value FROM json_each(?)))
           SELECT body FROM events WHERE aggregate IN ids
           UNION ALL SELECT body FROM events
               WHERE sequence IN ids AND json_extract(body, '$.kind') = 'delivery.merged'""",
        as_list(d.aggregate.id for d in decisions if d.aggregate and d.joined),
        as_list(members),
    )
    return sorted({event.sequence: event for event in own + carriers}.values(), key=lambda e: e.sequence)


def counts(views: Views, now: datetime) -> Counts:
    first_undecided = views.value("SELECT min(input) FROM undecided")
    head = views.head()
    queued = "FROM deliveries WHERE status = 'queued'"
    return Counts(
        head=head,
        cursor=first_undecided - 1 if first_undecided else head,
        undecided=views.value("SELECT count(*) FROM undecided"),
        oldest_undecided_at=views.events([first_undecided])[0].recorded_at if first_undecided else None,
        open_incidents=views.count_open_incidents(),
        held=int(
            views.value(
                """SELECT total(json_extract(state, '$.size')) FROM aggregates
                   WHERE open AND json_extract(state, '$.reason') NOT IN (SELECT value FROM json_each(?))""",
                as_list(reason for reason, traits in TRAITS.items() if not traits.waiting),
            )
        ),
        queued=dict(views.db.execute(f"SELECT platform, count(*) {queued} GROUP BY platform")),
        refused=views.value(f"SELECT count(*) {queued} AND json_extract(state, '$.rejections')"),
        pings_last_day=views.value(
            "SELECT count(DISTINCT +aggregate) FROM deliveries WHERE pinged_at > ? AND pinged_at <= ?",
            *((now - timedelta(days=1)).timestamp(), now.timestamp()),
        ),
        would_ping_last_day=bridge.would_ping_count(views, now),
        would_send=[ShadowPing(e.payload.at, e.flow_id, e.payload.text) for e in bridge.last_would_send(views, 5)],
    )


def open_in_order(views: Views, limit: int, offset: int = 0, *, waiting_only: bool = False) -> list[Incident]:
    """Those that wait on the owner first, then the worst, then the newest."""
    sql = """SELECT state FROM (
                 SELECT source, anomaly FROM open_incidents WHERE place < ?
                 ORDER BY place, opened_by DESC LIMIT ? OFFSET ?
             ) CROSS JOIN live_incidents USING (source, anomaly)"""
    return views.states(Incident, sql, HUSHED if waiting_only else 2 * HUSHED, limit, offset)


def open_incidents(views: Views, limit: int = -1) -> list[OpenIncident]:
    incidents = open_in_order(views, limit)
    sql = """SELECT json_array(sequence, substr(json_extract(body, '$.payload.text'), 1, 200),
                               json_extract(body, '$.payload.labels')) AS state
             FROM events WHERE sequence IN (SELECT value FROM json_each(?))"""
    rows = views.states(tuple[int, str, dict[str, str] | None], sql, as_list(each.firing for each in incidents))
    texts, labels = {row[0]: row[1] for row in rows}, {row[0]: row[2] for row in rows}
    return [
        OpenIncident(
            source=incident.source,
            anomaly_id=incident.anomaly_id,
            state=incident.status,
            severity=incident.severity,
            text=(incident.reading or texts[incident.firing])[:200],
            first_observed_at=incident.first_observed_at,
            last_observed_at=incident.last_observed_at,
            repeat_count=incident.repeat_count,
            acknowledged=incident.acknowledged,
            snoozed_until=incident.snoozed_until,
            last_pinged_at=incident.told_at,
            flow_id=incident.flow_id,
            labels=labels[incident.firing] or {},
        )
        for incident in sorted(incidents, key=lambda incident: -incident.severity.rank)
    ]


def schedule(views: Views) -> list[Scheduled]:
    return [
        Scheduled(held.id, held.deadline, held.reason, held.source, held.size, held.flow_id)
        for held in views.open_aggregates()
        if not held.traits.sent_while_open
    ]


def outcome_of_flow(views: Views, flow_id: str) -> tuple[str | None, Answer | AskClosed | None]:
    """Its source, or None if there is no such flow, and the first answer or why none will come."""
    events = views.on_flow(flow_id)
    outcomes = (event.payload for event in events if isinstance(event.payload, Answer | AskClosed))
    return events[0].source if events else None, next(outcomes, None)


def replies(views: Views, source: str, id_prefix: str) -> list[ReplyReport]:
    """Every answer to the source's messages whose ids start so, oldest first."""
    sql = """SELECT sequence, id FROM message_ids CROSS JOIN events USING (flow)
             WHERE source = ? AND id >= ? AND id < ? AND json_extract(body, '$.kind') = ?"""
    ids = dict(views.db.execute(sql, (source, id_prefix, id_prefix + chr(sys.maxunicode), KINDS[Answer])).fetchall())
    return [
        ReplyReport(ids[each.sequence], each.flow_id, each.recorded_at, each.payload.answer, each.payload.via)
        for each in views.events(sorted(ids))
    ]


def tallies(views: Views, start: datetime, end: datetime | None = None) -> Tallies:
    """Each bound counts as the start of its hour."""
    return _tallies(views, max(hour_of(start), EVER + 1), hour_of(end) if end else sys.maxsize)


def totals(views: Views) -> Tallies:
    return _tallies(views, EVER, EVER + 1)


def _tallies(views: Views, first: float, end: float) -> Tallies:
    sql = """SELECT json_array(measure, subject, sum(count)) AS state FROM tallies WHERE hour >= ? AND hour < ?
             GROUP BY measure, subject"""
    found: Tallies = defaultdict(Counter)
    for measure, subject, count in views.states(tuple[str, str, int], sql, first, end):
        found[measure][subject] = count
    return found


def overdue_aggregates(views: Views, due_before: datetime, limit: int) -> list[Aggregate]:
    sql = "SELECT state FROM aggregates WHERE open AND deadline < ? LIMIT ?"
    return views.states(Aggregate, sql, due_before.timestamp(), limit)


def stuck_deliveries(views: Views, due_before: datetime, limit: int) -> list[Delivery]:
    """Those that have failed, or have waited since before then."""
    sql = """SELECT state FROM deliveries WHERE status = 'queued' AND (json_extract(state, '$.error') NOT NULL
             OR julianday(json_extract(state, '$.dueAt')) < julianday(?)) LIMIT ?"""
    return views.states(Delivery, sql, due_before.isoformat(), limit)


def last_failure(views: Views, aggregate: int, before: int, delivery: int | None = None) -> DeliveryFailed | None:
    sql = """SELECT body FROM events WHERE aggregate = ?1 AND sequence <= ?2
             AND json_extract(body, '$.kind') = ?3 AND coalesce(json_extract(body, '$.payload.delivery') = ?4, 1)
             ORDER BY sequence DESC"""
    found = views.first_event(sql, aggregate, before, KINDS[DeliveryFailed], delivery)
    return found.payload if found else None


def open_incident_texts(views: Views, source: str) -> list[str]:
    sql = "SELECT state FROM open_incidents CROSS JOIN live_incidents USING (source, anomaly) WHERE source = ? LIMIT 20"
    return [event.payload.text for event in views.events(each.firing for each in views.states(Incident, sql, source))]
