"""Passes the owner's answer or reply back to whoever sent the message."""

from collections.abc import Iterable

from policy.decisions import DecisionBuilder
from protocols import bridge
from protocols.aggregates import Aggregate
from protocols.events import Draft, Event, Sendable
from protocols.inbound import Answer, CallbackRequested
from protocols.incidents import Notice
from protocols.messages import DueMessage
from protocols.text import one_line
from stream.views.excerpts import Excerpts

_READ_ANSWERS = ("/v1/messages", "spool", "replay", bridge.ROUTE)
"""The routes whose senders are given a flow to ask about. A monitor's webhook has no way back."""


def send_home(builder: DecisionBuilder, message: Aggregate, answer: Answer) -> list[str]:
    """To every member of a message. Returns their sources."""
    return send_to_flows(builder, (member.event for member in Excerpts(builder.views).members(message.id)), answer)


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
    keys = {(each.source, each.payload.anomaly_id) for each in inputs if isinstance(each.payload, Notice)}
    # One report of each source is enough to show how it sends.
    firing = {row.incident.source: row.incident.firing for row in builder.views.incidents(keys).values()}
    reports = [*inputs, *builder.views.events(firing.values())]
    asking = {each.source for each in reports if each.origin.route in _READ_ANSWERS or type(each.payload) is DueMessage}
    called = {name for name, source in builder.settings.sources.items() if source.callback_url}
    fates = {
        "Passed on to {}.": [name for name in sources if name in called],
        "Kept for {}, which gets it only by asking.": [name for name in sources if name in asking - called],
        "That went to nobody: {} cannot read replies." + " You can reply ack, snooze 2h or close." * bool(keys): [
            name for name in sources if name not in asking | called
        ],
    }
    return " ".join(fate.format(one_line(", ".join(names), 200)) for fate, names in fates.items() if names)
