"""Alertmanager's API for reading alerts and writing silences, under /api/v2. Posting alerts is in prometheus.py.

The owner's token may do all of it. A source's token needs a right from `hushgate source add --can`.
"""

import asyncio
from collections.abc import Callable
from pathlib import Path

import msgspec
from aiohttp import web
from msgspec.structs import replace

from actors.ingress.alert_listing import ListedAlert, Receiver, grouped, listed_alerts
from actors.ingress.gate import Caller, Forbidden, Handler, NotFound, Route, offered_tokens, reply
from actors.ingress.reception import Reception
from config.state.source_tokens import Right, SourceTokens
from policy.silences import Silences, changes_for, new_silence
from protocols.events import Draft, new_flow_id
from protocols.intake import BadInput
from protocols.matchers import BadMatcher, Matcher, Matchers, checked, from_api, matches, parse_matchers
from protocols.messages import Message
from protocols.record import GATEWAY
from protocols.silences import ListedSilence, PostedSilence, Silence
from stream.views import silences as stored
from stream.views.reader import Views

VERSION = "0.34.0"
"""Of the Alertmanager whose API this is. Clients choose their dialect by it."""
_MAX_SILENCE_BYTES = 256 * 1024
_TRUTH = dict.fromkeys(("true", "t", "1"), True) | dict.fromkeys(("false", "f", "0"), False)


class Unprocessable(BadInput):
    """The request breaks the API's schema."""

    status = 422


def _refusal(status: int, cause: str) -> web.Response:
    return reply({"code": status, "message": cause} if status in (401, 403, 422) else cause, status)


def has_right(reception: Reception, request: web.Request, *rights: Right) -> bool:
    """Whether it comes with an added token that has any of them."""
    tokens = SourceTokens(Path(reception.services.settings.current.data_dir))
    for token in offered_tokens(request):
        if (caller := reception.gate.caller(token)) and caller.source is not None:
            return not tokens.rights(caller.source, token).isdisjoint(rights)
    return False


class AlertmanagerApi:
    def __init__(self, reception: Reception) -> None:
        self._reception, self._services = reception, reception.services
        self._started_at = self._services.clock.now()
        self._writing, self._listing = asyncio.Lock(), asyncio.Semaphore(2)

    def guarded(self, route: Route, *rights: Right) -> Handler:
        async def checked_route(request: web.Request, caller: Caller) -> web.StreamResponse:
            if caller.source is not None and not has_right(self._reception, request, *rights):
                raise Forbidden(f"this token may not; see `hushgate source add NAME --can {rights[0]}`")
            try:
                return await route(request, caller)
            except BadMatcher as error:
                raise BadInput(str(error)) from None

        return self._reception.gate.guard_sender(checked_route, refusal=_refusal)

    async def silences(self, request: web.Request, caller: Caller) -> web.Response:
        now, wanted = self._services.clock.now(), set(_filter(request))
        states = {state for state in ("active", "pending", "expired") if _flag(request, state)}

        def read(views: Views) -> list[ListedSilence]:
            found = stored.unexpired(views, now) + (stored.lately_expired(views, now) if "expired" in states else [])
            return [ListedSilence.of(s, now) for s in found if s.state(now) in states and wanted.issubset(s.matchers)]

        return await self._listed(read)

    async def silence(self, request: web.Request, caller: Caller) -> web.Response:
        return reply(ListedSilence.of(await self._known(request.match_info["id"]), self._services.clock.now()))

    async def post_silence(self, request: web.Request, caller: Caller) -> web.Response:
        if len(body := await self._reception.body(request)) > _MAX_SILENCE_BYTES:
            raise BadInput(f"the silence is over the limit of {_MAX_SILENCE_BYTES // 1024} KiB")
        try:
            posted = msgspec.json.decode(body, type=PostedSilence)
        except msgspec.ValidationError as error:
            raise Unprocessable(str(error)) from None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise BadInput(f"the body is not JSON: {error}") from None
        if not posted.matchers:
            raise Unprocessable("`matchers` must have at least one item")
        matchers = await asyncio.to_thread(from_api, posted.matchers)
        async with self._writing:
            old, now = await self._known(posted.id) if posted.id else None, self._services.clock.now()
            asked = new_silence(matchers, posted.starts_at, posted.ends_at, now, posted.created_by, posted.comment)
            asked = replace(asked, annotations=posted.annotations or {})
            changes = await self._reception.read(lambda views: changes_for(views, asked, old, now))
            await self._append(changes, request, caller)
        return reply({"silenceID": changes[-1].id})

    async def expire(self, request: web.Request, caller: Caller) -> web.Response:
        async with self._writing:
            silence, now = await self._known(request.match_info["id"]), self._services.clock.now()
            if silence.state(now) != "expired":
                await self._append([silence.expired(now)], request, caller)
        return web.Response()

    async def alerts(self, request: web.Request, caller: Caller) -> web.Response:
        return await self._listed(await self._alert_query(request))

    async def groups(self, request: web.Request, caller: Caller) -> web.Response:
        query = await self._alert_query(request)
        return await self._listed(lambda views: grouped(query(views)))

    async def receivers(self, request: web.Request, caller: Caller) -> web.Response:
        return reply(list(map(Receiver, self._services.settings.current.platforms.configured)))

    async def status(self, request: web.Request, caller: Caller) -> web.Response:
        # Only the platforms' names, so that no secret can be in it. amtool and Grafana parse it as a config.
        settings = self._services.settings.current
        receivers = "".join(f"- name: {name}\n" for name in settings.platforms.configured)
        config = f"route:\n  receiver: {settings.deliver_to[0]}\n  group_by: [alertname]\nreceivers:\n{receivers}"
        build = dict.fromkeys(("revision", "branch", "buildUser", "buildDate", "goVersion"), "hushgate")
        return reply(
            {
                "cluster": {"status": "disabled", "peers": []},
                "config": {"original": config},
                "uptime": self._started_at,
                "versionInfo": {"version": VERSION, **build},
            }
        )

    async def _alert_query(self, request: web.Request) -> Callable[[Views], list[ListedAlert]]:
        now, settings, matchers = self._services.clock.now(), self._services.settings.current, _filter(request)
        (receiver,) = checked([Matcher("receiver", "=~", request.query.get("receiver") or ".*")])
        active, silenced, inhibited = (_flag(request, name) for name in ("active", "silenced", "inhibited"))
        # Our own addition: what one silence covers, even if it has yet to start.
        silence = await self._known(request.query["silence"]) if "silence" in request.query else None
        only = silence and Silences([silence])

        def wanted(source: str, report: Message, labels: dict[str, str]) -> bool:
            covered = not (silence and only) or bool(only.covering(source, report, silence.starts_at))
            return covered and matches(matchers, labels)

        def query(views: Views) -> list[ListedAlert]:
            receivers = set(filter(receiver.matches, settings.platforms.configured))
            return [
                alert
                for alert in listed_alerts(views, settings, now, wanted)
                if alert.receivers[0].name in receivers
                and (active or alert.status.state != "active")
                and (silenced or not alert.status.silenced_by)
                and (inhibited or not alert.status.inhibited_by)
            ]

        return query

    async def _listed(self, query: Callable[[Views], object]) -> web.Response:
        """Few at a time, so that eager dashboards cannot take the threads and memory that intake needs."""
        async with self._listing:
            body = await self._reception.read(lambda views: msgspec.json.encode(query(views)))
        return web.Response(body=body, content_type="application/json")

    async def _known(self, id_: str) -> Silence:
        if (silence := await self._reception.read(lambda views: stored.by_id(views, id_))) is None:
            raise NotFound("there is no such silence")
        return silence

    async def _append(self, changes: list[Silence], request: web.Request, caller: Caller) -> None:
        flow = new_flow_id()
        await self._reception.append([Draft(GATEWAY, flow, silence) for silence in changes], request, caller)


def _filter(request: web.Request) -> Matchers:
    return checked(matcher for text in request.query.getall("filter", ()) for matcher in parse_matchers(text))


def _flag(request: web.Request, name: str) -> bool:
    if (truth := _TRUTH.get((request.query.get(name) or "true").lower())) is None:
        raise Unprocessable(f"`{name}` must be true or false")
    return truth


def add_routes(app: web.Application, reception: Reception) -> None:
    api = AlertmanagerApi(reception)
    for method, path, handler in (
        ("GET", "alerts", api.guarded(api.alerts, "read")),
        ("GET", "alerts/groups", api.guarded(api.groups, "read")),
        ("GET", "receivers", api.guarded(api.receivers, "read")),
        ("GET", "status", api.guarded(api.status, "read", "silence")),
        ("GET", "silences", api.guarded(api.silences, "read", "silence")),
        ("GET", "silence/{id}", api.guarded(api.silence, "read", "silence")),
        ("POST", "silences", api.guarded(api.post_silence, "silence")),
        ("DELETE", "silence/{id}", api.guarded(api.expire, "silence")),
    ):
        app.router.add_route(method, f"/api/v2/{path}", handler)
