"""How the gateway is doing, for programs: /metrics and /v1/diagnosis."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from aiohttp import web

from actors.ingress.alertmanager_api import VERSION, has_right
from actors.ingress.diagnosis import Live, diagnose
from actors.ingress.gate import Caller, reply
from actors.ingress.reception import Reception
from protocols.intake import BadInput
from protocols.reports import MAX_DIAGNOSIS_HOURS, ActorReport, Diagnosis, Status
from stream.reports import queries
from stream.views.reader import Views

if TYPE_CHECKING:
    from prometheus_client import Metric

_HEADERS = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
# Karma reads it, and it is all that a token with the right to read sees here.
_BUILD_INFO = f"""# HELP alertmanager_build_info The version of Alertmanager whose API hushgate serves.
# TYPE alertmanager_build_info gauge
alertmanager_build_info{{version="{VERSION}"}} 1
""".encode()


def add_routes(app: web.Application, reception: Reception) -> None:
    async def metrics(request: web.Request, caller: Caller) -> web.Response:
        text = await reception.read(lambda views: _exposition(views, reception))
        return web.Response(body=text + _BUILD_INFO, headers=_HEADERS)

    for_the_owner = reception.gate.guard(metrics, owner_only=True)

    async def for_anyone(request: web.Request) -> web.StreamResponse:
        if has_right(reception, request, "read"):
            return web.Response(body=_BUILD_INFO, headers=_HEADERS)
        return await for_the_owner(request)

    async def diagnosis(request: web.Request, caller: Caller) -> web.Response:
        hours = request.query.get("hours", "24")
        if not re.fullmatch(r"[1-9]\d{0,5}", hours) or int(hours) > MAX_DIAGNOSIS_HOURS:
            raise BadInput(f"`hours` must be a whole number from 1 to {MAX_DIAGNOSIS_HOURS}")
        return reply(await reception.read(lambda views: diagnose_live(views, reception, int(hours))))

    app.router.add_get("/metrics", for_anyone)
    app.router.add_get("/v1/diagnosis", reception.gate.guard(diagnosis, owner_only=True))


def diagnose_live(views: Views, reception: Reception, hours: int) -> Diagnosis:
    services, live = reception.services, Live(reception.tree_control.actors(), reception.tree_control.problems())
    return diagnose(views, services.settings.current, live, services.clock.now(), hours)


def _exposition(views: Views, reception: Reception) -> bytes:
    # Slow to import, and many gateways are never scraped.
    from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

    now, tree_control = reception.services.clock.now(), reception.tree_control
    platforms = reception.services.settings.current.platforms.configured
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(
        _Readings(tree_control.status(views, now), queries.totals(views), tree_control.actors(), platforms, now)
    )
    return generate_latest(registry)


@dataclass(eq=False)
class _Readings:
    """No label takes a value that a sender chose, so the number of series is bounded."""

    status: Status
    totals: queries.Tallies
    root: ActorReport
    platforms: tuple[str, ...]
    now: datetime

    def collect(self) -> Iterator[Metric]:
        from prometheus_client.core import CounterMetricFamily as Counter
        from prometheus_client.core import GaugeMetricFamily as Gauge

        status, counts, totals, actors = self.status, self.status.counts, self.totals, self.root.walk()
        waited = (self.now - (counts.oldest_undecided_at or self.now)).total_seconds()
        for kind, name, meaning, value in (
            (Counter, "events", "Events appended to the log.", counts.head),
            (Counter, "inputs", "Messages accepted from senders and channels.", totals["inputs"].total()),
            (Counter, "pings", "Messages that notified the owner.", totals["pings"].total()),
            (Counter, "model_tokens", "Tokens that models used.", totals["tokens"].total()),
            (Gauge, "healthy", "1 while status reports no problem.", status.healthy),
            (Gauge, "heartbeat", "1 while the agent has a heartbeat.", status.agent.heartbeat),
            (Gauge, "undecided_inputs", "Inputs with no receipt yet.", counts.undecided),
            (Gauge, "oldest_undecided_seconds", "How long the oldest of those has waited.", waited),
            (Gauge, "open_incidents", "Incidents that are open.", counts.open_incidents),
            (Gauge, "held_inputs", "Inputs held for a later message.", counts.held),
        ):
            yield kind(f"hushgate_{name}", meaning, value=value)

        deciders = {"latch": 0, "agent": 0, "fallback": 0, **totals["decisions"]}
        failures = {platform: totals["failures"][platform] for platform in self.platforms}
        queued = dict.fromkeys(self.platforms, 0) | counts.queued
        restarts, up = {a.name: a.restarts for a in actors}, {a.name: int(a.status == "running") for a in actors}
        for kind, name, meaning, label, values in (
            (Counter, "decisions", "Inputs that have their receipt.", "decider", deciders),
            (Counter, "delivery_failures", "Failed calls to a platform, throttling aside.", "platform", failures),
            (Gauge, "queued_deliveries", "Messages waiting to be sent.", "platform", queued),
            (Counter, "actor_restarts", "Restarts since the process started.", "actor", restarts),
            (Gauge, "actor_up", "1 while the actor is running.", "actor", up),
        ):
            family = kind(f"hushgate_{name}", meaning, labels=[label])
            for subject, count in values.items():
                family.add_metric([subject], count)
            yield family
