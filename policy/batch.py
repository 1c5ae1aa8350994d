"""Decides inputs at a desk, one by one, so that an input on which the policy fails blocks no lane."""

from collections.abc import Callable
from typing import Any

from config.calendar import local_day
from policy.bad_input import Drafts, Inputs, past_faults
from policy.decisions import Desk, Hold
from protocols.aggregates import AggregateDeadline
from protocols.events import Event
from protocols.incidents import Notice
from protocols.messages import Message, Severity


def sit(desk: Desk, inputs: Inputs, decide: Callable[[Desk, Event[Any]], None]) -> tuple[Drafts, Inputs]:
    """Returns what to append, and the leading run of the inputs that it covers. `desk` itself is left clear."""

    def each(run: Inputs) -> Drafts:
        clear = desk.cleared()
        for event in run:
            decide(clear, event)
        return clear.receipts.drafts()

    def salvage(event: Event[Any], reason: str) -> Drafts:
        _send_unjudged(clear := desk.cleared(), event, reason)
        return clear.receipts.drafts()

    return past_faults(desk.decided_by, inputs, each, salvage, local_day(desk.settings, desk.now))


def _send_unjudged(desk: Desk, event: Event[Any], reason: str) -> None:
    """It passes neither quiet hours nor the burst gate, so only a critical makes a sound."""
    payload, platforms = event.payload, desk.settings.platforms_of(event.source)
    if isinstance(payload, Message | Notice):
        critical = desk.settings.severity_of(event.source, payload.severity) is Severity.CRITICAL
        desk.send(event, Hold("direct", None, desk.now, platforms), reason, critical=critical, silent=not critical)
    elif isinstance(payload, AggregateDeadline) and (held := desk.aggregate(payload.aggregate)) and not held.closed_at:
        desk.close_and_send(event, held, reason, silent=not held.critical)
