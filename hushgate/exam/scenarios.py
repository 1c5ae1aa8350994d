"""The exam's scenarios, and how one becomes the briefing that a live gateway would give."""

from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace
from ruamel.yaml import YAML

import config
from actors import scheduler
from config.settings import Burst, Digest, Latch, Settings
from policy.decisions import DecisionBuilder
from policy.incidents import latch
from policy.judges import judge_for
from policy.model import guard
from policy.model.answer import ModelAnswer, Verdict
from policy.model.briefing import Briefing, brief
from protocols.events import AgentInput, Draft, Event, new_flow_id
from protocols.intake import Body, submission
from replay.simulation import Simulation
from stream.views.reader import BATCH

Choice = Literal["deliver", "escalate", "digest", "drop", "open", "join", "extend", "close-deliver"]
"""A verb, or an aggregate's action."""

_EXAM = Path(config.__file__).with_name("exam.yaml")
_PAUSE = timedelta(minutes=4)
_HELD_MINUTES = 10


class Input(Body, kw_only=True):
    accept: tuple[Choice, ...]


class Scenario(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The fields are explained at the top of exam.yaml."""

    name: str
    inputs: tuple[Input, ...] = ()
    sent: tuple[Body, ...] = ()
    held: tuple[Body, ...] = ()
    due: tuple[Choice, ...] = ()
    together: bool | None = None
    words_keep: tuple[str, ...] = ()

    @property
    def accepted(self) -> list[tuple[Choice, ...]]:
        """For each input of the turn, in order."""
        return [*([self.due] if self.due else []), *(each.accept for each in self.inputs)]


def read_scenarios() -> list[Scenario]:
    return msgspec.convert(YAML(typ="safe").load(_EXAM), list[Scenario])


def stage(scenario: Scenario, settings: Settings, policy: str) -> tuple[Briefing, list[Event[AgentInput]]]:
    """Plays the scenario on a scratch store, up to the turn."""
    # The labels assume these defaults. The platforms stay, since the owner's prompts may name them.
    settings = replace(
        settings,
        sources={},
        rules=(),
        inhibit_rules=(),
        quiet_hours=None,
        burst=Burst(),
        digest=Digest(),
        latch=Latch(),
    )
    tuesday_afternoon = datetime(2027, 1, 5, 14, tzinfo=settings.timezone.info)
    with closing(Simulation(settings, tuesday_afternoon)) as simulation:
        views, clock = simulation.views, simulation.clock
        for body in scenario.sent:
            simulation.receive([submission(body)])
            simulation.run_until(clock.now() + _PAUSE)
        if scenario.held:
            members = _arrive(simulation, scenario.held, settings)
            builder = DecisionBuilder(views, settings, clock.now())
            ids = tuple(member.sequence for member in members)
            verdict = Verdict(ids, "aggregate", "more is likely", "open", minutes=_HELD_MINUTES)
            guard.enact(builder, ModelAnswer((verdict,)), members)
            simulation.append(builder.receipts.drafts())
            clock.advance(_HELD_MINUTES * 60 if scenario.due else _PAUSE.total_seconds())
            simulation.append(scheduler.due(views, clock.now()))
        inputs, builder = _arrive(simulation, scenario.inputs, settings), DecisionBuilder(views, settings, clock.now())
        judges = [judge_for(builder, event, heartbeat=True, model=True) for event in inputs]
        assert judges == ["model"] * len(scenario.accepted), f"a model would not be asked this: {scenario.name}"
        return brief(builder, inputs, policy), inputs


def _arrive(simulation: Simulation, bodies: tuple[Body, ...], settings: Settings) -> list[Event[AgentInput]]:
    """Runs the latch alone, so that the inputs are left waiting for the agent."""
    views = simulation.views
    for source, message in map(submission, bodies):
        simulation.append([Draft(source, new_flow_id(), message)])
        simulation.append(latch.decide(views, views.undecided("latch", BATCH), settings, simulation.clock.now()))
    return views.undecided("agent", BATCH)
