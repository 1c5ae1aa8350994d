"""One alert in Prometheus's model, whether Prometheus, Alertmanager or Grafana sent it.

Its labels are its identity, and its annotations are its words. The text opens with its summary, followed by the place
if the summary does not name it, since that one line is all that a lock screen shows.
"""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime

from protocols.formats.shaping import incident_name, link
from protocols.intake import BadInput, plausible
from protocols.label_limits import MAX_ANNOTATION, PLACES, SCOPES, kept_annotations, kept_labels
from protocols.messages import Evidence, Message, Severity, rate
from protocols.text import clip, one_line

_MAX_DETAILS = 3
_MAX_NOTES = 5
_NO_DETAIL = {"alertname", "severity", "job", "endpoint", "prometheus", "monitor", "uid"}
_NO_DETAIL |= {"grafana_folder", "ref_id", "datasource_uid"}
_PROSE = ("summary", "title", "description", "message")
_RUNBOOKS = ("runbook_url", "runbook")
_NO_NOTE = {*_PROSE, "severity", "grafana_state_reason", "datasource_uid", "ref_id"}
_PORT = re.compile(r":\d+\Z")


def alert_message(
    labels: Mapping[str, str],
    annotations: Mapping[str, str],
    starts_at: datetime | None,
    url: str | None,
    *,
    resolved: bool = False,
    fingerprint: str | None = None,
    ends_at: datetime | None = None,
    readings: Sequence[str] = (),
) -> Message:
    """The alert is its sender's `fingerprint`, or else its set of labels. Raises BadInput if it has no labels."""
    labels = {name: value for name, value in labels.items() if value}
    if not labels:
        raise BadInput("an alert needs at least one label")
    name, place_label, place = _name_and_place(labels)
    said = _said(annotations)
    text = _text(said, name, place_label, place, readings)
    # Grafana ends an alert whose data stopped, or whose rule was changed, just as it ends one that recovered.
    if ended_by := _ended_by(said.get("grafana_state_reason", "")) if resolved else None:
        text = f"{ended_by.capitalize()}, so this may not be over: {text}"
    severity, unknown_severity = _severity(labels, said)
    return Message(
        text=text,
        url=link(url),
        labels=kept_labels(labels),
        stored_annotations=kept_annotations(annotations, text),
        severity=severity,
        unknown_severity=unknown_severity,
        # Annotations carry live readings. The evidence comes from the labels alone, so a resend is never a change.
        evidence=Evidence(
            anomaly_id=incident_name(name, place, identity=fingerprint or labels),
            state="resolved" if resolved else "open",
            evidence=_details(labels, place_label),
            started_at=plausible(starts_at),
            ended_by=ended_by,
            ended_at=plausible(ends_at) if resolved else None,
        ),
    )


def alert_words(labels: Mapping[str, str], annotations: Mapping[str, str]) -> tuple[str, Severity]:
    """The text and severity of a firing alert, which are all that a resend takes from new annotations."""
    said = _said(annotations)
    return _text(said, *_name_and_place(labels)), _severity(labels, said)[0]


def _name_and_place(labels: Mapping[str, str]) -> tuple[str, str, str]:
    """Its name, the label that says where, and that label's value."""
    place_label = next(filter(labels.get, PLACES), "")
    return labels.get("alertname") or "Alert", place_label, labels.get(place_label, "")


def _said(annotations: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): words for name, value in annotations.items() if (words := value.strip())}


def _text(said: Mapping[str, str], name: str, place_label: str, place: str, readings: Sequence[str] = ()) -> str:
    return "\n".join([*_prose(said, name, place, where=place_label != "job"), *readings, *_notes(said)])


def _severity(labels: Mapping[str, str], said: Mapping[str, str]) -> tuple[Severity, str | None]:
    if word := labels.get("severity"):
        return rate(word)
    folded = {name.lower(): value for name, value in labels.items() if value}
    if word := folded.get("severity") or said.get("severity"):
        return rate(word)
    # These may describe what was measured, such as the level of the log lines counted, so they only ever raise.
    return rate("normal", folded.get("priority"), said.get("priority"), folded.get("urgency"))[0], None


def _prose(said: Mapping[str, str], name: str, place: str, *, where: bool) -> list[str]:
    lines = list(dict.fromkeys([clip(said[each], MAX_ANNOTATION) for each in _PROSE if each in said]))
    # Grafana fills an error's summary from a query that gave nothing.
    if not lines or "[no value]" in lines[0] or "<no value>" in lines[0]:
        return [one_line(f"{name} on {place}" if place else name, 256), *lines]
    first, newline, rest = lines[0].partition("\n")
    if where and (host := _PORT.sub("", place)).lower() not in first.lower():
        lines[0] = f"{first} ({one_line(host, 100)}){newline}{rest}"
    return lines


def _notes(said: Mapping[str, str]) -> list[str]:
    """The other annotations, each under its name. Grafana's `Error` is the cause, so it leads."""
    if _NO_NOTE.issuperset(said):
        return []
    runbook = next((name for name in _RUNBOOKS if link(said.get(name))), None)
    names = (name for name in said if name not in _NO_NOTE and name != runbook and name[:2] != "__")
    notes = [
        f"{one_line(name, 40).replace('_', ' ').capitalize()}: {link(said[name]) or clip(said[name], 500)}"
        for name in sorted(names, key=lambda name: name != "error")[:_MAX_NOTES]
    ]
    return [*notes, f"Runbook: {said[runbook]}"] if runbook else notes


def _ended_by(reason: str) -> str | None:
    if "MissingSeries" in reason or "NoData" in reason:
        return "its data stopped"
    if "Error" in reason:
        return "its query failed"
    changes = {"Paused": "paused", "RuleDeleted": "deleted", "Updated": "edited"}
    return next((f"its rule was {change}" for word, change in changes.items() if word in reason), None)


def _details(labels: Mapping[str, str], place_label: str) -> dict[str, str]:
    """A few labels, such as a mount point, that tell this alert from its siblings."""
    ordered = dict.fromkeys([*filter(labels.__contains__, SCOPES), *sorted(labels)])
    telling = [name for name in ordered if name not in _NO_DETAIL and name != place_label and name[:2] != "__"]
    return {clip(name, 40): clip(labels[name], 120) for name in telling[:_MAX_DETAILS]}
