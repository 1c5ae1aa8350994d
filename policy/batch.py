"""Decides inputs at a desk, one by one, so that an input on which the policy fails blocks no lane."""

from collections.abc import Callable
from typing import Any

from config.calendar import local_day
from policy.bad_input import Drafts, Inputs, isolate_bad_input
from policy.decisions import DecisionBuilder, Hold
from protocols.aggregates import AggregateDeadline
from protocols.events import Event
from protocols.incidents import Notice
from protocols.messages import Message, Severity


def decide_each(
    builder: DecisionBuilder, inputs: Inputs, decide: Callable[[DecisionBuilder, Event[Any]], None]
) -> tuple[Drafts, Inputs]:
    """Returns what to append, and the leading run of the inputs that it covers. `desk` itself is left clear."""

    def each(run: Inputs) -> Drafts:
        clear = builder.cleared()
        for event in run:
            decide(clear, event)
        return clear.receipts.drafts()

    def salvage(event: Event[Any], reason: str) -> Drafts:
        _send_unjudged(clear := builder.cleared(), event, reason)
        return clear.receipts.drafts()

    return isolate_bad_input(builder.decided_by, inputs, each, salvage, local_day(builder.settings, builder.now))


def _send_unjudged(builder: DecisionBuilder, event: Event[Any], reason: str) -> None:
    """It passes neither quiet hours nor the burst gate, so only a critical makes a sound."""
    payload, platforms = event.payload, builder.settings.platforms_of(event.source)
    if isinstance(payload, Message | Notice):
        critical = builder.settings.severity_of(event.source, payload.severity) is Severity.CRITICAL
        builder.send(
            event, Hold("direct", None, builder.now, platforms), reason, critical=critical, silent=not critical
        )
    elif (
        isinstance(payload, AggregateDeadline) and (held := builder.aggregate(payload.aggregate)) and not held.closed_at
    ):
        builder.close_and_send(event, held, reason, silent=not held.critical)
