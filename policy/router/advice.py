"""What a tap on a piece of advice does. Nothing else applies advice."""

from policy.decisions import DecisionBuilder
from protocols.advice import Advised, Applied, AppliedAdvice
from protocols.events import Configured, Draft, Event
from protocols.inbound import Inbound, sequence_in
from protocols.record import GATEWAY
from stream.reports.advice import applied_advice, digests_offering

_MAX_APPLIED = 100
_UNDONE_KEPT = 100


def is_action(action: str) -> bool:
    return action.startswith(("apply.", "undo."))


def tapped(builder: DecisionBuilder, event: Event[Inbound], action: str) -> None:
    """`apply.` is followed by the sequence of an offer, and `undo.` by a rule's mark."""
    word, _, which = action.partition(".")
    before = applied_advice(builder.views)
    after, told = _apply(builder, before, which) if word == "apply" else _undo(before, which)
    if after is before:
        builder.record(event, "observe", told, told=told)
        return
    # The buttons of every digest that offers it must change, wherever the tap came from.
    changed = {each.name for each in set(before.proposals) ^ set(after.proposals)}
    builder.record(event, "route", told, told=told, edits=digests_offering(builder.views, changed))
    # As after a reload, open incidents are judged again.
    for payload in (after, Configured(str(builder.settings.timezone))):
        builder.receipts.derive(Draft(GATEWAY, event.flow_id, payload))


def _apply(builder: DecisionBuilder, state: AppliedAdvice, which: str) -> tuple[AppliedAdvice, str]:
    found = builder.views.events([sequence_in(which)])
    if not (found and isinstance(offer := found[0].payload, Advised) and offer.advice):
        return state, "That button no longer works."
    proposal = offer.advice.proposal
    if any(each.name == proposal.name for each in state.proposals):
        return state, "Already applied."
    if len(state.applied) >= _MAX_APPLIED:
        return state, f"Not applied: {_MAX_APPLIED} is the limit. Move some into your config, and undo them."
    undone = tuple(name for name in state.undone if name != proposal.name)
    return AppliedAdvice((*state.applied, Applied(proposal, builder.now)), undone), f"Applied: {proposal.name}."


def _undo(state: AppliedAdvice, mark: str) -> tuple[AppliedAdvice, str]:
    if (name := next((each.name for each in state.proposals if each.mark == mark), None)) is None:
        return state, "That advice is not applied."
    kept = tuple(each for each in state.applied if each.proposal.name != name)
    return AppliedAdvice(kept, (*state.undone, name)[-_UNDONE_KEPT:]), f"Undone: {name}."
