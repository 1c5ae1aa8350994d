"""Open incidents in the shape of Alertmanager's alerts. No I/O but reads."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from functools import lru_cache

from msgspec import field

from config.settings import Settings
from policy.silences import current_silences
from protocols.incidents import Incident
from protocols.label_view import fingerprint, label_view
from protocols.messages import Message
from protocols.record import Report
from protocols.times import FOR_GOOD
from stream.reports.open_alerts import open_alerts
from stream.views.reader import Views


class Receiver(Report, frozen=True):
    name: str


class AlertStatus(Report, frozen=True):
    state: str
    silenced_by: list[str]
    inhibited_by: list[str]
    muted_by: tuple[str, ...] = ()


class ListedAlert(Report, frozen=True):
    labels: dict[str, str]
    annotations: dict[str, str]
    starts_at: datetime
    ends_at: datetime
    updated_at: datetime
    url: str = field(name="generatorURL")
    fingerprint: str
    receivers: tuple[Receiver]
    status: AlertStatus


class AlertGroup(Report, frozen=True):
    labels: dict[str, str]
    receiver: Receiver
    alerts: list[ListedAlert]
    route_labels: dict[str, str] = {}


def listed_alerts(
    views: Views, settings: Settings, now: datetime, wanted: Callable[[str, Message, dict[str, str]], bool]
) -> list[ListedAlert]:
    """`wanted` is given a source, a report and its labels. In Alertmanager's order, by fingerprint."""
    silences, alerts = current_silences(views, now), list(open_alerts(views))
    labels = {incident.key: _labels(incident, report) for incident, report in alerts}
    listed = []
    for incident, report in alerts:
        if not wanted(incident.source, report, own := labels[incident.key]):
            continue
        silenced_by = [each.id for each in silences.covering(incident.source, report, now)]
        inhibitor = incident.inhibitor and labels.get(incident.inhibitor)
        inhibited_by = [_fingerprint(tuple(inhibitor.items()))] if inhibitor else []
        listed.append(
            ListedAlert(
                own,
                report.annotations or ({} if report.format else {"summary": report.title or report.text[:2000]}),
                incident.first_observed_at,
                min(incident.watch.ends_at, FOR_GOOD) if incident.watch else FOR_GOOD,
                incident.last_observed_at,
                report.url or "",
                _fingerprint(tuple(own.items())),
                (Receiver((settings.platforms_of(incident.source) or settings.deliver_to)[0]),),
                AlertStatus("suppressed" if silenced_by or inhibited_by else "active", silenced_by, inhibited_by),
            )
        )
    return sorted(listed, key=lambda alert: alert.fingerprint)


def grouped(alerts: list[ListedAlert]) -> list[AlertGroup]:
    groups = defaultdict(list)
    for alert in alerts:
        groups[alert.labels.get("alertname", ""), alert.receivers[0].name].append(alert)
    return [
        AlertGroup({"alertname": name} if name else {}, Receiver(receiver), members)
        for (name, receiver), members in sorted(groups.items())
    ]


def _labels(incident: Incident, report: Message) -> dict[str, str]:
    """An alert from Prometheus keeps just its own, and so its fingerprint. Others need some to be told apart by."""
    if report.format:
        return report.labels
    seen = label_view(incident.source, report)
    return {name: seen[name] for name in ("alertname", "source", "severity")} | report.labels


@lru_cache(maxsize=20_000)
def _fingerprint(labels: tuple[tuple[str, str], ...]) -> str:
    """Dashboards ask for the same alerts every few seconds, and FNV is slow in Python."""
    return fingerprint(dict(labels))
