"""Decides every observation at once. It alone writes an incident's state."""

from datetime import datetime
from typing import Any

from actors.kit.receipts import Receipts
from actors.kit.worker import BATCH, Worker
from actors.latch.transitions import rule
from config.settings import Settings
from protocols.events import Decision, Draft, Event
from stream.views import Views


def decide(views: Views, inputs: list[Event[Any]], settings: Settings, now: datetime) -> list[Draft[Any]]:
    keys = [(event.source, event.payload.anomaly_id) for event in inputs]
    incidents = {key: found.incident for key, found in views.incidents(set(keys)).items()}
    receipts = Receipts()
    for key, event in zip(keys, inputs, strict=True):
        incident, verb, reason, action, notice, edits = rule(incidents.get(key), event, settings, now)
        if incident:
            incidents[key] = incident
        decision = Decision([event.sequence], "latch", verb, reason, action, edits=edits, incident=incident)
        uneventful = incident and not notice and not edits and (key, incident.aggregate_id, reason)
        receipts.record(event, decision, alike=uneventful or None)
        if notice:
            receipts.derive(Draft(event.source, event.flow_id, notice))
    return receipts.drafts()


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
