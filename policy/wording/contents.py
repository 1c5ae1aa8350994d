"""Reads what a message should say, from the state of things at the moment of sending."""

from datetime import datetime
from typing import Any, NamedTuple

from msgspec.structs import replace

from policy.wording.feedback_buttons import Offer, offers_for
from protocols.aggregates import Aggregate
from protocols.deliveries import Delivery
from protocols.events import Draft
from protocols.incidents import Incident, Notice, Pinged
from protocols.messages import Message
from protocols.triage import Relayed
from stream.reports.digest import DigestFacts, digest_facts
from stream.views.chatter import answered
from stream.views.reader import IncidentRow, Views


class Item(NamedTuple):
    source: str
    message: Message
    at: datetime
    times: int = 1
    incident: Incident | None = None
    closing: Message | None = None
    note: str | None = None
    """The model's words about an incident. They stand beside its sender's, never in their place."""


class Contents(NamedTuple):
    aggregate: Aggregate
    items: list[Item]
    digest: DigestFacts | None
    omitted: tuple[int, ...]
    """Members that expired, or whose ping is no longer owed."""
    pings: list[Draft[Any]]
    """What the latch must learn once the message arrives."""
    offers: list[Offer]
    """What a tap can teach triage."""

    @property
    def empty(self) -> bool:
        return not self.items and not self.aggregate.dropped and not (self.digest and self.digest.news)


def read_contents(views: Views, aggregate: Aggregate, delivery: Delivery, now: datetime) -> Contents:
    members = views.members(aggregate.id, newest=1 if aggregate.reason == "progress" else -1)
    incidents = views.incidents({(e.source, e.payload.anomaly_id) for e, *_ in members if type(e.payload) is Notice})
    wanted = (n for found in incidents.values() for n in (found.incident.firing, found.incident.closing) if n)
    words = {event.sequence: event.payload for event in views.events(wanted)} if incidents else {}
    # An edit shows the members that the message was sent with.
    left_out = set(delivery.rendering.omitted) if delivery.rendering else None

    # The gate's own hold must not swallow a critical, so that time does not count towards its expiry.
    gated = aggregate.reason == "burst" and aggregate.critical
    aged = now - ((aggregate.closed_at or now) - aggregate.opened_at) if gated else now

    items: dict[object, Item] = {}
    omitted, pings = [], []
    for event, times, rewrite in members:
        payload, rewrite = event.payload, None if aggregate.raw else rewrite
        found = incidents[event.source, payload.anomaly_id] if type(payload) is Notice else None
        if left_out is not None:
            shown = event.sequence not in left_out
        elif type(payload) is Relayed:
            shown = not ((payload.nudge or payload.direct) and answered(views, [payload.about]))
        else:
            shown = _still_owed(payload, found, delivery) if found else not (payload.expired(aged) or aggregate.outcome)
        if not shown:
            omitted.append(event.sequence)
        elif found is None:
            message = replace(payload, text=rewrite, evidence=None) if rewrite else payload
            items[event.sequence] = Item(event.source, message, event.written_at, times)
        elif (incident := found.incident).key not in items:
            firing, closing = incident.worded(words[incident.firing]), words.get(incident.closing or 0)
            if (payload.status, payload.severity) != (incident.status, incident.severity):
                # The model wrote about a state that has passed.
                rewrite, aggregate = None, replace(aggregate, words=None)
            items[incident.key] = Item(event.source, firing, incident.first_observed_at, 1, incident, closing, rewrite)
            # A correction no longer says "critical", so it does not take the ping that is kept for one.
            slot = incident.notice or ("reminder" if payload.slot == "reserve" else payload.slot)
            ping = Pinged(incident.anomaly_id, payload.ticket, slot, incident.displayed, aggregate.id)
            pings.append(Draft(event.source, event.flow_id, ping))
    digest = digest_facts(views, aggregate, now) if aggregate.reason == "digest" else None
    offers = offers_for(views, [item.message for item in items.values()], digest and digest.chatter)
    return Contents(aggregate, list(items.values()), digest, tuple(omitted), pings, offers)


def _still_owed(notice: Notice, found: IncidentRow, delivery: Delivery) -> bool:
    if found.spent_ticket >= notice.ticket:
        # Copies of one message on several platforms are one ping.
        return found.spent_ticket == notice.ticket and found.spent_by == delivery.aggregate
    # An attempt that may have arrived must be followed by the truth, even if the ping was since withdrawn.
    return found.incident.notice is not None or delivery.in_doubt or delivery.maybe_elsewhere
