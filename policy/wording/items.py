"""How one message or one incident is put into words. Code writes the name, the state and the severity."""

from datetime import datetime

import msgspec

from config.settings import Settings
from policy.severity import settled
from policy.wording.contents import Item
from protocols.incidents import Incident
from protocols.messages import Message, Severity
from protocols.text import one_line, plural, span
from stream.views.excerpts import MAX_FACTS

_ICONS = {Severity.LOW: "🔵", Severity.NORMAL: "🟡", Severity.HIGH: "🟠", Severity.CRITICAL: "🔴"}
_KIND_ICONS = {"ask": "❓", "progress": "⏳"}
_ENDINGS = {"resolved": ("✅", "resolved"), "stale": ("⚪", "closed as stale"), "all-good": ("✅", "all good")}
_ENDINGS["expected"] = ("⚪", "meant to keep firing")
_FLAPPING = "It keeps flapping. Short outages go to the digest, and one that lasts still pings."


def local_time(at: datetime, settings: Settings) -> str:
    local = at.astimezone(settings.timezone.info)
    return f"{local:%a} {local.day} {local:%b %H:%M}"


def state_of(incident: Incident, closing: Message | None = None) -> tuple[str, str]:
    """An icon and a few words."""
    if incident.status == "resolved" and closing and closing.evidence and closing.evidence.ended_by:
        return "⚪", f"ended, as {closing.evidence.ended_by}"
    if incident.status == "resolved" and incident.closing is None:
        return "⚪", "closed by you"
    if incident.between_runs:
        acknowledged = ", acknowledged" * incident.acknowledged
        return _ICONS[incident.severity], f"keeps failing, {incident.severity}{acknowledged}, up for now"
    if incident.status != "open":
        return _ENDINGS[incident.status]
    # A ping that is owed means that the snooze is over.
    snoozed = incident.snoozed_until and not incident.notice
    hushed = ", acknowledged" if incident.acknowledged else ", snoozed" if snoozed else ""
    return _ICONS[incident.severity], f"open{' again' if incident.follows else ''}, {incident.severity}{hushed}"


def name_of(incident: Incident, *, with_source: bool = True) -> str:
    name = one_line(incident.anomaly_id, 512)
    return f"{one_line(incident.source, 256)}: {name}" if with_source else name


def incident_line(incident: Incident, closing: Message | None = None, *, with_source: bool = True) -> str:
    icon, state = state_of(incident, closing)
    return f"{icon} {name_of(incident, with_source=with_source)} — {state}"


def heading(item: Item, settings: Settings) -> str:
    if item.incident:
        return incident_line(item.incident, item.closing)
    title = f": {one_line(item.message.title, 1024)}" if item.message.title else ""
    return f"{_marks(item, settings)}{one_line(item.source, 256)}{title}{_count(item)}"


def body(item: Item, settings: Settings) -> str:
    message, incident = item.message, item.incident
    if incident is None:
        return _words(message)
    lines = [message.title, _words(message)]
    if item.closing and item.closing.text != message.text:
        # What fired stays in view, since a resolution often comes with no detail.
        lines = [message.title, item.closing.text, f"Was: {_words(message)}"]
    history = [f"Since {local_time(incident.first_observed_at, settings)}"]
    # Some senders go on saying "resolved", which moves the last observation but not the end.
    until = min(incident.last_observed_at, incident.closed_at or incident.last_observed_at)
    if incident.displayed.status == "resolved" and item.closing:
        history.append(f"lasted {span(until - incident.first_observed_at)}")
    if incident.repeat_count:
        history.append(f"{plural(incident.repeat_count + 1, 'report')} by {local_time(until, settings)}")
    return "\n".join(filter(None, [*lines, " · ".join(history), _FLAPPING * item.flapping]))


def entry(item: Item, settings: Settings, *, with_source: bool) -> str:
    """The item among others. The indent keeps its lines from passing for another entry."""
    message = item.message
    if item.incident:
        text = (
            f"{incident_line(item.incident, item.closing, with_source=with_source)}\n{_words(item.closing or message)}"
        )
        text += f"\n{_FLAPPING}" * item.flapping
    else:
        labels = (item.source if with_source else None, message.title)
        prefix = "".join(f"{one_line(label, 1024)}: " for label in labels if label)
        text = f"• {_marks(item, settings)}{prefix}{_words(message)}{_count(item)}"
    return text.replace("\n", "\n    ")


def severity_of(item: Item, settings: Settings) -> Severity:
    return item.severity if item.incident else settled(settings, item.source, item.message).severity


def _marks(item: Item, settings: Settings) -> str:
    severity = severity_of(item, settings)
    loud = f"{_ICONS[severity]} " if severity.rank > Severity.NORMAL.rank else ""
    kind = _KIND_ICONS.get(item.message.kind)
    return f"{loud}{kind} " if kind else loud


def _count(item: Item) -> str:
    return f" (\N{MULTIPLICATION SIGN}{item.times})" if item.times > 1 else ""


def _words(message: Message) -> str:
    choices = f"Choices: {' / '.join(message.choices)}" if message.choices else None
    return "\n".join(filter(None, [message.text.strip("\r\n"), facts(message), choices, message.url]))


def facts(message: Message) -> str:
    """A glance at the evidence. The trace has all of it."""
    evidence = message.evidence.evidence if message.evidence else None
    if not isinstance(evidence, dict):
        return "" if evidence is None else _fact(evidence)
    shown = [f"{one_line(name, 40)}: {_fact(value)}" for name, value in list(evidence.items())[:MAX_FACTS]]
    return " · ".join(shown + ["…"] * (len(evidence) > MAX_FACTS))


def _fact(value: object) -> str:
    return one_line(value if isinstance(value, str) else msgspec.json.encode(value).decode(), 120)
