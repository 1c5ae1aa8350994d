"""What stands in for an edit on a platform that has none.

Every message there notifies, so most edits are simply not made. Only one kind leaves a last word that is false: an
incident that has resolved or reopened with no ping left to say so. That gets a correction, once a day at most.
"""

from datetime import datetime, timedelta
from typing import NamedTuple

from config.calendar import quiet_until
from config.settings import Settings
from policy.wording.contents import Contents
from protocols.deliveries import Delivery
from protocols.events import fingerprint
from protocols.inbound import Mutes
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
    # One with a newer message, or a ping on its way, has its last word there.
    incidents = [
        incident
        for incident in (item.incident for item in contents.items)
        if incident and incident.newest == delivery.aggregate and not incident.notice
    ]
    spoken_of = [each for each in incidents if each.status in ("open", "resolved")]
    changed = [each for each in spoken_of if each.told and each.told.status != each.status]
    says = fingerprint([(each.key, each.status) for each in changed]) if changed else ""
    if not spoken_of or says == delivery.correction or contents.digest is not None:
        return None
    mutes = last.payload.until if (last := views.latest(Mutes)) else {}
    waits = (
        min((each.closed_at or each.opened_at) for each in changed or spoken_of) + _STEADY,
        delivery.corrected_at and delivery.corrected_at + _APART,
        quiet_until(settings, now),
        *(mutes.get(source) for source in {"", *(each.source for each in spoken_of)}),
    )
    return Correction(says, max(filter(None, waits)))
