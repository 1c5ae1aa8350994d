"""The routes that dead-man checks are pinged on, in the manner of Healthchecks."""

import re
from datetime import datetime, timedelta
from itertools import product
from typing import cast

from aiohttp import web

from actors.ingress.gate import Caller, Forbidden, NotFound, refuse_in_text
from actors.ingress.reception import Reception
from protocols.checks import CHECKS, MAX_UNKNOWN, CheckPinged, Signal, UnknownCheck
from protocols.encoding import decode_text, last_bytes
from protocols.events import Draft, new_flow_id
from protocols.intake import BadInput, Submission
from protocols.messages import Message
from protocols.text import one_line

_KEPT_BYTES = 10_000
_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_NOTED_FOR = timedelta(hours=1)


def _signal(word: str) -> tuple[Signal, int | None]:
    if word in ("start", "fail", "log"):
        return cast(Signal, word), None
    if not word:
        return "success", None
    if not re.fullmatch(r"[0-9]{1,3}", word) or int(word) > 255:
        raise BadInput("after the slug may come start, fail, log, or an exit status from 0 to 255")
    return "fail" if int(word) else "success", int(word)


class Pings:
    def __init__(self, reception: Reception) -> None:
        self._reception = reception
        self._noted: dict[str, datetime] = {}

    async def ping(self, request: web.Request, caller: Caller) -> web.Response:
        slug, source = request.match_info["slug"], caller.source or CHECKS
        signal, exit_status = _signal(request.match_info.get("signal", ""))
        if (check := self._reception.services.settings.current.checks.get(slug)) is None:
            await self._note_unknown(one_line(slug, 100), request, caller)
            raise NotFound("there is no such check; declare it under `checks` in the config")
        if check.source and caller.source not in (None, check.source):
            raise Forbidden("this check's `source` in the config names another token")
        # The end of a job's output says why it failed.
        end = last_bytes(await self._reception.body(request), _KEPT_BYTES)
        output = _COLOURS.sub("", decode_text(end, request.headers.get("Content-Type", "")))
        self._reception.admit([Submission(CHECKS, Message(slug, severity=check.severity.level))])
        draft = Draft(source, new_flow_id(), CheckPinged(slug, signal, exit_status, output))
        await self._reception.append([draft], request, caller)
        return web.Response(text="OK", headers={"Ping-Body-Limit": str(_KEPT_BYTES), "Cache-Control": "no-store"})

    async def _note_unknown(self, slug: str, request: web.Request, caller: Caller) -> None:
        """A few an hour, so that a script in a loop cannot fill the log."""
        now = self._reception.services.clock.now()
        self._noted = {noted: at for noted, at in self._noted.items() if abs(now - at) < _NOTED_FOR}
        if slug not in self._noted and len(self._noted) < MAX_UNKNOWN:
            self._noted[slug] = now
            draft = Draft(caller.source or CHECKS, new_flow_id(), UnknownCheck(slug))
            await self._reception.append([draft], request, caller)


def add_routes(app: web.Application, reception: Reception) -> None:
    handler = reception.gate.guard_sender(Pings(reception).ping, refusal=refuse_in_text)
    paths = "/ping/{key}/{slug}", "/ping/{key}/{slug}/{signal}"
    for path, slash, method in product(paths, ("", "/"), ("HEAD", "GET", "POST", "PUT")):
        app.router.add_route(method, path + slash, handler)
