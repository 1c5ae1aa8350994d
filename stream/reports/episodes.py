"""The times that an incident was open.

Only the latest is in the views. Its `follows` names the report that opened the one before, whose receipt holds the
state as it was then, and so on back.
"""

from datetime import datetime
from typing import NamedTuple

from protocols.incidents import Incident
from protocols.messages import Severity
from stream.views.reader import Views


class Episode(NamedTuple):
    flow_id: str
    severity: Severity
    began_at: datetime
    ended_at: datetime | None
    """None while it lasts, and for one from a store of format 1."""
    is_open: bool


def episodes(views: Views, incident: Incident, limit: int) -> list[Episode]:
    """The newest first, as far back as history is kept."""
    found: list[Episode] = []
    run: Incident | None = incident
    ended_at = incident.closed_at
    while run and len(found) < limit:
        is_open = not found and run.status == "open"
        found.append(Episode(run.flow_id, run.severity, run.opened_at, ended_at, is_open))
        ended_at, run = run.last_closed_at, _before(views, run)
    return found if incident.status not in ("all-good", "expected") else []


def _before(views: Views, run: Incident) -> Incident | None:
    sql = "SELECT body FROM receipts CROSS JOIN events ON sequence = receipt WHERE input = ?"
    receipt = views.first_event(sql, run.follows)
    states = (receipt.payload.incident, *receipt.payload.incidents) if receipt else ()
    return next((each for each in states if each and each.key == run.key), None)
