"""Isolates an input on which a decider raises, by halving the batch. The rest go on, and the owner is told."""

import logging
import sqlite3
from collections.abc import Callable
from datetime import date

from policy.notices import once_a_day
from protocols.events import Decision, Draft, Event
from protocols.messages import Severity

Drafts = list[Draft]
Salvage = Callable[[Event, str], Drafts]
"""Given the input and the reason for its receipt, does the least that gets it heard. It may leave it undecided."""

log = logging.getLogger("hushgate")
_NO_INPUTS_FAULT = (sqlite3.Error, MemoryError)


def isolate_bad_input[E: Event](
    decider: str, inputs: list[E], decide: Callable[[list[E]], Drafts], salvage: Salvage, today: date
) -> tuple[Drafts, list[E]]:
    """Decides a leading run of the inputs, which it returns too. `decide` must start afresh at each call."""
    try:
        return decide(inputs), inputs
    except _NO_INPUTS_FAULT:
        raise
    except Exception as error:
        if not inputs:
            raise
        if len(inputs) > 1:
            return isolate_bad_input(decider, inputs[: len(inputs) // 2], decide, salvage, today)
        log.exception("the %s failed on input %s of flow %s", decider, inputs[0].sequence, inputs[0].flow_id)
        return _give_up(decider, inputs[0], type(error).__name__, salvage, today), inputs


def _give_up(decider: str, event: Event, cause: str, salvage: Salvage, today: date) -> Drafts:
    reason = f"the {decider} failed on this input ({cause})"
    try:
        drafts = salvage(event, reason)
    except _NO_INPUTS_FAULT:
        raise
    except Exception:
        log.exception("input %s could not be passed on", event.sequence)
        drafts = []
    if not any(type(draft.payload) is Decision for draft in drafts):
        drafts.insert(0, Draft(event.source, event.flow_id, Decision([event.sequence], decider, "observe", reason)))
    text = f"The {decider} failed on an input from {event.source} ({cause}). The gateway's log has the details."
    return [*drafts, once_a_day(f"{decider}-failed", today, text, Severity.HIGH)]
