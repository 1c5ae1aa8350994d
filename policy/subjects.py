"""What the pipeline judges: one shape for a plain message and for an incident's notice.

A notice holds no words or labels, so they are read from its incident's newest firing report. Evidence is left in the
store and text is clipped, so that judging a storm of large reports takes little memory.
"""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple
from zlib import crc32

from config.platforms import CONSOLE
from config.settings import Settings
from policy.severity import settled
from protocols.events import Event, Sendable
from protocols.incidents import Incident, Key, Notice
from protocols.messages import DueMessage, Kind, Message, Severity
from protocols.record import GATEWAY
from protocols.reminders import Reminder
from protocols.rulings import Ruling
from stream.views.excerpts import SLIM_TEXT, slim_events, slim_members
from stream.views.reader import Views

_NUMBERS = re.compile(r"[0-9a-f]{8,}|\d+")

Reports = Mapping[Key, tuple[Incident, Message]]
"""Incidents, each with its newest firing report."""


class Subject(NamedTuple):
    source: str
    severity: Severity
    at: datetime
    """When the gateway recorded it."""
    kind: Kind = "alert"
    title: str = ""
    text: str = ""
    labels: Mapping[str, str] = {}
    incident: Incident | None = None
    platforms: tuple[str, ...] = ()
    """Empty means `deliver_to`."""
    silent: bool = False
    """It asks to be told without sound."""
    due_since: datetime | None = None
    """Set only while it has yet to pass the burst gate, which it does once."""
    ruling: Ruling | None = None
    said: Message | None = None
    """What silences are matched against. None for a whole message, such as the digest."""
    reminder: Reminder | None = None
    arriving: Notice | None = None
    """Its notice, only while that is being decided."""
    company: str | None = None
    """Then also: what it shares with others of its request."""

    @property
    def recovered(self) -> bool:
        return self.incident is not None and self.incident.displayed.status != "open"

    @property
    def asked_again(self) -> bool:
        """The latch asks again, now and then, for a ping that has not arrived. Only one copy is sent."""
        asked_at = self.incident.notice_at if self.incident else None
        return asked_at is not None and self.at - asked_at >= timedelta(hours=1)

    @property
    def owed(self) -> bool:
        """False for a notice whose ping has been withdrawn."""
        return self.incident is None or self.incident.notice is not None

    @property
    def critical(self) -> bool:
        return self.severity is Severity.CRITICAL

    @property
    def urgent(self) -> bool:
        """It goes through quiet hours and mutes."""
        return self.critical or (self.ruling is not None and self.ruling.action == "ping")

    @property
    def pace(self) -> Severity:
        """The severity whose holds apply to it in a burst."""
        return Severity.CRITICAL if self.urgent else self.severity

    @property
    def route(self) -> str:
        return ",".join(self.platforms)

    @property
    def likeness(self) -> int:
        return likeness(self.labels, self.title, self.text)


def likeness(labels: Mapping[str, str], title: str | None, text: str) -> int:
    """Equal for messages with one alert name or, with none, the same words once numbers are masked."""
    name = labels.get("alertname") or _NUMBERS.sub("#", f"{title or ''}\n{text[:SLIM_TEXT]}")
    return crc32(name.encode(errors="replace"))


def subject_of(
    event: Event[Sendable], reports: Reports, settings: Settings, due_since: datetime | None = None
) -> Subject:
    payload, platforms = event.payload, settings.platforms_of(event.source)
    if not isinstance(payload, Notice):
        said, incident, severity, silent = payload, None, settled(settings, event.source, payload).severity, False
    else:
        incident, said = reports.get((event.source, payload.anomaly_id)) or (None, Message(payload.anomaly_id))
        # The message will show the incident as it is by then, which may be worse than when the notice was written.
        still_open = incident is not None and incident.displayed.status == "open"
        severity, silent = payload.severity, payload.silent and not still_open
        if incident and still_open and incident.severity.rank > severity.rank:
            severity = incident.severity
        if event.source == GATEWAY and (about := payload.anomaly_id.partition("-")[0]) in settings.platforms.hosted:
            # News that a phone hears nothing must not go first to that phone's own platform.
            platforms = tuple(sorted(platforms or settings.deliver_to, key=lambda name: name in (about, CONSOLE)))
    kind: Kind = "alert" if incident else said.kind
    if (ruling := (incident or said).ruling) and ruling.platforms:
        platforms = ruling.platforms
    reminder = payload.reminder if isinstance(payload, (Notice, DueMessage)) else None
    if reminder and reminder.platforms:
        platforms = reminder.platforms
    return Subject(
        event.source,
        severity,
        event.recorded_at,
        kind,
        said.title or "",
        said.text[:SLIM_TEXT],
        said.labels,
        incident,
        platforms,
        silent,
        due_since,
        ruling,
        said,
        reminder,
    )


def reports_for(views: Views, events: Iterable[Event]) -> Reports:
    """Two queries, however many of the events are notices."""
    if not (incidents := views.incidents_of(events)):
        return {}
    firing = {event.sequence: event.payload for event in slim_events(views, (each.firing for each in incidents))}
    return {incident.key: (incident, incident.worded(firing[incident.firing])) for incident in incidents}


def members_of(views: Views, aggregate: int, settings: Settings) -> dict[int, Subject]:
    """By sequence, oldest first."""
    events = slim_members(views, aggregate)
    reports = reports_for(views, events)
    return {event.sequence: subject_of(event, reports, settings) for event in events}
