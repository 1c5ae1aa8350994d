"""The agent's actor. It decides by rule at once, or asks the model when the driver sends it a `Poke`."""

from concurrent.futures import Future
from contextlib import closing
from datetime import date
from functools import partial
from typing import Any, NamedTuple

from actors.agent.model import Model
from actors.models.consultant import Consultant
from actors.runtime.actor import StartContext
from actors.runtime.services import Services
from actors.runtime.worker import Worker
from config.calendar import local_day
from policy.batch import decide_each
from policy.decisions import DecisionBuilder
from policy.judges import judge_for
from policy.model.briefing import Briefing, brief, probe_briefing
from policy.model.budget import Budget, Deposit
from policy.model.turn import Outcome, conclude
from policy.rules_judge import judge
from protocols import mail
from protocols.events import AgentInput, Event
from protocols.model_calls import estimate_tokens
from protocols.reports import Problem
from stream.views.backlog import Backlog
from stream.views.reader import BATCH


class _Call(NamedTuple):
    errand: mail.ToAgent
    inputs: list[int]
    deposit: Deposit
    outcome: Future[Outcome]


class Agent(Worker):
    topic = "agent"

    def __init__(self, context: StartContext, services: Services) -> None:
        super().__init__(context, services)
        self._launch, self._policy = services.settings.launch, services.settings.prompts.text
        self._consultant: Consultant[Model] | None = None
        self._errands: list[mail.ToAgent] = []
        self._call: _Call | None = None
        self._sorted_through = 0
        """Every input up to here is decided, or left for the model."""
        self._budget_spent_on: date | None = None

    def setup(self) -> None:
        if self.settings.agent.model:
            timeout = self.settings.driver.poke_deadline_ms / 1000 + 5
            consultant = Consultant(partial(Model, self.settings.agent, timeout), self.wake)
            self._consultant = self.resources.enter_context(closing(consultant))
        self.services.agent.take()  # The driver repeats whatever it asked of the agent that this one replaces.
        self.services.agent.claim(self.wake)
        self._tell_driver(mail.Hello(self._launch))
        super().setup()

    def work(self) -> float | None:
        # Each step is dropped only once it is done, so one that the store refuses is tried again.
        more = self._sort_new_inputs()
        if self._call and self._call.outcome.done():
            self._finish(self._call)
            self._call = None
        self._errands += self.services.agent.take()
        while self._errands:
            self._begin(self._errands[0])
            del self._errands[0]
        return 0 if more else None

    def teardown(self) -> None:
        if self.crashed:
            self._tell_driver(mail.Crashed())
        if self._call:
            self._call.outcome.cancel()
        super().teardown()

    def _sort_new_inputs(self) -> bool:
        if not self.services.lease.remaining():
            return False
        for_model: list[Event[AgentInput]] = []
        with self.views.snapshot():
            read_at, waiting = self.views.head(), self.views.undecided("agent", BATCH, after=self._sorted_through)
            drafts, inputs = decide_each(self._builder(), waiting, partial(self._sort, for_model))
        if drafts:
            self.append(drafts, read_at)
        if inputs:
            self._sorted_through = inputs[-1].sequence
        if for_model:
            self._tell_driver(mail.Waiting())
        return bool(inputs)

    def _sort(self, for_model: list[Event[AgentInput]], builder: DecisionBuilder, event: Event[AgentInput]) -> None:
        if judge_for(builder, event, heartbeat=True, model=self._model_judges()) == "model":
            for_model.append(event)
        else:
            judge(builder, event)

    def _builder(self) -> DecisionBuilder:
        return DecisionBuilder(self.views, self.settings, self.clock.now())

    def _commit(self, builder: DecisionBuilder, read_at: int) -> None:
        if drafts := builder.receipts.drafts():
            self.append(drafts, read_at)

    def _begin(self, errand: mail.ToAgent) -> None:
        briefing: Briefing | None = None
        for_model: list[Event[AgentInput]] = []
        if isinstance(errand, mail.Poke):
            with self.views.snapshot():
                read_at, builder = self.views.head(), self._builder()
                for event in self.views.still_undecided(errand.inputs):
                    self._sort(for_model, builder, event)
                briefing = brief(builder, for_model, self._policy) if for_model else None
            self._commit(builder, read_at)
        elif self._within_budget():
            briefing = probe_briefing(self._policy)
        if briefing is None or self._consultant is None:
            self._done(errand)
            return
        if self._call:  # Asked for by a driver that has since been replaced.
            self._call.outcome.cancel()
            self._call = None
        read_at, budget = self.views.head(), Budget(self.views, self.settings, self.clock.now())
        deposit, charge = budget.deposit(estimate_tokens(briefing.system, briefing.user))
        self.append([charge], read_at)
        self._tell_driver(mail.TurnStarted(errand.errand))
        outcome = self._consultant.ask(lambda model: model.consult(briefing, budget.left))
        self._call = _Call(errand, [event.sequence for event in for_model], deposit, outcome)

    def _finish(self, call: _Call) -> None:
        outcome = call.outcome.result()
        if outcome.over_budget:
            self._budget_spent_on = self._today()
        with self.views.snapshot():
            read_at, builder, inputs = self.views.head(), self._builder(), self.views.still_undecided(call.inputs)
            # If fallback has claimed any of them, the answer came too late, and its words cover too much.
            if len(inputs) < len(call.inputs):
                outcome = outcome._replace(answer=None)
            conclude(builder, outcome, inputs, call.deposit, self._launch.model or "", self._launch.prompt_revision)
        self._commit(builder, read_at)
        # A turn that the budget or the server cut short does not show whether the model works.
        self._done(call.errand, outcome.failure, 0 if outcome.over_budget or outcome.unanswered else outcome.tokens)

    def _done(self, errand: mail.ToAgent, failure: str | None = None, tokens: int = 0) -> None:
        more = any(input_ <= self._sorted_through for input_ in Backlog(self.views.db).oldest(1))
        self._tell_driver(mail.Done(errand.errand, self._launch, failure, more, tokens))

    def _tell_driver(self, message: mail.ToDriver) -> None:
        if not self.generation.retired:
            self.services.driver.tell(message)

    def _today(self) -> date:
        return local_day(self.settings, self.clock.now())

    def _within_budget(self) -> bool:
        return self._budget_spent_on is None or self._budget_spent_on != self._today()

    def _model_judges(self) -> bool:
        return self._consultant is not None and not self.services.lease.model_benched and self._within_budget()

    def describe(self) -> dict[str, Any]:
        state = {"judge": "model" if self._model_judges() else "rules", "inTurn": self._call is not None}
        return state | (
            {"model": self._launch.model, "prompts": self._launch.prompt_revision} if self._consultant else {}
        )

    def problems(self) -> list[Problem]:
        return [] if self._within_budget() else [Problem("today's model tokens are spent, so the rules judge decides")]
