"""Which plain criticals the owner has acknowledged. It is a fact on a message's flow, which its reminders share."""

from collections.abc import Iterable

from protocols.events import KINDS, Draft
from protocols.messages import DueMessage, Message, Severity
from protocols.reminders import Acknowledged
from stream.views.reader import Views, as_list


def can_be_acknowledged(payload: object) -> bool:
    """Not a question, which is answered, nor what other people said in chat."""
    own = type(payload) is Message or type(payload) is DueMessage
    return own and isinstance(payload, Message) and payload.severity is Severity.CRITICAL and payload.kind != "ask"


def ack_of_flow(views: Views, source: str, flow: str) -> list[Draft]:
    """Empty unless the flow is a plain critical from that source."""
    event = views.originals([flow]).get(flow)
    if event is None or event.source != source or not can_be_acknowledged(event.payload):
        return []
    return [Draft(source, flow, Acknowledged(tuple(views.aggregates_on_flow(flow))))]


def acknowledged(views: Views, flows: Iterable[str]) -> set[str]:
    sql = """SELECT flow FROM events WHERE flow IN (SELECT value FROM json_each(?))
             AND json_extract(body, '$.kind') = ?"""
    return {flow for (flow,) in views.db.execute(sql, (as_list(flows), KINDS[Acknowledged]))}
