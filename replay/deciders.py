"""The deciders that a simulation runs, each as a function from its lane's inputs to what it appends."""

from collections.abc import Callable
from datetime import datetime
from itertools import takewhile

from actors.triage.classifier import configured
from config.settings import Settings
from policy import checks
from policy.decisions import DecisionBuilder
from policy.router.routing import route
from policy.triage.sorter import Sorter, by_kind
from protocols.events import AgentInput, ChecksInput, Draft, Event, RouterInput, TriageInput
from protocols.inbound import Inbound
from protocols.triage import Category, ChannelMessage
from stream.views.reader import Views

type Decider[P = AgentInput] = Callable[[Views, list[Event[P]], Settings, datetime], list[Draft]]
"""It decides at least the first input, and is called again for the rest."""


def check_pings(views: Views, inputs: list[Event[ChecksInput]], settings: Settings, now: datetime) -> list[Draft]:
    return checks.decide(views, inputs, settings)


def commands(views: Views, inputs: list[Event[RouterInput]], settings: Settings, now: datetime) -> list[Draft]:
    builder, event = DecisionBuilder(views, settings, now, "router"), inputs[0]
    if type(event.payload) is Inbound:
        route(builder, event.carrying(event.payload), model=False, problems=list)
    else:
        builder.record(event, "observe", "no config changes an answer to the owner, so it is not simulated")
    return builder.receipts.drafts()


def triage(category_of: Callable[[str], Category | None]) -> Decider[TriageInput]:
    """`category_of` stands in for triage's model. It is given a flow."""

    def decide(views: Views, inputs: list[Event[TriageInput]], settings: Settings, now: datetime) -> list[Draft]:
        sorter = Sorter(views, settings, now)
        heard, deadlines = by_kind(list(takewhile(lambda e: type(e.payload) is ChannelMessage, inputs)) or inputs[:1])
        if heard:
            sorter.sort(heard, no_model=None if configured(settings) else "`triage.model` is not set")
        elif members := sorter.members_due(deadlines[0]):
            known = {member.sequence: category for member in members if (category := category_of(member.flow_id))}
            sorter.close_batch(deadlines[0], known, "no model has sorted it")
        return sorter.drafts()

    return decide
