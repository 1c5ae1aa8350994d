"""What crosses the Redis bridge."""

from protocols.record import Lane

KINDS: dict[type, str] = {}
LANES: dict[type, Lane] = {}
