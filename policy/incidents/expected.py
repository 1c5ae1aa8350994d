"""Alerts that must keep firing, such as Prometheus's Watchdog: they prove that the monitoring works.

Such an alert has the status "expected", so no list shows it as open. When it ends or stops coming, the gateway reports
a critical incident of its own, and resolves that when the alert fires again.
"""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta

from msgspec.structs import replace

from protocols.formats.shaping import incident_name
from protocols.incidents import Incident, Pulse
from protocols.messages import Evidence, Message, Severity
from protocols.text import one_line, span

WATCHDOGS = ("Watchdog", "DeadMansSwitch")
_PROMETHEUS_ALERT = re.compile(rf"({'|'.join(WATCHDOGS)})(/.*)?~[0-9a-f]{{10}}")
# Three repeats, and a little for the third to arrive.
_MISSED = 3.1
_GAPS_KEPT = 8
_SHORTEST_PATIENCE = timedelta(minutes=1)
# kube-prometheus's `repeat_interval`, the longest in common use.
_ASSUMED_GAP = timedelta(hours=12)
# The timer of one that has stopped. It keeps the incident from being pruned, so its return can resolve our critical.
_REMEMBERED = timedelta(days=365)


def is_expected(anomaly_id: str, severity: Severity, labels: Mapping[str, str]) -> bool:
    """Outside Prometheus's format it must be low too: a script's "Watchdog" may report a real fault."""
    if anomaly_id.startswith(WATCHDOGS) and _PROMETHEUS_ALERT.fullmatch(anomaly_id):
        return True
    return severity is Severity.LOW and labels.get("alertname", anomaly_id) in WATCHDOGS


def adopt(incident: Incident) -> Incident:
    return replace(incident, status="expected", pulse=incident.pulse or Pulse(), notice=None, outage=None)


def fired(stored: Incident, seen: Incident) -> tuple[Incident, Message | None]:
    pulse, gap = stored.pulse or Pulse(), round((seen.seen_at - stored.seen_at).total_seconds())
    gaps = (*pulse.gaps, gap)[-_GAPS_KEPT:] if gap > 0 else pulse.gaps
    seen = replace(adopt(seen), pulse=Pulse(gaps))
    back = _report(seen, f"Monitoring works again: {_name(seen)} is back.", stopped=False) if pulse.stopped else None
    return replace(seen, check_at=seen.seen_at + _patience(seen)), back


def stopped(incident: Incident, how: str, now: datetime) -> tuple[Incident, Message | None]:
    pulse = incident.pulse or Pulse()
    incident = replace(adopt(incident), pulse=replace(pulse, stopped=True), check_at=now + _REMEMBERED)
    text = f"Monitoring has stopped: {_name(incident)} should always fire, but {how}. Other alerts may not reach you."
    return incident, None if pulse.stopped else _report(incident, text, stopped=True)


def timer_fired(stored: Incident, listening_since: datetime | None, now: datetime) -> tuple[Incident, Message | None]:
    if stored.pulse and stored.pulse.stopped:
        return replace(stored, check_at=None), None
    due = max(stored.seen_at, listening_since or stored.seen_at) + _patience(stored)
    if due > now:
        return replace(adopt(stored), check_at=due), None
    return stopped(stored, f"has not come for {span(now - stored.seen_at)}", now)


def _patience(incident: Incident) -> timedelta:
    gaps = sorted(timedelta(seconds=gap) for gap in (incident.pulse or Pulse()).gaps)
    # Retries and pairs make short gaps, and downtime a long one, so the second longest is the usual one.
    known = gaps[:-1] if len(gaps) > 2 else [gap for gap in gaps if gap >= _SHORTEST_PATIENCE]
    usual = max(known, default=_ASSUMED_GAP)
    patience = max(_MISSED * usual, _SHORTEST_PATIENCE)
    return min(patience, incident.watch.ends_at - incident.last_observed_at) if incident.watch else patience


def _name(incident: Incident) -> str:
    return f"{one_line(incident.anomaly_id.partition('~')[0], 100)} from {one_line(incident.source, 100)}"


def _report(incident: Incident, text: str, *, stopped: bool) -> Message:
    name = incident_name(incident.source, "monitoring-stopped", identity=incident.key)
    return Message(text, severity=Severity.CRITICAL, evidence=Evidence(name, "open" if stopped else "resolved"))
