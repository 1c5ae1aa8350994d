"""Puts the scenarios to the configured model, one production turn each, and sums up."""

import asyncio
import math
import statistics
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from actors.agent.model import Model
from config.prompting import read_prompts
from config.settings import Settings
from hushgate.exam.marking import Mistake, mark
from hushgate.exam.scenarios import Scenario, stage
from protocols.model_calls import Patience
from protocols.record import Report
from protocols.text import plural


class Result(Report, frozen=True):
    name: str
    mistakes: list[Mistake]
    failure: str | None
    tokens: int
    seconds: float

    @property
    def grade(self) -> str:
        return "FAILED" if self.failure else "WRONG" if self.mistakes else "ok"


class Exam(Report, frozen=True, kw_only=True):
    model: str | None
    prompt_revision: str
    labels: str = "model-labelled"
    scenarios: int
    right: int
    wrong: int
    failed_turns: int
    missed_pings: int
    needless_pings: int
    other_mistakes: int
    tokens: int
    seconds: float
    stopped: str | None
    """Why it ended before the last scenario."""
    results: list[Result]


def examine(scenarios: list[Scenario], settings: Settings, progress: Callable[[str], None]) -> Exam:
    prompts, results = read_prompts(settings.agent.prompts), list[Result]()

    def note(result: Result) -> None:
        results.append(result)
        progress(f"{len(results):>2}/{len(scenarios)}  {result.grade:<6}  {result.seconds:5.1f} s  {result.name}")

    stopped: str | None = "it was interrupted"
    # The turns so far were paid for, so they are still reported.
    with suppress(KeyboardInterrupt):
        stopped = asyncio.run(_ask_all(scenarios, settings, prompts.text, note))
    grades = Counter(result.grade for result in results)
    faults = Counter(mistake.fault for result in results for mistake in result.mistakes)
    return Exam(
        model=settings.agent.model,
        prompt_revision=prompts.revision,
        scenarios=len(scenarios),
        right=grades["ok"],
        wrong=grades["WRONG"],
        failed_turns=grades["FAILED"],
        missed_pings=faults["missed ping"],
        needless_pings=faults["needless ping"],
        other_mistakes=faults.total() - faults["missed ping"] - faults["needless ping"],
        tokens=sum(result.tokens for result in results),
        seconds=round(sum(result.seconds for result in results), 3),
        stopped=stopped,
        results=results,
    )


async def _ask_all(
    scenarios: list[Scenario], settings: Settings, policy: str, note: Callable[[Result], None]
) -> str | None:
    """Returns why it stopped early."""
    model, patience = Model(settings.agent, settings.driver.poke_deadline_ms / 1000), Patience()
    try:
        for scenario in scenarios:
            briefing, inputs = stage(scenario, settings, policy)
            started = time.monotonic()
            outcome = await model.consult(briefing, tokens_left=math.inf)
            seconds = round(time.monotonic() - started, 3)
            stop = patience.runs_out(outcome.tokens, unanswered=outcome.unanswered)
            if patience.tokens:
                mistakes = mark(scenario, inputs, outcome.answer) if outcome.answer else []
                note(Result(scenario.name, mistakes, outcome.failure, outcome.tokens, seconds))
            if stop:
                return outcome.failure
    finally:
        await model.close()
    return None


def summary(exam: Exam, settings: Settings) -> str:
    lines = []
    for result in exam.results:
        if result.mistakes:
            lines += ["", result.name]
        for mistake in result.mistakes:
            lines += [
                f"  {mistake.fault}: {mistake.about}",
                f"    expected  {mistake.expected}",
                f"    got       {mistake.got}",
                f"    because   {mistake.reason}",
            ]
    failures = Counter(result.failure for result in exam.results if result.failure)
    times = [result.seconds for result in exam.results]
    lines += [
        "",
        f"{exam.model} with prompts {exam.prompt_revision}",
        f"right           {exam.right} of {plural(exam.scenarios, f'{exam.labels} scenario')}",
        f"missed pings    {exam.missed_pings}",
        f"needless pings  {exam.needless_pings}",
        f"other mistakes  {exam.other_mistakes}",
        f"failed turns    {exam.failed_turns}" + " (a live gateway would send these raw)" * bool(failures),
        *(f"  {count:>2}  {failure}" for failure, count in failures.most_common()),
        f"tokens          {exam.tokens:,} ({exam.tokens // len(times):,} a turn)",
        f"time            {exam.seconds:.1f} s (median {statistics.median(times):.1f} s, slowest {max(times):.1f} s)",
    ]
    if late := sum(seconds * 1000 > settings.heartbeat.ttl_ms for seconds in times):
        lines.append(f"{plural(late, 'turn')} outlasted `heartbeat.ttl_ms`, when fallback would have taken over")
    if exam.stopped:
        lines.append(f"stopped after {plural(len(times), 'scenario')}: {exam.stopped}")
    return "\n".join(lines)
