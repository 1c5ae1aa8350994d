"""The routes under /v1, and /healthz."""

import re
from typing import Annotated, Literal

import msgspec
from aiohttp import web
from msgspec.structs import replace

from actors.ingress.gate import Caller, NotFound, Route, reply
from actors.ingress.privacy import as_seen_by
from actors.ingress.reception import Reception, parse
from actors.ingress.uploads import FORM, receiving
from actors.runtime.signal import Signal
from protocols import intake, page
from protocols.advice import undo_action
from protocols.aggregates import AggregateCancel
from protocols.events import Draft, new_flow_id
from protocols.formats.form import read_form
from protocols.inbound import Answer, AskClosed, AskWithdrawal
from protocols.incidents import IncidentAction
from protocols.intake import BadInput, Submission
from protocols.judgment import DrillRequested
from protocols.record import GATEWAY
from stream.reports import queries, verdicts
from stream.reports.advice import applied_advice
from stream.store import Unavailable
from stream.views.acknowledged import ack_of_flow
from stream.views.files import is_repeat

MAX_WAIT_SECONDS = 300


class _UndoRequest(msgspec.Struct, forbid_unknown_fields=True):
    name: str


class _ActionRequest(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    source: str
    anomaly_id: str
    action: Literal["ack", "snooze", "close"]
    seconds: Annotated[float, msgspec.Meta(gt=0, le=366 * 86400)] = 3600


class Api:
    def __init__(self, reception: Reception, answers: Signal) -> None:
        self._reception, self._answers = reception, answers
        self._services, self._tree_control = reception.services, reception.tree_control
        self._append, self._read = reception.append, reception.read

    def add_to(self, app: web.Application) -> None:
        for_any_token: list[tuple[str, str, Route]] = [
            ("POST", "/v1/messages", self._messages),
            ("POST", "/v1/messages/", self._messages),
            ("GET", "/v1/flows/{flow}", self._flow),
            ("GET", "/v1/flows/{flow}/answer", self._answer),
            ("DELETE", "/v1/flows/{flow}", self._withdraw),
            ("GET", "/v1/replies", self._replies),
        ]
        for_the_owner: list[tuple[str, str, Route]] = [
            ("GET", "/v1/status", self._status),
            ("GET", "/v1/actors", self._actors),
            ("POST", "/v1/actors/restart", self._restart),
            ("GET", "/v1/incidents", self._incidents),
            ("POST", "/v1/incidents/actions", self._act),
            ("POST", "/v1/advice/undo", self._undo_advice),
            ("POST", "/v1/drill", self._drill),
            ("GET", "/v1/schedule", self._schedule),
            ("DELETE", r"/v1/schedule/{id:\d{1,18}}", self._cancel),
        ]
        app.router.add_get("/healthz", self._health)
        for routes, owner_only in ((for_any_token, False), (for_the_owner, True)):
            for method, path, route in routes:
                app.router.add_route(method, path, self._reception.gate.guard(route, owner_only=owner_only))

    async def _health(self, request: web.Request) -> web.Response:
        # It needs no token, so it gives no reasons.
        healthy = not any(problem.serious for problem in self._tree_control.problems())
        return reply({"healthy": healthy}, 200 if healthy else 503)

    async def _messages(self, request: web.Request, caller: Caller) -> web.Response:
        if request.content_type == FORM:
            return await self._message_with_files(request, caller)
        body = await self._reception.body(request)
        parsed = await parse(body, lambda: intake.read_request(body, caller.source))
        flows = await self._reception.accept([parsed] if isinstance(parsed, Submission) else parsed, request, caller)
        answers = [{"flowId": flow} for flow in flows]
        return reply(answers[0] if isinstance(parsed, Submission) else answers, 202)

    async def _message_with_files(self, request: web.Request, caller: Caller) -> web.Response:
        async with receiving(request, self._reception) as uploads:
            source, message = read_form(await uploads.read_form(refuse_large=True), caller.source)
            # A repeat is not stored, so its files must not take older ones' room.
            if message.id is None or not await self._read(lambda views: is_repeat(views, source, message.id)):
                message = replace(message, files=await uploads.keep())
            (flow,) = await self._reception.accept([Submission(source, message)], request, caller)
        return reply({"flowId": flow}, 202)

    async def _flow(self, request: web.Request, caller: Caller) -> web.Response:
        flow = request.match_info["flow"]
        events, source = await self._read(lambda views: queries.trace(views, flow)), caller.source
        if not events or (source is not None and any(e.source != source for e in events if e.flow_id == flow)):
            raise NotFound("there is no such flow")
        now = self._services.clock.now().astimezone(self._services.settings.current.timezone.info)
        verdict = await self._read(lambda views: verdicts.of_flow(views, flow, now, for_sender=source is not None))
        seen = events if source is None else [as_seen_by(source, event) for event in events]
        return reply({"flowId": flow, "verdict": verdict, "events": seen})

    async def _outcome(self, request: web.Request, caller: Caller) -> tuple[str, Answer | AskClosed | None]:
        source, outcome = await self._read(lambda views: queries.outcome_of_flow(views, request.match_info["flow"]))
        # A standby may lag or be cut off, so only the owner can say that there is no flow, or no answer yet.
        if outcome is None and (not_the_owner := self._services.journal.refusal):
            raise Unavailable(not_the_owner())
        if source is None or caller.source not in (None, source):
            raise NotFound("there is no such flow")
        return source, outcome

    async def _answer(self, request: web.Request, caller: Caller) -> web.Response:
        if not re.fullmatch(r"\d{1,9}(\.\d+)?", wait := request.query.get("wait", "0")):
            raise BadInput("`wait` must be a number of seconds")

        async def look() -> Answer | AskClosed | None:
            return (await self._outcome(request, caller))[1]

        outcome = await self._answers.until(look, min(float(wait), MAX_WAIT_SECONDS))
        if isinstance(outcome, AskClosed):
            return reply({"error": f"the question is {outcome.why}", "why": outcome.why}, 410)
        if outcome is None:
            return web.Response(status=204)
        comment = {"comment": outcome.comment} if outcome.comment else {}
        return reply({"answer": outcome.answer, "via": outcome.via, **comment})

    async def _replies(self, request: web.Request, caller: Caller) -> web.Response:
        source, prefix = caller.source or request.query.get("source"), request.query.get("idPrefix")
        if not (source and prefix):
            raise BadInput("`source` and `idPrefix` are required")
        return reply(await self._read(lambda views: queries.replies(views, intake.normal_name(source), prefix)))

    async def _withdraw(self, request: web.Request, caller: Caller) -> web.Response:
        source, _ = await self._outcome(request, caller)
        (flow,) = await self._append([Draft(source, request.match_info["flow"], AskWithdrawal())], request, caller)
        return reply({"flowId": flow}, 202)

    async def _status(self, request: web.Request, caller: Caller) -> web.Response:
        return reply(await self._read(lambda views: self._tree_control.status(views, self._services.clock.now())))

    async def _actors(self, request: web.Request, caller: Caller) -> web.Response:
        return reply(self._tree_control.actors())

    async def _restart(self, request: web.Request, caller: Caller) -> web.Response:
        # It answers without waiting: the actor that is restarted may be this one.
        if names := self._tree_control.restart(request.query.get("name")):
            return reply({"restarting": names}, 202)
        known = ", ".join(actor.name for actor in self._tree_control.actors().walk())
        raise NotFound(f"there is no such actor; the actors are {known}")

    async def _incidents(self, request: web.Request, caller: Caller) -> web.Response:
        return reply(await self._read(queries.open_incidents))

    async def _act(self, request: web.Request, caller: Caller) -> web.Response:
        asked = intake.decode(await self._reception.body(request), msgspec.json.Decoder(_ActionRequest))
        key = asked.source, asked.anomaly_id
        found = (await self._read(lambda views: views.incidents([key]))).get(key)
        drafts: list[Draft] = []
        if found and found.incident.ongoing:
            action = IncidentAction(asked.anomaly_id, asked.action, asked.seconds)
            drafts = [Draft(asked.source, found.incident.flow_id, action)]
        elif asked.action == "ack":
            drafts = await self._read(lambda views: ack_of_flow(views, *key))
        if not drafts:
            raise NotFound("there is no such open incident")
        (flow,) = await self._append(drafts, request, caller)
        return reply({"flowId": flow}, 202)

    async def _undo_advice(self, request: web.Request, caller: Caller) -> web.Response:
        name = intake.decode(await self._reception.body(request), msgspec.json.Decoder(_UndoRequest)).name
        applied = await self._read(applied_advice)
        if (proposal := next((each for each in applied.proposals if each.name == name), None)) is None:
            raise NotFound("no advice of that name is applied; `hushgate advise` lists what is")
        draft = Draft(GATEWAY, new_flow_id(), page.tap(0, undo_action(proposal)))
        (flow,) = await self._append([draft], request, caller)
        return reply({"flowId": flow}, 202)

    async def _drill(self, request: web.Request, caller: Caller) -> web.Response:
        if await self._read(lambda views: views.drill_under_way()):
            raise BadInput("a drill is already under way")
        draft = Draft(GATEWAY, new_flow_id(), DrillRequested("armWeekly" in request.query))
        (flow,) = await self._append([draft], request, caller)
        return reply({"flowId": flow}, 202)

    async def _schedule(self, request: web.Request, caller: Caller) -> web.Response:
        return reply(await self._read(queries.schedule))

    async def _cancel(self, request: web.Request, caller: Caller) -> web.Response:
        held = await self._read(lambda views: views.aggregate(int(request.match_info["id"])))
        if held is None or held.closed_at:
            raise NotFound("nothing with that id is waiting")
        if not held.traits.cancellable:
            raise BadInput(
                f"only a drill, or a message sent with notBefore, can be cancelled; not a {held.reason} hold"
            )
        draft = Draft(held.source, held.flow_id, AggregateCancel(held.id), held.id)
        (flow,) = await self._append([draft], request, caller)
        return reply({"flowId": flow}, 202)
