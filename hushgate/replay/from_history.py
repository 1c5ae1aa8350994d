"""What another config would have made of the stored history, beside what was really sent."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator
from contextlib import closing
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from config.settings import Settings
from hushgate.replay.from_file import Advance, days_between
from policy.router import commands
from protocols.aggregates import AggregateCancel, AggregateDeadline
from protocols.checks import CheckDeadline, CheckPinged
from protocols.events import Configured, Draft, Event, Payload
from protocols.inbound import Answer, AskWithdrawal, Inbound
from protocols.incidents import IncidentAction, IncidentDeadline, Notice
from protocols.messages import Message
from protocols.prometheus import AlertsDeadline, Resent
from protocols.record import Report
from protocols.reminders import Acknowledged
from protocols.reports import ReplayedMessage
from protocols.silences import Silence
from protocols.triage import ChannelMessage, Preference
from replay import deciders
from replay.batching import Arrival
from replay.deciders import Decider
from replay.simulation import Simulation
from stream.reports import history, queries
from stream.store import Store
from stream.views.reader import Views

_SENT_TO_US = (Message, Resent, CheckPinged, ChannelMessage)
_OWNERS_DOING = (IncidentAction, Acknowledged, Inbound, Answer, AskWithdrawal, AggregateCancel, Preference, Silence)
_DEADLINES = (AggregateDeadline, IncidentDeadline, AlertsDeadline, CheckDeadline)
_SIMULATED_WRITERS = ("latch#", "checks#")
_AT_START = timedelta(seconds=10)
_SAME_TIME = timedelta(minutes=1)


class Comparison(Report, frozen=True, kw_only=True):
    since: datetime
    until: datetime
    inputs: int
    days: float
    pings: int
    sent_pings: int
    still_held: int
    messages: list[ReplayedMessage]
    added: list[ReplayedMessage]
    removed: list[ReplayedMessage]


class Period(NamedTuple):
    since: datetime
    until: datetime
    cut: int
    """The last sequence before it."""
    head: int


def compare(
    live: Views, since: datetime, now: datetime | None, settings: Settings, judge: Decider | None, advance: Advance
) -> Comparison:
    """`now` is None if no gateway is running: the history then ends with its last event. `advance` counts events."""
    with live.snapshot():
        period = since, until, cut, head = period_of(live, since, now)
        sent = list(pings_since(live, since))
    with closing(Store("")) as store:
        history.restore(live, cut, store, advance)
        recall = Recall(live)
        views = simulated(live, period, settings, judge, store, recall.arrivals(cut, head, advance))
        ours, still_held = list(pings_since(views, since)), queries.counts(views, until).held
    added, removed = _differences(ours, sent)
    return Comparison(
        since=since,
        until=until,
        inputs=recall.inputs,
        days=days_between(since, until),
        pings=len(ours),
        sent_pings=len(sent),
        still_held=still_held,
        messages=list(map(_shown, ours)),
        added=list(map(_shown, added)),
        removed=list(map(_shown, removed)),
    )


def period_of(live: Views, since: datetime, now: datetime | None) -> Period:
    """As much of that time as the store has whole."""
    head, (first_at, last_at) = live.head(), history.extent(live)
    until = now or last_at
    since = min(max(since, first_at), until)
    return Period(since, until, history.last_before(live, since), head)


def simulated(
    live: Views, period: Period, settings: Settings, judge: Decider | None, store: Store, arrivals: Iterable[Arrival]
) -> Views:
    """`store` holds the state at the period's start, and is left with the state at its end."""
    triage = deciders.triage(partial(history.category_of, live))
    simulation = Simulation(
        settings,
        period.since,
        deciders={"triage": triage, **({"agent": judge} if judge else {})},
        store=store,
        edits=False,
    )
    simulation.feed(arrivals)
    simulation.run_until(period.until)
    return simulation.views


def pings_since(views: Views, since: datetime) -> Iterator[history.Ping]:
    """Answers to the owner are left out, since no config changes them."""
    return (ping for ping in history.pings(views, since) if ping.aggregate.reason != "reply")


class Recall:
    """Picks from the log what came from outside. The simulation derives the rest again."""

    def __init__(self, live: Views) -> None:
        self._live = live
        self.inputs = 0

    def arrivals(self, after: int, through: int, advance: Advance) -> Iterator[Arrival]:
        kinds: list[type[Payload]] = [*_SENT_TO_US, *_OWNERS_DOING, Configured]
        for events in history.pages(self._live, after, through, kinds):
            for event in events:
                if not (event.origin.route == "internal" and event.origin.sender.startswith(_SIMULATED_WRITERS)):
                    yield from self._again(event)
            advance(history.PAGE)

    def _again(self, event: Event) -> Iterator[Arrival]:
        payload, flow, queued_at = event.payload, event.flow_id, event.origin.queued_at
        # A tap or a reply names a message that the simulation may never have sent, so what it did is taken instead.
        match payload:
            case Message() | Resent() | CheckPinged() | ChannelMessage():
                self.inputs += sum(times for times, _ in payload.alerts.values()) if type(payload) is Resent else 1
            case Inbound() if payload.kind != "message" or not commands.parse(payload.text):
                return
            # These hold sequence numbers, and the simulation numbers its events differently.
            case IncidentAction():
                payload = replace(payload, seen=None)
            case Acknowledged():
                payload = Acknowledged()
            case Answer():
                payload = AskWithdrawal()
            case AggregateCancel(id_):
                if (held := self._live.aggregate(id_)) is None:
                    return
                payload, flow = AskWithdrawal(), held.flow_id
            case Configured():
                queued_at = self._down_since(event)
        yield Arrival(event.recorded_at, Draft(event.source, flow, payload), queued_at)

    def _down_since(self, start: Event) -> datetime | None:
        """The log has no word of a stop. But timers that fire as the gateway starts were waiting for it."""
        fired = history.between(self._live, start.sequence, start.sequence + 100, _DEADLINES)
        if fired and fired[0].recorded_at - start.recorded_at < _AT_START:
            return next((before.recorded_at for before in self._live.events([start.sequence - 1])), None)
        return None


def _differences(ours: list[history.Ping], theirs: list[history.Ping]) -> tuple[list[history.Ping], list[history.Ping]]:
    """Two are the same if they carry the same things and fell due together, however long a platform took."""
    unmatched: defaultdict[Hashable, deque[history.Ping]] = defaultdict(deque)
    for ping in sorted(theirs, key=lambda ping: ping.due_at):
        unmatched[_subject(ping)].append(ping)
    added, removed = [], []
    for ping in sorted(ours, key=lambda ping: ping.due_at):
        alike = unmatched[_subject(ping)]
        while alike and alike[0].due_at < ping.due_at - _SAME_TIME:
            removed.append(alike.popleft())
        if alike and alike[0].due_at <= ping.due_at + _SAME_TIME:
            alike.popleft()
        else:
            added.append(ping)
    removed += [ping for alike in unmatched.values() for ping in alike]
    return sorted(added, key=lambda ping: ping.sent_at), sorted(removed, key=lambda ping: ping.sent_at)


def _subject(ping: history.Ping) -> Hashable:
    if ping.aggregate.reason == "digest":
        return "digest"
    return frozenset(
        (member.source, member.payload.anomaly_id if isinstance(member.payload, Notice) else member.payload.text)
        for member in ping.members
    )


def _shown(ping: history.Ping) -> ReplayedMessage:
    conditions = dict.fromkeys(member.payload.anomaly_id for member in ping.members if type(member.payload) is Notice)
    return ReplayedMessage(ping.sent_at, True, ping.text, list(conditions))
