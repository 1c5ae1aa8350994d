"""The page's screens. Each is a function that reads a bounded amount, and has a template of the same name."""

from collections.abc import Callable, Mapping
from typing import Any

from actors.ingress.reception import Reception
from actors.web.rendering import render
from actors.web.screens import history, inbox, incidents, rules, silences, system
from actors.web.screens.visit import Visit
from protocols.intake import BadInput
from stream.views.reader import Views

Screen = Callable[[Visit], dict[str, Any]]

SCREENS: dict[str, Screen] = {
    "": inbox.inbox,
    "questions": inbox.questions,
    "incidents": incidents.incidents,
    "incident": incidents.incident,
    "history": history.history,
    "trace": history.trace,
    "silences": silences.silences,
    "silence": silences.silence,
    "rules": rules.rules,
    "activity": system.activity,
    "system": system.system,
}


def show(screen: Screen, views: Views, reception: Reception, query: Mapping[str, str]) -> tuple[int, str]:
    settings = reception.services.settings.current
    now = reception.services.clock.now().astimezone(settings.timezone.info)
    visit = Visit(views, reception, query, settings, now)
    frame = {"now": now, "waiting": inbox.count_waiting(visit), "status": reception.tree_control.status(views, now)}
    try:
        return 200, render(screen.__name__, **frame, **screen(visit))
    except BadInput as error:
        return error.status, render("complaint", **frame, complaint=str(error))
