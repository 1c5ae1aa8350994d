"""What Prometheus posts to an Alertmanager."""

from protocols.record import Lane

KINDS: dict[type, str] = {}
LANES: dict[type, Lane] = {}
