"""Puts labelled messages to triage's model, with the production prompt, and marks its answers."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import msgspec
from ruamel.yaml import YAML

import config
from actors.triage.classifier import Classifier, Outcome, configured, question
from config.settings import Settings
from config.triage import CATEGORIES
from hushgate.client import Failure
from hushgate.exam.labels import Label, Row
from protocols.model_calls import Patience
from protocols.record import Report
from protocols.text import one_line, plural
from protocols.triage import Category, ChannelMessage

_EXAM = Path(config.__file__).with_name("triage_exam.yaml")
_MISTAKES_SHOWN = 10


class Batch(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    messages: tuple[Row, ...]
    about_me: str | None = None
    """In place of the owner's own, where the labels assume someone else."""


class Score(Report, frozen=True):
    labelled: int
    chosen: int
    precision: float | None
    recall: float | None


class Mistake(Report, frozen=True):
    text: str
    expected: Label
    got: Category


class Marks(Report, frozen=True, kw_only=True):
    model: str
    prompt_revision: str
    messages: int
    right: int
    scores: dict[str, Score]
    lost_as_noise: int
    """Actionable messages that the owner would never have seen."""
    calls: int
    failures: dict[str, int]
    """Calls by what went wrong. Their messages count as fyi, as in a live gateway."""
    tokens: int
    seconds: float
    stopped: str | None
    mistakes: list[Mistake]

    @property
    def completed(self) -> bool:
        return not self.stopped and not self.failures


class _Answered(NamedTuple):
    batch: Batch
    outcome: Outcome
    revision: str

    @property
    def pairs(self) -> list[tuple[Row, Category]]:
        unread: list[Category] = ["fyi"] * len(self.batch.messages)
        return list(zip(self.batch.messages, self.outcome.categories or unread, strict=True))


def read_batches() -> list[Batch]:
    return msgspec.convert(YAML(typ="safe").load(_EXAM), list[Batch])


def examine(batches: Sequence[Batch], settings: Settings, progress: Callable[[str], None]) -> Marks:
    if (chosen := configured(settings)) is None:
        raise Failure("triage has no model: set `triage.model`, and give it a server under `models` or `agent`")
    answered, started = list[_Answered](), time.monotonic()

    def note(answer: _Answered) -> None:
        answered.append(answer)
        grade = "FAILED" if answer.outcome.failure else "ok" if all(_right(*each) for each in answer.pairs) else "WRONG"
        progress(f"{len(answered):>2}/{len(batches)}  {grade:<6}  {answer.batch.name}")

    stopped: str | None = "it was interrupted"
    # The calls so far were paid for, so they are still reported.
    with suppress(KeyboardInterrupt):
        stopped = asyncio.run(_ask_all(Classifier(chosen), batches, settings.triage.about_me, note))
    if not answered:
        raise Failure(f"triage's exam could not start: {stopped}")
    pairs = [pair for answer in answered for pair in answer.pairs]
    # Where a label says only "no", nothing is known of fyi and noise.
    scored = ["actionable"] if any(row.label == "no" for row, _ in pairs) else list(reversed(CATEGORIES))
    return Marks(
        model=chosen.model,
        prompt_revision=answered[0].revision,
        messages=len(pairs),
        right=sum(_right(*pair) for pair in pairs),
        scores={category: _score(category, pairs) for category in scored},
        lost_as_noise=sum(row.label == "actionable" and got == "noise" for row, got in pairs),
        calls=len(answered),
        failures=dict(Counter(answer.outcome.failure for answer in answered if answer.outcome.failure)),
        tokens=sum(answer.outcome.tokens for answer in answered),
        seconds=round(time.monotonic() - started, 3),
        stopped=stopped,
        mistakes=[Mistake(row.text, row.label, got) for row, got in pairs if not _right(row, got)],
    )


async def _ask_all(
    classifier: Classifier, batches: Sequence[Batch], about_me: str, note: Callable[[_Answered], None]
) -> str | None:
    """Returns why it stopped early."""
    patience = Patience()
    try:
        for batch in batches:
            asked = question([_as_heard(row) for row in batch.messages], [], batch.about_me or about_me)
            outcome = await classifier.classify(asked)
            stop = patience.runs_out(outcome.tokens, unanswered=outcome.unanswered)
            if patience.tokens:
                note(_Answered(batch, outcome, asked.revision))
            if stop:
                return outcome.failure
    finally:
        await classifier.close()
    return None


def _as_heard(row: Row) -> ChannelMessage:
    return ChannelMessage(
        platform="slack",
        id="",
        message_id="",
        channel_id=row.channel,
        author_id=row.author,
        text=row.text,
        sent_at=datetime.now(UTC),
    )


def _right(row: Row, got: Category) -> bool:
    return got != "actionable" if row.label == "no" else got == row.label


def _score(category: str, pairs: list[tuple[Row, Category]]) -> Score:
    labelled, chosen = sum(row.label == category for row, _ in pairs), sum(got == category for _, got in pairs)
    both = sum(row.label == got == category for row, got in pairs)
    return Score(labelled, chosen, both / chosen if chosen else None, both / labelled if labelled else None)


def summary(marks: Marks, what: str) -> str:
    def share(value: float | None) -> str:
        return "none" if value is None else f"{value:.1%}"

    lines = [f"expected {each.expected}, got {each.got}: {one_line(each.text, 80)}" for each in marks.mistakes]
    if len(lines) > _MISTAKES_SHOWN:
        lines[_MISTAKES_SHOWN:] = [f"… and {len(lines) - _MISTAKES_SHOWN:,} more; --json lists them all"]
    lines = [
        *["", *lines] * bool(lines),
        "",
        f"triage: {marks.model} with prompt {marks.prompt_revision}",
        f"right           {marks.right:,} of {marks.messages:,} {what}",
        *(
            f"{category:<16}precision {share(score.precision)} of {score.chosen:,} chosen,"
            f" recall {share(score.recall)} of {score.labelled:,} labelled"
            for category, score in marks.scores.items()
        ),
        f"lost as noise   {plural(marks.lost_as_noise, 'actionable message')}",
        f"failed calls    {sum(marks.failures.values()):,} of {marks.calls:,}"
        + " (their messages count as fyi)" * bool(marks.failures),
        *(f"  {count:>2}  {failure}" for failure, count in marks.failures.items()),
        f"tokens          {marks.tokens:,}",
        f"time            {marks.seconds:.1f} s",
    ]
    return "\n".join(lines + [f"stopped after {plural(marks.calls, 'call')}: {marks.stopped}"] * bool(marks.stopped))
