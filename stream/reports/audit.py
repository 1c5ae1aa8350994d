"""Checks the promises against the log itself, trusting no view and no decider."""

import sqlite3
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, date, datetime, timedelta, tzinfo
from itertools import zip_longest
from zoneinfo import ZoneInfo

import msgspec

from protocols import deliveries as sent
from protocols.events import Configured, Decision, Event, decode_events, lane_of
from protocols.incidents import Key, Notice, Pinged
from protocols.messages import Severity
from protocols.reports import Audit
from protocols.text import span
from protocols.upkeep import Snapshot
from stream import retention
from stream.reports.unheard_outages import UnheardOutages
from stream.store import Store
from stream.views.reader import Views

PATIENCE = timedelta(minutes=10)
_MAX_PROBLEMS = 100


def audit(views: Views, now: datetime) -> Audit:
    # An empty name gives a temporary database that spills to disk, so a large store needs little memory.
    with views.snapshot(), closing(Store("")) as rebuilt:
        rebuilt.db.execute("BEGIN")
        ledger = _start(views, rebuilt)
        for events in _log(views, ledger):
            for event in events:
                ledger.read(event)
            if not ledger.unfoldable:
                _replay([event for event in events if event.sequence > ledger.base.as_of], rebuilt, ledger)
        problems = [*ledger.close(now), *ledger.outages.problems(views, now, PATIENCE)]
        # Half a replay would differ from every view, and bury the cause.
        if not ledger.unfoldable:
            problems += _differences(views, Views(rebuilt.db))
    pending = len(ledger.undecided) + len(ledger.undelivered)
    return Audit(not problems, ledger.events, ledger.inputs, ledger.deliveries, pending, problems[:_MAX_PROBLEMS])


def _start(views: Views, rebuilt: Store) -> _Ledger:
    """After pruning, the newest snapshot stands for all that came before it."""
    ledger = _Ledger()
    try:
        if not (snapshot := retention.last_snapshot(views)):
            return ledger
        ledger.base = base = snapshot.payload
        retention.load(views, base, rebuilt.db)
    except (sqlite3.Error, msgspec.DecodeError, zlib.error) as error:
        ledger.damaged(f"the snapshot cannot be read: {error}")
        return ledger
    if missing := base.kept - retention.count_kept(views, base.pruned_through, base.as_of):
        ledger.damaged(f"of events {base.pruned_through + 1} to {base.as_of}, {missing} missing")
    waiting = "SELECT input FROM undecided UNION SELECT id FROM deliveries WHERE status = 'queued'"
    ledger.waiting_at_base = {sequence for (sequence,) in rebuilt.db.execute(waiting)}
    return ledger


def _log(views: Views, ledger: _Ledger) -> Iterator[list[Event]]:
    """Row by row, so that a damaged one is named and hides no other."""
    rows = views.db.execute("SELECT sequence, CAST(body AS BLOB) FROM events ORDER BY sequence")
    expected = 1
    while batch := rows.fetchmany(512):
        events = []
        for sequence, body in batch:
            if sequence > (expected := max(expected, ledger.base.as_of + 1)):
                ledger.damaged(f"event {expected} is missing: the log goes on at {sequence}")
            expected = sequence + 1
            if (event := _decoded(body)) and event.sequence == sequence:
                events.append(event)
            else:
                ledger.damaged(f"event {sequence} cannot be read")
        yield events


def _decoded(body: bytes) -> Event | None:
    try:
        (event,) = decode_events(b"[%s]" % body)
    except msgspec.DecodeError, KeyError, ValueError:
        return None
    return event


def _replay(events: list[Event], rebuilt: Store, ledger: _Ledger) -> None:
    try:
        rebuilt.apply(events)
    except (sqlite3.IntegrityError, TypeError) as error:  # A row that is there twice, or not at all.
        ledger.damaged(f"events {events[0].sequence} to {events[-1].sequence} cannot be replayed: {error}")


def _differences(live: Views, rebuilt: Views) -> Iterator[str]:
    for table in retention.view_tables(rebuilt.db):
        # An input's size is that of its JSON, which need not come out the same when it is written again.
        rows = f"SELECT {'input, lane' if table == 'undecided' else '*'} FROM {table} ORDER BY 1, 2"
        for ours, theirs in zip_longest(live.db.execute(rows), rebuilt.db.execute(rows)):
            if ours != theirs:
                yield f"the `{table}` view differs from a replay of the log, first at {(ours or theirs)[0]}"
                break


class _Ledger:
    def __init__(self) -> None:
        self.events = self.inputs = self.deliveries = 0
        self.undecided: dict[int, datetime] = {}
        self.undelivered: dict[int, datetime] = {}
        self.unfoldable = False
        self.base = Snapshot(0, 0, 0)
        self.waiting_at_base: set[int] = set()
        self.outages = UnheardOutages()
        self._unrequested: Counter[int] = Counter()
        self._pings: defaultdict[tuple[Key, date], dict[int, Pinged]] = defaultdict(dict)
        self._zone: tzinfo = UTC
        self._problems: list[str] = []

    def read(self, event: Event) -> None:
        self.events += 1
        # What is left of pruned history is fragments, whose other halves may be gone.
        fragment = event.sequence <= self.base.pruned_through
        if fragment and event.sequence not in self.waiting_at_base and type(event.payload) is not Configured:
            return
        if lane_of(event) and (not fragment or event.sequence in self.waiting_at_base):
            self.inputs += 1
            self.undecided[event.sequence] = event.recorded_at
        match event.payload:
            case Configured() as configured:
                self._zone = ZoneInfo(configured.timezone)
            case Decision() as decision:
                for incident in filter(None, (decision.incident, *decision.incidents)):
                    self.outages.moved(incident, event.recorded_at)
                for input_ in decision.inputs:
                    self._settle(self.undecided, input_, f"input {input_} has a receipt too many")
                if decision.aggregate and (
                    decision.verb in ("deliver", "escalate") or decision.action == "close-deliver"
                ):
                    copies = len(decision.aggregate.platforms) if decision.aggregate.everywhere else 1
                    self._unrequested[decision.aggregate.id] += copies
            case sent.DeliveryRequested() as request:
                self.deliveries += 1
                self._unrequested[request.aggregate] -= not fragment
                self.undelivered[event.sequence] = event.recorded_at
            case sent.DeliveryUnfetched(copied=True) if event.aggregate and not fragment:
                self._unrequested[event.aggregate] += 1
            case sent.CatchUp() as catch_up:
                for replaced in catch_up.replaces:
                    self._settle(self.undelivered, replaced, f"delivery {replaced} ended twice")
                self.undelivered[event.sequence] = catch_up.aggregate.deadline
            case sent.DeliveryConfirmed(delivery) | sent.DeliverySkipped(delivery):
                self._settle(self.undelivered, delivery, f"delivery {delivery} ended twice")
            case Notice() as notice if notice.ticket:
                self.outages.noticed((event.source, notice.anomaly_id), event.sequence)
            case Pinged() as ping:
                key, day = (event.source, ping.anomaly_id), event.recorded_at.astimezone(self._zone).date()
                # An edit tells the owner of no outage. One of a recovery does end what they heard.
                if ping.slot not in ("folded", "escalation"):
                    self.outages.pinged(key, ping, event.recorded_at)
                if ping.slot in ("open", "change", "resolution", "reserve"):
                    self._pings[key, day][ping.aggregate] = ping

    def _settle(self, waiting: dict[int, datetime], id_: int, complaint: str) -> None:
        if waiting.pop(id_, None) is None and id_ > self.base.pruned_through:
            self.damaged(complaint)

    def damaged(self, complaint: str) -> None:
        self._problems.append(complaint)
        self.unfoldable = True

    def close(self, now: datetime) -> list[str]:
        problems = self._problems
        for what, waiting in (
            ("input {} has had no receipt", self.undecided),
            ("delivery {} has not arrived", self.undelivered),
        ):
            late = ((id_, now - since) for id_, since in waiting.items() if now - since > PATIENCE)
            problems += [f"{what.format(id_)} for {span(age)}" for id_, age in late]
        for aggregate, balance in self._unrequested.items():
            if balance:
                fault = "was decided but never queued" if balance > 0 else "was queued with no decision"
                problems.append(f"message {aggregate} {fault}")
        for ((source, anomaly), day), pings in self._pings.items():
            critical = any(ping.said.severity is Severity.CRITICAL for ping in pings.values())
            if len(pings) > 3 + critical:
                problems.append(f"{source}: {anomaly} pinged {len(pings)} times on {day}")
        return problems
