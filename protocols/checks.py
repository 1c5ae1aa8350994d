"""Dead-man checks."""

from protocols.record import Lane

KINDS: dict[type, str] = {}
LANES: dict[type, Lane] = {}
