"""What follows from a turn of the model, for the live agent and for replay alike."""

from typing import NamedTuple

from policy.decisions import DecisionBuilder
from policy.model import guard
from policy.model.answer import MAX_NOTE, ModelAnswer
from policy.model.budget import Budget, Deposit
from policy.rules_judge import judge
from protocols.events import AgentInput, Draft, Event, new_flow_id
from protocols.judgment import Handoff, Turn
from protocols.record import GATEWAY
from protocols.text import one_line


class Outcome(NamedTuple):
    answer: ModelAnswer | None
    tokens: int
    failure: str | None = None
    """In our own words: a server's or a model's could quote a message or the key."""
    over_budget: bool = False
    unanswered: bool = False
    """The failure is the server's, and says nothing of the model."""


def conclude(
    builder: DecisionBuilder, outcome: Outcome, inputs: list[Event[AgentInput]], paid: Deposit, model: str, prompts: str
) -> None:
    """Charges the turn, and decides its inputs unless it failed. `prompts` is the revision that it was given."""
    budget = Budget(builder.views, builder.settings, builder.now)
    if outcome.over_budget:
        builder.receipts.derive(budget.notice())
        for event in inputs:
            judge(builder, event)
    elif outcome.answer and inputs:
        builder.turn = Turn(model, prompts, outcome.tokens, len(inputs))
        guard.enact(builder, outcome.answer, inputs)
        last = builder.views.latest(Handoff)
        # A turn with no note clears the last note, so that a stale or planted one cannot live for ever.
        if (note := one_line(outcome.answer.handoff or "", MAX_NOTE)) != (last.payload.note if last else ""):
            builder.receipts.derive(Draft(GATEWAY, new_flow_id(), Handoff(note)))
    builder.receipts.derive(budget.settle(paid, outcome.tokens, outcome.failure))
