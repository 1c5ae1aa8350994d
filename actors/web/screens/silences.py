"""Silences: the list, and a form that shows what one would cover before it is saved."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from actors.web.screens.incidents import read_matchers
from actors.web.screens.visit import PAGE, Visit
from config.settings import Settings
from policy.silences import Silences, changes_for, new_silence
from policy.wording.silences import describe, period
from protocols.intake import BadInput
from protocols.matchers import format_matchers
from protocols.silences import Silence
from protocols.times import parse_period
from stream.reports.open_list import WINDOW
from stream.views import silences as stored
from stream.views.reader import Views

FIELDS = {"match": "", "start": "", "end": "1h", "comment": ""}
"""The form's, with what they hold at first."""
_PREVIEWED, _ENDED = 20, 10


def silences(visit: Visit) -> dict[str, Any]:
    skip, unexpired = visit.number("skip"), stored.unexpired(visit.views, visit.now)
    listed = unexpired[skip : skip + PAGE]
    index, covered = Silences(listed), dict.fromkeys((each.id for each in listed), 0)
    for outline in visit.outlines() if listed else ():
        for each in index.covering(outline.key[0], outline.message, visit.now):
            covered[each.id] += 1

    def row(silence: Silence) -> dict[str, Any]:
        return {
            "silence": silence,
            "state": silence.state(visit.now),
            "what": describe(silence.matchers),
            "when": period(silence, visit.settings, visit.now),
            "match": format_matchers(silence.matchers),
            "covers": covered.get(silence.id),
        }

    ended = [] if skip else stored.lately_expired(visit.views, visit.now)[:_ENDED]
    saw_all = visit.views.count_open_incidents() <= WINDOW
    return {"rows": list(map(row, listed + ended)), "saw_all": saw_all, **visit.pages(len(unexpired))}


def silence(visit: Visit) -> dict[str, Any]:
    fields = {name: visit.query.get(name, default) for name, default in FIELDS.items()}
    try:
        asked = read_silence(visit.views, fields, visit.settings, visit.now)
    except BadInput as error:
        return {"fields": fields, "complaint": str(error)}
    index = Silences([asked])
    covered = [each for each in visit.outlines() if index.covering(each.key[0], each.message, asked.starts_at)]
    covered.sort(key=lambda each: -each.severity.rank)
    return {
        "fields": fields,
        "complaint": None,
        "what": describe(asked.matchers),
        "when": period(asked, visit.settings, visit.now),
        "covers": len(covered),
        "looked_at": WINDOW if visit.views.count_open_incidents() > WINDOW else None,
        "cards": visit.cards(each.key for each in covered[:_PREVIEWED]).values(),
    }


def read_silence(views: Views, fields: Mapping[str, str], settings: Settings, now: datetime) -> Silence:
    """The same for the preview as for saving. Raises BadInput."""
    if not (matchers := read_matchers(fields["match"])):
        raise BadInput("Say what it should match.")
    start, end, zone = fields["start"].strip() or None, fields["end"], settings.timezone.info
    length = end.strip().lower().removeprefix("for ")
    if not (when := parse_period(start, None, length, now, zone) or parse_period(start, end, None, now, zone)):
        raise BadInput("Write its start like 22:00, and its end like 2h, 23:00, tomorrow 9am or forever.")
    try:
        return changes_for(views, new_silence(matchers, *when, now, "the page", fields["comment"]), None, now)[-1]
    except BadInput as error:
        raise BadInput(f"This cannot be saved: {error}.") from None
