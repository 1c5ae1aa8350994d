"""Where a decider's choices become receipts, aggregates and deliveries. It reads the views and writes nothing."""

from collections.abc import Hashable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from config.calendar import next_digest, quiet_until
from config.settings import Settings
from policy import bursts
from policy.receipts import Receipts
from protocols.aggregates import GAP_SECONDS, Aggregate, Reason, SourceMemory
from protocols.deliveries import DeliveryRequested
from protocols.events import Action, Decision, Draft, Event, Verb
from protocols.inbound import Mutes, Reply
from protocols.incidents import Notice
from protocols.judgment import Turn
from protocols.messages import Message, Severity
from protocols.record import GATEWAY
from protocols.text import plural, span
from protocols.triage import is_private
from stream.views.reader import Views

DIGEST = "digest"
_ASK_LIFE = timedelta(days=7)
NOTICE_HOLD = timedelta(minutes=30)
_CATCH_UP_HOLD = timedelta(seconds=1)


class Hold(NamedTuple):
    reason: Reason
    key: str | None
    deadline: datetime
    platforms: tuple[str, ...] = ()
    shared: bool = False
    """Other sources may join it."""
    everywhere: bool = False


class DecisionBuilder:
    def __init__(self, views: Views, settings: Settings, now: datetime, decided_by: str = "agent") -> None:
        self.views, self.settings, self.now = views, settings, now
        self.quiet_until = quiet_until(settings, now)
        self.receipts = Receipts()
        self.rationale: str | None = None
        """Stands before the reason in each receipt."""
        self.turn: Turn | None = None
        self.decided_by, self._raw = decided_by, decided_by == "fallback"
        self._mutes: dict[str, datetime] | None = None
        # The batch's own changes, which the views cannot show yet.
        self._memories: dict[str, SourceMemory] = {}
        self._aggregates: dict[int, Aggregate] = {}
        self._open: dict[str, int | None] = {}

    def cleared(self) -> DecisionBuilder:
        builder = DecisionBuilder(self.views, self.settings, self.now, self.decided_by)
        builder.rationale = self.rationale
        return builder

    # What is known

    def memory(self, source: str) -> SourceMemory:
        if source not in self._memories:
            self._memories[source] = self.views.memory(source)
        return self._memories[source]

    def remember(self, source: str, memory: SourceMemory) -> None:
        """The source's next receipt carries it."""
        self._memories[source] = memory

    def end_repeats(self, source: str) -> None:
        """The source has said something else, so its next message is news whatever it says."""
        self.remember(source, replace(self.memory(source), last=None))

    def aggregate(self, id_: int) -> Aggregate | None:
        return self._aggregates.get(id_) or self.views.aggregate(id_)

    def open_aggregate(self, key: str) -> Aggregate | None:
        if key not in self._open:
            stored = self.views.open_aggregate(key)
            self._open[key] = self._aggregates.setdefault(stored.id, stored).id if stored else None
        id_ = self._open[key]
        return self._aggregates[id_] if id_ and self._aggregates[id_].closed_at is None else None

    @property
    def mutes(self) -> dict[str, datetime]:
        if self._mutes is None:
            last = self.views.latest(Mutes)
            self._mutes = {name: end for name, end in (last.payload.until if last else {}).items() if end > self.now}
        return self._mutes

    def set_mutes(self, event: Event[Any], mutes: dict[str, datetime]) -> None:
        self._mutes = mutes
        self.receipts.derive(Draft(GATEWAY, event.flow_id, Mutes(mutes)))

    def hushed_until(self, source: str) -> datetime | None:
        """Until when all but its criticals must wait."""
        return max(filter(None, (self.quiet_until, self.mutes.get(""), self.mutes.get(source))), default=None)

    def in_burst(self, source: str) -> bool:
        return self._burst_hold(source, critical=False) is not None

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
        event: Event[Any],
        verb: Verb,
        reason: str,
        action: Action | None = None,
        *,
        alike: Hashable = None,
        **effects: Any,
    ) -> None:
        decision = Decision(
            [event.sequence],
            self.decided_by,
            verb,
            f"{self.rationale} ({reason})" if self.rationale else reason,
            action,
            memory=self._memories.get(event.source),
            turn=self.turn,
            **effects,
        )
        for aggregate in filter(None, (decision.aggregate, decision.successor, decision.absorbed)):
            self._aggregates[aggregate.id] = aggregate
            if aggregate.key and aggregate.closed_at is None:
                self._open[aggregate.key] = aggregate.id
        # Each of the model's decisions has a reason and words of its own.
        self.receipts.record(event, decision, None if self.turn else alike)

    def ping(
        self,
        event: Event[Any],
        *,
        critical: bool,
        since: datetime,
        silent: bool = False,
        how: Hold | None = None,
        words: str | None = None,
    ) -> None:
        """Sends it as soon as quiet hours and its source's allowance permit. `since` is when it began to wait."""
        source, platforms = event.source, self.settings.platforms_of(event.source)
        route = ",".join(platforms)
        if not critical and (scope := next((name for name in (source, "") if name in self.mutes), None)) is not None:
            hold = Hold("muted", f"muted/{route}/{scope}", self.mutes[scope], platforms, shared=not scope)
            self.hold(event, hold, "held until the mute ends", words=words)
        elif self.quiet_until and not critical:
            hold = Hold("quiet-hours", f"quiet-hours/{route}", self.quiet_until, platforms, shared=True)
            self.hold(event, hold, "held until quiet hours end", words=words)
        elif (self.now - since).total_seconds() > GAP_SECONDS:
            # Catch-ups have an allowance too, or a long backlog would make one after another.
            deadline = self.now + (self._gate(GATEWAY, critical) or _CATCH_UP_HOLD)
            hold = Hold("catch-up", f"catch-up/{critical}/{route}", deadline, platforms, shared=True)
            self.hold(event, hold, "it waited through a gap, and joins the catch-up", critical, since)
        elif burst := self._burst_hold(source, critical):
            reason = f"its source is in a burst: gathered into one message, due in {span(burst.deadline - self.now)}"
            self.hold(event, burst, reason, critical, words=words)
        else:
            self._count_ping(source, critical, gathered=False)
            how = how or Hold("direct", None, self.now, platforms)
            reason = "critical" if critical else "within its source's allowance"
            self.send(event, how, reason, critical=critical, silent=silent, words=words)

    def ask(self, event: Event[Any], *, critical: bool) -> None:
        deadline = event.payload.expires_at or self.now + _ASK_LIFE
        how = Hold("ask", "ask", deadline, self.settings.platforms_of(event.source))
        silent = self.hushed_until(event.source) is not None and not critical
        self.send(event, how, "a question never waits", critical=critical, silent=silent)

    def reply(self, event: Event[Any], platform: str, text: str, **options: Any) -> None:
        """Answers the owner. The router sends it, so that it needs nothing of the agent."""
        self.receipts.derive(Draft(GATEWAY, event.flow_id, Reply(text, platform=platform, **options)))

    def send(
        self, event: Event[Any], how: Hold, reason: str, *, critical: bool, silent: bool, words: str | None = None
    ) -> None:
        """A message of its own, now. It stays open to later members if its deadline is still ahead."""
        aggregate = self._stamped(joined(self.new_aggregate(event, how), event, critical))
        if how.deadline <= self.now:
            aggregate = replace(aggregate, closed_at=self.now)
        verb: Verb = "escalate" if how.everywhere else "deliver"
        self.record(event, verb, reason, aggregate=aggregate, joined=True, words=words)
        self._request_delivery(aggregate, self.now, silent)

    def hold(
        self,
        event: Event[Any],
        how: Hold,
        reason: str,
        critical: bool = False,
        since: datetime | None = None,
        words: str | None = None,
    ) -> None:
        aggregate, action = self._find_or_open(event, how)
        if since and since < aggregate.opened_at:
            aggregate = replace(aggregate, opened_at=since)
        if how.reason == "burst" and isinstance(event.payload, Notice):
            aggregate = replace(aggregate, deadline=min(aggregate.deadline, event.recorded_at + NOTICE_HOLD))
        if isinstance(event.payload, Notice):
            shown = self.views.size_of_words(event.source, event.payload.anomaly_id)
            aggregate = replace(aggregate, incident_characters=aggregate.incident_characters + shown)
        aggregate = self._stamped(joined(aggregate, event, critical))
        alike = (aggregate.id, action, reason)
        self.record(event, "aggregate", reason, action, alike=alike, aggregate=aggregate, joined=True, words=words)

    def digest_hold(self) -> Hold:
        digest = self.open_aggregate(DIGEST)
        return Hold("digest", DIGEST, digest.deadline if digest else next_digest(self.settings, self.now), shared=True)

    def new_aggregate(self, event: Event[Any], how: Hold) -> Aggregate:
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

    def release(self, event: Event[Any], aggregate: Aggregate, successor: Aggregate | None = None) -> None:
        """`event` is its deadline."""
        if aggregate.reason == "group" and (hold := self._burst_hold(aggregate.source, critical=False)):
            self._absorb(event, self._stamped(replace(aggregate, closed_at=self.now)), hold)
            return
        if aggregate.reason in ("burst", "group", "catch-up"):
            gathered = aggregate.reason == "burst" or self._gate(aggregate.source, aggregate.critical) is not None
            self._count_ping(aggregate.source, aggregate.critical, gathered=gathered)
        reason = f"its deadline came: {plural(aggregate.size, 'input')} in one message"
        self.close_and_send(event, aggregate, reason, successor=successor)

    def close_and_send(
        self,
        event: Event[Any],
        held: Aggregate,
        reason: str,
        *,
        silent: bool = False,
        successor: Aggregate | None = None,
    ) -> None:
        closed = self._stamped(replace(held, closed_at=self.now))
        self.record(event, "aggregate", reason, "close-deliver", aggregate=closed, successor=successor)
        due_at = min(self.now, closed.opened_at if closed.reason == "catch-up" else closed.deadline)
        self._request_delivery(closed, due_at, silent)

    def _absorb(self, event: Event[Any], group: Aggregate, hold: Hold) -> None:
        gathering, action = self._find_or_open(event, hold)
        gathering = replace(
            gathering,
            size=gathering.size + group.size,
            characters=gathering.characters + group.characters,
            incident_characters=gathering.incident_characters + group.incident_characters,
            high=gathering.high or group.high,
            deadline=min(gathering.deadline, group.notices_due_by or gathering.deadline),
        )
        reason = "its source is in a burst, so its members are gathered with the rest"
        self.record(event, "aggregate", reason, action, aggregate=self._stamped(gathering), absorbed=group)

    def _find_or_open(self, event: Event[Any], how: Hold) -> tuple[Aggregate, Action]:
        aggregate = self.open_aggregate(how.key) if how.key else None
        return (aggregate, "join") if aggregate and not aggregate.full else (self.new_aggregate(event, how), "open")

    def _stamped(self, aggregate: Aggregate) -> Aggregate:
        # These outlast the trouble, and one member must not turn them into a warning on another platform.
        lasting = aggregate.reason in ("not-before", "progress", "digest") and not aggregate.closed_at
        raw = self._raw and not lasting
        return replace(aggregate, raw=True, platforms=self.route(aggregate.platforms)) if raw else aggregate

    def _burst_hold(self, source: str, critical: bool) -> Hold | None:
        key = f"burst/{'critical' if critical else 'ordinary'}/{source}"
        if gathering := self.open_aggregate(key):
            return Hold("burst", key, gathering.deadline, gathering.platforms)
        wait = self._gate(source, critical)
        return Hold("burst", key, self.now + wait, self.settings.platforms_of(source)) if wait else None

    def _gate(self, source: str, critical: bool) -> timedelta | None:
        memory = self.memory(source)
        return bursts.hold_for(
            memory.critical if critical else memory.ordinary, self.settings.burst, critical, self.now
        )

    def _count_ping(self, source: str, critical: bool, *, gathered: bool) -> None:
        memory, name = self.memory(source), "critical" if critical else "ordinary"
        allowance = bursts.after_ping(getattr(memory, name), self.settings.burst, self.now, gathered=gathered)
        self.remember(source, replace(memory, **{name: allowance}))

    def _request_delivery(self, aggregate: Aggregate, due_at: datetime, silent: bool) -> None:
        route = aggregate.platforms or self.settings.deliver_to
        for platforms in [(platform,) for platform in route] if aggregate.everywhere else [route]:
            request = DeliveryRequested(
                aggregate.id, platforms, due_at, aggregate.critical, silent, high=aggregate.high
            )
            self.receipts.derive(Draft(aggregate.source, aggregate.flow_id, request, aggregate.id))


def joined(aggregate: Aggregate, event: Event[Any], critical: bool) -> Aggregate:
    payload = event.payload
    characters = len(msgspec.json.encode(payload)) if isinstance(payload, Message) else 0
    high = isinstance(payload, Reply) or (isinstance(payload, Message | Notice) and payload.severity is Severity.HIGH)
    return replace(
        aggregate,
        size=aggregate.size + 1,
        characters=aggregate.characters + characters,
        critical=aggregate.critical or critical,
        high=aggregate.high or high,
        private=aggregate.private or is_private(event.payload),
    )
