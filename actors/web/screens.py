"""What each screen reads from the gateway."""

import re
import sqlite3
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import closing
from datetime import date, datetime, time, timedelta
from functools import partial
from typing import Any, NamedTuple

import msgspec

from actors.ingress.gate import NotFound
from actors.ingress.metrics import diagnose_live
from actors.ingress.reception import Reception
from actors.web.rendering import as_time, render
from config.platforms import CONSOLE
from protocols import story
from protocols.bridge import Observed
from protocols.events import Decision
from protocols.intake import BadInput
from protocols.messages import Message
from protocols.triage import ChannelMessage
from stream.reports import listings, queries, search
from stream.views.reader import Views

NEWEST = 10**18
_PAGE = 50
_WAITING = 20
_LOOKED_AT = 200
_DAYS = 14
_SOURCES = 25
_STEPS = 300
_MAX_QUERY = 200


class Visit(NamedTuple):
    views: Views
    reception: Reception
    query: Mapping[str, str]
    now: datetime
    """In the owner's time zone."""

    def number(self, name: str, default: int) -> int:
        if not re.fullmatch(r"[0-9]{0,18}", given := self.query.get(name, "")):
            raise BadInput(f"“{name}” must be a number.")
        return int(given) if given else default


Screen = Callable[[Visit], dict[str, Any]]
"""Its template has its name."""


def show(screen: Screen, views: Views, reception: Reception, query: Mapping[str, str]) -> tuple[int, str]:
    settings = reception.services.settings.current
    now = reception.services.clock.now().astimezone(settings.timezone.info)
    status = reception.tree_control.status(views, now)
    frame = {"now": now, "waiting": listings.count_waiting(views, 100), "status": status}
    try:
        return 200, render(screen.__name__, **frame, **screen(Visit(views, reception, query, now)))
    except BadInput as error:
        return error.status, render("complaint", **frame, complaint=str(error))


def inbox(visit: Visit) -> dict[str, Any]:
    views = visit.views
    return {
        "asks": [ask for ask in views.open_asks(_PAGE) if not ask.payload.expired(visit.now)],
        "incidents": listings.open_incidents(views, _WAITING, waiting_only=True),
        "open": views.count_open_incidents(),
        "sent": listings.last_sent(views, _WAITING),
        "no_platform": visit.reception.services.settings.current.deliver_to == (CONSOLE,),
    }


def incidents(visit: Visit) -> dict[str, Any]:
    skip = visit.number("skip", 0)
    found = listings.open_incidents(visit.views, _PAGE, skip)
    return {"incidents": found, "open": visit.views.count_open_incidents(), "skip": skip, "page": _PAGE}


class Row(NamedTuple):
    entry: listings.Entry
    times: int


def messages(visit: Visit) -> dict[str, Any]:
    views, words, before = visit.views, visit.query.get("q", "").strip()[:_MAX_QUERY], visit.number("before", NEWEST)
    if words:
        found, unread = _search(visit, words, before)
        older = found[-1] if len(found) == _LOOKED_AT else None
    else:
        (found, older), unread = listings.messages_before(views, before, _LOOKED_AT), 0
    # A monitor that repeats itself would push all else off the screen.
    rows: dict[object, Row] = {}
    for entry in listings.entries(views, found):
        repeat = entry.anomaly_id and entry.outcome == "quiet"
        key = (entry.source, entry.anomaly_id, entry.reason) if repeat else entry.sequence
        if key not in rows and len(rows) == _PAGE:
            older = entry.sequence + 1
            break
        newest, times = rows.get(key, (entry, 0))
        rows[key] = Row(newest, times + 1)
    return {
        "rows": list(rows.values()),
        "words": words,
        "older": older,
        "behind": unread if unread > search.STEP else 0,
    }


def _search(visit: Visit, words: str, before: int) -> search.Found:
    if flow := queries.trace(visit.views, words):
        return search.Found([event.sequence for event in flow[:1] if event.sequence < before], 0)
    try:
        with closing(search.Index(visit.reception.services.folder.store)) as index:
            return index.find(words, before, _LOOKED_AT)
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
    latched = (e.payload.incident for e in events if isinstance(e.payload, Decision) and e.payload.incident)
    incident = next(latched, None)
    return {
        "flow": flow,
        "first": first,
        "message": first.payload if isinstance(first.payload, Message) else None,
        "entry": listings.entries(visit.views, [first.sequence])[0],
        "opening": incident.flow_id if incident and incident.flow_id != flow else None,
        "steps": [(event, story.tell(msgspec.to_builtins(event), partial(as_time, now=visit.now))) for event in shown],
        "left_out": len(events) - len(shown),
    }


class Day(NamedTuple):
    day: date
    inputs: int
    pings: int


def activity(visit: Visit) -> dict[str, Any]:
    only, today = visit.query.get("source"), visit.now.date()

    def midnight(day: date) -> datetime:
        return datetime.combine(day, time(), visit.now.tzinfo)

    first = today - timedelta(days=_DAYS - 1)
    days, inputs, pings = [], Counter[str](), Counter[str]()
    for day in (first + timedelta(days=n) for n in range(_DAYS)):
        counted = queries.tallies(visit.views, midnight(day), midnight(day + timedelta(days=1)))
        days.append(Day(day, *(counted[of][only] if only else counted[of].total() for of in ("inputs", "pings"))))
        inputs.update(counted["inputs"])
        pings.update(counted["pings"])
    names = sorted({*inputs, *pings}, key=lambda name: (-pings[name], -inputs[name], name))
    sources = [(name, inputs[name], pings[name]) for name in names[:_SOURCES]]
    return {"days": days, "only": only, "sources": sources, "more": len(names) - len(sources)}


def system(visit: Visit) -> dict[str, Any]:
    return {"diagnosis": diagnose_live(visit.views, visit.reception, 24), "root": visit.reception.tree_control.actors()}


SCREENS: dict[str, Screen] = {
    "": inbox,
    "incidents": incidents,
    "history": messages,
    "trace": trace,
    "activity": activity,
    "system": system,
}
