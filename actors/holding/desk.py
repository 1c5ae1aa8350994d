"""Where a decider's choices become receipts, aggregates and deliveries. It reads the views and writes nothing."""

from collections.abc import Hashable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from msgspec.structs import replace

from actors.holding import bursts
from actors.kit.receipts import Receipts
from config.calendar import next_digest, quiet_until
from config.settings import Settings
from protocols.aggregates import GAP_SECONDS, Aggregate, Reason, SourceMemory
from protocols.deliveries import DeliveryRequested
from protocols.events import Action, Decision, Draft, Event, Verb
from protocols.messages import Message
from protocols.record import GATEWAY
from protocols.text import plural, span
from stream.views import Views

DIGEST = "digest"
_CATCH_UP_HOLD = timedelta(seconds=1)


class Hold(NamedTuple):
    reason: Reason
    key: str | None
    deadline: datetime
    platforms: tuple[str, ...] = ()
    shared: bool = False
    """Other sources may join it."""


class Desk:
    def __init__(self, views: Views, settings: Settings, now: datetime, decided_by: str) -> None:
        self.views, self.settings, self.now = views, settings, now
        self.quiet_until = quiet_until(settings, now)
        self.receipts = Receipts()
        self._decided_by = decided_by
        # The batch's own changes, which the views cannot show yet.
        self._memories: dict[str, SourceMemory] = {}
        self._aggregates: dict[int, Aggregate] = {}
        self._open: dict[str, int | None] = {}

    # What is known

    def memory(self, source: str) -> SourceMemory:
        if source not in self._memories:
            self._memories[source] = self.views.memory(source)
        return self._memories[source]

    def remember(self, source: str, memory: SourceMemory) -> None:
        """The source's next receipt carries it."""
        self._memories[source] = memory

    def aggregate(self, id_: int) -> Aggregate | None:
        return self._aggregates.get(id_) or self.views.aggregate(id_)

    def open_aggregate(self, key: str) -> Aggregate | None:
        if key not in self._open:
            stored = self.views.open_aggregate(key)
            self._open[key] = self._aggregates.setdefault(stored.id, stored).id if stored else None
        id_ = self._open[key]
        return self._aggregates[id_] if id_ and self._aggregates[id_].closed_at is None else None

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
        memory = self._memories.get(event.source)
        decision = Decision([event.sequence], self._decided_by, verb, reason, action, memory=memory, **effects)
        for aggregate in filter(None, (decision.aggregate, decision.successor)):
            self._aggregates[aggregate.id] = aggregate
            if aggregate.key and aggregate.closed_at is None:
                self._open[aggregate.key] = aggregate.id
        self.receipts.record(event, decision, alike)

    def ping(self, event: Event[Any], *, critical: bool, since: datetime, silent: bool = False) -> None:
        """Sends it as soon as quiet hours and its source's allowance permit."""
        platforms = self.settings.platforms_of(event.source)
        route = ",".join(platforms)
        if self.quiet_until and not critical:
            hold = Hold("quiet-hours", f"quiet-hours/{route}", self.quiet_until, platforms, shared=True)
            self.hold(event, hold, "held until quiet hours end")
        elif (self.now - since).total_seconds() > GAP_SECONDS:
            hold = Hold("catch-up", f"catch-up/{route}", self.now + _CATCH_UP_HOLD, platforms, shared=True)
            self.hold(event, hold, "it waited through a gap, and joins the catch-up", critical, since)
        else:
            self._through_gate(event, platforms, critical, silent)

    def _through_gate(self, event: Event[Any], platforms: tuple[str, ...], critical: bool, silent: bool) -> None:
        key = f"burst/{'critical' if critical else 'ordinary'}/{event.source}"
        memory = self.memory(event.source)
        if gathering := self.open_aggregate(key):
            deadline = gathering.deadline
        elif wait := bursts.hold_for(
            memory.critical if critical else memory.ordinary, self.settings.burst, critical, self.now
        ):
            deadline = self.now + wait
        else:
            self._count_ping(event.source, critical, gathered=False)
            reason = "critical" if critical else "within its source's allowance"
            self.send(event, Hold("direct", None, self.now, platforms), reason, critical=critical, silent=silent)
            return
        reason = f"its source is in a burst: gathered into one message, due in {span(deadline - self.now)}"
        self.hold(event, Hold("burst", key, deadline, platforms), reason, critical)

    def send(self, event: Event[Any], how: Hold, reason: str, *, critical: bool, silent: bool) -> None:
        """A message of its own, now. It stays open to later members if its deadline is still ahead."""
        aggregate = _joined(self.new_aggregate(event, how), event, critical)
        if how.deadline <= self.now:
            aggregate = replace(aggregate, closed_at=self.now)
        self.record(event, "deliver", reason, aggregate=aggregate, joined=True)
        self._request_delivery(aggregate, self.now, silent)

    def hold(
        self, event: Event[Any], how: Hold, reason: str, critical: bool = False, since: datetime | None = None
    ) -> None:
        aggregate = self.open_aggregate(how.key) if how.key else None
        action: Action = "join"
        if aggregate is None or aggregate.full:
            aggregate, action = self.new_aggregate(event, how), "open"
        if since and since < aggregate.opened_at:
            aggregate = replace(aggregate, opened_at=since)
        aggregate = _joined(aggregate, event, critical)
        alike = (aggregate.id, action, reason)
        self.record(event, "aggregate", reason, action, alike=alike, aggregate=aggregate, joined=True)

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
        )

    def release(self, event: Event[Any], aggregate: Aggregate, successor: Aggregate | None = None) -> None:
        if aggregate.reason == "burst":
            self._count_ping(aggregate.source, aggregate.critical, gathered=True)
        closed = replace(aggregate, closed_at=self.now)
        reason = f"its deadline came: {plural(aggregate.size, 'input')} in one message"
        self.record(event, "aggregate", reason, "close-deliver", aggregate=closed, successor=successor)
        self._request_delivery(closed, closed.opened_at if closed.reason == "catch-up" else closed.deadline, False)

    def _count_ping(self, source: str, critical: bool, *, gathered: bool) -> None:
        memory, name = self.memory(source), "critical" if critical else "ordinary"
        allowance = bursts.after_ping(getattr(memory, name), self.settings.burst, self.now, gathered=gathered)
        self.remember(source, replace(memory, **{name: allowance}))

    def _request_delivery(self, aggregate: Aggregate, due_at: datetime, silent: bool) -> None:
        platforms = aggregate.platforms or self.settings.deliver_to
        request = DeliveryRequested(aggregate.id, platforms, due_at, aggregate.critical, silent)
        self.receipts.derive(Draft(aggregate.source, aggregate.flow_id, request, aggregate.id))


def _joined(aggregate: Aggregate, event: Event[Any], critical: bool) -> Aggregate:
    characters = len(event.payload.text) if isinstance(event.payload, Message) else 0
    return replace(
        aggregate,
        size=aggregate.size + 1,
        characters=aggregate.characters + characters,
        critical=aggregate.critical or critical,
    )
