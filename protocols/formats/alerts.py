"""One alert in Prometheus's model, whether Prometheus, Alertmanager or Grafana sent it."""

from collections.abc import Mapping
from datetime import datetime
from itertools import islice

from protocols.formats.shaping import incident_name, link
from protocols.intake import BadInput, plausible
from protocols.messages import Evidence, Message, Severity
from protocols.text import clip, one_line

_MAX_ANNOTATION = 2000
_MAX_DETAILS = 3
# The labels that say where, the most exact first. In Kubernetes, `instance` is often only the exporter.
# Grafana's alerts about a rule with no data, or with an error, name it in `rulename`.
_PLACES = ("pod", "instance", "host", "hostname", "node", "service", "job", "rulename")
_FIRST_DETAILS = ("namespace", "cluster", "environment", "env")
_NO_DETAIL = {"alertname", "severity", "job", "endpoint", "prometheus", "monitor", "uid"}
_NO_DETAIL |= {"grafana_folder", "ref_id", "datasource_uid"}


def alert_message(
    labels: Mapping[str, str],
    annotations: Mapping[str, str],
    starts_at: datetime | None,
    url: str | None,
    *,
    resolved: bool = False,
    fingerprint: str | None = None,
) -> Message:
    """The alert is its sender's `fingerprint`, or else its set of labels. Raises BadInput if it has no labels."""
    labels = {name: value for name, value in labels.items() if value}
    if not labels:
        raise BadInput("an alert needs at least one label")
    name = labels.get("alertname", "Alert")
    place_label = next((label for label in _PLACES if label in labels), "")
    place = labels.get(place_label)
    runbook = link(annotations.get("runbook_url"), annotations.get("runbook"))
    text = _summary(annotations) or one_line(f"{name} on {place}" if place else name, 256)
    severity = labels.get("severity") or annotations.get("severity", "")
    return Message(
        text=f"{text}\nRunbook: {runbook}" if runbook else text,
        url=link(url),
        labels=dict(islice(labels.items(), 64)),
        # kube-prometheus gives `none` to the alerts that are meant for no person, such as Watchdog.
        severity=Severity.LOW if severity == "none" else Severity.from_word(severity),
        # Annotations carry live readings. The evidence comes from the labels alone, so a resend is never a change.
        evidence=Evidence(
            anomaly_id=incident_name(name, place or "", identity=fingerprint or labels),
            state="resolved" if resolved else "open",
            evidence=_details(labels, place_label),
            started_at=plausible(starts_at),
        ),
    )


def _summary(annotations: Mapping[str, str]) -> str:
    said = (annotations.get(name, "").strip() for name in ("summary", "description", "message"))
    return "\n".join(clip(line, _MAX_ANNOTATION) for line in dict.fromkeys(said) if line)


def _details(labels: Mapping[str, str], place_label: str) -> dict[str, str]:
    """A few labels, such as a mount point, that tell this alert from its siblings."""
    ordered = dict.fromkeys([*filter(labels.__contains__, _FIRST_DETAILS), *sorted(labels)])
    telling = (name for name in ordered if name not in _NO_DETAIL and name != place_label and name[:2] != "__")
    return {clip(name, 40): clip(labels[name], 120) for name in islice(telling, _MAX_DETAILS)}
