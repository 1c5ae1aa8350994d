"""How one message or one incident is put into words.

The first line is read on a lock screen, so it is the sender's own summary. Code adds the name, the severity and the
state, which no sender and no model can write.
"""

from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec

from config.settings import Settings
from policy.severity import settled
from policy.wording import names
from policy.wording.contents import Item
from protocols.incidents import Incident
from protocols.messages import DueMessage, Message, Severity
from protocols.record import GATEWAY
from protocols.text import one_line, plural, span
from stream.views.excerpts import MAX_FACTS

ICONS = {Severity.LOW: "🔵", Severity.NORMAL: "🟡", Severity.HIGH: "🟠", Severity.CRITICAL: "🔴"}
_KIND_ICONS = {"ask": "❓", "progress": "⏳"}
_ENDINGS = {
    "stale": ("⚪", "Closed after a week with no news"),
    "all-good": ("✅", "All good"),
    "expected": ("⚪", "Meant to keep firing"),
}
LONG_LOG = 30
_LATE = timedelta(minutes=10)
_FLAPPING = "It keeps flapping. Short outages go to the digest, and one that lasts still pings."


class Style(NamedTuple):
    settings: Settings
    now: datetime
    """When the message was written. An edit keeps it, so that times do not change their form."""
    with_source: bool = True

    def time(self, at: datetime) -> str:
        local, today = (each.astimezone(self.settings.timezone.info) for each in (at, self.now))
        return f"{local:%H:%M}" if local.date() == today.date() else local_time(at, self.settings)


def local_time(at: datetime, settings: Settings) -> str:
    local = at.astimezone(settings.timezone.info)
    return f"{local:%a} {local.day} {local:%b %H:%M}"


def ending(item: Item) -> tuple[str, str] | None:
    """An icon and a few words for an incident that is over. Only a recovery is green."""
    incident, closing = item.incident, item.closing
    if item.superseded:
        return "⚪", "Earlier news"
    if incident is None or incident.displayed.status == "open":
        return None
    if incident.status != "resolved":
        return _ENDINGS[incident.status]
    if item.twin:
        lower = item.twin.severity.rank < incident.severity.rank
        return ICONS[item.twin.severity], f"{'Back to' if lower else 'Still'} {_level(item.twin) or 'normal severity'}"
    if closing and closing.evidence and closing.evidence.ended_by:
        return "⚪", f"{closing.evidence.ended_by.capitalize()}, so this may not be over"
    return ("✅", "Recovered") if incident.closing else ("⚪", "Closed by you")


def heading(item: Item, style: Style, *, quoting: bool = True) -> str:
    """Without `quoting`, a plain message's text is shown elsewhere and does not stand in for its title."""
    if item.incident is None:
        title = names.telling_title(item.source, item.message) or _promoted(item, style) * quoting
        title = f"{names.signs(item.source, item.message)}{title}".strip()
        return f"{marks(item, style)}{one_line(item.source, 256)}{f': {title}' * bool(title)}{_count(item)}"
    incident, apart = item.incident, f" ({item.apart})" * bool(item.apart)
    if (over := ending(item)) is None:
        waited = f"Still down after {span(style.now - incident.first_observed_at)}, not acknowledged: "
        eased = f"Back to {_level(item) or 'normal severity'}: " * _eased(item)
        if all(pair.partition(": ")[2] in _summary(item).split() for pair in item.apart.split(", ")):
            apart = ""  # Its summary says so already.
        return f"{ICONS[incident.severity]} {waited if item.reminder else eased}{_summary(item)}{apart}"
    icon, words = over
    if item.twin:
        return f"{icon} {words}: {_summary(item.twin)}{apart}"
    if words == "Recovered":
        words += f" after {span(_last_seen(item) - incident.first_observed_at)}"
    return f"{icon} {words}: {subject(item)}{apart}"


def subject(item: Item) -> str:
    assert item.incident
    named = names.subject(item.source, item.incident.anomaly_id, item.message)
    return named or names.summary(item.source, item.closing or item.message)


def name_of(item: Item) -> str:
    return names.alert_name(item.source, item.incident.anomaly_id, item.message.labels) if item.incident else ""


def standing(item: Item, style: Style) -> str:
    """Such as "HostDown · critical · since 03:12". It goes under the heading, or after it in a list."""
    assert item.incident
    incident, name = item.incident, name_of(item)
    source = f"from {one_line(item.source, 60)}" * (style.with_source and item.source != GATEWAY)
    if ending(item) and not item.twin:
        return _joined(_when_it_ended(item, incident, style), source)
    item = item.twin or item
    incident = item.incident or incident
    # A ping that is owed means that the snooze is over.
    snoozed = incident.snoozed_until and not incident.notice
    again = bool(incident.follows and not incident.between_runs)
    return _joined(
        "" if f"{_summary(item)} ".startswith(f"{name} ") else name,
        _level(item),
        "keeps failing, up for now" * incident.between_runs,
        "acknowledged" if incident.acknowledged else "snoozed" if snoozed else "",
        f"{'again ' * again}since {style.time(incident.first_observed_at)}",
        f"holds back {plural(item.inhibits, 'other alert')}" * bool(item.inhibits),
        source,
    )


def _when_it_ended(item: Item, incident: Incident, style: Style) -> str:
    if item.superseded:
        return "it came back later: see the newer message"
    end = style.time(incident.closed_at or incident.last_observed_at)
    return f"{'ended' if incident.status in ('resolved', 'stale') else 'reported'} at {end}"


def line(item: Item, style: Style) -> str:
    """The item in one line."""
    if item.incident:
        return f"{heading(item, style)} · {standing(item, style)}"
    words = one_line(item.message.text, 120)
    return f"• {marks(item, style)}{_prefix(item, style)}{words}{_count(item)}{_age(item, style)}"


def entry(item: Item, style: Style) -> str:
    """The item in full among others. The indent keeps its lines from passing for another entry."""
    if item.incident:
        text = "\n".join(filter(None, (line(item, style), _details(item), _FLAPPING * item.flapping)))
    else:
        text = f"• {marks(item, style)}{_prefix(item, style)}{_words(item.message)}{_count(item)}{_age(item, style)}"
    return text.replace("\n", "\n    ")


def body(item: Item, style: Style) -> str:
    if (incident := item.incident) is None:
        return _words(item.message, without=_promoted(item, style))
    reports = plural(incident.repeat_count + 1, "report") * bool(incident.repeat_count and not item.superseded)
    return "\n".join(filter(None, (_joined(standing(item, style), reports), _details(item), _FLAPPING * item.flapping)))


def severity_of(item: Item, style: Style) -> Severity:
    if item.incident:
        return (item.twin or item).severity
    return settled(style.settings, item.source, item.message).severity


def marks(item: Item, style: Style) -> str:
    severity = severity_of(item, style)
    loud = f"{ICONS[severity]} " if severity.rank > Severity.NORMAL.rank else ""
    if isinstance(item.message, DueMessage) and item.message.reminder and not item.acknowledged:
        loud += f"Not acknowledged after {span(timedelta(seconds=item.message.reminder.waited_s))}: "
    kind = _KIND_ICONS.get(item.message.kind)
    return f"{loud}{kind} " if kind else loud


def facts(message: Message) -> str:
    """A glance at the evidence. The trace has all of it."""
    evidence = message.evidence.evidence if message.evidence else None
    if not isinstance(evidence, dict):
        return "" if evidence is None else _fact(evidence)
    shown = [
        f"{one_line(name, 40)}: {names.label_value(message.labels[name]) if name in message.labels else _fact(value)}"
        for name, value in list(evidence.items())[:MAX_FACTS]
    ]
    return " · ".join(shown + ["…"] * (len(evidence) > MAX_FACTS))


def _details(item: Item) -> str:
    """What its sender said besides the heading."""
    if item.superseded:
        return ""  # The words that we have are those of the later outage.
    if not ending(item) or item.twin:
        shown = item.twin or item
        return _words(shown.message, without=_summary(shown))
    message, closing = item.message, item.closing
    if closing is None and item.incident and item.incident.status == "all-good":
        return _words(message, without=subject(item))
    # What fired stays in view, since a resolution often comes with no detail.
    title, text = names.telling_title(item.source, message), closing.text if closing else message.text
    if closing and closing.evidence and closing.evidence.ended_by:
        text = text.partition("may not be over: ")[2] or text
    news = "" if text in (message.text, subject(item)) else text
    return "\n".join(filter(None, (news, f"Was: {f'{title}: ' * bool(title)}{_words(message)}")))


def _summary(item: Item) -> str:
    return names.summary(item.source, item.message)


def _promoted(item: Item, style: Style) -> str:
    """The first line, if it fits a heading: in place of a title that says nothing, or for what needs the owner."""
    if not (item.message.title or item.message.kind == "ask" or severity_of(item, style).rank > Severity.NORMAL.rank):
        return ""
    first, _, rest = item.message.text.strip("\r\n").partition("\n")
    if names.telling_title(item.source, item.message) or rest.count("\n") + 2 > LONG_LOG:
        return ""
    return first.strip() if first.strip() == _summary(item) else ""


def _level(item: Item) -> str:
    """Beside bad news, "normal" would read as good news."""
    if item.severity is not Severity.NORMAL:
        return item.severity.value
    return "warning" * item.message.labels.get("severity", "").lower().startswith("warn")


def _eased(item: Item) -> bool:
    told = item.incident and item.incident.told
    same_run = told and item.incident and told.aggregate_id == item.incident.aggregate_id
    return bool(told and same_run and told.severity.rank > item.severity.rank and _level(item))


def _last_seen(item: Item) -> datetime:
    """Some senders go on saying "resolved", which moves the last observation but not the end."""
    assert item.incident
    return min(item.incident.last_observed_at, item.incident.closed_at or item.incident.last_observed_at)


def _prefix(item: Item, style: Style) -> str:
    labels = (item.source if style.with_source else None, names.telling_title(item.source, item.message))
    return "".join(f"{one_line(label, 1024)}: " for label in labels if label) + names.signs(item.source, item.message)


def _joined(*segments: str) -> str:
    return " · ".join(filter(None, segments))


def _count(item: Item) -> str:
    return f" (\N{MULTIPLICATION SIGN}{item.times})" * (item.times > 1) + " · acknowledged" * bool(item.acknowledged)


def _age(item: Item, style: Style) -> str:
    """A critical that comes late must not read as if it had just happened."""
    late = style.now - item.at > _LATE and severity_of(item, style) is Severity.CRITICAL
    return f" · sent at {style.time(item.at)}" * late


def _words(message: Message, *, without: str = "") -> str:
    """`without` is a first line that the heading has already shown."""
    text = message.text.strip("\r\n")
    first, _, rest = text.partition("\n")
    choices = f"Choices: {' / '.join(message.choices)}" if message.choices else None
    return "\n".join(filter(None, [rest if first.strip() == without else text, facts(message), choices, message.url]))


def _fact(value: object) -> str:
    return one_line(value if isinstance(value, str) else msgspec.json.encode(value).decode(), 120)
