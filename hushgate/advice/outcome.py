"""What one replay did: which incidents and messages there were, and when each pinged."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

from hushgate.replay.from_history import pings_since
from protocols.events import Decision
from protocols.incidents import Incident, Key, Notice
from protocols.messages import Message, Severity
from stream.reports import history
from stream.views.reader import Views


class Sounded(NamedTuple):
    message: int
    at: datetime


@dataclass(slots=True)
class Occurrence:
    """One run of an incident, or one plain message."""

    source: str
    message: Message
    at: datetime
    critical: bool
    sequence: int
    mended_at: datetime | None = None
    """When its sender said that it had recovered."""
    pings: list[Sounded] = field(default_factory=list)


class Outcome(NamedTuple):
    pings: int
    digests: int
    occurrences: dict[Hashable, Occurrence]
    """Every run, and the plain messages that pinged. A key names the same one in every replay of a history."""


def read_outcome(views: Views, since: datetime, after: int) -> Outcome:
    """`after` is the last sequence from before the replay."""
    runs = _runs(views, after)
    occurrences: dict[Hashable, Occurrence] = {
        (key, nth): run for key, each in runs.items() for nth, run in enumerate(each)
    }
    pings = digests = 0
    for ping in pings_since(views, since):
        pings += 1
        if ping.aggregate.reason == "digest":
            digests += 1
            continue
        sounded = Sounded(ping.aggregate.id, ping.sent_at)
        for member in ping.members:
            said = member.payload
            if not isinstance(said, Notice):
                critical = said.severity is Severity.CRITICAL
                plain = Occurrence(member.source, said, member.written_at, critical, member.sequence)
                occurrences.setdefault(member.flow_id, plain).pings.append(sounded)
            elif nth := bisect_right(
                its := runs.get((member.source, said.anomaly_id), []), member.sequence, key=attrgetter("sequence")
            ):
                its[nth - 1].pings.append(sounded)
    return Outcome(pings, digests, occurrences)


def _runs(views: Views, after: int) -> dict[Key, list[Occurrence]]:
    last: dict[tuple[Key, int], Incident] = {}
    critical = set()
    for events in history.pages(views, after, views.head(), [Decision]):
        for event in events:
            for incident in filter(None, (event.payload.incident, *event.payload.incidents)):
                if incident.status in ("open", "resolved", "stale"):
                    last[run := (incident.key, incident.aggregate_id)] = incident
                    if incident.severity is Severity.CRITICAL:
                        critical.add(run)
    wanted = {sequence for each in last.values() for sequence in (each.firing, each.closing) if sequence}
    said = {event.sequence: event.payload for event in views.events(wanted) if isinstance(event.payload, Message)}
    runs = defaultdict(list)
    for run, incident in sorted(last.items()):
        if firing := said.get(incident.firing):
            closing = said.get(incident.closing or 0) if incident.status == "resolved" else None
            mended_at = incident.closed_at if closing and closing.evidence and not closing.evidence.ended_by else None
            opened_at = incident.opened_at
            runs[incident.key].append(
                Occurrence(incident.source, firing, opened_at, run in critical, run[1], mended_at)
            )
    return runs
