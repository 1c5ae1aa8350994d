"""A message as matchers see it: its sender's labels, and a few that hushgate adds."""

from protocols.matchers import Labels
from protocols.messages import DueMessage, Message
from protocols.record import GATEWAY

FORMAT = "__format__"
"""It is `prometheus` for an alert from Prometheus or Alertmanager, whatever its source is called."""
SENDERS_SOURCE = "exported_source"
"""Where rules find a sender's own `source` label. Prometheus renames a label that clashes in the same way."""
UNSENT_QUESTIONS = "unsent questions"
"""The topic of the notice that stands for a flood of questions."""


def announces_unsent(payload: object) -> bool:
    return type(payload) is DueMessage and payload.topic == UNSENT_QUESTIONS


def is_protected(source: str, message: Message) -> bool:
    """Only a rule or silence that names its source may quieten it, lest an agent wait or a fault be hidden."""
    return source == GATEWAY or message.kind == "ask" or announces_unsent(message)


def label_view(source: str, message: Message) -> dict[str, str]:
    """For silences and inhibit rules. The sender's labels win, but for the format."""
    return {
        "source": source,
        "severity": message.severity.value,
        "alertname": message.anomaly_id or "",
        "title": message.title or "",
        "text": message.text,
        **message.labels,
        FORMAT: message.format or "",
    }


def rule_view(source: str, message: Message) -> dict[str, str]:
    """For rules, where `source` is always ours, so that a sender cannot pass as another."""
    labels = label_view(source, message)
    if "source" in message.labels:
        labels[SENDERS_SOURCE], labels["source"] = labels["source"], source
    return labels


def fingerprint(labels: Labels) -> str:
    """Alertmanager's: 64-bit FNV-1a over the sorted names and values, each followed by the byte 0xFF."""
    mark = 0xCBF29CE484222325
    for byte in b"".join(part.encode() + b"\xff" for pair in sorted(labels.items()) for part in pair):
        mark = (mark ^ byte) * 0x100000001B3 & 0xFFFFFFFFFFFFFFFF
    return f"{mark:016x}"


def host_of(labels: Labels) -> str | None:
    """Without its port. Where an alert names a pod, `instance` is only the exporter that saw it."""
    names = ("host", "hostname", "node") if labels.get("pod") else ("host", "hostname", "node", "instance")
    address = next(filter(None, map(labels.get, names)), "")
    if "://" in address:  # A probe's target.
        address = address.partition("://")[2].partition("/")[0].partition("?")[0].rpartition("@")[2]
    if address.startswith("["):
        return address[1:].partition("]")[0] or None
    host, _, port = address.partition(":")
    return (host if port.isdecimal() else address) or None
