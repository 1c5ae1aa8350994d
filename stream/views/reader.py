"""What deciders, senders and the scheduler read. No query here scans history."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import msgspec

from protocols.aggregates import EVIDENCE_READ, Aggregate, SourceMemory
from protocols.checks import CheckState
from protocols.clock import ClockSetBack
from protocols.deliveries import Delivery
from protocols.events import KINDS, Event, decode_events, key_of
from protocols.inbound import OwnerMessage, Reply
from protocols.incidents import Incident, Key, Notice, Status
from protocols.judgment import DrillFinished, DrillRequested, TokensSpent
from protocols.messages import Message
from protocols.record import Lane, moment
from stream.sql import execute_rows
from stream.views import queue
from stream.views.tallies import EVER

BATCH = 1024
"""How many inputs or timers an actor takes at a time."""
_BATCH_BYTES = 4 * 1024 * 1024
_IN_LIST = "IN (SELECT value FROM json_each(?))"
# An ask's aggregate has the id of its one member.
_OPEN_ASKS = "key = 'ask' AND open = 1"
_ASKS_IN_TURN = """ORDER BY json_extract(state, '$.critical') DESC,
                   row_number() OVER (PARTITION BY json_extract(state, '$.source') ORDER BY id), id"""


class Member(NamedTuple):
    event: Event[Any]
    times: int
    words: str | None


class IncidentRow(NamedTuple):
    """An incident, with the last ticket that a platform confirmed: the latch may not know of it yet."""

    incident: Incident
    spent_ticket: int
    spent_by: int | None


class Reporting(NamedTuple):
    """How things stand with a source that resends its alerts."""

    heard_at: datetime
    silent: bool
    """It stopped reporting, and the gateway has opened an incident about that."""
    back: bool
    """It has been heard since it was found silent."""
    open: int
    run_out: list[Incident]
    """Its open alerts whose end has passed with no resend."""
    next_end: datetime | None


def _list_decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(list[kind])


_decoder: Callable[[Any], msgspec.json.Decoder[Any]] = cache(_list_decoder)


class Views:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db

    def close(self) -> None:
        self.db.close()

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Every read inside sees the same moment of the stream."""
        self.db.execute("BEGIN")
        try:
            yield
        finally:
            self.db.rollback()

    def value(self, sql: str, *arguments: object) -> Any:
        row = self.db.execute(sql, arguments).fetchone()
        return row[0] if row else None

    def _array(self, column: str, select: str, *arguments: object) -> str:
        # One row however many match: fetching each would give up the interpreter lock each time.
        return f"[{self.value(f'SELECT group_concat({column}) FROM ({select})', *arguments) or ''}]"

    def states[T](self, kind: type[T], select: str, *arguments: object) -> list[T]:
        found: list[T] = _decoder(kind).decode(self._array("state", select, *arguments))
        return found

    def state[T](self, kind: type[T], select: str, *arguments: object) -> T | None:
        return next(iter(self.states(kind, f"{select} LIMIT 1", *arguments)), None)

    def select_events(self, select: str, *arguments: object) -> list[Event[Any]]:
        return sorted(decode_events(self._array("body", select, *arguments)), key=lambda e: e.sequence)

    def first_event(self, select: str, *arguments: object) -> Event[Any] | None:
        return next(iter(self.select_events(f"{select} LIMIT 1", *arguments)), None)

    # Events

    def head(self) -> int:
        return self.value("SELECT max(sequence) FROM events") or 0

    def events(self, sequences: Iterable[int]) -> list[Event[Any]]:
        return self.select_events(f"SELECT body FROM events WHERE sequence {_IN_LIST}", as_list(sequences))

    def on_flow(self, flow_id: str) -> list[Event[Any]]:
        return self.select_events("SELECT body FROM events WHERE flow = ?", flow_id)

    def first_on_flows(self, flows: Iterable[str]) -> list[Event[Any]]:
        sql = """SELECT body FROM json_each(?) CROSS JOIN events
                 ON sequence = (SELECT min(sequence) FROM events WHERE flow = value)"""
        return self.select_events(sql, as_list(flows))

    def undecided(self, lane: Lane, limit: int, after: int = 0) -> list[Event[Any]]:
        return self._inputs(
            """SELECT body FROM (
                   SELECT input, sum(size) OVER (ORDER BY input) - size AS before
                   FROM (SELECT input, size FROM undecided WHERE lane = ? AND input > ? ORDER BY input LIMIT ?)
               ) CROSS JOIN events ON sequence = input WHERE before < ?""",
            *(lane, after, limit, _BATCH_BYTES),
        )

    def still_undecided(self, sequences: Iterable[int]) -> list[Event[Any]]:
        sql = f"SELECT body FROM undecided CROSS JOIN events ON sequence = input WHERE input {_IN_LIST}"
        return self._inputs(sql, as_list(sequences))

    def _inputs(self, select: str, *arguments: object) -> list[Event[Any]]:
        """Deciders count waits from an input's time, so one from before the clock was set back is dated anew."""
        events = self.select_events(select, *arguments)
        if events and (step := self.latest(ClockSetBack)):
            for event in events:
                if event.sequence < step.sequence:
                    msgspec.structs.force_setattr(event, "recorded_at", step.payload.moved(event.recorded_at))
        return events

    def latest[T](self, kind: type[T], platform: str | None = None) -> Event[T] | None:
        sql = "SELECT body FROM latest CROSS JOIN events USING (sequence) WHERE kind = ?"
        return self.first_event(sql, KINDS[kind] + (f"/{platform}" if platform else ""))

    def drill_under_way(self) -> Event[DrillRequested] | None:
        request, finished = self.latest(DrillRequested), self.latest(DrillFinished)
        return None if request and finished and finished.sequence > request.sequence else request

    def tokens_spent(self, day: date) -> int:
        last = self.latest(TokensSpent)
        return last.payload.day_total if last and last.payload.day == day else 0

    # Incidents

    def incidents(self, keys: Iterable[Key]) -> dict[Key, IncidentRow]:
        sql = """SELECT group_concat('[' || state || ',' || spent_ticket || ',' || json_quote(spent_by) || ']')
                 FROM (VALUES {rows}) CROSS JOIN live_incidents ON source = column1 AND anomaly = column2"""
        chunks = ",".join(row[0] for row in execute_rows(self.db, sql, list(keys)) if row[0])
        return {found.incident.key: found for found in _decoder(IncidentRow).decode(f"[{chunks}]")}

    def incident(self, key: Key) -> Incident | None:
        return next((row.incident for row in self.incidents([key]).values()), None)

    def incidents_of(self, events: Iterable[Event[Any]]) -> list[Incident]:
        """Those that the notices among these events are about."""
        keys = {key_of(event) for event in events if type(event.payload) is Notice}
        return [row.incident for row in self.incidents(keys).values()]

    def incidents_by_status(self, status: Status, since: datetime | None, limit: int) -> list[Incident]:
        """Those that opened or closed last come first."""
        sql = "SELECT state FROM live_incidents WHERE status = ? AND moved_at >= ? ORDER BY moved_at DESC LIMIT ?"
        return self.states(Incident, sql, status, since.timestamp() if since else 0, limit)

    def open_in_format_1(self) -> list[Incident]:
        sql = "SELECT state FROM incidents WHERE status = 'open' AND json_extract(state, '$.outage') IS NULL"
        return self.states(Incident, sql)

    def sizes_of_words(self, incidents: Iterable[Incident]) -> dict[Key, int]:
        """For each, the bytes that a message about it reads of its reports."""
        reports = {each.key: (each.firing, each.closing or 0) for each in incidents}
        sql = f"""SELECT json_group_object(sequence, length(CAST(body AS BLOB)) - iif(
                      length(CAST(body AS BLOB)) < {EVIDENCE_READ}, 0, max(0, coalesce(
                      length(CAST(json_extract(body, '$.payload.evidence.evidence') AS BLOB)), 0) - {EVIDENCE_READ})))
                  FROM events WHERE sequence {_IN_LIST}"""
        sizes = msgspec.json.decode(self.value(sql, as_list(chain(*reports.values()))), type=dict[int, int])
        return {key: sizes.get(firing, 0) + sizes.get(closing, 0) for key, (firing, closing) in reports.items()}

    def open_names(self, source: str) -> list[str]:
        return [name for (name,) in self.db.execute("SELECT anomaly FROM open_incidents WHERE source = ?", [source])]

    def count_open_incidents(self) -> int:
        return self.value("SELECT count FROM tallies WHERE hour = ? AND measure = 'open incidents'", EVER) or 0

    # Alerts that are resent

    def originals(self, flows: Iterable[str]) -> dict[str, Event[Message]]:
        """The message that began each flow."""
        return {event.flow_id: event for event in self.first_on_flows(flows) if isinstance(event.payload, Message)}

    def not_at_rest(self, flows: Iterable[str]) -> set[str]:
        """Those that are not the newest observation of an incident that is `at_rest`."""
        sql = """SELECT json_group_array(value) FROM json_each(?)
                 WHERE NOT EXISTS (SELECT 1 FROM alerts WHERE flow = value AND at_rest)"""
        return set(_decoder(str).decode(self.value(sql, as_list(flows))))

    def reporting(self, source: str, now: datetime, listening_since: datetime | None, limit: int) -> Reporting:
        """After a time when the gateway could not hear, each alert gets the whole of its lifetime again."""
        arguments = source, listening_since.timestamp() if listening_since else 0, now.timestamp()
        ends = """SELECT source, anomaly, max(ends_at, ?2 + ends_at - strftime('%s', seen_at)) AS runs_out
                  FROM alerts WHERE source = ?1 AND ends_at IS NOT NULL"""
        sql = f"SELECT state FROM ({ends}) CROSS JOIN live_incidents USING (source, anomaly) WHERE runs_out <= ?3"
        run_out = self.states(Incident, f"{sql} LIMIT ?4", *arguments, limit)
        next_end: datetime | None = now
        if len(run_out) < limit:
            end = self.value(f"SELECT min(runs_out) FROM ({ends}) WHERE runs_out > ?3", *arguments)
            next_end = end and moment(end)
        sql = """SELECT heard_at, silent, back, (SELECT count(*) FROM alerts WHERE source = ?1)
                 FROM reporters WHERE source = ?1"""
        heard_at, silent, back, open_ = self.db.execute(sql, [source]).fetchone()
        return Reporting(moment(heard_at), bool(silent), bool(back), open_, run_out, next_end)

    # Checks

    def checks(self, slugs: Iterable[str] | None = None) -> dict[str, CheckState]:
        sql = "SELECT state FROM checks"
        query = [sql] if slugs is None else [f"{sql} WHERE slug {_IN_LIST}", as_list(slugs)]
        return {check.slug: check for check in self.states(CheckState, *query)}

    def unknown_checks(self, since: datetime) -> dict[str, datetime]:
        """Slugs that were pinged and are still not declared, and when they last were, to within an hour."""
        sql = """SELECT slug, pinged_at FROM unknown_checks
                 WHERE pinged_at >= ? AND slug NOT IN (SELECT slug FROM checks) ORDER BY pinged_at DESC"""
        return {slug: moment(at) for slug, at in self.db.execute(sql, [since.timestamp()])}

    # Aggregates

    def memory(self, source: str) -> SourceMemory:
        found = self.state(SourceMemory, "SELECT state FROM sources WHERE source = ?", source)
        return SourceMemory() if found is None else found

    def source_named(self, name: str) -> str | None:
        """In any letter case, since a phone capitalises."""
        sql = "SELECT source FROM sources WHERE source = ?1 COLLATE NOCASE ORDER BY source = ?1 DESC"
        found: str | None = self.value(sql, name)
        return found

    def aggregate(self, id_: int) -> Aggregate | None:
        return self.state(Aggregate, "SELECT state FROM aggregates WHERE id = ?", id_)

    def open_aggregate(self, key: str) -> Aggregate | None:
        sql = "SELECT state FROM aggregates WHERE key = ? AND open = 1 ORDER BY id DESC"
        return self.state(Aggregate, sql, key)

    def open_aggregates(self) -> list[Aggregate]:
        found = self.states(Aggregate, "SELECT state FROM aggregates WHERE open")
        return sorted(found, key=lambda aggregate: (aggregate.deadline, aggregate.id))

    def open_groups(self, limit: int) -> list[Aggregate]:
        sql = "SELECT state FROM aggregates WHERE key = 'group' AND open = 1 ORDER BY id DESC LIMIT ?"
        return self.states(Aggregate, sql, limit)

    def members(
        self, aggregate: int, *, newest: int = -1, read: Callable[[list[int]], list[Event]] | None = None
    ) -> list[Member]:
        """`read` fetches their events, if not whole."""
        sql = """SELECT json_array(input, count, words) AS state FROM members WHERE aggregate = ?
                 ORDER BY input DESC LIMIT ?"""
        rows = {row[0]: row[1:] for row in self.states(tuple[int, int, str | None], sql, aggregate, newest)}
        return [Member(event, *rows[event.sequence]) for event in (read or self.events)(list(rows))]

    def member_events(self, aggregate: int, *, newest: int = -1) -> list[Event[Any]]:
        return [member.event for member in self.members(aggregate, newest=newest)]

    def open_asks(
        self, limit: int, read: Callable[[list[int]], list[Event[Message]]] | None = None
    ) -> list[Event[Message]]:
        """Criticals, then each source in turn, so that a flood hides no other. `read` fetches them, if not whole."""
        sql = f"SELECT id AS state FROM aggregates WHERE {_OPEN_ASKS} {_ASKS_IN_TURN} LIMIT ?"
        return (read or self.events)(self.states(int, sql, limit))

    def unsent_asks(self, words: str, limit: int) -> list[Aggregate]:
        """In the same order: those whose source is `words`, or whose text holds them."""
        sql = f"""SELECT state FROM aggregates CROSS JOIN events ON sequence = id WHERE {_OPEN_ASKS}
                  AND NOT EXISTS (SELECT 1 FROM deliveries WHERE deliveries.aggregate = aggregates.id)
                  AND (lower(json_extract(state, '$.source')) = lower(?1)
                       OR instr(lower(json_extract(body, '$.payload.text')), lower(?1))) {_ASKS_IN_TURN} LIMIT ?2"""
        return self.states(Aggregate, sql, words, limit)

    def aggregates_on_flow(self, flow_id: str) -> list[int]:
        sql = "SELECT members.aggregate FROM events CROSS JOIN members ON input = sequence WHERE flow = ?"
        return [id_ for (id_,) in self.db.execute(sql, [flow_id])]

    # Timers

    def next_timer(self) -> datetime | None:
        due = self.value("""SELECT min(due) FROM (
            SELECT min(due_at) AS due FROM aggregates WHERE open
            UNION ALL SELECT min(check_at) FROM incidents WHERE check_at IS NOT NULL
            UNION ALL SELECT min(check_at) FROM reporters
            UNION ALL SELECT min(late_at) FROM checks WHERE late_at IS NOT NULL)""")
        return None if due is None else moment(due)

    def due_aggregates(self, now: datetime, limit: int) -> list[Aggregate]:
        sql = "SELECT state FROM aggregates WHERE open AND due_at <= ? ORDER BY due_at LIMIT ?"
        return self.states(Aggregate, sql, now.timestamp(), limit)

    def due_incidents(self, now: datetime, limit: int) -> list[Incident]:
        sql = "SELECT state FROM live_incidents WHERE check_at <= ? ORDER BY check_at LIMIT ?"
        return self.states(Incident, sql, now.timestamp(), limit)

    def due_reporters(self, now: datetime) -> list[str]:
        sql = "SELECT source FROM reporters WHERE check_at <= ?"
        return [source for (source,) in self.db.execute(sql, [now.timestamp()])]

    def due_checks(self, now: datetime) -> list[CheckState]:
        return self.states(CheckState, "SELECT state FROM checks WHERE late_at <= ?", now.timestamp())

    # Deliveries

    def queued(self, platform: str, now: datetime, limit: int) -> list[Delivery]:
        sql = f"""SELECT state FROM deliveries WHERE status = 'queued' AND platform = ? AND not_before <= ?
                  ORDER BY {queue.ORDER} LIMIT ?"""
        return self.states(Delivery, sql, platform, now.timestamp(), limit)

    def more_queued_than(self, count: int, platform: str) -> bool:
        sql = "SELECT 1 FROM deliveries WHERE status = 'queued' AND platform = ? LIMIT 1 OFFSET ?"
        return bool(self.value(sql, platform, count))

    def next_retry(self, platform: str) -> datetime | None:
        due = self.value("SELECT min(not_before) FROM deliveries WHERE status = 'queued' AND platform = ?", platform)
        return None if due is None else moment(due)

    def next_outdated(self, platform: str) -> Delivery | None:
        sql = """SELECT state FROM deliveries WHERE status = 'sent' AND changed > as_of AND platform = ?
                 ORDER BY not_before"""
        return self.state(Delivery, sql, platform)

    def sent(self, aggregate: int, platform: str) -> Delivery | None:
        sql = "SELECT state FROM deliveries WHERE aggregate = ? AND +platform = ? AND +status = 'sent'"
        return self.state(Delivery, sql, aggregate, platform)

    def deliveries_of(self, aggregate: int) -> list[Delivery]:
        return self.states(Delivery, "SELECT state FROM deliveries WHERE aggregate = ? ORDER BY id", aggregate)

    def deliveries_with(self, inputs: Iterable[int], status: str) -> list[Delivery]:
        """The deliveries, in this status, of the messages that these inputs are in."""
        sql = f"""SELECT state FROM deliveries WHERE +status = ?
                  AND aggregate IN (SELECT aggregate FROM members WHERE input {_IN_LIST})"""
        return self.states(Delivery, sql, status, as_list(inputs))

    def has_copies(self, aggregate: Aggregate) -> bool:
        """It goes to several platforms: it was escalated, or no phone fetched it from the first."""
        sql = "SELECT count(*) > 1 FROM deliveries WHERE aggregate = ? AND +status IN ('queued', 'sent')"
        return aggregate.everywhere or bool(self.value(sql, aggregate.id))

    def last_pings(self, limit: int) -> list[Delivery]:
        sql = "SELECT state FROM deliveries WHERE pinged_at IS NOT NULL ORDER BY pinged_at DESC LIMIT ?"
        return self.states(Delivery, sql, limit)

    def aggregate_posted_as(self, platform: str, message_id: str, chat: str | None = None) -> int | None:
        sql = """SELECT aggregate FROM posted WHERE platform = ?1 AND message_id = ?2 AND (?3 IS NULL OR EXISTS (
                     SELECT 1 FROM deliveries WHERE aggregate = posted.aggregate
                     AND json_extract(state, '$.rendering.chat') = ?3))"""
        found: int | None = self.value(sql, platform, message_id, chat)
        return found

    def pings_by_source(self, start: datetime, end: datetime) -> Sequence[tuple[str, int]]:
        sql = """SELECT json_extract(aggregates.state, '$.source'), count(DISTINCT aggregate)
                 FROM deliveries CROSS JOIN aggregates ON aggregates.id = aggregate
                 WHERE pinged_at > ? AND pinged_at <= ? GROUP BY 1 ORDER BY 2 DESC, 1"""
        return self.db.execute(sql, (start.timestamp(), end.timestamp())).fetchall()

    # The owner's side

    def exchanges(self, limit: int) -> list[Event[OwnerMessage | Reply]]:
        sql = "SELECT body FROM exchanges CROSS JOIN events USING (sequence) ORDER BY sequence DESC LIMIT ?"
        return self.select_events(sql, limit)


def as_list(values: Iterable[object]) -> str:
    """An argument for `json_each`."""
    return msgspec.json.encode(list(values)).decode()
