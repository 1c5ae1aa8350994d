"""Whether an input has put the sent messages about an incident out of date. No I/O."""

from protocols.incidents import DisplayedState, Incident, Pinged
from protocols.messages import Message


def reads_differently(stored: Incident, shown: DisplayedState, incident: Incident, payload: object) -> bool:
    """Live readings in a plain repeat are no difference, or every repeat would be an edit."""
    moved = stored.status != incident.status or stored.between_runs != incident.between_runs
    if moved or (shown.status, shown.severity) != (incident.displayed.status, incident.severity):
        return True
    if isinstance(payload, Pinged):
        # A ping does not record whether it showed an ack or a snooze. An edit that changes nothing makes no call.
        return shown != incident.displayed or stored.acknowledged or stored.snoozed_until is not None
    changed = isinstance(payload, Message) and payload.evidence and payload.evidence.state == "changed"
    hushed_before = (stored.acknowledged, stored.snoozed_until)
    return bool(changed and shown != incident.displayed) or hushed_before != (
        incident.acknowledged,
        incident.snoozed_until,
    )


def superseded(stored: Incident, ping: Pinged) -> tuple[int, ...]:
    """The first ping about a new run turns the messages about the last one into earlier news."""
    first = stored.told and stored.told.aggregate_id < ping.said.aggregate_id
    return tuple(stored.shown_in) if first else ()
