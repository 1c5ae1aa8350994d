"""Applies the owner's rules and inhibit rules to open incidents.

An incident that they hold is owed no ping, so nothing is queued for it and the latch does not ask again. It is judged
anew at each of its inputs, and has a timer for whenever the answer could change. So what is still open when its hold
ends pings then, and what was announced before the hold still gets its resolution.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from config.calendar import DAY
from config.settings import Settings
from policy.incidents.inhibitors import Inhibitor, Inhibitors
from policy.incidents.pings import WAITS
from policy.rules import RuleOutcome, rules_of
from protocols.events import Draft
from protocols.incidents import Incident, IncidentDeadline, Key
from protocols.label_view import label_view
from protocols.messages import Message, Severity
from protocols.prometheus import NEVER
from protocols.record import GATEWAY
from protocols.rulings import Held, Role
from stream.reports.open_alerts import any_ruled, open_alerts
from stream.views.reader import Views

GRACE = timedelta(minutes=2)
"""Targets often recover a moment after their inhibitor."""


class Matched(NamedTuple):
    """What the config says of one report."""

    severity: Severity
    outcome: RuleOutcome
    roles: dict[Role, str]


def wait_for_inhibitor(severity: Severity) -> timedelta:
    return timedelta(seconds={Severity.CRITICAL: 10, Severity.LOW: 0}.get(severity, 30))


def match(settings: Settings, source: str, report: Message, now: datetime) -> Matched:
    rules = rules_of(settings)
    if (severity := settings.severity_of(source, report.severity)) is not report.severity:
        report = replace(report, severity=severity)
    outcome = rules.outcome(source, report, now)
    severity = outcome.severity or severity
    if outcome.action == "ping" and severity is Severity.LOW:
        severity = Severity.NORMAL
    # No broad inhibit rule may hide a fault of the gateway's own.
    if not settings.inhibit_rules or source == GATEWAY:
        return Matched(severity, outcome, {})
    return Matched(severity, outcome, rules.inhibit.roles_of(source, label_view(source, report)))


def reviews_after_reload(views: Views, settings: Settings, now: datetime) -> list[Draft[IncidentDeadline]]:
    """For the open incidents of which a new config says something else."""
    if not (settings.rules or settings.inhibit_rules or any_ruled(views)):
        return []
    reviews = []
    for incident, report in open_alerts(views):
        severity, outcome, roles = match(settings, incident.source, report, now)
        same = (severity, outcome.ruling, tuple(roles)) == (incident.severity, incident.ruling, incident.roles or ())
        sooner = outcome.until and outcome.until < (incident.check_at or NEVER)
        if not same or sooner or (incident.held and incident.held.cause == "for"):
            reviews.append(Draft(incident.source, incident.flow_id, IncidentDeadline(incident.anomaly_id)))
    return reviews


class Holds:
    """One for each batch of the latch's inputs."""

    def __init__(self, views: Views, settings: Settings, now: datetime) -> None:
        self._views, self._settings, self._now = views, settings, now
        self._any = bool(settings.rules or settings.inhibit_rules)
        self.inhibitors = Inhibitors(views)
        self._reports: dict[Key, Message] = {}
        self._matched: dict[Key, tuple[Message, Matched]] = {}

    def concern(self, incident: Incident | None) -> bool:
        return self._any or bool(incident and (incident.ruling or incident.held or incident.roles))

    def read_ahead(self, reported: dict[Key, Message], others: Iterable[Incident]) -> None:
        """A few queries for the whole batch. `others` have inputs that are not reports."""
        if wanted := {each.firing: each for each in others if each.status == "open" and self.concern(each)}:
            for event in self._views.events(wanted):
                self._reports[wanted[event.sequence].key] = wanted[event.sequence].worded(event.payload)
        if self._settings.inhibit_rules:
            reports = (self._reports | reported).items()
            self.inhibitors.read_ahead(role for key, report in reports for role in self.match(key, report).roles)

    def match(self, key: Key, report: Message) -> Matched:
        known = self._matched.get(key)
        if known is None or known[0] != report:
            known = self._matched[key] = report, match(self._settings, key[0], report, self._now)
        return known[1]

    def know_report(self, key: Key, report: Message) -> None:
        """An incident's newest, for a simulation that has yet to store it."""
        self._reports[key] = report

    def match_newest(self, incident: Incident, fresh: Message | None) -> Matched:
        """`fresh` is its newest firing report, if that is the input at hand."""
        if fresh or incident.key not in self._reports:
            self._reports[incident.key] = fresh or incident.worded(self._views.events([incident.firing])[0].payload)
        return self.match(incident.key, self._reports[incident.key])

    def applied(self, incident: Incident, matched: Matched, earlier: Held | None) -> Incident:
        """For an open incident. `earlier` is its hold until now."""
        now, (_, outcome, roles) = self._now, matched
        endless = incident.watch is None or incident.watch.ends_at >= NEVER
        vouched_until = incident.seen_at + DAY if endless and any(side != "target" for _, side in roles) else None
        # How long it has been down counts the runs of a crash loop together, or one could hide behind any wait.
        since = incident.opened_at - timedelta(seconds=incident.outage.seconds_down if incident.outage else 0)
        inhibitor = self.inhibitors.of(incident, roles) if roles and outcome.action != "ping" else None
        doubted_at = None
        if inhibitor and not inhibitor.heard and incident.severity in WAITS:
            doubted_at = since + WAITS[incident.severity][0]
            if doubted_at <= now:
                inhibitor = earlier = None
        held = self._held(incident, matched, inhibitor, earlier, since)
        # It is also reviewed daily, in case a change of config missed it.
        times = incident.check_at, outcome.until, vouched_until, doubted_at, held and (held.until or now + DAY)
        return replace(
            incident,
            ruling=outcome.ruling,
            held=held,
            inhibitor=inhibitor and inhibitor.key,
            roles=tuple(roles) if roles or incident.roles is not None else None,
            unvouched=vouched_until is not None and vouched_until <= now,
            check_at=min((at for at in times if at and at > now), default=None),
        )

    def _held(
        self, incident: Incident, matched: Matched, inhibitor: Inhibitor | None, earlier: Held | None, since: datetime
    ) -> Held | None:
        now, outcome = self._now, matched.outcome
        if outcome.action == "drop" or outcome.action == "digest":
            return Held(outcome.action, outcome.action_by or "")
        if inhibitor:
            return Held("inhibited", inhibitor.rule)
        waits = [Held("for", outcome.open_for_by or "", since + outcome.open_for)] if outcome.open_for else []
        if outcome.action != "ping":
            if earlier and earlier.cause in ("inhibited", "grace"):
                waits.append(Held("grace", earlier.by, min(earlier.until or NEVER, now + GRACE)))
            if rule := next((rule for (_, side), rule in matched.roles.items() if side != "inhibitor"), None):
                waits.append(Held("wait", rule, since + wait_for_inhibitor(incident.severity)))
        running = (each for each in waits if each.until and each.until > now)
        return max(running, key=lambda each: each.until or NEVER, default=None)


def explained(incident: Incident) -> str:
    """For its receipt."""
    said = [f"rule {name}" for name in incident.ruling.rules] if incident.ruling else []
    if held := incident.held:
        why = {
            "drop": "dropped by the rule {}",
            "digest": "left to the digest by the rule {}",
            "for": "it has not been open as long as the rule {} asks",
            "inhibited": "inhibited by {1}, under the rule {0}",
            "wait": "it waits a moment for an inhibitor, under the rule {}",
            "grace": "its inhibitor has ended, so it has two minutes to recover",
        }[held.cause]
        said = [each for each in said if each != f"rule {held.by}"]
        said.append(why.format(held.by, ": ".join(incident.inhibitor or ())))
    return "".join(f"; {each}" for each in said)
