"""Takes the owner's word home to whoever sent a message."""

from collections.abc import Iterable

from policy.decisions import DecisionBuilder
from protocols.aggregates import Aggregate
from protocols.events import Draft, Event, Sendable
from protocols.inbound import Answer, CallbackRequested


def send_home(builder: DecisionBuilder, message: Aggregate, answer: Answer) -> list[str]:
    """To every member of a message. Returns their sources."""
    return send_to_flows(builder, (member.event for member in builder.views.members(message.id)), answer)


def send_to_flows(builder: DecisionBuilder, inputs: Iterable[Event[Sendable]], answer: Answer) -> list[str]:
    """Records it on the flow of each, for a long poll or a callback. Returns their sources."""
    by_flow = {event.flow_id: event for event in inputs}
    for flow, event in by_flow.items():
        builder.receipts.derive(Draft(event.source, flow, answer))
        if (source := builder.settings.sources.get(event.source)) and source.callback_url:
            callback = CallbackRequested(answer, getattr(event.payload, "id", None), event.payload.anomaly_id)
            builder.receipts.derive(Draft(event.source, flow, callback))
    return list(dict.fromkeys(event.source for event in by_flow.values()))
