"""The deciders that a simulation runs, each as a function from its lane's inputs to what it appends."""

from collections.abc import Callable
from datetime import datetime
from itertools import takewhile
from typing import Any

from actors.triage.classifier import configured
from config.settings import Settings
from policy import checks
from policy.decisions import DecisionBuilder
from policy.router.routing import route
from policy.triage.sorter import Sorter
from protocols.events import Draft, Event
from protocols.inbound import Inbound
from protocols.triage import Category, ChannelMessage
from stream.views.reader import Views

Inputs = list[Event[Any]]
Decider = Callable[[Views, Inputs, Settings, datetime], list[Draft[Any]]]
"""It decides at least the first input, and is called again for the rest."""


def check_pings(views: Views, inputs: Inputs, settings: Settings, now: datetime) -> list[Draft[Any]]:
    return checks.decide(views, inputs, settings)


def commands(views: Views, inputs: Inputs, settings: Settings, now: datetime) -> list[Draft[Any]]:
    builder, event = DecisionBuilder(views, settings, now, "router"), inputs[0]
    if type(event.payload) is Inbound:
        route(builder, event, model=False, problems=list)
    else:
        builder.record(event, "observe", "no config changes an answer to the owner, so it is not simulated")
    return builder.receipts.drafts()


def triage(category_of: Callable[[str], Category | None]) -> Decider:
    """`category_of` stands in for triage's model. It is given a flow."""

    def decide(views: Views, inputs: Inputs, settings: Settings, now: datetime) -> list[Draft[Any]]:
        sorter = Sorter(views, settings, now)
        if heard := list(takewhile(lambda event: type(event.payload) is ChannelMessage, inputs)):
            sorter.sort(heard, no_model=None if configured(settings) else "`triage.model` is not set")
        elif members := sorter.members_due(inputs[0]):
            known = {member.sequence: category for member in members if (category := category_of(member.flow_id))}
            sorter.close_batch(inputs[0], known, "no model has sorted it")
        return sorter.drafts()

    return decide
