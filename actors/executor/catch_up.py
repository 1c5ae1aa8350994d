"""After downtime, of the gateway or of a platform, merges the overdue queue into one catch-up message."""

from datetime import datetime

from msgspec.structs import replace

from protocols.aggregates import GAP_SECONDS, Aggregate
from protocols.deliveries import CatchUp, Delivery
from protocols.events import Draft, new_flow_id
from protocols.record import GATEWAY
from stream.views.reader import Views

_MAX_MERGED = 10_000


def is_late(delivery: Delivery, now: datetime) -> bool:
    return (now - delivery.due_at).total_seconds() > GAP_SECONDS


def merge(views: Views, late: Delivery, now: datetime) -> Draft[CatchUp] | None:
    # Asked first, so that a long queue of questions is not read through for each of them.
    if not _mergeable(views, late):
        return None
    merged = Aggregate(
        id=0,
        reason="catch-up",
        source=GATEWAY,
        flow_id=new_flow_id(),
        opened_at=late.due_at,
        deadline=late.due_at,
        closed_at=now,
    )
    taken = []
    for delivery in views.queued(late.platforms[0], now, _MAX_MERGED):
        if merged.full:
            break
        if delivery.platforms == late.platforms and (aggregate := _mergeable(views, delivery)):
            taken.append(delivery)
            start = min(merged.opened_at, delivery.due_at)
            merged = replace(
                merged,
                opened_at=start,
                deadline=start,
                critical=merged.critical or delivery.critical,
                raw=merged.raw or aggregate.raw,
                size=merged.size + aggregate.size,
                characters=merged.characters + aggregate.characters,
                incident_characters=merged.incident_characters + aggregate.incident_characters,
                high=merged.high or delivery.high,
            )
    if len(taken) < 2 or late not in taken:
        return None
    in_doubt = any(delivery.in_doubt or delivery.maybe_elsewhere for delivery in taken)
    replaces = tuple(delivery.id for delivery in taken)
    return Draft(GATEWAY, merged.flow_id, CatchUp(replaces, merged, late.platforms, in_doubt, late.note, merged.high))


def _mergeable(views: Views, delivery: Delivery) -> Aggregate | None:
    # One that is half sent must be finished, and one that fails by itself would take the rest with it.
    if delivery.posted or delivery.not_before or delivery.resumptions or delivery.set_aside:
        return None
    aggregate = views.aggregate(delivery.aggregate)
    # Copies on other platforms need its members.
    return aggregate if aggregate and aggregate.traits.regroups and not views.has_copies(aggregate) else None
