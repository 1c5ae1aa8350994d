"""Under a silence, a ping that an incident is owed is held, and not on its way. This handles what happens meanwhile.

If the incident ends and the owner never heard of it, the ping is withdrawn, and the digest counts the outage. If the
owner did, the resolution gets a notice of its own, since the held one would wait for the silence to end. If a report
takes the incident out of the silence, the ping is asked for again at once.
"""

from collections.abc import Callable
from datetime import datetime

from msgspec.structs import replace

from policy.incidents.transitions import Transition
from policy.silences import Silences, named
from protocols.incidents import Incident
from protocols.messages import Message
from protocols.silences import Silence
from stream.views.reader import Views


def minding_silences(
    rule: Callable[[Incident | None], Transition],
    stored: Incident | None,
    report: object,
    silences: Silences,
    views: Views,
    now: datetime,
) -> Transition:
    """`rule` applies one input, whose payload is `report`, to a stored incident."""
    transition = rule(stored)
    incident = transition.incident
    if not (silences and stored and incident and incident.notice):
        return transition
    if incident.displayed.status == "open":
        if transition.notice or transition.action != "join" or not isinstance(report, Message):
            return transition
        held_until = max((each.ends_at for each in _covering(stored, silences, views, now)), default=now)
        until = max((each.ends_at for each in silences.covering(incident.source, report, now)), default=now)
        return rule(replace(stored, ask_again_at=None)) if until < held_until else transition
    if not (covering := _covering(incident, silences, views, now)):
        return transition
    if incident.told and incident.told.status == "open":
        return rule(_owed_nothing(stored)) if stored.notice and stored.displayed.status == "open" else transition
    reason = f"it ended inside the silence {named(covering[0])}, so it makes no ping and is counted in the digest"
    return transition._replace(incident=_owed_nothing(incident), notice=None, reason=reason)


def _covering(incident: Incident, silences: Silences, views: Views, now: datetime) -> list[Silence]:
    reports = (event.payload for event in views.events([incident.firing]))
    firing = next((incident.worded(each) for each in reports if isinstance(each, Message)), None)
    return silences.covering(incident.source, firing, now) if firing else []


def _owed_nothing(incident: Incident) -> Incident:
    return replace(incident, notice=None, notice_severity=None, notice_at=None, ask_again_at=None)
