"""What became of each message, as events for the bus. None holds the message's text."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from protocols.bridge import ROUTE
from protocols.deliveries import DeliveryConfirmed
from protocols.events import Decision, Event
from protocols.inbound import Answer, AskClosed
from protocols.messages import Message
from stream.reports import history
from stream.views.reader import Views

_TYPES: dict[type, str] = {
    Decision: "hushgate.decided",
    DeliveryConfirmed: "hushgate.delivered",
    Answer: "hushgate.answered",
    AskClosed: "hushgate.closed",
}
OUTCOME_TYPES = frozenset(_TYPES.values())


class Outcome(NamedTuple):
    id: str
    """The same however often it is given out."""
    type: str
    at: datetime
    data: dict[str, Any]
    from_bus: bool


def outcomes(views: Views, after: int, through: int) -> Iterator[Outcome]:
    events = history.between(views, after, through, _TYPES)
    decided = (n for event in events if isinstance(event.payload, Decision) for n in event.payload.inputs)
    inputs = {event.sequence: event for event in views.events(decided)}
    for event in events:
        about: dict[str, Any]
        match event.payload:
            case Decision() as decision:
                subjects = [inputs[n] for n in decision.inputs if n in inputs]
                about = {"verb": decision.verb, "reason": decision.reason}
            case DeliveryConfirmed(platform=platform):
                delivery = views.sent(event.aggregate or 0, platform)
                members = history.shown(views, delivery) if delivery else []
                subjects = views.first_on_flows({member.flow_id for member in members})
                about = {"platform": platform}
            case Answer(answer, via, comment=comment):
                subjects, about = views.first_on_flows([event.flow_id]), {"answer": answer, "via": via}
                about |= {"comment": comment} if comment else {}
            case AskClosed(why):
                subjects, about = views.first_on_flows([event.flow_id]), {"why": why}
        for subject in subjects:
            if type(subject.payload) is Message:
                yield _outcome(event, subject.carrying(subject.payload), about)


def _outcome(event: Event, subject: Event[Message], about: dict[str, Any]) -> Outcome:
    flow, message = subject.flow_id, subject.payload
    data = {"flowId": flow, "source": subject.source, "id": message.id, "anomalyId": message.anomaly_id, **about}
    kind = _TYPES[type(event.payload)]
    return Outcome(f"{flow}-{event.sequence}", kind, event.recorded_at, data, subject.origin.route == ROUTE)
