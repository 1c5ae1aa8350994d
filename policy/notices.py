"""One-off notices from the gateway itself. A fault that can clear is an incident instead: see `Worker.report`."""

from datetime import date

from protocols.events import Draft, new_flow_id
from protocols.messages import Message, Severity
from protocols.record import GATEWAY


def once_a_day(subject: str, day: date, text: str, severity: Severity = Severity.NORMAL) -> Draft[Message]:
    """The store takes no second message with this id, so it holds across restarts."""
    return Draft(GATEWAY, new_flow_id(), Message(text, id=f"{subject}-{day}", severity=severity))
