"""The rules judge: the agent with no model."""

from typing import Any

from policy.decisions import DecisionBuilder
from policy.rules_judge import apply_rules
from policy.wording.commands import help_for
from protocols.events import Event
from protocols.inbound import OwnerMessage


def judge(builder: DecisionBuilder, event: Event[Any]) -> None:
    if isinstance(event.payload, OwnerMessage):
        builder.record(event, "deliver", "with no model, the owner is given help")
        builder.reply(event, event.payload.platform, help_for(event.payload.platform))
    else:
        apply_rules(builder, event)
