"""Why an incident is owed no ping, read from its state alone.

The latch writes this into its receipts. Every receipt holds the state too, so it can be asked of old ones.
"""

from datetime import datetime, timedelta
from typing import NamedTuple

from protocols.incidents import Incident
from protocols.text import one_line

_LIMIT = "the daily limit on pings for one incident"
_HOLDS = {
    "inhibited": "the incident {inhibitor}, under the rule “{rule}”",
    "for": "the wait that the rule “{rule}” asks for",
    "wait": "a short wait for a larger cause, under the rule “{rule}”",
    "grace": "a short wait for it to recover with its cause, under the rule “{rule}”",
}


class Cause(NamedTuple):
    words: str
    until: datetime | None = None
    may_last: bool = False
    passing: bool = False
    """It pings when this ends, if it is still as it is."""


def unheard(incident: Incident) -> bool:
    """No ping has told of this run as it stands. A new reading or a milder severity is no difference."""
    told = incident.told
    if told is None or (told.aggregate_id, told.status) != (incident.aggregate_id, incident.status):
        return True
    return incident.status == "open" and told.severity.rank < incident.severity.rank


def why_quiet(incident: Incident, now: datetime) -> Cause | None:
    """`now` is in the owner's time zone. None if it has a ping on its way, or nothing to say."""
    if incident.notice:
        return None
    if incident.ongoing and incident.acknowledged:
        return Cause("your Ack")
    if incident.ongoing and incident.snoozed_until and incident.snoozed_until > now:
        return Cause("your snooze", incident.snoozed_until, passing=True)
    if incident.status == "open" and (held := incident.held):
        inhibitor = one_line((incident.inhibitor or ("", ""))[1].rsplit("~", 1)[0], 80)
        words = _HOLDS.get(held.cause, "the rule “{rule}”").format(rule=held.by, inhibitor=inhibitor)
        return Cause(words, held.until, passing=held.cause not in ("drop", "digest"))
    if incident.flickering:
        return Cause("the wait for its recovery to last", incident.check_at, passing=True)
    if incident.status != "open":
        # Format 1 had no silent recovery past the limit.
        return Cause(_LIMIT) if incident.closing and incident.told and incident.told.status == "open" else None
    if incident.folded and incident.folded.ping_at > now:
        return Cause("an earlier ping about its host", incident.folded.ping_at, passing=True)
    spent = incident.slots_spent if incident.day and incident.day >= now.date() else ()
    if not unheard(incident):
        return Cause(_LIMIT) if "change" in spent else None
    if incident.outage and incident.outage.runs > 1 and incident.outage.heard and not incident.reopening:
        return Cause("an earlier ping about the same outage")
    if incident.reopening and not {"open", "change", "resolution"} <= set(spent):
        return Cause("the wait for its reopening to last", incident.check_at, may_last=True, passing=True)
    # Midnight renews the limit, so a later timer is for something else.
    until = incident.check_at if incident.check_at and incident.check_at - now <= timedelta(days=1) else None
    return Cause(_LIMIT, until, may_last=True, passing=True) if spent else None
