"""Decides a run of the latch's inputs in order, against one reading of the views."""

from collections import Counter
from datetime import datetime

from msgspec.structs import replace

from config.settings import Settings
from policy.incidents.holds import Holds
from policy.incidents.silenced import minding_silences
from policy.incidents.succession import Succession
from policy.incidents.transitions import Transition, rule
from policy.receipts import Receipts
from policy.silences import current_silences
from protocols.events import Decision, Draft, Event, IncidentInput, key_of, new_flow_id
from protocols.incidents import Key
from protocols.messages import Message
from protocols.prometheus import Counted, Resent, expand
from protocols.record import GATEWAY
from protocols.text import plural
from stream.views.reader import Views

_AT_REST = "still open, so count and last-seen move"
_PRUNED = "the messages that it repeats have been pruned"
_SUCCEEDED = Transition(None, "observe", "another alert has taken its place, so the incident goes on")


class Batch:
    """A resend of an incident at rest is only counted. Any other is judged as the message that it stands for.

    No incident goes both ways in one batch, so a state that is written here never overwrites a count made here.
    """

    def __init__(
        self, views: Views, inputs: list[Event[IncidentInput | Resent]], settings: Settings, now: datetime
    ) -> None:
        self._views, self._settings, self._now = views, settings, now
        self._silences = current_silences(views, now)
        resent, events = set[str](), list[Event[IncidentInput]]()
        for event in inputs:
            if isinstance(payload := event.payload, Resent):
                resent.update(payload.alerts)
            else:
                events.append(event.carrying(payload))
        self._judged = views.not_at_rest(resent) if resent else set()
        self._originals = views.originals(self._judged) if self._judged else {}
        keys = {key_of(event) for event in (*events, *self._originals.values())}
        self._incidents = {key: found.incident for key, found in views.incidents(keys).items()}
        self._succession = Succession(views, (*inputs, *self._originals.values()), self._incidents)
        if also := resent and resent & {each.watch.flow_id for each in self._incidents.values() if each.watch}:
            self._originals |= views.originals(also - self._judged)
            self._judged |= also
        self._holds = Holds(views, settings, now)
        if any(map(self._holds.concern, (None, *self._incidents.values()))):
            events += self._originals.values()
            reported = {key_of(event): event.payload for event in events if isinstance(event.payload, Message)}
            self._holds.read_ahead(reported, (each for key, each in self._incidents.items() if key not in reported))

    def finish(self, receipts: Receipts) -> None:
        for review in self._holds.inhibitors.reviews():
            receipts.derive(review)

    def decide(self, event: Event[IncidentInput | Resent], receipts: Receipts) -> None:
        if isinstance(payload := event.payload, Resent):
            self._decide_resent(event.carrying(payload), receipts)
            return
        one = event.carrying(payload)
        key = self._succession.incident_for(key_of(one), one)
        receipt(one, self._rule(key, one) if key else _SUCCEEDED, receipts)

    def _decide_resent(self, event: Event[Resent], receipts: Receipts) -> None:
        resent = event.payload
        counted, transitions, moved = resent.alerts, [], {}
        if not self._judged.isdisjoint(counted):
            counted = {flow: resends for flow, resends in counted.items() if flow not in self._judged}
            messages = {flow: self._originals[flow].payload for flow in resent.alerts.keys() & self._originals.keys()}
            for flow, message, times in expand(resent, messages):
                key, transition = self._judge_again(replace(event, flow_id=flow).carrying(message), times)
                transitions.append((flow, transition))
                moved[key] = self._incidents[key]
        readings = {flow: texts[-1] for flow, texts in resent.readings.items() if flow in counted}
        reasons = Counter(transition.reason for _, transition in transitions) + Counter({_AT_REST: len(counted)})
        decision = Decision(
            [event.sequence],
            "latch",
            "aggregate",
            "; ".join(f"{plural(count, 'alert')}: {reason}" for reason, count in reasons.items()) or _PRUNED,
            "join",
            edits=tuple(sorted({id_ for _, transition in transitions for id_ in transition.edits})),
            incidents=tuple(moved.values()),
            quieted=tuple(quieter for _, transition in transitions for quieter in transition.quieted),
            counted=Counted(counted, event.recorded_at, readings) if counted else None,
        )
        receipts.record(event, decision)
        for flow, transition in transitions:
            _derive(event.source, flow, transition, receipts)

    def _judge_again(self, event: Event[Message], times: int) -> tuple[Key, Transition]:
        key = self._succession.incident_for(key_of(event), event) or key_of(event)
        original, text = self._originals[event.flow_id], event.payload.text
        transition, incident = self._rule(key, event), self._incidents[key]
        self._incidents[key] = replace(
            incident,
            firing=original.sequence,
            reading=None if text == original.payload.text else text,
            repeat_count=incident.repeat_count + times - 1,
        )
        return key, transition

    def _rule(self, key: Key, event: Event[IncidentInput]) -> Transition:
        stored, now = self._incidents.get(key), self._now
        transition = minding_silences(
            lambda before: rule(before, event, self._settings, now, self._holds),
            stored,
            event.payload,
            self._silences,
            self._views,
            now,
        )
        if transition.incident:
            self._holds.inhibitors.moved(stored, transition.incident)
            self._incidents[key] = transition.incident
        return transition


def receipt(event: Event[IncidentInput], transition: Transition, receipts: Receipts) -> None:
    incident, verb, reason, action, notice, edits, _, quieted = transition
    decision = Decision(
        [event.sequence], "latch", verb, reason, action, edits=edits, incident=incident, quieted=quieted
    )
    uneventful = incident and not (notice or edits or quieted) and (incident.anomaly_id, incident.aggregate_id, reason)
    receipts.record(event, decision, alike=uneventful or None)
    _derive(event.source, event.flow_id, transition, receipts)


def _derive(source: str, flow_id: str, transition: Transition, receipts: Receipts) -> None:
    if transition.notice:
        receipts.derive(Draft(source, flow_id, transition.notice))
    if transition.report:
        receipts.derive(Draft(GATEWAY, new_flow_id(), transition.report))
