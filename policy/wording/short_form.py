"""What the owner gets in place of a message that cannot be built or sent: its reason, and what it was about.

It shares as little as it can with the usual wording, since that may be what failed.
"""

from policy.wording.contents import Contents, Item
from policy.wording.names import alert_name
from protocols.deliveries import Page
from protocols.messages import Severity
from protocols.text import one_line, plural, utf16_length

_ROOM = 500
"""For the list. With the rest, that is one part on every platform."""


def short_page(contents: Contents, why: str, *, quoting: bool = True) -> Page:
    """Without `quoting` it has only sources' names, for a platform that objects to something in the senders' words."""
    aggregate = contents.aggregate
    items = sorted(contents.items, key=lambda item: -item.severity.rank)
    lines = list(dict.fromkeys(_line(item, quoting) for item in items))
    shown: list[str] = []
    room = _ROOM
    for line in lines:
        if (room := room - utf16_length(line) - 1) < 0 and shown:
            break
        shown.append(line)
    criticals = sum(item.severity is Severity.CRITICAL for item in items)
    count = f"{plural(len(items), 'message')} in all" + f", {criticals:,} critical" * bool(criticals)
    what = "The digest" if aggregate.reason == "digest" else f"A message from {one_line(aggregate.source, 60)}"
    ending = (
        count if len(shown) < len(items) else None,
        aggregate.outcome and one_line(aggregate.outcome, 60),
        f"Why: {one_line(why, 80)}" if quoting else None,
        "All of it: `hushgate open`",
    )
    rest = "\n".join(f"{_line(item, quoting)} (hushgate trace {item.flow_id})" for item in items)
    heading = f"⚠️ {'Messages' if len(items) > 1 and aggregate.reason != 'digest' else what} could not be sent in full"
    return Page(heading, "\n".join(filter(None, (*shown, *ending))), rest if len(shown) < len(lines) else None)


def _line(item: Item, quoting: bool) -> str:
    incident, message = item.incident, item.message
    state: str = incident.status if incident and incident.displayed.status != "open" else item.severity
    state = "ended" if state == "resolved" else state  # Whether it recovered is not read here.
    words = (incident and alert_name(*incident.key, {}), message.title, message.text) if quoting else ()
    return one_line(": ".join(one_line(each, 120) for each in (f"• {item.source} ({state})", *words) if each), 200)
