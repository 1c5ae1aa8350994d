"""Decides a batch one input at a time, so that an exception on one does not block the rest."""

from collections.abc import Callable

from config.calendar import local_day
from policy.bad_input import Drafts, isolate_bad_input
from policy.decisions import DecisionBuilder
from policy.severity import settled
from policy.stage import Hold
from protocols.aggregates import AggregateDeadline
from protocols.events import Event
from protocols.incidents import Notice
from protocols.messages import Message, Severity


def decide_each[E: Event](
    builder: DecisionBuilder, inputs: list[E], decide: Callable[[DecisionBuilder, E], None]
) -> tuple[Drafts, list[E]]:
    """Returns what to append, and the leading run of the inputs that it covers. `builder` itself is left clear."""

    def each(run: list[E]) -> Drafts:
        clear = builder.cleared()
        clear.batch = run
        for event in run:
            decide(clear, event)
        return clear.receipts.drafts()

    def salvage(event: Event, reason: str) -> Drafts:
        _send_unjudged(clear := builder.cleared(), event, reason)
        return clear.receipts.drafts()

    return isolate_bad_input(builder.decided_by, inputs, each, salvage, local_day(builder.settings, builder.now))


def _send_unjudged(builder: DecisionBuilder, event: Event, reason: str) -> None:
    """It has not passed the burst gate, so one that is not urgent makes no sound. Quiet hours apply at sending."""
    payload, platforms = event.payload, builder.settings.platforms_of(event.source)
    if isinstance(payload, Message | Notice):
        said = settled(builder.settings, event.source, payload) if isinstance(payload, Message) else payload
        how, minor = Hold("direct", None, builder.now, platforms), said.severity.rank < Severity.HIGH.rank
        builder.send(event, how, reason, critical=said.severity is Severity.CRITICAL, silent=minor)
    held = builder.aggregate(payload.aggregate) if isinstance(payload, AggregateDeadline) else None
    if held and not held.closed_at:
        builder.close_and_send(event, held, reason, silent=not (held.critical or held.high))
