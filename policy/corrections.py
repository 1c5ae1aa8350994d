"""What stands in for an edit on a platform that has none.

Every message there notifies, so most edits are simply not made. Only one kind leaves a last word that is false: an
incident that has resolved or reopened with no ping left to say so. That gets a correction, once a day at most.
So does the recovery of what escalated to such a platform, since its ping goes elsewhere.
"""

from datetime import datetime, timedelta
from typing import NamedTuple

from config.settings import Settings
from policy import pipeline
from policy.situation import Situation
from policy.subjects import members_of
from policy.wording.contents import Contents
from protocols.deliveries import Delivery
from protocols.events import fingerprint
from protocols.incidents import Incident
from protocols.messages import Severity
from stream.views.reader import Views

NOTE = "(a correction; if it changes again today you may not be told here: see `hushgate incidents`)"
_STEADY = timedelta(minutes=15)
"""Longer than a reopening takes to earn a ping of its own."""
_APART = timedelta(days=1)


class Correction(NamedTuple):
    says: str
    """Stands for how its states differ from those of the message. Empty if they do not."""
    due_at: datetime


def owed(views: Views, settings: Settings, contents: Contents, delivery: Delivery, now: datetime) -> Correction | None:
    escalated = contents.aggregate.reason == "escalation"

    def ends_here(incident: Incident) -> bool:
        """One with a newer message, or a ping on its way, has its last word there."""
        if not escalated:
            return incident.newest == delivery.aggregate and not incident.notice
        newer = (each for each in incident.shown_in if each > delivery.aggregate)
        return not any(views.sent(each, delivery.platforms[0]) for each in newer)

    incidents = [item.incident for item in contents.items if item.incident and ends_here(item.incident)]
    spoken_of = [each for each in incidents if each.status in ("open", "resolved")]
    said = {each.key: "open" if escalated else each.told and each.told.status for each in spoken_of}
    changed = [each for each in spoken_of if said[each.key] not in (None, each.status)]
    says = fingerprint([(each.key, each.status) for each in changed]) if changed else ""
    if not spoken_of or says == delivery.correction or contents.digest is not None:
        return None
    # A correction makes a sound and is not urgent, so it waits as an ordinary notice would.
    situation, keys = Situation(views, settings, now), {each.key for each in spoken_of}
    holds = (
        pipeline.hold_for(situation, member._replace(severity=Severity.NORMAL))
        for member in members_of(views, delivery.aggregate, settings).values()
        if member.incident and member.incident.key in keys
    )
    waits = (
        min((each.closed_at or each.opened_at) for each in changed or spoken_of) + _STEADY,
        delivery.corrected_at and delivery.corrected_at + _APART,
        *(hold.deadline for hold in holds if hold),
    )
    return Correction(says, max(filter(None, waits)))
