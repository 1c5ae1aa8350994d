"""Takes the owner's word home to whoever sent a message."""

from actors.holding.desk import Desk
from protocols.aggregates import Aggregate
from protocols.events import Draft
from protocols.inbound import Answer, CallbackRequested


def send_home(desk: Desk, message: Aggregate, answer: Answer) -> list[str]:
    """Records it on the flow of each member, for a long poll or a callback. Returns their sources."""
    members = {member.event.flow_id: member.event for member in desk.views.members(message.id)}
    for flow, event in members.items():
        desk.receipts.derive(Draft(event.source, flow, answer))
        if (source := desk.settings.sources.get(event.source)) and source.callback_url:
            callback = CallbackRequested(answer, getattr(event.payload, "id", None), event.payload.anomaly_id)
            desk.receipts.derive(Draft(event.source, flow, callback))
    return list(dict.fromkeys(event.source for event in members.values()))
