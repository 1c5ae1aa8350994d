"""Counts by day and by source, and the gateway's own health."""

from collections import Counter
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple

from actors.ingress.metrics import diagnose_live
from actors.web.screens.visit import Visit
from stream.reports import queries

_DAYS = 14
_SOURCES = 25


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
    sources = [(name, inputs[name], pings[name]) for name in names[visit.number("skip") :][:_SOURCES]]
    return {"days": days, "only": only, "sources": sources, **visit.pages(len(names), _SOURCES)}


def system(visit: Visit) -> dict[str, Any]:
    return {"diagnosis": diagnose_live(visit.views, visit.reception, 24), "root": visit.reception.tree_control.actors()}
