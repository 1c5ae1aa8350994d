"""Finds the criticals that were accepted, and cannot reach the owner while the store cannot be written."""

from protocols.events import KINDS, Event
from protocols.messages import Message
from stream.views.reader import Views

_UNDECIDED = "SELECT input FROM undecided ORDER BY input DESC LIMIT 1000"
_QUEUED = """SELECT input FROM deliveries CROSS JOIN members USING (aggregate)
             WHERE status = 'queued' AND critical LIMIT 1000"""
# Not what the owner or its sender asked to have held.
_GATHERING = """SELECT input FROM aggregates CROSS JOIN members ON aggregate = id
                WHERE open AND json_extract(state, '$.critical') AND json_extract(state, '$.reason')
                      IN ('burst', 'storm', 'catch-up', 'together', 'held-back') LIMIT 1000"""
# A reopening, or an outage past the cap, pings when its timer fires, and no timer can fire now.
_WAITING_TO_LAST = """SELECT json_extract(state, '$.firing') FROM incidents
                      WHERE status = 'open' AND json_extract(state, '$.severity') = 'critical'
                      AND coalesce(json_extract(state, '$.notice'), json_extract(state, '$.acknowledged'),
                                   json_extract(state, '$.snoozedUntil'), json_extract(state, '$.held')) IS NULL
                      AND EXISTS (SELECT 1 FROM json_each(state, '$.outage.spells')
                                  WHERE json_extract(value, '$.severity') = 'critical'
                                  AND json_extract(value, '$.heard') IS NULL) LIMIT 1000"""
_INPUTS = " UNION ".join(f"SELECT * FROM ({each})" for each in (_UNDECIDED, _QUEUED, _GATHERING, _WAITING_TO_LAST))
_MESSAGES = f"""SELECT body FROM events WHERE json_extract(body, '$.kind') = '{KINDS[Message]}'
                AND flow IN (SELECT flow FROM events WHERE sequence IN ({_INPUTS}))
                ORDER BY sequence DESC LIMIT 2000"""


def stuck_messages(views: Views) -> list[Event[Message]]:
    """Oldest first. Some are of a lower severity, which the caller passes over."""
    return views.select_events(_MESSAGES)
