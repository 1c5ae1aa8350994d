"""The latch's decider: from the inputs in its lane to their receipts, which carry each incident's new state."""

from datetime import datetime
from itertools import takewhile
from typing import Any

from config.calendar import local_day
from config.settings import Settings
from policy.bad_input import isolate_bad_input
from policy.incidents import expired_alerts
from policy.incidents.batch import Batch
from policy.receipts import Receipts
from policy.wording.names import subject
from protocols.events import Draft, Event
from protocols.incidents import Incident, IncidentDeadline
from protocols.messages import DueMessage, Message
from protocols.prometheus import AlertsDeadline
from stream.views.reader import Views


def decide(views: Views, inputs: list[Event[Any]], settings: Settings, now: datetime) -> list[Draft[Any]]:
    """Decides the first of the inputs, and as many of those that follow as can go with it."""
    today = local_day(settings, now)
    return isolate_bad_input("latch", inputs, lambda run: _decide(views, run, settings, now), _unlatched, today)[0]


def _decide(views: Views, inputs: list[Event[Any]], settings: Settings, now: datetime) -> list[Draft[Any]]:
    receipts = Receipts()
    # This deadline is decided alone, so that the views show every resend that came before it.
    if run := list(takewhile(lambda event: type(event.payload) is not AlertsDeadline, inputs)):
        batch = Batch(views, run, settings, now)
        for event in run:
            batch.decide(event, receipts)
        batch.finish(receipts)
    elif inputs:
        expired_alerts.review(views, inputs[0], settings, now, receipts)
    return receipts.drafts()


def _unlatched(event: Event[Any], reason: str) -> list[Draft[Any]]:
    """An observation that changes no incident goes on as a plain message."""
    payload = event.payload
    if not (isinstance(payload, Message) and payload.evidence):
        return []
    state = f"unknown, as {payload.evidence.ended_by}" if payload.evidence.ended_by else payload.evidence.state
    title = f"{subject(event.source, payload.anomaly_id or '', payload) or 'An alert'} is {state}"
    plain = DueMessage(payload.text, title=title, url=payload.url, severity=payload.severity, files=payload.files)
    return [Draft(event.source, event.flow_id, plain)]


def reviews_after_upgrade(views: Views, now: datetime) -> list[Draft[Any]]:
    """Format 1 could leave an outage unheard with no timer before the next day, and kept a Watchdog as open."""
    sql = "SELECT state FROM incidents WHERE status = 'open' AND json_extract(state, '$.outage') IS NULL"
    return [Draft(i.source, i.flow_id, IncidentDeadline(i.anomaly_id, now)) for i in views.states(Incident, sql)]
