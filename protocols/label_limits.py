"""How much of a sender's labels and annotations is stored. The excess is cut; the message is never refused."""

from collections.abc import Mapping
from itertools import islice

from protocols.text import clip

MAX_LABELS = 64
MAX_NAME = 128
MAX_VALUE = 1024
MAX_ANNOTATIONS = 16
MAX_ANNOTATION = 2000

# The labels that say where, the most exact first. In Kubernetes, `instance` is often only the exporter.
# Grafana's alerts about a rule with no data, or with an error, name it in `rulename`.
PLACES = ("pod", "instance", "host", "hostname", "node", "service", "job", "rulename")
SCOPES = ("namespace", "cluster", "environment", "env")
_TELLING = ("alertname", "severity", *PLACES, *SCOPES, "team", "topic", "repository", "monitor", "group", "type")


def kept_labels(labels: Mapping[str, str]) -> dict[str, str]:
    """An empty label is no label, as in Prometheus."""
    kept = {name: value for name, value in labels.items() if name and value}
    if not kept or (
        len(kept) <= MAX_LABELS and max(map(len, kept)) <= MAX_NAME and max(map(len, kept.values())) <= MAX_VALUE
    ):
        return kept
    names = list(kept)
    if len(names) > MAX_LABELS:
        # Those that rules most often name come first, and a sender's internal ones last.
        names.sort(key=lambda name: (name not in _TELLING, name.startswith("__")))
    return {clip(name, MAX_NAME): clip(labels[name], MAX_VALUE) for name in names[:MAX_LABELS]}


def kept_annotations(annotations: Mapping[str, str], text: str) -> dict[str, str | tuple[int, int]]:
    """For `Message.stored_annotations`: one that is whole lines of the message's text is stored as their range."""
    kept: dict[str, str | tuple[int, int]] = {}
    lines = f"\n{text}\n"
    for name, whole in islice(((name, value) for name, value in annotations.items() if value), MAX_ANNOTATIONS):
        value = clip(whole.strip(), MAX_ANNOTATION)
        if (start := lines.find(f"\n{value}\n")) < 0:
            kept[clip(name, MAX_NAME)] = value
        else:
            first = lines.count("\n", 0, start)
            kept[clip(name, MAX_NAME)] = first, first + value.count("\n") + 1
    return kept
