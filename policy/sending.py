"""Asks the pipeline once more just before a message goes out, since it may have waited hours for its platform."""

import logging
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from config.settings import Settings
from policy import pipeline
from policy.situation import Situation
from policy.stage import Hold
from policy.subjects import Subject, members_of
from policy.wording.contents import Contents
from protocols.aggregates import Aggregate, HeldBack
from protocols.deliveries import Delivery
from protocols.events import Draft, new_flow_id
from protocols.messages import Severity
from protocols.record import GATEWAY
from stream.views.reader import Views

log = logging.getLogger("hushgate")


class Clearance(NamedTuple):
    silent: bool = False
    held_back: Draft[HeldBack] | None = None
    """Append it and read the message again: these members leave it, and the agent holds them anew."""


def clear(views: Views, settings: Settings, contents: Contents, delivery: Delivery, now: datetime) -> Clearance:
    try:
        return _clear(Situation(views, settings, now), contents, delivery)
    except Exception:
        # A ping at a bad time is better than a message that never arrives.
        log.exception("could not judge whether message %s may ping", contents.aggregate.flow_id)
        return Clearance()


def _clear(now: Situation, contents: Contents, delivery: Delivery) -> Clearance:
    message = contents.aggregate
    if not message.traits.hushed:
        return Clearance()
    if not message.traits.speaks_for_members:
        return Clearance(silent=not pipeline.may_sound(now, Subject(message.source, Severity.NORMAL, now.now)))
    omitted = set(contents.omitted)
    members = {n: each for n, each in members_of(now.views, message.id, now.settings).items() if n not in omitted}
    # One that may have arrived, or has copies on other platforms, must stay as it is. So must a silent one.
    fixed = delivery.in_doubt or delivery.maybe_elsewhere or delivery.silent or now.views.has_copies(message)
    if message.traits.regroups and not fixed:
        holds = {n: hold for n, each in members.items() if (hold := pipeline.hold_for(now, each))}
        if holds:
            return Clearance(held_back=_held_back(message, holds, delivery, now.now))
    return Clearance(silent=bool(members) and not any(pipeline.may_sound(now, each) for each in members.values()))


def _held_back(message: Aggregate, holds: dict[int, Hold], delivery: Delivery, now: datetime) -> Draft[HeldBack]:
    # It is due at once, and its deadline sorts the members into their proper holds.
    waiting = replace(message, id=0, reason="held-back", key=None, opened_at=now, deadline=now, closed_at=None)
    waiting = replace(waiting.part(len(holds)), source=GATEWAY, flow_id=new_flow_id(), platforms=delivery.platforms)
    why = "; ".join(dict.fromkeys(hold.why for hold in holds.values()))
    return Draft(GATEWAY, waiting.flow_id, HeldBack(delivery.id, tuple(holds), waiting, why), message.id)
