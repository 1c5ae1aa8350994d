"""The rules judge: the agent with no model."""

from typing import Any

from policy.decisions import Desk
from policy.rules_judge import apply_rules
from protocols.events import Event
from protocols.inbound import OwnerMessage, help_for


def judge(desk: Desk, event: Event[Any]) -> None:
    if isinstance(event.payload, OwnerMessage):
        desk.record(event, "deliver", "with no model, the owner is given help")
        desk.reply(event, event.payload.platform, help_for(event.payload.platform))
    else:
        apply_rules(desk, event)
