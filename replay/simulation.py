"""The production deciders, store and deliverer on one thread and a simulated clock. Nothing leaves the process."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import groupby
from operator import attrgetter
from typing import Any, cast

from msgspec.structs import replace

from actors import scheduler
from actors.executor.channel import Channel
from actors.executor.delivery import Deliverer
from actors.runtime.clock import SimulatedClock
from config.settings import LiveSettings, Settings
from platforms.base import Envelope, Platform
from policy import checks, rules_judge
from policy.incidents import latch
from policy.incidents.pings import is_waiting
from policy.pipeline import STAGES
from policy.severity import overridden, with_overrides
from policy.silences import current_silences
from protocols.aggregates import Aggregate
from protocols.deliveries import Part
from protocols.events import HOST, KINDS, Configured, Draft, Event, Origin, lane_of, new_flow_id
from protocols.incidents import Notice, Pinged
from protocols.intake import Submission
from protocols.messages import Message
from protocols.record import GATEWAY, Lane
from protocols.reports import ReplayedMessage
from protocols.silences import Silence
from replay.batching import Arrival, Batching
from replay.deciders import Decider, check_pings, commands, triage
from replay.latch_lookahead import LatchLookahead, next_effect
from stream.reports.digest import digest_facts
from stream.sql import TIMERS
from stream.store import Commit, Generation, Refused, Store
from stream.views.bridge import stored_ids
from stream.views.reader import BATCH, Views

_DECIDERS: dict[str, Decider[Any]] = {
    "router": commands,
    "checks": check_pings,
    "latch": latch.decide,
    "triage": triage(lambda flow: None),
    "agent": rules_judge.decide,
}
_ORIGIN = Origin("replay", "owner", HOST)
_NEVER = datetime.max.replace(tzinfo=UTC)
_LONGEST_BATCH = 4096
_LONGEST_REOPENING = timedelta(minutes=10)
_LONGEST_SCHEDULE = timedelta(days=366)


class Recorder(Platform):
    """Stands in for every platform, and keeps what it is given."""

    def __init__(self, clock: SimulatedClock) -> None:
        self.messages: list[ReplayedMessage] = []
        self._clock = clock
        self._sent: dict[str, ReplayedMessage] = {}

    def send(self, part: Part, envelope: Envelope) -> str:
        self.messages.append(ReplayedMessage(self._clock.now(), not envelope.silent, part.text, []))
        self._sent[envelope.key] = self.messages[-1]
        return envelope.key

    def edit(self, message_id: str, part: Part) -> None:
        conditions = original.anomaly_ids if (original := self._sent.get(message_id)) else []
        self.messages.append(ReplayedMessage(self._clock.now(), False, part.text, conditions))


class _NeverOutdated(Views):
    def next_outdated(self, platform: str) -> None:
        return None


class Simulation:
    def __init__(
        self,
        settings: Settings,
        start: datetime,
        platform: Platform | None = None,
        *,
        deciders: Mapping[str, Decider[Any]] | None = None,
        store: Store | None = None,
        edits: bool = True,
    ) -> None:
        """`deciders` replace those of their lanes. `store` holds what happened before the start.

        No ping depends on an edit, so leaving `edits` out only saves time.
        """
        self.clock = SimulatedClock(start)
        self.recorder = Recorder(self.clock)
        self._settings = settings
        # An empty name gives a temporary database that spills to disk.
        self._store = store or Store("")
        self.views = (Views if edits else _NeverOutdated)(self._store.db)
        self._edits, self._lookahead = edits, LatchLookahead(self.views, settings)
        self._generation = Generation("replay")
        platform, live = platform or self.recorder, LiveSettings(settings)
        self._deliverers = {
            name: Deliverer(Channel(name, platform, self.views, self.append, live, self.clock), set())
            for name in settings.platforms.configured
        }
        self._deciders = {**_DECIDERS, **(deciders or {})}
        self._batching = Batching(settings, by_rules=self._deciders["agent"] is rules_judge.decide)
        self._listening_since: datetime | None = None
        self._woken = {*self._deciders, *self._deliverers, TIMERS}
        self._alarms: dict[str, datetime] = {}
        self.append([Draft(GATEWAY, new_flow_id(), Configured(str(settings.timezone), settings.timezone.splits_hours))])
        self.append(checks.arm(self.views, settings, start))
        self.settle()

    def close(self) -> None:
        self._store.close()

    def append(self, drafts: Sequence[Draft]) -> None:
        self._commit([Commit(with_overrides(self._settings, drafts, self.clock.now()), _ORIGIN, self._generation)])
        self._lookahead.overtaken_by(drafts)
        for draft in drafts:
            if type(draft.payload) is Pinged and not draft.payload.edited_in and self.recorder.messages:
                self.recorder.messages[-1].anomaly_ids.append(draft.payload.anomaly_id)

    def _commit(self, commits: Sequence[Commit]) -> None:
        appended = self._store.append(commits, self.clock.now())
        if refusal := next((outcome for outcome in appended.outcomes if isinstance(outcome, Refused)), None):
            raise refusal
        self._woken |= appended.topics
        if any(type(draft.payload) is Notice for commit in commits for draft in commit.drafts):
            self._batching.forget_holds()

    def feed(self, arrivals: Iterable[Arrival]) -> None:
        """Takes each at its time. Most of a noisy stream can set nothing off, and is stored in batches.

        A `Configured` is a start of the gateway, which was down from its `queued_at`.
        """
        waiting: list[Arrival] = []
        ids: set[tuple[str, str | None]] = set()
        until, silenced = _NEVER, bool(current_silences(self.views, self.clock.now()))
        for arrival in arrivals:
            if (draft := overridden(self._settings, arrival.draft, arrival.at)) is not arrival.draft:
                arrival = arrival._replace(draft=draft)
            at, queued_at = arrival.at, arrival.queued_at
            if waiting and _ends_batch(arrival, waiting, until):
                self._take(waiting)
                waiting, ids = [], set()
            if type(draft.payload) is Configured:
                self._restart(queued_at or at, at)
                continue
            if not waiting:
                self.run_until(at)
                silenced = silenced and bool(current_silences(self.views, at))
            if type(draft.payload) is Message and draft.payload.id is not None:
                # The store would leave a repeat out, and so number the rest otherwise than foreseen.
                if (id_ := (draft.source, draft.payload.id)) in ids or stored_ids(self.views, [id_]):
                    continue
                ids.add(id_)
            event = _observation(arrival, self._store.head + len(waiting) + 1)
            silenced |= type(draft.payload) is Silence
            if silenced:
                patience, repeating = cast(datetime | None, at), False
            elif event:
                decided = self._lookahead.decide(event)
                patience, repeating = next_effect(decided, at, edits=self._edits) if decided else at, False
            else:
                patience, repeating = self._batching.may_wait_until(arrival), self._batching.repeating
                arrival = Arrival(at, draft, queued_at or at)  # It may be stored later than it came.
            if not waiting:
                # A deliverer's alarm is for an edit, which would cut a flood of copies into tiny batches.
                until = (self._alarms.get(TIMERS) if repeating else self.next_alarm()) or _NEVER
            waiting.append(arrival)
            if patience and patience < until:
                until = patience
        if waiting:
            self._take(waiting)

    def _restart(self, stopped_at: datetime, started_at: datetime) -> None:
        self.run_until(stopped_at)
        self._move_to(started_at)
        self._listening_since = started_at

    def _take(self, arrivals: list[Arrival]) -> None:
        self._move_to(arrivals[-1].at)
        commits = [
            Commit([arrival.draft for arrival in alike], replace(_ORIGIN, queued_at=written_at), self._generation)
            for written_at, alike in groupby(arrivals, attrgetter("queued_at"))
        ]
        self._commit(commits)
        if receipts := self._lookahead.hand_over():
            self._commit([Commit(receipts, _ORIGIN, self._generation)])
        self.settle()
        self._batching.learn(arrivals[-1], self.views)

    def next_alarm(self) -> datetime | None:
        return min(self._alarms.values(), default=None)

    def receive(self, submissions: Sequence[Submission]) -> None:
        self.append([Draft(source, new_flow_id(), message) for source, message in submissions])
        self.settle()

    def run_until(self, end: datetime) -> None:
        while (at := self.next_alarm()) and at <= end:
            self._move_to(at)
            for topic in [topic for topic, due in self._alarms.items() if due <= at]:
                del self._alarms[topic]
                self._woken.add(topic)
            self.settle()
        self._move_to(end)

    def run_out(self) -> None:
        """Until all that was received has had its say. Digests of open incidents and reminders would never end."""
        horizon = self.clock.now() + _LONGEST_SCHEDULE
        self._release(a for a in self.views.open_aggregates() if a.reason == "not-before" and a.deadline <= horizon)
        self.run_until(self.clock.now() + _LONGEST_REOPENING)
        while waiting := list(filter(is_waiting, self.views.incidents_by_status("open", None, -1))):
            self.run_until(max(each.check_at for each in waiting if each.check_at))
        if (digest := self.views.open_aggregate("digest")) and self._has_news(digest):
            self._release([digest])
        for _ in STAGES:  # Members may move from one hold to the next.
            self._release(a for a in self.views.open_aggregates() if a.size and a.traits.held)

    def _has_news(self, digest: Aggregate) -> bool:
        facts = digest_facts(self.views, digest, self.clock.now())
        return bool(facts.closed or facts.unheard)

    def _release(self, aggregates: Iterable[Aggregate]) -> None:
        for aggregate in aggregates:
            # Quiet hours may move its deadline.
            while (held := self.views.aggregate(aggregate.id)) and not held.closed_at:
                self.run_until(held.deadline)

    def settle(self) -> None:
        """Works in the order in which a message travels, until nobody has anything to do."""
        while topic := next((t for t in (*self._deciders, *self._deliverers, TIMERS) if t in self._woken), None):
            self._woken.remove(topic)
            wait = self._work(topic)
            if wait is not None and wait <= 0:
                self._woken.add(topic)
            elif wait is not None:
                self._alarms[topic] = self.clock.now() + max(timedelta(seconds=wait), timedelta.resolution)

    def _work(self, topic: str) -> float | None:
        now = self.clock.now()
        if topic in self._deciders:
            if inputs := self.views.undecided(cast(Lane, topic), BATCH):
                self.append(self._deciders[topic](self.views, inputs, self._settings, now))
            return 0 if inputs and self._store.backlog else None
        if topic != TIMERS:
            return self._deliverers[topic].step()
        if (due := self.views.next_timer()) is None or due > now:
            return (due - now).total_seconds() if due else None
        self.append(scheduler.due(self.views, now, self._listening_since))
        return 0

    def _move_to(self, at: datetime) -> None:
        self.clock.advance(max(0, (at - self.clock.now()).total_seconds()))


def _observation(arrival: Arrival, sequence: int) -> Event[Message] | None:
    at, draft, queued_at = arrival
    if type(draft.payload) is not Message:
        return None
    origin = replace(_ORIGIN, queued_at=queued_at) if queued_at else _ORIGIN
    event = Event(sequence, KINDS[Message], draft.source, draft.flow_id, at, origin, draft.payload)
    return event if lane_of(event) == "latch" else None


def _ends_batch(arrival: Arrival, waiting: list[Arrival], until: datetime) -> bool:
    """Messages of one instant stay together, as they would in one request. An answer must come after its question."""
    last = waiting[-1]
    if type(arrival.draft.payload) is not type(last.draft.payload):
        return True
    return arrival.at > last.at and (arrival.at >= until or len(waiting) >= _LONGEST_BATCH)
