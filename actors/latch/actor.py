"""Decides every observation at once. It alone writes an incident's state."""

import sqlite3
from datetime import datetime
from itertools import takewhile
from typing import Any

from actors.kit.actor import log
from actors.kit.receipts import Receipts
from actors.kit.worker import BATCH, Worker
from actors.latch import silence
from actors.latch.batch import Batch
from config.calendar import local_day
from config.settings import Settings
from protocols.events import Decision, Draft, Event, new_flow_id
from protocols.messages import DueMessage, Message, Severity
from protocols.prometheus import AlertsDeadline
from protocols.record import GATEWAY
from stream.views import Views

FAILED = "the latch failed on this input"


def decide(views: Views, inputs: list[Event[Any]], settings: Settings, now: datetime) -> list[Draft[Any]]:
    """Decides the first of the inputs, and as many of those that follow as can go with it."""
    try:
        return _decide(views, inputs, settings, now)
    except (sqlite3.Error, MemoryError):
        raise  # No input's fault.
    except Exception as error:
        if len(inputs) > 1:
            return decide(views, inputs[: len(inputs) // 2], settings, now)
        log.exception("%s: %s", FAILED, inputs[0].sequence)
        return _pass_on(inputs[0], error, settings, now)


def _decide(views: Views, inputs: list[Event[Any]], settings: Settings, now: datetime) -> list[Draft[Any]]:
    receipts = Receipts()
    # This deadline is decided alone, so that the views show every resend that came before it.
    if run := list(takewhile(lambda event: type(event.payload) is not AlertsDeadline, inputs)):
        batch = Batch(views, run, settings, now)
        for event in run:
            batch.decide(event, receipts)
    elif inputs:
        silence.review(views, inputs[0], settings, now, receipts)
    return receipts.drafts()


def _pass_on(event: Event[Any], error: Exception, settings: Settings, now: datetime) -> list[Draft[Any]]:
    """One input that cannot be judged must hold up no other, and must still be heard."""
    cause, payload = type(error).__name__, event.payload
    text = f"The latch failed on an input from {event.source} ({cause}). `hushgate trace {event.flow_id}` shows it."
    fault = Message(text, id=f"latch-failed-{local_day(settings, now)}", severity=Severity.HIGH)
    receipt = Decision([event.sequence], "latch", "observe", f"{FAILED} ({cause}), so it changes no incident")
    drafts: list[Draft[Any]] = [Draft(event.source, event.flow_id, receipt), Draft(GATEWAY, new_flow_id(), fault)]
    if isinstance(payload, Message) and payload.evidence:
        title = f"{payload.anomaly_id} is {payload.evidence.state}"
        unlatched = DueMessage(payload.text, title=title, url=payload.url, severity=payload.severity)
        drafts.append(Draft(event.source, event.flow_id, unlatched))
    return drafts


class Latch(Worker):
    topic = "latch"

    def work(self) -> float | None:
        with self.views.snapshot():
            inputs = self.views.undecided("latch", BATCH)
            drafts = decide(self.views, inputs, self.settings, self.clock.now())
        if not drafts:
            return None
        self.append(drafts)
        return 0
