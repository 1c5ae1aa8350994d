"""Turns a decider's choices into receipts, aggregates and delivery requests. It reads the views and writes nothing.

A decider makes one `DecisionBuilder` for a batch of inputs, and calls `ping`, `hold`, `send` or `record` once for each.
The builder remembers what earlier inputs of the batch changed, and `receipts.drafts()` is what to append. Whether
something may ping is not decided here, but in pipeline.py.
"""

from collections.abc import Hashable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

import msgspec
from msgspec.structs import replace

from config.settings import Settings
from policy import accounting, budget, bursts, causes, pipeline, surges
from policy.receipts import Receipts
from policy.silences import named
from policy.situation import Situation
from policy.stage import Hold
from policy.subjects import Reports, Subject, reports_for, subject_of
from protocols.aggregates import EVERY_SOURCE, EVIDENCE_READ, Aggregate, Allowance, Lead, SourceMemory
from protocols.deliveries import DeliveryRequested
from protocols.events import Action, Decision, Draft, Event, Sendable, Verb
from protocols.inbound import Mutes, Reply
from protocols.incidents import Key, Notice
from protocols.judgment import Turn
from protocols.messages import Message, Severity
from protocols.record import GATEWAY
from protocols.rulings import Quieter
from protocols.triage import is_private
from stream.views.reader import Views

DIGEST = pipeline.DIGEST


class DecisionBuilder(Situation):
    def __init__(self, views: Views, settings: Settings, now: datetime, decided_by: str = "agent") -> None:
        super().__init__(views, settings, now)
        self.receipts = Receipts()
        self.rationale: str | None = None
        """Stands before the reason in each receipt."""
        self.quieted: tuple[Quieter, ...] = ()
        """The next receipt carries it."""
        self.turn: Turn | None = None
        self.decided_by, self._raw = decided_by, decided_by == "fallback"
        self.batch: Sequence[Event] = ()
        """If set, the incidents of all its notices are read together."""
        self._reports: Reports = {}
        self._sizes: dict[Key, int] | None = None
        self._storms: SourceMemory | None = None
        self._others: dict[str, SourceMemory] = {}
        self._companies: dict[int, str] = {}

    def cleared(self) -> DecisionBuilder:
        builder = DecisionBuilder(self.views, self.settings, self.now, self.decided_by)
        builder.rationale = self.rationale
        return builder

    # What is known

    def subject(self, event: Event[Sendable], due_since: datetime | None = None) -> Subject:
        if type(event.payload) is Notice:
            self._read_reports(event, event.payload)
        return subject_of(event, self._reports, self.settings, due_since)

    def _read_reports(self, event: Event, notice: Notice) -> None:
        if (event.source, notice.anomaly_id) not in self._reports:
            self._reports = reports_for(self.views, [event, *self.batch])
            self._companies |= causes.companies(self.batch, self._reports)
            self.batch, self._sizes = (), None

    def _size_of_words(self, event: Event, notice: Notice) -> int:
        self._read_reports(event, notice)
        if self._sizes is None:
            self._sizes = self.views.sizes_of_words(incident for incident, _ in self._reports.values())
        return self._sizes.get((event.source, notice.anomaly_id), 0)

    def remember(self, source: str, memory: SourceMemory) -> None:
        """The source's next receipt carries it."""
        self._memories[source] = memory

    def end_repeats(self, source: str) -> None:
        """The source has said something else, so its next message is news whatever it says."""
        self.remember(source, replace(self.memory(source), last=None))

    def first_in(self, period: timedelta, source: str, name: str, *, renew: bool = False) -> bool:
        """True once in each period, of two hours at most. With `renew`, every call starts the period again."""
        memory = self.memory(source)
        first = not any(self.now - period < at <= self.now for at in memory.allowance(name).pings)
        if first or renew:
            self.remember(source, memory.with_allowance(name, Allowance((self.now,))))
        return first

    def set_mutes(self, event: Event, mutes: dict[str, datetime]) -> None:
        self.mutes = mutes
        self.receipts.derive(Draft(GATEWAY, event.flow_id, Mutes(mutes)))

    def open_on_flow(self, flow_id: str) -> list[Aggregate]:
        ids = {
            *self.views.aggregates_on_flow(flow_id),
            *(a.id for a in self._aggregates.values() if a.flow_id == flow_id),
        }
        return [held for held in map(self.aggregate, sorted(ids)) if held and not held.closed_at]

    def groups_open(self) -> int:
        ids = {group.id for group in self.views.open_groups(-1)} | self._aggregates.keys()
        return sum(1 for held in map(self.aggregate, ids) if held and held.reason == "group" and not held.closed_at)

    def route(self, platforms: tuple[str, ...]) -> tuple[str, ...]:
        """Where a message goes first, and then where it may move to."""
        platforms = platforms or self.settings.deliver_to
        channel = self.settings.fallback.channel if self._raw else None
        return (channel, *(platform for platform in platforms if platform != channel)) if channel else platforms

    # What can be done with an input

    def record(
        self,
        event: Event,
        verb: Verb,
        reason: str,
        action: Action | None = None,
        *,
        alike: Hashable = None,
        **effects: Any,
    ) -> None:
        if isinstance(event.payload, Message) and (ruling := event.payload.ruling):
            reason += "".join(f"; rule {name}" for name in ruling.rules)
            alike = alike and (alike, ruling)
        self._others.pop(event.source, None)
        decision = Decision(
            [event.sequence],
            self.decided_by,
            verb,
            f"{self.rationale} ({reason})" if self.rationale else reason,
            action,
            memory=self._memories.get(event.source),
            storms=self._storms,
            memories=self._others,
            turn=self.turn,
            quieted=self.quieted,
            **effects,
        )
        self._storms, self._others, self.quieted = None, {}, ()
        for aggregate in (decision.absorbed, decision.aggregate, decision.successor):
            if aggregate:
                self._aggregates[aggregate.id] = aggregate
                if aggregate.key and aggregate.closed_at is None:
                    self._open[aggregate.key] = aggregate.id
        # Each of the model's decisions has a reason and words of its own.
        self.receipts.record(event, decision, None if self.turn or decision.storms or decision.memories else alike)

    def ping(
        self, event: Event[Sendable], *, since: datetime, how: Hold | None = None, words: str | None = None
    ) -> None:
        """Sends it as soon as the pipeline permits. `since` is when it began to wait."""
        subject = self.subject(event, since)
        if isinstance(event.payload, Notice):
            subject = self._arriving(subject, event.carrying(event.payload))
        hold = pipeline.hold_for(self, subject)
        if hold and hold.lead:
            self._fold_in(event, subject, hold.lead, hold, words)
            return
        if hold:
            if hold.silence and not subject.asked_again:
                self.quieted = (("silence", named(hold.silence)),)
            self.hold(event, hold, hold.why, subject.critical, since if hold.reason == "catch-up" else None, words)
            return
        self.count_ping(subject.source, bursts.allowance_name(subject), [subject], gathered=False)
        self.count_in_storm([subject], gathered=False)
        if (subject.company is not None or budget.ride_along(self, subject)) and not (how and how.everywhere):
            hold = causes.together(self, subject)
            self.hold(event, hold, hold.why, subject.critical, since, words)
            return
        how = how or Hold("direct", None, self.now, subject.platforms)
        reason = "critical" if subject.critical else "within its source's allowance"
        # Sound is chosen at sending.
        self.send(event, how, reason, critical=subject.critical, silent=False, words=words, told=subject)

    def account(self, message: Aggregate, members: Mapping[int, Subject]) -> Aggregate:
        """Call it before the receipt that sends the message."""
        message, memories, follow_ups = accounting.account(self, message, members)
        self._others |= memories
        self._memories |= memories
        for draft in follow_ups:
            self.receipts.derive(draft)
        return message

    def reply(self, event: Event, platform: str, text: str, **options: Any) -> None:
        """Answers the owner. The router sends it, so that it needs nothing of the agent."""
        self.receipts.derive(Draft(GATEWAY, event.flow_id, Reply(text, platform=platform, **options)))

    def send(
        self,
        event: Event,
        how: Hold,
        reason: str,
        *,
        critical: bool,
        silent: bool,
        words: str | None = None,
        told: Subject | None = None,
    ) -> None:
        """A message of its own, now. It stays open to later members if its deadline is still ahead."""
        aggregate = self._stamped(joined(self.new_aggregate(event, how), event, critical))
        if told:
            aggregate = self.account(aggregate, {event.sequence: told})
        if how.deadline <= self.now:
            aggregate = replace(aggregate, closed_at=self.now)
        verb: Verb = "escalate" if how.everywhere else "deliver"
        self.record(event, verb, reason, aggregate=aggregate, joined=True, words=words)
        self._request_delivery(aggregate, self.now, silent)

    def hold(
        self,
        event: Event,
        how: Hold,
        reason: str,
        critical: bool = False,
        since: datetime | None = None,
        words: str | None = None,
    ) -> None:
        aggregate, action = self._find_or_open(event, how)
        if since and since < aggregate.opened_at:
            aggregate = replace(aggregate, opened_at=since)
        if isinstance(event.payload, Notice):
            shown = self._size_of_words(event, event.payload)
            aggregate = replace(aggregate, incident_characters=aggregate.incident_characters + shown)
        aggregate = self._stamped(joined(aggregate, event, critical))
        alike = (aggregate.id, action, reason)
        self.record(
            event,
            "aggregate",
            reason,
            action,
            alike=alike,
            aggregate=aggregate,
            joined=True,
            words=words,
            cause=how.cause,
        )

    def extend(self, event: Event, held: Aggregate, deadline: datetime, reason: str) -> None:
        """The scheduler fires each deadline once. To have it fire again, give another, if only by a microsecond."""
        self.record(event, "aggregate", reason, "extend", aggregate=replace(held, deadline=deadline))

    def close(self, event: Event, held: Aggregate, reason: str, **effects: Any) -> None:
        """Nothing is sent."""
        self.record(event, "aggregate", reason, "close", aggregate=replace(held, closed_at=self.now), **effects)

    def digest_hold(self) -> Hold:
        return pipeline.digest_hold(self)

    def new_aggregate(self, event: Event, how: Hold) -> Aggregate:
        return Aggregate(
            id=event.sequence,
            reason=how.reason,
            # A shared one has a flow of its own, since a source may read all that is on its flows.
            source=GATEWAY if how.shared else event.source,
            flow_id=f"{how.reason}-{event.sequence}" if how.shared else event.flow_id,
            opened_at=self.now,
            deadline=how.deadline,
            key=how.key,
            platforms=how.platforms,
            everywhere=how.everywhere,
        )

    def close_and_send(
        self,
        event: Event,
        held: Aggregate,
        reason: str,
        *,
        silent: bool = False,
        successor: Aggregate | None = None,
        absorbed: Aggregate | None = None,
    ) -> None:
        closed = self._stamped(replace(held, closed_at=self.now))
        self.record(
            event, "aggregate", reason, "close-deliver", aggregate=closed, successor=successor, absorbed=absorbed
        )
        due_at = min(self.now, closed.opened_at if closed.reason == "catch-up" else closed.deadline)
        self._request_delivery(closed, due_at, silent)

    def move(self, event: Event, origin: Aggregate, members: dict[int, Subject], how: Hold) -> None:
        """Moves members of `origin`, whose deadline `event` is, to another hold. Any that stay are due at once."""
        into, action = self._find_or_open(event, how)
        if into.id == origin.id:
            into, action = self.new_aggregate(event, how), "open"
        moved, rest = origin.part(len(members)), origin.part(origin.size - len(members))
        severities = {member.severity for member in members.values()}
        into = replace(
            into,
            size=into.size + moved.size,
            characters=into.characters + moved.characters,
            incident_characters=into.incident_characters + moved.incident_characters,
            critical=into.critical or (Severity.CRITICAL in severities and into.reason != "digest"),
            high=into.high or Severity.HIGH in severities,
            private=into.private or origin.private,
        )
        if rest.size > 0:
            # The scheduler fires each deadline once, so the rest get one that differs and is already past.
            rest = replace(rest, deadline=min(self.now, origin.deadline) - timedelta.resolution)
        else:
            rest = self._stamped(replace(origin, closed_at=self.now))
        some = () if rest.closed_at else tuple(members)
        into = self._stamped(into)
        self.record(event, "aggregate", how.why, action, aggregate=into, absorbed=rest, moved=some, cause=how.cause)

    def count_ping(self, source: str, name: str, told: Sequence[Subject], *, gathered: bool) -> None:
        memory = self.memory(source)
        allowance = bursts.after_ping(memory.allowance(name), self.settings.burst, self.now, told, gathered=gathered)
        self.remember(source, memory.with_allowance(name, allowance))

    def count_in_storm(self, told: Sequence[Subject], *, gathered: bool, name: str = "") -> None:
        """The next receipt carries it."""
        memory, name = self.memory(EVERY_SOURCE), name or bursts.storm_name(told[0])
        storm = bursts.after_storm_ping(memory.allowance(name), self.settings.burst, self.now, told, gathered=gathered)
        self._storms = self._memories[EVERY_SOURCE] = memory.with_allowance(name, storm)

    def _arriving(self, subject: Subject, event: Event[Notice]) -> Subject:
        notice, memory = event.payload, self.memory(event.source)
        activity = surges.after_notice(memory.activity, subject, notice, self.now)
        self.remember(event.source, replace(memory, activity=activity))
        if subject.incident and subject.recovered:
            for timer in causes.lead_recovered(self, subject.incident):
                self.receipts.derive(timer)
        return subject._replace(arriving=notice, company=self._companies.get(event.sequence))

    def _fold_in(self, event: Event, subject: Subject, lead: Lead, how: Hold, words: str | None) -> None:
        message = self.aggregate(lead.aggregate)
        assert message and subject.arriving and subject.incident
        message = replace(joined(message, event, subject.critical), followers=message.followers + 1)
        effects = {"aggregate": message, "joined": True, "edits": (message.id,), "words": words, "cause": how.cause}
        self.record(event, "aggregate", how.why, "join", **effects)
        pinged = causes.folded_in(subject.arriving, subject.incident, lead)
        self.receipts.derive(Draft(event.source, event.flow_id, pinged))

    def _find_or_open(self, event: Event, how: Hold) -> tuple[Aggregate, Action]:
        aggregate = self.open_aggregate(how.key) if how.key else None
        if aggregate is None or aggregate.full:
            return self.new_aggregate(event, how), "open"
        # A member that may not wait so long takes the others with it.
        return (replace(aggregate, deadline=how.deadline) if how.deadline < aggregate.deadline else aggregate), "join"

    def _stamped(self, aggregate: Aggregate) -> Aggregate:
        # One member must not turn a lasting message into a warning on another platform.
        raw = self._raw and not (aggregate.traits.lasting and not aggregate.closed_at)
        return replace(aggregate, raw=True, platforms=self.route(aggregate.platforms)) if raw else aggregate

    def _request_delivery(self, aggregate: Aggregate, due_at: datetime, silent: bool) -> None:
        route = aggregate.platforms or self.settings.deliver_to
        for platforms in [(platform,) for platform in route] if aggregate.everywhere else [route]:
            request = DeliveryRequested(
                aggregate.id, platforms, due_at, aggregate.critical, silent, high=aggregate.high
            )
            self.receipts.derive(Draft(aggregate.source, aggregate.flow_id, request, aggregate.id))


def joined(aggregate: Aggregate, event: Event, critical: bool) -> Aggregate:
    payload = event.payload
    characters = 0
    if isinstance(payload, Message):
        evidence = len(msgspec.json.encode(payload.evidence.evidence)) if payload.evidence else 0
        characters = len(msgspec.json.encode(payload)) - max(0, evidence - EVIDENCE_READ)
    high = isinstance(payload, Reply) or (isinstance(payload, (Message, Notice)) and payload.severity is Severity.HIGH)
    return replace(
        aggregate,
        size=aggregate.size + 1,
        characters=aggregate.characters + characters,
        critical=aggregate.critical or (critical and aggregate.reason != "digest"),
        high=aggregate.high or high,
        private=aggregate.private or is_private(event.payload),
    )
