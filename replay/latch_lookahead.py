"""Speeds up a simulation: runs the latch ahead of the store, so that uneventful reports are written in batches."""

from collections.abc import Iterable
from datetime import datetime

from config.settings import Settings
from policy.incidents.batch import receipt
from policy.incidents.holds import Holds
from policy.incidents.succession import may_have_successor
from policy.incidents.transitions import Transition, rule
from policy.receipts import Receipts
from protocols.events import Decision, Draft, Event, key_of
from protocols.incidents import Incident, Key
from protocols.messages import Message
from stream.views.reader import Views

_REMEMBERED = 20_000


class LatchLookahead:
    def __init__(self, views: Views, settings: Settings) -> None:
        self._views, self._settings = views, settings
        self._incidents: dict[Key, Incident] = {}
        self._receipts = Receipts()
        self._unstored: dict[int, Message] = {}
        self._stepped_aside = False

    def decide(self, event: Event[Message]) -> Transition | None:
        """At the event's own time. It must be stored with the sequence that it has here.

        None if it concerns other incidents too. The latch itself then decides it, and the rest of its batch.
        """
        if self._stepped_aside or may_have_successor(event):
            self._stepped_aside = True
            return None
        key = key_of(event)
        stored = self._incidents.get(key)
        if stored is None:
            stored = self._views.incident(key)
        holds = None
        if self._settings.rules or self._settings.inhibit_rules or (stored and (stored.ruling or stored.roles)):
            holds = Holds(self._views, self._settings, event.recorded_at)
            if holds.match(key, event.payload).roles or (stored and stored.roles is not None):
                self._stepped_aside = True
                return None
            if stored and (firing := self._unstored.get(stored.firing)):
                holds.know_report(key, firing)
        transition = rule(stored, event, self._settings, event.recorded_at, holds)
        if transition.incident:
            self._incidents[key], self._unstored[event.sequence] = transition.incident, event.payload
        receipt(event, transition, self._receipts)
        return transition

    def hand_over(self) -> list[Draft]:
        self._unstored, self._stepped_aside = {}, False
        drafts, self._receipts = self._receipts.drafts(), Receipts()
        if len(self._incidents) > _REMEMBERED:
            self._incidents.clear()
        return drafts

    def overtaken_by(self, drafts: Iterable[Draft]) -> None:
        """Takes what the latch decided of its other inputs."""
        for draft in drafts:
            if type(decision := draft.payload) is Decision:
                if decision.counted or decision.incidents:
                    self._incidents.clear()
                if decision.incident:
                    self._incidents.pop(decision.incident.key, None)


def next_effect(transition: Transition, at: datetime, *, edits: bool) -> datetime | None:
    """When the rest of the gateway must know of it."""
    incident = transition.incident
    if transition.notice or transition.report or (edits and transition.edits) or (incident and incident.watch):
        return at
    return incident.check_at if incident else None
