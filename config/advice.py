"""Adds applied advice, which the stream keeps, to the rules of the config file."""

from collections.abc import Sequence

from config.rules import ActionWord, InhibitRule, Match, Rule
from config.values import Duration
from protocols.advice import Proposal


def rules_after(written: tuple[Rule, ...], proposals: Sequence[Proposal]) -> tuple[Rule, ...]:
    """One that has been pasted into the file keeps its name there, and the file's copy wins."""
    names = {rule.name for rule in written}
    return written + tuple(_rule(each) for each in proposals if each.kind != "inhibit" and each.name not in names)


def inhibit_rules_after(written: tuple[InhibitRule, ...], proposals: Sequence[Proposal]) -> tuple[InhibitRule, ...]:
    names = {rule.name for rule in written}
    return written + tuple(
        InhibitRule(each.name, Match(each.inhibitor), Match(each.match), equal=each.equal)
        for each in proposals
        if each.kind == "inhibit" and each.name not in names
    )


def _rule(proposal: Proposal) -> Rule:
    if proposal.kind == "for":
        return Rule(Match(proposal.match), proposal.name, open_for=Duration(f"{proposal.minutes}m"))
    return Rule(Match(proposal.match), proposal.name, ActionWord("digest"))
