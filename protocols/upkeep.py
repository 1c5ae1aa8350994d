"""The store's own events."""

from protocols.record import Lane

KINDS: dict[type, str] = {}
LANES: dict[type, Lane] = {}
