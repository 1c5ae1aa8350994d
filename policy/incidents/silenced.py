"""What changes when an incident ends under a silence, where a ping that it was owed is held and not on its way.

If the owner never heard of it, the ping is withdrawn, and the digest counts the outage. If the owner did, the
resolution gets a notice of its own, since the held one would wait for the silence to end.
"""

from collections.abc import Callable
from datetime import datetime

from msgspec.structs import replace

from policy.incidents.transitions import Transition
from policy.silences import Silences, named
from protocols.incidents import Incident
from protocols.messages import Message
from stream.views.reader import Views


def minding_silences(
    rule: Callable[[Incident | None], Transition],
    stored: Incident | None,
    silences: Silences,
    views: Views,
    now: datetime,
) -> Transition:
    """`rule` applies one input to a stored incident."""
    transition = rule(stored)
    incident = transition.incident
    if not (silences and stored and incident and incident.notice) or incident.displayed.status == "open":
        return transition
    reports = (event.payload for event in views.events([incident.firing]))
    firing = next((incident.worded(each) for each in reports if isinstance(each, Message)), None)
    if not (covering := firing and silences.covering(incident.source, firing, now)):
        return transition
    if incident.told and incident.told.status == "open":
        return rule(_owed_nothing(stored)) if stored.notice and stored.displayed.status == "open" else transition
    reason = f"it ended inside the silence {named(covering[0])}, so it makes no ping and is counted in the digest"
    return transition._replace(incident=_owed_nothing(incident), notice=None, reason=reason)


def _owed_nothing(incident: Incident) -> Incident:
    return replace(incident, notice=None, notice_severity=None, notice_at=None, ask_again_at=None)
