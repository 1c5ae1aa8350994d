"""Limits a trace to what a source's token may read: its own message, and no other source's words."""

from msgspec.structs import replace

from protocols.deliveries import PartConfirmed
from protocols.events import Decision, Event


def as_seen_by(source: str, event: Event) -> Event[object]:
    """A message that was sent may hold other sources' words, and so may anything that the model wrote."""
    payload: object = event.payload
    if event.source != source:
        payload = {}
    elif isinstance(payload, PartConfirmed):
        payload = replace(payload, text="", rendering=None)
    elif isinstance(payload, Decision):
        reason = "the model's decision" if payload.turn else payload.reason
        payload = replace(payload, reason=reason, words=None, aggregate=None, absorbed=None, moved=(), storms=None)
        payload = replace(payload, memories={}, cause=None)
    return event.carrying(payload)
