"""An incident as the page shows it: in the phone's words, and with why it does or does not wait on the owner."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from policy.silences import Silences
from policy.wording import items as wording
from policy.wording import names
from policy.wording.contents import Item, read_items
from policy.wording.items import Style
from protocols.incidents import Incident, Key
from protocols.label_view import host_of
from protocols.matchers import Matcher, format_matchers
from protocols.messages import Message
from protocols.silences import HOST_LABEL
from stream.reports.open_list import Outline
from stream.views.reader import Views

_HOLDS = {"drop": "Dropped by a rule", "digest": "Left for the digest", "inhibited": "Held back by another alert"}


class Card(NamedTuple):
    incident: Incident
    heading: str
    standing: str
    message: Message
    """Its newest report, with all of its evidence."""
    text: str
    """What the heading and the standing leave unsaid."""
    hushed: str
    """Why it does not wait on the owner, if it is open and does not."""
    labels: list[Matcher]
    """Those that tell it from its neighbours come first."""
    holds_back: int

    @property
    def is_open(self) -> bool:
        return self.incident.ongoing

    @property
    def seen(self) -> int:
        """How far into the stream this card has read. Its buttons carry that."""
        return max(self.incident.firing, self.incident.worsened_in)

    @property
    def matchers(self) -> str:
        return only_this(self.incident.source, self.message)


def hushed(outline: Outline, silences: Silences, style: Style) -> str:
    """Empty if it waits on the owner. A snooze is over at its time, though its ping may still be held."""
    if outline.acknowledged:
        return "Acknowledged"
    if outline.snoozed_until and outline.snoozed_until > style.now:
        return f"Snoozed until {style.time(outline.snoozed_until)}"
    if outline.held and outline.held.lasting:
        return _HOLDS[outline.held.cause]
    return "Silenced" if silences.covering(outline.key[0], outline.message, style.now) else ""


def cards_of(views: Views, keys: Iterable[Key], silences: Silences, style: Style) -> dict[Key, Card]:
    """In the order of the keys."""
    known = views.incidents(keys := list(keys))
    items = read_items(views, [known[key].incident for key in keys if key in known])
    reports = {e.sequence: e.payload for e in views.events(row.incident.firing for row in known.values())}
    telling = names.differing([item.message.labels for item in items])
    return {card.incident.key: card for card in _cards(items, reports, telling, silences, style)}


def _cards(
    items: list[Item], reports: dict[int, Message], telling: list[str], silences: Silences, style: Style
) -> Iterator[Card]:
    for item in items:
        incident = item.incident
        assert incident
        # The page says the severity in a word, in place of the phone's coloured dot.
        heading, standing = wording.heading(item, style).partition(" ")[2], wording.standing(item, style)
        message = incident.worded(reports.get(incident.firing, item.message))
        labels = [Matcher(name, "=", value) for name, value in message.labels.items()]
        labels.sort(key=lambda each: (each.name not in telling, each.name in ("alertname", "severity"), each.name))
        if wording.ending(item):
            text = wording.body(item, style).partition("\n")[2]
            yield Card(incident, heading, standing, Message(""), text, "", labels, 0)
            continue
        first, _, rest = message.text.strip("\r\n").partition("\n")
        text = rest if first.strip() == names.summary(item.source, message) else message.text
        state = incident.key, incident.severity, incident.acknowledged, incident.snoozed_until, incident.held
        why = hushed(Outline(*state, message), silences, style)
        yield Card(incident, heading, standing, message, text, why, labels, item.inhibits)


def only_this(source: str, message: Message) -> str:
    """Matchers for a silence that covers this alert on its host, or this message's sender."""
    named = {"source": message.labels.get("source", source)}
    named["alertname"] = message.labels.get("alertname") or message.anomaly_id or ""
    named[HOST_LABEL] = host_of(message.labels) or ""
    return format_matchers(tuple(Matcher(name, "=", value) for name, value in named.items() if value))
