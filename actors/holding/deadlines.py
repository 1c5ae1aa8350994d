"""What becomes of an aggregate when its time comes. It needs no judgment, so no aggregate can stay open."""

from typing import Any

from msgspec.structs import asdict, replace

from actors.holding.desk import DIGEST, Desk, Hold
from config.calendar import next_digest
from protocols.aggregates import Aggregate, AggregateCancel, AggregateDeadline
from protocols.events import Draft, Event
from protocols.messages import DueMessage
from stream.digest import digest_facts


def deadline_reached(desk: Desk, event: Event[AggregateDeadline]) -> None:
    aggregate = desk.aggregate(event.payload.aggregate)
    if aggregate is None or aggregate.closed_at:
        desk.record(event, "observe", "it is already closed")
    elif aggregate.deadline > event.recorded_at:
        # A new deadline sets the timer again even if the clock, not the deadline, is what moved.
        later = replace(aggregate, deadline=aggregate.deadline + aggregate.deadline.resolution)
        desk.record(event, "aggregate", "its deadline is still ahead", "extend", aggregate=later)
    elif aggregate.reason == "progress":
        _close(desk, event, aggregate, "a day old: the next update starts a new message")
    elif aggregate.reason == "not-before":
        _close(desk, event, aggregate, "its time has come")
        for member, _ in desk.views.members(aggregate.id):
            desk.receipts.derive(Draft(member.source, member.flow_id, DueMessage(**asdict(member.payload))))
    elif desk.quiet_until and not aggregate.critical:
        later = replace(aggregate, deadline=desk.quiet_until)
        desk.record(event, "aggregate", "held until quiet hours end", "extend", aggregate=later)
    elif aggregate.reason == "digest":
        _digest_due(desk, event, aggregate)
    else:
        desk.release(event, aggregate)


def cancel(desk: Desk, event: Event[AggregateCancel]) -> None:
    aggregate = desk.aggregate(event.payload.aggregate)
    if aggregate and aggregate.reason == "not-before" and not aggregate.closed_at:
        desk.record(event, "drop", "cancelled by the owner", aggregate=replace(aggregate, closed_at=desk.now))
    else:
        desk.record(event, "observe", "it is not waiting for a set time, so it cannot be cancelled")


def arm_digest(desk: Desk, event: Event[Any]) -> None:
    """A digest is always open, and its deadline follows the config."""
    digest, due = desk.open_aggregate(DIGEST), next_digest(desk.settings, desk.now)
    if digest is None:
        desk.record(event, "aggregate", "the digest is set", "open", aggregate=_new_digest(desk, event))
    elif desk.now < digest.deadline != due:
        moved = replace(digest, deadline=due)
        desk.record(event, "aggregate", "the digest moves to its new time", "extend", aggregate=moved)
    else:
        desk.record(event, "observe", "the digest is already set")


def _digest_due(desk: Desk, event: Event[Any], digest: Aggregate) -> None:
    newest = desk.open_aggregate(DIGEST)
    successor = None if newest and newest.id != digest.id else _new_digest(desk, event)
    if digest.size or any(digest_facts(desk.views, digest, desk.now)):
        desk.release(event, digest, successor)
    else:
        _close(desk, event, digest, "nothing to say, so no digest", successor)


def _new_digest(desk: Desk, event: Event[Any]) -> Aggregate:
    return desk.new_aggregate(event, Hold("digest", DIGEST, next_digest(desk.settings, desk.now), shared=True))


def _close(
    desk: Desk, event: Event[Any], aggregate: Aggregate, reason: str, successor: Aggregate | None = None
) -> None:
    closed = replace(aggregate, closed_at=desk.now)
    desk.record(event, "aggregate", reason, "close", aggregate=closed, successor=successor)
