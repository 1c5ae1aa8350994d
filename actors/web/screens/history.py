"""Each message that came in, what became of it, and its trace."""

import sqlite3
from contextlib import closing
from functools import partial
from typing import Any

import msgspec

from actors.ingress.gate import NotFound
from actors.web.cards import only_this
from actors.web.screens.visit import NEWEST, PAGE, Visit
from policy.wording.names import told_apart
from protocols import story
from protocols.bridge import Observed
from protocols.intake import BadInput
from protocols.messages import Message
from protocols.text import as_time
from protocols.triage import ChannelMessage
from stream.reports import listings, queries, search
from stream.reports.history import time_after
from stream.reports.verdicts import of_flow, verdicts

_STEPS = 300
_MAX_QUERY = 200


def history(visit: Visit) -> dict[str, Any]:
    """`top` pins the list, so that what arrives while it is read moves nothing. `like` opens one row of many."""
    views, words = visit.views, visit.query.get("q", "").strip()[:_MAX_QUERY]
    head, skip, like = views.head(), visit.number("skip"), visit.number("like")
    top = visit.number("top", head)
    before = visit.number("before", top + 1)
    found = search.Found([], 0)
    if words:
        found = _search(visit, words, 0, before, listings.WINDOW)
        older = found.sequences[-1] if len(found.sequences) == listings.WINDOW else found.stopped_at
        window = listings.Window(found.sequences, older)
        newer = top < head and bool(_search(visit, words, top, NEWEST, 1).sequences)
    else:
        window = listings.messages_between(views, 0, before)
        newer = top < head and bool(listings.messages_between(views, top, min(head, top + _STEPS) + 1).sequences)
        newer = newer or top + _STEPS < head
    # A monitor that repeats itself would push all else off the screen.
    groups = listings.alike(views, list({*window.sequences, like}))
    if like:
        groups = [[each] for group in groups if like in group for each in group if each in window.sequences]
    times = {group[0]: len(group) for group in groups[skip : skip + PAGE]}
    pinned = Visit(views, visit.reception, {**visit.query, "top": str(top)}, visit.settings, visit.now)
    more = pinned.pages(len(groups))["next"]
    entries = listings.entries(views, list(times))
    return {
        "rows": [
            (entry, telling, times[entry.sequence], pinned.here(like=entry.sequence, skip=None))
            for entry, telling in zip(entries, _telling_labels(entries), strict=True)
        ],
        "verdicts": verdicts(views, times, visit.now),
        "words": words,
        "like": like,
        "address": pinned.here() if times else None,
        "newer": newer and visit.here(top=None, before=None, skip=None),
        "older": more or (window.older and pinned.here(before=window.older, skip=None)),
        "behind": found.unread if found.unread > search.STEP else 0,
        "too_short": found.too_short,
        "searched_back_to": found.stopped_at and not more and time_after(views, found.stopped_at - 1),
    }


def _telling_labels(entries: list[listings.Entry]) -> list[str]:
    """For each, what tells it from others that read the same. Those with the same labels need nothing."""
    keys = [((each.source, each.title, each.text), frozenset(each.labels.items())) for each in entries]
    distinct = list(dict.fromkeys(keys))
    added = dict(zip(distinct, told_apart([(reading, dict(labels)) for reading, labels in distinct]), strict=True))
    return [added[key] for key in keys]


def _search(visit: Visit, words: str, after: int, before: int, limit: int) -> search.Found:
    if first := visit.views.first_on_flows([words]):
        return search.Found([each.sequence for each in first if after < each.sequence < before], 0)
    try:
        with closing(search.Index(visit.reception.services.folder.store)) as index:
            return index.find(words, before, limit, after)
    except sqlite3.DatabaseError as error:
        raise BadInput(f"Search does not work just now: {error}.") from None


def trace(visit: Visit) -> dict[str, Any]:
    flow = visit.query.get("flow", "")
    if not (events := queries.trace(visit.views, flow)):
        raise NotFound("There is no such flow. It may be older than the history that is kept.")
    own = [event for event in events if event.flow_id == flow]
    # A check's message follows the deadline that it missed.
    first = next((event for event in own if isinstance(event.payload, Message | ChannelMessage | Observed)), own[0])
    shown = events if len(events) <= _STEPS else events[: _STEPS // 2] + events[-_STEPS // 2 :]
    entry, message = listings.entries(visit.views, [first.sequence])[0], first.payload
    if not isinstance(message, Message):
        message = Message(getattr(message, "text", entry.text), url=getattr(message, "link", None))
    return {
        "flow": flow,
        "message": message,
        "entry": entry,
        "verdict": of_flow(visit.views, flow, visit.now),
        "matchers": only_this(first.source, message) if message is first.payload else None,
        "steps": [(event, story.tell(msgspec.to_builtins(event), partial(as_time, now=visit.now))) for event in shown],
        "left_out": len(events) - len(shown),
    }
