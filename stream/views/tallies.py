"""Views that keep reports quick on a store of any size: counts by the hour, and open incidents in order."""

import sqlite3
from collections import defaultdict
from datetime import datetime

from protocols.checks import CHECKS, CheckPinged
from protocols.deliveries import DeliveryConfirmed, DeliveryFailed
from protocols.events import Configured, Decision, Event
from protocols.incidents import Incident, Key
from protocols.judgment import TokensSpent
from protocols.messages import Message, Severity
from protocols.prometheus import Resent
from protocols.rulings import Ruling
from protocols.triage import ChannelMessage
from stream.sql import execute_rows

EVER = 0
"""The hour of the running totals. Theirs are the only rows that must outlive the events they count."""

UNKNOWN_SEVERITIES = "unknown severities"
"""Its subjects are a word and its source, on a line each."""

KEPT_QUIET = "kept quiet"
"""Its subjects are a `Quieter`'s kind and name, on a line each."""

RULE_HITS = "rule hits"
"""By the rule's name: the plain messages, and the episodes of incidents, that it matched."""

HUSHED = len(Severity)
"""An acknowledged or snoozed incident has a place from here on."""


_BY_QUARTERS = "tallies.by-quarters"
"""A row of `latest`, there while the owner's days begin within an hour of UTC. Hours then have a fraction."""
_COUNT = f"""INSERT INTO tallies
    SELECT iif(EXISTS (SELECT 1 FROM latest WHERE kind = '{_BY_QUARTERS}'), column1 / 4.0, column1 / 4),
        column2, column3, column4
    FROM (VALUES {{rows}}) WHERE true ON CONFLICT DO UPDATE SET count = count + excluded.count"""


def hour_of(at: datetime) -> float:
    """Where its hour starts, on the clocks of its own time zone."""
    return at.replace(minute=0, second=0, microsecond=0).timestamp() / 3600


class Tally:
    """Collects one batch. A flood of repeats costs it one statement, however many incidents they are of."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._counts: defaultdict[tuple[datetime, str, str], int] = defaultdict(int)
        self._moved: dict[Key, Incident] = {}

    def add(self, event: Event) -> None:
        payload, at = event.payload, event.recorded_at
        if type(payload) is Message:
            self._counts[at, "inputs", event.source] += 1
            if payload.ruling:
                self._count_hits(payload.ruling, at)
            if payload.unknown_severity:
                self._counts[at, UNKNOWN_SEVERITIES, f"{payload.unknown_severity}\n{event.source}"] += 1
        elif type(payload) is Decision:
            self._counts[at, "decisions", payload.decided_by] += len(payload.inputs)
            for quieter in payload.quieted:
                self._counts[at, KEPT_QUIET, "\n".join(quieter)] += len(payload.inputs)
            for each in payload.incidents or (payload.incident,):
                if each and each.ruling and each.aggregate_id == payload.inputs[0]:
                    self._count_hits(each.ruling, at)
            # The latch edits an incident's message for every change of severity, acknowledgement or snooze.
            if payload.incident and (payload.edits or payload.action in ("open", "close")):
                self._moved[payload.incident.key] = payload.incident
            for incident in payload.incidents:
                self._moved[incident.key] = incident
        elif type(payload) is Resent:
            self._counts[at, "inputs", event.source] += sum(times for times, _ in payload.alerts.values())
        elif type(payload) is ChannelMessage:
            self._counts[at, "inputs", payload.platform] += 1
        elif type(payload) is CheckPinged:
            self._counts[at, "inputs", CHECKS] += 1
        elif type(payload) is DeliveryConfirmed and self._is_first_ping(payload.delivery):
            self._counts[at, "pings", event.source] += 1
        elif type(payload) is DeliveryFailed and payload.fault != "throttled":
            self._counts[at, "failures", payload.platform] += 1
        elif type(payload) is TokensSpent:
            self._counts[at, "tokens", ""] += payload.tokens
        elif type(payload) is Configured:
            self._db.execute("DELETE FROM latest WHERE kind = ?", [_BY_QUARTERS])
            if payload.splits_hours:
                self._db.execute("INSERT INTO latest VALUES (?, ?)", (_BY_QUARTERS, event.sequence))

    def flush(self) -> None:
        rows = []
        for (at, measure, subject), count in self._counts.items():
            # Senders choose the names of sources, so no total is kept for each.
            total_of = "" if measure in ("inputs", "pings", UNKNOWN_SEVERITIES, KEPT_QUIET, RULE_HITS) else subject
            rows += [(int(at.timestamp()) // 900, measure, subject, count), (EVER, measure, total_of, count)]
        if self._moved:
            rows.append((EVER, "open incidents", "", self._place_incidents()))
        execute_rows(self._db, _COUNT, rows)
        self._counts.clear()
        self._moved.clear()

    def _count_hits(self, ruling: Ruling, at: datetime) -> None:
        for name in ruling.rules:
            self._counts[at, RULE_HITS, name] += 1

    def _is_first_ping(self, delivery: int) -> bool:
        """Copies of one message on several platforms are one ping."""
        sql = """SELECT 1 FROM deliveries AS this WHERE id = ? AND json_extract(state, '$.silent') IS NULL
                 AND NOT EXISTS (SELECT 1 FROM deliveries WHERE aggregate = this.aggregate AND id != this.id
                                 AND +pinged_at IS NOT NULL)"""
        return self._db.execute(sql, [delivery]).fetchone() is not None

    def _place_incidents(self) -> int:
        """Returns how many more are open."""
        sql = "DELETE FROM open_incidents WHERE (source, anomaly) IN (SELECT column1, column2 FROM (VALUES {rows}))"
        changes = self._db.total_changes
        execute_rows(self._db, sql, list(self._moved))
        removed = self._db.total_changes - changes
        rows = [(*key, _place(each), each.aggregate_id) for key, each in self._moved.items() if each.status == "open"]
        execute_rows(self._db, "INSERT INTO open_incidents VALUES {rows}", rows)
        return len(rows) - removed


def _place(incident: Incident) -> int:
    """The worst come first, and all that wait on the owner before any that do not."""
    hushed = incident.acknowledged or incident.snoozed_until is not None
    return HUSHED * hushed + Severity.CRITICAL.rank - incident.severity.rank
