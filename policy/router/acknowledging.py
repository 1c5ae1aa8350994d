"""What the owner's Ack or reply covers: only what the message showed at that moment.

A message is edited as incidents join it or grow worse, and a tap may arrive long after it was made. So a button says
how far into the stream its message had read. For typed words, the message's last edit stands in for that.
"""

from policy.decisions import DecisionBuilder
from protocols.aggregates import Aggregate
from protocols.events import Draft, Event
from protocols.incidents import IncidentAction, Notice
from protocols.messages import Message, Severity
from protocols.reminders import Acknowledged
from stream.views.acknowledged import acknowledged, can_be_acknowledged


def read_up_to(builder: DecisionBuilder, message: Aggregate, platform: str) -> int | None:
    delivery = builder.views.sent(message.id, platform)
    return delivery.rendering.as_of if delivery and delivery.rendering else None


def plain_criticals(builder: DecisionBuilder, message: Aggregate) -> list[Event[Message]]:
    members = builder.views.member_events(message.id) if message.critical else []
    return [each for each in members if can_be_acknowledged(each.payload)]


def acknowledge(builder: DecisionBuilder, criticals: list[Event[Message]]) -> list[Event[Message]]:
    """Returns those that were not acknowledged yet."""
    by_flow = {event.flow_id: event for event in criticals}
    done = acknowledged(builder.views, by_flow)
    fresh = [event for flow, event in by_flow.items() if flow not in done]
    for event in fresh:
        shown_in = tuple(builder.views.aggregates_on_flow(event.flow_id))
        builder.receipts.derive(Draft(event.source, event.flow_id, Acknowledged(shown_in)))
    return fresh


def by_reply(builder: DecisionBuilder, message: Aggregate, notices: list[Event[Notice]], platform: str) -> None:
    """Whoever replies to a critical is awake, whatever they say."""
    acknowledge(builder, plain_criticals(builder, message))
    seen = read_up_to(builder, message, platform)
    for incident in builder.views.incidents_of(each for each in notices if seen is None or each.sequence <= seen):
        if incident.ongoing and incident.severity is Severity.CRITICAL and not incident.acknowledged:
            request = IncidentAction(incident.anomaly_id, "ack", seen=seen)
            builder.receipts.derive(Draft(incident.source, incident.flow_id, request))
