"""How things stand, for `/status` and `/open`: what is open and what waits, in the words of any other message."""

from datetime import datetime

from config.settings import Settings
from policy.wording import items as wording
from policy.wording import summary
from policy.wording.contents import Item, read_items
from policy.wording.items import Style
from protocols.reports import Problem
from protocols.text import one_line, plural, span
from stream.reports import queries
from stream.views.reader import Views

_MAX_READ = 2000
_MAX_LINES = 30
_ROOM = 1800


def status(views: Views, style: Style, problems: list[Problem], mutes: dict[str, datetime]) -> str:
    counts, items, asks = queries.counts(views, style.now), _open_items(views), len(views.open_asks(_MAX_READ))
    waiting = sum(counts.queued.values())
    totals = (
        f"{plural(counts.open_incidents, 'alert')} open{summary.criticals_among(items, style)}." * bool(items),
        f"{plural(asks, 'question')} for you." * bool(asks),
    )
    lines = [f"Trouble: {problem.what}" for problem in problems]
    lines += [" ".join(filter(None, totals)) or ("Nothing is open." if problems or counts.held else "All is well.")]
    lines += _questions(views, 3) + summary.fit(summary.rows(items, style), style, 6, 600)
    lines += [f"{plural(counts.held, 'message')} held for later."] * bool(counts.held)
    lines += [f"{plural(waiting, 'message')} waiting to be sent."] * bool(waiting)
    lines.append(f"{plural(counts.pings_last_day, 'ping')} in the past day.")
    lines += [f"Muted for {span(end - style.now)}: {name or 'everything'}" for name, end in mutes.items()]
    return "\n".join(lines)


def open_list(views: Views, settings: Settings, now: datetime) -> str:
    """Each on a line of its own with its newest reading, unless there are too many."""
    style = Style(settings, now)
    items = summary.worst_first(_open_items(views), style)
    if len(items) <= _MAX_LINES:
        lines = [wording.line(item, style) for item in items]
    else:
        lines = summary.fit(summary.rows(items, style), style, _MAX_LINES, _ROOM)
    if (unread := views.count_open_incidents() - _MAX_READ) > 0:
        lines.append(f"… and {unread:,} more: see `hushgate incidents`")
    return "\n".join(_questions(views, _MAX_LINES) + lines) or "Nothing is open."


def _open_items(views: Views) -> list[Item]:
    return read_items(views, queries.open_in_order(views, _MAX_READ))


def _questions(views: Views, most: int) -> list[str]:
    return [f"❓ {one_line(f'{ask.source}: {ask.payload.text}', 120)}" for ask in views.open_asks(most)]
