"""Triage's actor. It sorts other people's chat messages by rule at once, or by a cheap model in batches."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from actors.models.consultant import Consultant
from actors.runtime.actor import StartContext
from actors.runtime.services import Services
from actors.runtime.worker import Worker
from actors.triage.classifier import CALL_SECONDS, Classifier, Outcome, Question, configured, question
from config import triage as config
from policy.model.budget import Budget, Deposit
from policy.triage.sorter import Sorter, by_kind
from protocols.aggregates import AggregateDeadline
from protocols.events import Draft, Event
from protocols.judgment import Turn
from protocols.messages import Severity
from protocols.reports import Problem
from stream.views.chatter import read_corrections
from stream.views.reader import BATCH

if TYPE_CHECKING:
    from actors.triage.spans import Spans

_MAX_CALLS = 4
_LONGEST_QUEUE_SECONDS = 120
_FAILURES_TO_TELL = 5


class _Due(NamedTuple):
    deadline: Event[AggregateDeadline]
    since: float


class _Call(NamedTuple):
    deadline: Event[AggregateDeadline]
    members: list[int]
    turn: Turn
    deposit: Deposit
    outcome: Future[Outcome]
    ends_at: float


class Triage(Worker):
    topic = "triage"

    def __init__(self, context: StartContext, services: Services) -> None:
        super().__init__(context, services)
        self._sorted_through = 0
        """Every input up to here is decided, or is in `_due` or `_calls`."""
        self._due: deque[_Due] = deque()
        self._calls: dict[int, _Call] = {}
        self._chosen: config.Classifier | None = None
        self._consultant: Consultant[Classifier] | None = None
        self._connection = self.resources.enter_context(ExitStack())
        self._telemetry = config.Telemetry()
        self._spans: Spans | None = None
        self._exporting = self.resources.enter_context(ExitStack())
        self._failures = 0
        self._failure: str | None = None

    def work(self) -> float | None:
        # Each step is dropped only once it is done, so one that the store refuses is tried again.
        self._follow_config()
        more = self._sort_new_inputs()
        for id_, call in list(self._calls.items()):
            if call.outcome.done() or self.clock.monotonic() >= call.ends_at:
                self._finish(call)
                del self._calls[id_]
                self._tell_owner()
        for _ in range(min(len(self._due), 2 * _MAX_CALLS)):
            if not self._take_up(self._due[0]):
                break
            self._due.popleft()
            more = True
        ends = [call.ends_at - self.clock.monotonic() for call in self._calls.values()]
        return 0 if more else min(ends, default=None)

    def _sort_new_inputs(self) -> bool:
        with self.views.snapshot():
            inputs, sorter = self.views.undecided("triage", BATCH, after=self._sorted_through), self._sorter()
            heard, deadlines = by_kind(inputs)
            if heard:
                sorter.sort(heard, no_model=self._why_no_model())
        self._commit(sorter)
        # After the messages are stored, so that a nudge sees the reply that came just before it.
        with self.views.snapshot():
            sorter = self._sorter()
            batches = [each for each in deadlines if sorter.members_due(each)]
        self._commit(sorter)
        self._due += [_Due(deadline, self.clock.monotonic()) for deadline in batches]
        if inputs:
            self._sorted_through = inputs[-1].sequence
        return bool(inputs)

    def _take_up(self, due: _Due) -> bool:
        """False: it must wait for a call to end."""
        deadline, now, sorter = due.deadline, self.clock.monotonic(), self._sorter()
        why = self._why_no_model() or ("the model is behind" if now - due.since > _LONGEST_QUEUE_SECONDS else None)
        # A batch that fills just as its window ends has two deadlines.
        if deadline.payload.aggregate in self._calls or (not why and len(self._calls) >= _MAX_CALLS):
            return False
        if members := sorter.members_due(deadline):
            said = [member.payload for member in members]
            asked = question(said, read_corrections(self.views), self.settings.triage.about_me)
            if not why and self._ask(deadline, [member.sequence for member in members], asked):
                return True
            sorter.close_batch(deadline, {}, why or "today's model tokens are spent")
        self._commit(sorter)
        return True

    def _ask(self, deadline: Event[AggregateDeadline], members: list[int], asked: Question) -> bool:
        """False: the day's tokens do not allow it."""
        read_at, budget = self.views.head(), Budget(self.views, self.settings, self.clock.now())
        assert self._chosen and self._consultant, "only a model that is configured is asked"
        if asked.tokens > budget.left:
            self.append([budget.notice()])
            return False
        deposit, charge = budget.deposit(asked.tokens)
        self.append([charge], read_at)
        outcome = self._consultant.ask(lambda classifier: classifier.classify(asked))
        turn = Turn(self._chosen.model, asked.revision, 0, len(members))
        ends_at = self.clock.monotonic() + CALL_SECONDS
        self._calls[deadline.payload.aggregate] = _Call(deadline, members, turn, deposit, outcome, ends_at)
        return True

    def _finish(self, call: _Call) -> None:
        if call.outcome.cancel():
            outcome = Outcome([], call.deposit.tokens, "the model gave no answer in time")
        elif error := call.outcome.exception():
            # A crash here would hold up mentions. The error's own words could quote a message or the key.
            outcome = Outcome([], call.deposit.tokens, f"the call to the model failed with {type(error).__name__}")
        else:
            outcome = call.outcome.result()
        categories = dict(zip(call.members, outcome.categories, strict=False))
        turn = replace(call.turn, tokens=outcome.tokens)
        with self.views.snapshot():
            read_at, sorter = self.views.head(), self._sorter()
            sorter.close_batch(call.deadline, categories, outcome.failure or "it joined its batch too late", turn)
            budget = Budget(self.views, self.settings, self.clock.now())
        self._commit(sorter, [budget.settle(call.deposit, outcome.tokens, outcome.failure)], read_at, turn)
        self._failure, self._failures = outcome.failure, self._failures + 1 if outcome.failure else 0

    def _tell_owner(self) -> None:
        if self._failures >= _FAILURES_TO_TELL:
            text = f"Triage's model is not working ({self._failure}). What no rule sorts goes to the digest."
            self.report("triage-model", text, Severity.LOW)
        elif not self._failures:
            self.report("triage-model", "Triage's model works again.", None)

    def _sorter(self) -> Sorter:
        return Sorter(self.views, self.settings, self.clock.now(), self._catching_up)

    def _catching_up(self, platform: str) -> bool:
        listening = platform in self.settings.platforms.listening
        return listening and self.services.listener_lag.worth_waiting_for(platform, self.clock)

    def _commit(
        self, sorter: Sorter, beside: Sequence[Draft] = (), read_at: int | None = None, turn: Turn | None = None
    ) -> None:
        if drafts := [*sorter.drafts(), *beside]:
            self.append(drafts, read_at)
        if self._spans:
            self._spans.record(sorter.classified, self.clock.now(), turn)

    def _follow_config(self) -> None:
        """A reload may name another model or collector."""
        if (chosen := configured(self.settings)) != self._chosen:
            for call in self._calls.values():
                call.outcome.cancel()
            self._connection.close()
            self._chosen, self._consultant, self._failures = chosen, None, 0
            if chosen:
                consultant = Consultant(partial(Classifier, chosen), self.wake)
                self._consultant = self._connection.enter_context(closing(consultant))
        if self.settings.telemetry != self._telemetry:
            self._exporting.close()
            self._telemetry, self._spans = self.settings.telemetry, None
            if self._telemetry.otlp_url:
                from actors.triage.spans import Spans

                self._spans = self._exporting.enter_context(closing(Spans(self._telemetry)))

    def _why_no_model(self) -> str | None:
        if self._chosen:
            return None
        return "`triage.model` has no server" if self.settings.triage.model else "`triage.model` is not set"

    def describe(self) -> dict[str, Any]:
        return {"model": self._chosen and self._chosen.model, "calls": len(self._calls), "batchesDue": len(self._due)}

    def problems(self) -> list[Problem]:
        if self.settings.triage.model and self.settings.platforms.listening and not configured(self.settings):
            return [Problem("`triage.model` has no server: set `agent.base_url`, or add it under `models`")]
        if self._failures >= _FAILURES_TO_TELL:
            return [Problem(f"triage's model is not working, so what no rule sorts is fyi: {self._failure}")]
        return []
