"""The model judge for a simulation: the production briefing, budget and guard, with the clock still during a turn."""

import asyncio
from datetime import datetime

from actors.agent.model import Model
from config.prompting import read_prompts
from config.settings import Settings
from policy.decisions import DecisionBuilder
from policy.judges import judge_for
from policy.model.briefing import brief
from policy.model.budget import Budget
from policy.model.turn import conclude
from policy.rules_judge import claim, judge
from protocols.events import AgentInput, Draft, Event
from protocols.model_calls import Patience
from stream.views.reader import Views


class ModelDown(Exception):
    pass


class ModelJudge:
    def __init__(self, settings: Settings) -> None:
        self._patience, self.failed_turns = Patience(), 0
        self._prompts = read_prompts(settings.agent.prompts)
        self._runner = asyncio.Runner()
        self._model = Model(settings.agent, settings.driver.poke_deadline_ms / 1000)

    @property
    def tokens(self) -> int:
        return self._patience.tokens

    def close(self) -> None:
        with self._runner:
            self._runner.run(self._model.close())

    def decide(self, views: Views, inputs: list[Event[AgentInput]], settings: Settings, now: datetime) -> list[Draft]:
        builder = DecisionBuilder(views, settings, now)
        for event in inputs:
            if judge_for(builder, event, heartbeat=True, model=True) == "rules":
                judge(builder, event)
        return builder.receipts.drafts() or self._turn(builder, inputs[: settings.driver.poke_max_inputs])

    def _turn(self, builder: DecisionBuilder, inputs: list[Event[AgentInput]]) -> list[Draft]:
        budget = Budget(builder.views, builder.settings, builder.now)
        outcome = self._runner.run(self._model.consult(brief(builder, inputs, self._prompts.text), budget.left))
        if self._patience.runs_out(outcome.tokens, unanswered=outcome.unanswered):
            raise ModelDown(outcome.failure)
        if not (outcome.answer or outcome.over_budget):
            self.failed_turns += 1
            builder = DecisionBuilder(builder.views, builder.settings, builder.now, "fallback")
            for event in inputs:
                claim(builder, event)
        model = builder.settings.agent.model or ""
        conclude(builder, outcome, inputs, budget.deposit(0)[0], model, self._prompts.revision)
        return builder.receipts.drafts()
