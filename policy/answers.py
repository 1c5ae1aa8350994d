"""Passes the owner's answer or reply back to whoever sent the message."""

from collections.abc import Iterable

from policy.decisions import DecisionBuilder
from protocols import bridge
from protocols.events import Draft, Event, Sendable
from protocols.inbound import Answer, CallbackRequested
from protocols.incidents import Notice
from protocols.messages import DueMessage
from protocols.text import one_line

_READ_ANSWERS = ("/v1/messages", "spool", "replay", bridge.ROUTE)
"""The routes whose senders are given a flow to ask about. A monitor's webhook has no way back."""


def send_to_flows(builder: DecisionBuilder, inputs: Iterable[Event[Sendable]], answer: Answer) -> list[str]:
    """Records it on the flow of each, for a long poll or a callback. Returns their sources."""
    by_flow = {event.flow_id: event for event in inputs}
    for flow, event in by_flow.items():
        builder.receipts.derive(Draft(event.source, flow, answer))
        if (source := builder.settings.sources.get(event.source)) and source.callback_url:
            callback = CallbackRequested(answer, getattr(event.payload, "id", None), event.payload.anomaly_id)
            builder.receipts.derive(Draft(event.source, flow, callback))
    return list(dict.fromkeys(event.source for event in by_flow.values()))


def where_it_went(builder: DecisionBuilder, inputs: list[Event], sources: list[str]) -> str:
    """To call a reply passed on, where nothing reads it, would leave the owner waiting."""
    about_incidents = any(isinstance(each.payload, Notice) for each in inputs)
    # One report of each source is enough to show how it sends.
    firing = {incident.source: incident.firing for incident in builder.views.incidents_of(inputs)}
    reports = [*inputs, *builder.views.events(firing.values())]
    asking = {each.source for each in reports if each.origin.route in _READ_ANSWERS or type(each.payload) is DueMessage}
    called = {name for name, source in builder.settings.sources.items() if source.callback_url}
    fates = {
        "Passed on to {}.": [name for name in sources if name in called],
        "Kept for {}, which gets it only by asking.": [name for name in sources if name in asking - called],
        "That went to nobody: {} cannot read replies." + " You can reply ack, snooze 2h or close." * about_incidents: [
            name for name in sources if name not in asking | called
        ],
    }
    return " ".join(fate.format(one_line(", ".join(names), 200)) for fate, names in fates.items() if names)
