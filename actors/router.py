"""The router's actor. It handles the owner's taps, replies and commands, and answers them: see policy/router."""

from collections.abc import Callable
from datetime import timedelta
from typing import assert_never

from actors.runtime.actor import StartContext
from actors.runtime.services import Services
from actors.runtime.worker import Worker
from policy.batch import decide_each
from policy.decisions import DecisionBuilder
from policy.router.routing import route
from policy.stage import Hold
from protocols.deliveries import DeliveryRequested
from protocols.events import Draft, Event, RouterInput
from protocols.inbound import AskReoffer, Inbound, Reply
from protocols.reports import Problem
from protocols.text import span
from stream.reports.queries import trace


class Router(Worker):
    topic = "router"

    def __init__(self, context: StartContext, services: Services, problems: Callable[[], list[Problem]]) -> None:
        super().__init__(context, services)
        self._gateway_problems = problems

    def work(self) -> float | None:
        # One at a time: a person is slow, and each must see what the last one did.
        with self.views.snapshot():
            read_at, builder = self.views.head(), DecisionBuilder(self.views, self.settings, self.clock.now(), "router")
            drafts, _ = decide_each(builder, self.views.undecided("router", 1), self._decide)
        if not drafts:
            return None
        self.append(drafts, read_at)
        return 0

    def _decide(self, builder: DecisionBuilder, event: Event[RouterInput]) -> None:
        match payload := event.payload:
            case Reply():
                # Critical only in the queue, where the owner's answer should not wait behind a storm.
                how = Hold("reply", None, builder.now, (payload.platform,))
                builder.send(event, how, "it answers the owner", critical=True, silent=payload.silent)
            case AskReoffer():
                _reoffer(builder, event.carrying(payload))
            case Inbound():
                lease = self.services.lease
                model = bool(self.settings.agent.model and lease.remaining() and not lease.model_benched)
                route(builder, event.carrying(payload), model=model, problems=self._gateway_problems)
            case _:
                assert_never(payload)


def _reoffer(builder: DecisionBuilder, event: Event[AskReoffer]) -> None:
    ask = builder.aggregate(event.payload.aggregate)
    if ask is None or ask.closed_at:
        builder.record(event, "observe", "the question is no longer open")
        return
    if event.payload.requested:
        builder.record(event, "deliver", "the owner asked to see it", aggregate=ask)
        request = DeliveryRequested(ask.id, (event.payload.platform,), builder.now, ask.critical, True, high=True)
        builder.receipts.derive(Draft(ask.source, ask.flow_id, request, ask.id))
        return
    gap = timedelta(seconds=event.payload.gap_seconds)
    why = f"a tap in the past {span(gap)} may have been lost" if gap else "it went where it cannot be answered"
    builder.record(event, "deliver", f"offered again: {why}", aggregate=ask)
    note = f"(offered again: {why})"
    # A laptop that sleeps often has many gaps a day.
    earlier = (e for e in trace(builder.views, ask.flow_id) if e.kind == event.kind and e.sequence < event.sequence)
    lately = any(builder.now - offer.recorded_at < timedelta(days=1) for offer in earlier)
    request = DeliveryRequested(ask.id, (event.payload.platform,), builder.now, ask.critical, lately, note, ask.high)
    builder.receipts.derive(Draft(ask.source, ask.flow_id, request, ask.id))
