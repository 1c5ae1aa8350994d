"""Updates the views from each new event, which is called *folding* it.

No config and no clock reach this file, so folding the whole log again gives the same rows.
"""

import sqlite3
from collections import Counter

import msgspec
from msgspec.structs import replace

from protocols import deliveries as sent
from protocols import inbound
from protocols.advice import Advised, AppliedAdvice
from protocols.aggregates import EVERY_SOURCE, LATEST_DIGEST, Aggregate, AggregateDeadline, HeldBack, SourceMemory
from protocols.bridge import Observed
from protocols.deliveries import Delivery
from protocols.events import Configured, Decision, Event, lane_of, repeat_id
from protocols.incidents import Incident, IncidentDeadline, Notice, Pinged
from protocols.judgment import DrillFinished, DrillRequested, Handoff, TokensSpent
from protocols.messages import DueMessage, Message
from protocols.prometheus import Resent
from protocols.reminders import Acknowledged, FollowUp
from protocols.triage import ChannelMessage, Triaged
from stream.sql import TIMERS, execute_rows
from stream.views import alerts, bridge, checks, clock, inhibition, queue, silences, triage
from stream.views.delivery_fold import PROGRESS, advance
from stream.views.tallies import Tally

ROUTED = "routed"
ANSWERS = "answers"

_DELIVERY = msgspec.json.Decoder(Delivery)
_ONLY_INPUTS = frozenset({Message, DueMessage, Notice, Resent, ChannelMessage, Triaged, Observed})
"""They come in floods, and move no view but the list of what is undecided."""
_ONLY_NEWEST = (Configured, Handoff, TokensSpent, DrillRequested, DrillFinished, inbound.Mutes, Advised, AppliedAdvice)
_OWN_VIEWS = {
    kind: module.fold for module in (silences, alerts, bridge, checks, clock, triage) for kind in module.FOLDED
}


class Fold:
    """Messages and receipts come in floods, so they are collected and written a table at a time."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self.topics: set[str] = set()
        self.backlog_change = 0
        self._tally = Tally(db)
        self._clear()

    def _clear(self) -> None:
        self._ids: list[tuple[str, str, str]] = []
        self._inputs: list[tuple[int, str, int]] = []
        self._receipts: list[tuple[int, int]] = []
        self._members: list[tuple[int, int, str | None]] = []
        self._incidents: list[Incident] = []
        self._memories: dict[str, SourceMemory] = {}
        self._aggregates: dict[int, Aggregate] = {}
        self._repeats: Counter[int] = Counter()
        self._repeated_by: dict[int, int] = {}
        self._edits: dict[int, int] = {}

    def add(self, event: Event, size: int) -> None:
        payload = event.payload
        if lane := lane_of(event):
            self._inputs.append((event.sequence, lane, size))
            self.topics.add(lane)
        if (id_ := repeat_id(payload)) is not None:
            self._ids.append((event.source, id_, event.flow_id))
        if isinstance(payload, Message) and payload.files:
            rows = [(file.digest, event.sequence) for file in payload.files if file.digest]
            execute_rows(self._db, "REPLACE INTO files VALUES {rows}", rows)
        if isinstance(payload, Decision):
            self._decided(event, payload)
        elif type(payload) not in _ONLY_INPUTS:
            # These read or update rows, so whatever came before them must be there.
            self.flush()
            self._other(event)
        self._tally.add(event)

    def _decided(self, event: Event, decision: Decision) -> None:
        self._receipts += [(input_, event.sequence) for input_ in decision.inputs]
        if decision.told:
            self.topics.add(ROUTED)
        if decision.incident:
            self._incidents.append(decision.incident)
        self._incidents += decision.incidents
        if decision.counted:
            self._write_incidents()
            self.topics.update(alerts.count(self._db, event.source, decision.counted))
        if decision.memory is not None:
            self._memories[event.source] = decision.memory
        if decision.storms is not None:
            self._memories[EVERY_SOURCE] = decision.storms
        self._memories |= decision.memories
        if aggregate := decision.aggregate:
            # A deadline that moves and moves back within one batch must still set its timer again.
            if (earlier := self._aggregates.get(aggregate.id)) and earlier.deadline != aggregate.deadline:
                self._write_aggregates([earlier])
            self._aggregates[aggregate.id] = aggregate
            if decision.joined:
                self._members += [(input_, aggregate.id, decision.words) for input_ in decision.inputs]
        if decision.successor:
            self._aggregates[decision.successor.id] = decision.successor
        if decision.repeat_of is not None:
            self._repeats[decision.repeat_of] += len(decision.inputs)
            self._repeated_by[decision.repeat_of] = event.sequence
        for outdated in decision.edits:
            self._edits[outdated] = event.sequence
        if decision.absorbed and decision.aggregate:
            self._aggregates[decision.absorbed.id] = decision.absorbed
            self.flush()
            self._move_members(decision.absorbed.id, decision.aggregate.id, decision.moved)

    def flush(self) -> None:
        db = self._db
        execute_rows(db, "INSERT INTO message_ids VALUES {rows}", self._ids)
        execute_rows(db, "INSERT INTO undecided VALUES {rows}", self._inputs)
        execute_rows(db, "INSERT INTO receipts VALUES {rows}", self._receipts)
        execute_rows(db, "DELETE FROM undecided WHERE input IN (SELECT column1 FROM (VALUES {rows}))", self._receipts)
        execute_rows(db, "INSERT INTO members (input, aggregate, words) VALUES {rows}", self._members)
        execute_rows(db, "REPLACE INTO sources VALUES {rows}", [(s, _json(m)) for s, m in self._memories.items()])
        self._write_incidents()
        self._write_aggregates(list(self._aggregates.values()))
        self._mark_outdated()
        self._tally.flush()
        self.backlog_change += len(self._inputs) - len(self._receipts)
        self._clear()

    def _write_incidents(self) -> None:
        rows = [
            (
                *incident.key,
                incident.status,
                incident.check_at and incident.check_at.timestamp(),
                (incident.closed_at or incident.opened_at).timestamp(),
                _json(incident),
            )
            for incident in {each.key: each for each in self._incidents}.values()
        ]
        sql = """INSERT INTO incidents (source, anomaly, status, check_at, moved_at, state) VALUES {rows}
                 ON CONFLICT DO UPDATE SET status = excluded.status, check_at = excluded.check_at,
                     moved_at = excluded.moved_at, state = excluded.state"""
        execute_rows(self._db, sql, rows)
        if rows:
            alerts.watch(self._db, self._incidents)
            inhibition.index(self._db, self._incidents)
            self._incidents.clear()
            self.topics.add(TIMERS)

    def _write_aggregates(self, aggregates: list[Aggregate]) -> None:
        rows = []
        for each in aggregates:
            is_open, deadline = each.closed_at is None, each.deadline.timestamp()
            rows.append((each.id, each.key, is_open, deadline, deadline if is_open else None, _json(each)))
        # A timer that has fired stays fired until the deadline moves.
        sql = """INSERT INTO aggregates VALUES {rows}
                 ON CONFLICT DO UPDATE SET open = excluded.open, deadline = excluded.deadline,
                     due_at = iif(excluded.open AND deadline = excluded.deadline, due_at, excluded.due_at),
                     state = excluded.state"""
        execute_rows(self._db, sql, rows)
        if rows:
            self.topics.add(TIMERS)

    def _mark_outdated(self) -> None:
        db, edits = self._db, list(self._edits.items())
        for member, count in self._repeats.items():
            sql = "UPDATE members SET count = count + ? WHERE input = ? RETURNING aggregate"
            edits += [(row[0], self._repeated_by[member]) for row in db.execute(sql, (count, member))]
        for aggregate, sequence in edits:
            if aggregate == LATEST_DIGEST:
                sql = """SELECT max(id) FROM aggregates WHERE key = 'digest' AND open = 0
                         AND EXISTS (SELECT 1 FROM deliveries WHERE aggregate = aggregates.id)"""
                (aggregate,) = db.execute(sql).fetchone()
            sql = "UPDATE deliveries SET changed = max(changed, ?) WHERE aggregate = ? RETURNING platform"
            self.topics.update(row[0] for row in db.execute(sql, (sequence, aggregate)))

    def _other(self, event: Event) -> None:
        match event.payload:
            case AggregateDeadline(aggregate):
                self._db.execute("UPDATE aggregates SET due_at = NULL WHERE id = ?", [aggregate])
            case IncidentDeadline(anomaly):
                sql = "UPDATE incidents SET check_at = NULL WHERE source = ? AND anomaly = ?"
                self._db.execute(sql, (event.source, anomaly))
            case Pinged() as ping if ping.ticket:
                sql = "UPDATE incidents SET spent_ticket = ?, spent_by = ? WHERE source = ? AND anomaly = ?"
                self._db.execute(sql, (ping.ticket, ping.aggregate, event.source, ping.anomaly_id))
            case sent.DeliveryRequested(aggregate, platforms, due_at, critical, silent, note, high):
                delivery = Delivery(event.sequence, aggregate, platforms, due_at, critical, silent, note)
                self._queue(_placed(delivery, event.source, high))
            case HeldBack(_, members, aggregate) if event.aggregate:
                self._write_aggregates([replace(aggregate, id=event.sequence)])
                self._move_members(event.aggregate, event.sequence, members)
            case FollowUp(timer=timer):
                self._write_aggregates([replace(timer, id=event.sequence)])
            case Acknowledged(shown_in):
                self._edits |= dict.fromkeys(shown_in, event.sequence)
                self.flush()
            case sent.CatchUp() as catch_up:
                self._merge(event.sequence, catch_up)
            case payload if isinstance(payload, _ONLY_NEWEST):
                self._db.execute("REPLACE INTO latest VALUES (?, ?)", (event.kind, event.sequence))
                self.topics.add(event.kind)
            case payload if isinstance(payload, PROGRESS):
                self._progressed(event, payload.delivery)
            case _:
                self._owners_side(event)
        if fold := _OWN_VIEWS.get(type(event.payload)):
            self.topics.update(fold(self._db, event))

    def _progressed(self, event: Event, id_: int) -> None:
        payload = event.payload
        delivery = advance(self._delivery(id_), event)
        (self._queue if isinstance(payload, sent.DeliveryMoved) else self._save)(delivery)
        if isinstance(payload, sent.UploadFinished) and payload.error:  # The message must now say so.
            self._db.execute("UPDATE deliveries SET changed = ? WHERE id = ?", (event.sequence, delivery.id))
        if isinstance(payload, sent.PartConfirmed | sent.UploadFinished) and payload.message_id:
            self._db.execute(
                "REPLACE INTO posted VALUES (?, ?, ?)", (payload.platform, payload.message_id, delivery.aggregate)
            )

    def _owners_side(self, event: Event) -> None:
        db = self._db
        match event.payload:
            case inbound.Cursor(platform):
                db.execute("REPLACE INTO latest VALUES (?, ?)", (f"{event.kind}/{platform}", event.sequence))
            case inbound.Answer() | inbound.AskClosed():
                self.topics.add(ANSWERS)
            case inbound.OwnerMessage(platform=platform) | inbound.Reply(platform=platform, in_conversation=True):
                db.execute("INSERT INTO exchanges VALUES (?, ?)", (event.sequence, platform))
            case inbound.CallbackRequested() | inbound.WorkRequested():
                db.execute(
                    "INSERT INTO jobs (id, kind, source) VALUES (?, ?, ?)", (event.sequence, event.kind, event.source)
                )
                self.topics.add(event.kind)
            case inbound.JobTried(job, _, retry_at):
                sql = "UPDATE jobs SET tries = tries + 1, not_before = ? WHERE id = ?"
                db.execute(sql, (retry_at.timestamp() if retry_at else 0, job))
            case inbound.JobFinished(job):
                db.execute("DELETE FROM jobs WHERE id = ?", [job])

    def _merge(self, sequence: int, catch_up: sent.CatchUp) -> None:
        aggregate = replace(catch_up.aggregate, id=sequence)
        self._write_aggregates([aggregate])
        for replaced in map(self._delivery, catch_up.replaces):
            self._save(replace(replaced, state="merged"))
            self._move_members(replaced.aggregate, sequence)
        delivery = Delivery(sequence, sequence, catch_up.platforms, aggregate.deadline, aggregate.critical)
        delivery = replace(delivery, maybe_elsewhere=catch_up.in_doubt, note=catch_up.note)
        self._queue(_placed(delivery, aggregate.source, catch_up.high))

    def _move_members(self, old: int, new: int, only: tuple[int, ...] = ()) -> None:
        sql = "UPDATE members SET aggregate = ? WHERE aggregate = ?"
        if only:
            self._db.execute(f"{sql} AND input IN (SELECT value FROM json_each(?))", (new, old, _json(only)))
        else:
            self._db.execute(sql, (new, old))

    def _queue(self, delivery: Delivery) -> None:
        self._save(queue.with_turn(self._db, delivery))
        self.topics.add(delivery.platforms[0])

    def _delivery(self, id_: int) -> Delivery:
        return _DELIVERY.decode(self._db.execute("SELECT state FROM deliveries WHERE id = ?", [id_]).fetchone()[0])

    def _save(self, delivery: Delivery) -> None:
        self._db.execute(
            """INSERT INTO deliveries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0)
               ON CONFLICT DO UPDATE SET platform = excluded.platform, status = excluded.status,
                   not_before = excluded.not_before,
                   pinged_at = excluded.pinged_at, as_of = excluded.as_of, state = excluded.state""",
            (
                delivery.id,
                delivery.aggregate,
                delivery.platforms[0],
                delivery.state,
                delivery.critical,
                delivery.not_before.timestamp() if delivery.not_before else 0,
                delivery.sent_at.timestamp() if delivery.sent_at and not delivery.silent else None,
                delivery.rendering.as_of if delivery.rendering else 0,
                _json(delivery),
            ),
        )


def _placed(delivery: Delivery, source: str, high: bool | None) -> Delivery:
    return delivery if high is None else replace(delivery, source=source, high=high and not delivery.critical)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
