"""The route of an Alertmanager, on which Prometheus and amtool post alerts."""

import asyncio
from typing import NamedTuple

from aiohttp import web

from actors.ingress.gate import Caller
from actors.ingress.reception import Reception, parse
from actors.ingress.resend_cache import ResendCache, SortedBatch, drafts_of
from protocols.formats.alert_api import read_batch
from protocols.intake import BadInput
from protocols.text import plural

_DEFAULT_SOURCE = "prometheus"
_ALERTS_AT_A_TIME = 512


class _Gathering(NamedTuple):
    """One sender's requests that arrive while its last ones are being written. They share one counted event."""

    requests: list[SortedBatch]
    stored: asyncio.Task[None]


class Alerts:
    def __init__(self, reception: Reception) -> None:
        self._reception, self._services = reception, reception.services
        self._settings, self._cache = self._services.settings.current, ResendCache(self._services.clock.now())
        self._gatherings: dict[tuple[Caller, str | None], _Gathering] = {}
        self._turn = asyncio.Lock()

    async def post(self, request: web.Request, caller: Caller) -> web.Response:
        body = await self._reception.body(request)
        alerts = await parse(body, lambda: read_batch(body))
        now, settings = self._services.clock.now(), self._services.settings.current
        # A new config may give the same words another severity.
        if self._cache.outlived(now) or settings is not self._settings:
            self._settings, self._cache = settings, ResendCache(now)
        cache, batch = self._cache, SortedBatch(caller.source or _DEFAULT_SOURCE)
        for start in range(0, len(alerts), _ALERTS_AT_A_TIME):
            if start:
                await asyncio.sleep(0)
            cache.sort(alerts[start : start + _ALERTS_AT_A_TIME], now, batch)
        if taken := [cached.submission for cached in batch.resent + batch.fresh]:
            self._reception.admit(taken)
            await self._store(batch, request, caller)
            cache.learn(batch)
        if batch.refused:
            counts = f"{plural(batch.refused, 'alert')} refused, {len(taken):,} stored"
            raise BadInput(f"{counts}; {batch.first_complaint}")
        return web.Response()

    def _store(self, batch: SortedBatch, request: web.Request, caller: Caller) -> asyncio.Future[None]:
        sender = caller, request.remote

        async def write() -> None:
            async with self._turn:
                await self._reception.append(drafts_of(self._gatherings.pop(sender).requests), request, caller)

        if sender not in self._gatherings:
            self._gatherings[sender] = _Gathering([], asyncio.create_task(write()))
        gathering = self._gatherings[sender]
        gathering.requests.append(batch)
        return asyncio.shield(gathering.stored)


def add_routes(app: web.Application, reception: Reception) -> None:
    handler = reception.gate.guard_sender(Alerts(reception).post)
    for path in ("/api/v2/alerts", "/api/v2/alerts/"):  # Flux's manual writes the slash.
        app.router.add_post(path, handler)
