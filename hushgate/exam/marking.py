"""Marks one answer. It marks what the model said, before the guard corrects it."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Literal

from hushgate.exam.scenarios import Choice, Scenario
from policy.model.answer import ModelAnswer, Verdict
from policy.model.links import adds_a_link
from protocols.aggregates import AggregateDeadline
from protocols.events import Event
from protocols.incidents import Notice
from protocols.messages import Message
from protocols.record import Report
from protocols.text import one_line

Fault = Literal["missed ping", "needless ping", "wrong handling", "wrong grouping", "wrong words"]
_QUIET = {"digest", "drop"}


class Mistake(Report, frozen=True):
    fault: Fault
    about: str
    expected: str
    got: str
    reason: str
    """The model's own."""


def mark(scenario: Scenario, inputs: Sequence[Event], answer: ModelAnswer) -> list[Mistake]:
    by_input = {input_: verdict for verdict in answer.decisions for input_ in verdict.inputs}
    verdicts = [by_input[event.sequence] for event in inputs]
    mistakes = [
        Mistake(_fault(event, accepted, got), _about(event), " or ".join(accepted), got, one_line(verdict.reason, 200))
        for event, verdict, accepted in zip(inputs, verdicts, scenario.accepted, strict=True)
        if (got := _choice(event, verdict)) not in accepted
    ]
    # Grouping and words mean nothing once the choice itself is wrong.
    return mistakes or [*_grouping(scenario, verdicts), *_wording(scenario, answer)]


def _choice(event: Event, verdict: Verdict) -> str:
    if isinstance(event.payload, AggregateDeadline) and verdict.verb in ("deliver", "aggregate"):
        return "extend" if verdict.action == "extend" else "close-deliver"
    if verdict.verb == "aggregate":
        return verdict.action or verdict.verb
    return "drop" if verdict.verb == "observe" else verdict.verb


def _fault(event: Event, accepted: tuple[Choice, ...], got: str) -> Fault:
    # The guard sends a notice or a due aggregate whatever the model says, so only a message can be missed.
    if got in _QUIET and _QUIET.isdisjoint(accepted) and isinstance(event.payload, Message):
        return "missed ping"
    return "needless ping" if got not in _QUIET and _QUIET.issuperset(accepted) else "wrong handling"


def _about(event: Event) -> str:
    match event.payload:
        case Message(text=text):
            return one_line(f"{event.source}: {text}", 100)
        case Notice(anomaly_id=name, status=status):
            return f"{event.source}: incident {name} is {status}"
    return "the aggregate that is due"


def _grouping(scenario: Scenario, verdicts: list[Verdict]) -> Iterator[Mistake]:
    for first, second in combinations(verdicts, 2):
        together = first is second
        if scenario.together is not None and together != scenario.together:
            expected, got = ("separate messages", "one message") if together else ("one message", "separate messages")
            yield Mistake("wrong grouping", "the inputs", expected, got, one_line(first.reason, 200))
            return


def _wording(scenario: Scenario, answer: ModelAnswer) -> Iterator[Mistake]:
    bodies = (*scenario.held, *scenario.inputs)
    originals = [text for body in bodies for text in (body.source, body.title, body.text, body.url) if text]
    for verdict in answer.decisions:
        if verdict.verb in ("drop", "observe") or not (words := (verdict.words or "").strip()):
            continue
        wanted = [f"words with {fact!r}" for fact in scenario.words_keep if fact.lower() not in words.lower()]
        if adds_a_link(words, originals):
            wanted.append("no link that the inputs lack")
        if wanted:
            got, reason = one_line(words, 300), one_line(verdict.reason, 200)
            yield Mistake("wrong words", "its words", "; ".join(wanted), got, reason)
