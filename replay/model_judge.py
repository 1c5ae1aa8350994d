"""The model judge for a simulation: the production briefing, budget and guard, with the clock still during a turn."""

import asyncio
from datetime import datetime
from typing import Any

from actors.agent import rules
from actors.agent.actor import enact
from actors.agent.model import Model
from actors.fallback import claim
from actors.models.budget import Budget
from config.prompting import read_prompts
from config.settings import Settings
from policy.decisions import Desk
from policy.judges import judge_for
from policy.model.briefing import brief
from protocols.events import Draft
from protocols.judgment import Turn
from protocols.model_calls import Patience
from replay.deciders import Inputs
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

    def decide(self, views: Views, inputs: Inputs, settings: Settings, now: datetime) -> list[Draft[Any]]:
        desk = Desk(views, settings, now)
        for event in inputs:
            if judge_for(desk, event, heartbeat=True, model=True) == "rules":
                rules.judge(desk, event)
        return desk.receipts.drafts() or self._turn(desk, inputs[: settings.driver.poke_max_inputs])

    def _turn(self, desk: Desk, inputs: Inputs) -> list[Draft[Any]]:
        budget = Budget(desk.views, desk.settings, desk.now)
        outcome = self._runner.run(self._model.consult(brief(desk, inputs, self._prompts.text), budget.left))
        if self._patience.runs_out(outcome.tokens, unanswered=outcome.unanswered):
            raise ModelDown(outcome.failure)
        if outcome.answer:
            desk.turn = Turn(desk.settings.agent.model or "", self._prompts.revision, outcome.tokens, len(inputs))
            enact(desk, outcome.answer, inputs)
        elif outcome.over_budget:
            desk.receipts.derive(budget.notice())
            for event in inputs:
                rules.judge(desk, event)
        else:
            self.failed_turns += 1
            desk = Desk(desk.views, desk.settings, desk.now, "fallback")
            for event in inputs:
                claim(desk, event)
        return [*desk.receipts.drafts(), budget.settle(budget.deposit(0)[0], outcome.tokens, outcome.failure)]
