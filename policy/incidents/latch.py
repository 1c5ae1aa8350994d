"""The latch's decider: from the inputs in its lane to their receipts, which carry each incident's new state."""

from datetime import datetime

from config.calendar import local_day
from config.settings import Settings
from policy.bad_input import isolate_bad_input
from policy.incidents import expired_alerts
from policy.incidents.batch import Batch
from policy.receipts import Receipts
from policy.wording.names import subject
from protocols.events import Draft, Event, IncidentInput, LatchInput
from protocols.incidents import IncidentDeadline
from protocols.messages import DueMessage, Message
from protocols.prometheus import AlertsDeadline, Resent
from stream.views.reader import Views


def decide(views: Views, inputs: list[Event[LatchInput]], settings: Settings, now: datetime) -> list[Draft]:
    """Decides the first of the inputs, and as many of those that follow as can go with it."""
    today = local_day(settings, now)
    return isolate_bad_input("latch", inputs, lambda run: _decide(views, run, settings, now), _unlatched, today)[0]


def _decide(views: Views, inputs: list[Event[LatchInput]], settings: Settings, now: datetime) -> list[Draft]:
    receipts, run = Receipts(), list[Event[IncidentInput | Resent]]()
    for event in inputs:
        if isinstance(payload := event.payload, AlertsDeadline):
            # This deadline is decided alone, so that the views show every resend that came before it.
            if not run:
                expired_alerts.review(views, event.carrying(payload), settings, now, receipts)
            break
        run.append(event.carrying(payload))
    if run:
        batch = Batch(views, run, settings, now)
        for each in run:
            batch.decide(each, receipts)
        batch.finish(receipts)
    return receipts.drafts()


def _unlatched(event: Event, reason: str) -> list[Draft]:
    """A report on which the latch failed goes on as a plain message, so that it is still heard."""
    payload = event.payload
    if not (isinstance(payload, Message) and payload.evidence):
        return []
    state = f"unknown, as {payload.evidence.ended_by}" if payload.evidence.ended_by else payload.evidence.state
    title = f"{subject(event.source, payload.anomaly_id or '', payload) or 'An alert'} is {state}"
    plain = DueMessage(payload.text, title=title, url=payload.url, severity=payload.severity, files=payload.files)
    return [Draft(event.source, event.flow_id, plain)]


def reviews_after_upgrade(views: Views, now: datetime) -> list[Draft]:
    """Format 1 could leave an outage unheard with no timer before the next day, and kept a Watchdog as open."""
    return [Draft(i.source, i.flow_id, IncidentDeadline(i.anomaly_id, now)) for i in views.open_in_format_1()]
