"""`hushgate model`. The exam and the SDK load only when it runs."""

import random
from pathlib import Path
from typing import Annotated

import msgspec
from typer import Argument, Exit, Option

from config import loader
from config.prompting import BUILT_IN
from config.settings import Settings
from hushgate.client import Failure
from hushgate.commands import options
from hushgate.output import print_json, say, warn


def model_check(
    only: Annotated[
        list[str] | None, Option("--only", metavar="TEXT", help="Only scenarios with this in their name. Repeatable.")
    ] = None,
    labelled: Annotated[
        Path | None,
        Option("--labelled", metavar="FILE", help="Test triage on your own messages: CSV, TSV or JSON lines."),
    ] = None,
    sample: Annotated[int | None, Option("--sample", metavar="N", min=1, help="Only N rows, drawn at random.")] = None,
    seed: Annotated[int, Option("--seed", help="The same seed draws the same rows.")] = 0,
    batch: Annotated[int, Option("--batch", min=1, max=50, help="How many rows go in one call.")] = 1,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Put a short exam to the configured models and prompts. It spends tokens, and sends no message."""
    settings = loader.load(loader.find(config))
    if labelled is None and (sample or batch > 1):
        raise Failure("--sample and --batch need --labelled")
    if labelled and only:
        raise Failure("--only chooses among the built-in scenarios, and --labelled takes their place")
    if not (labelled or settings.agent.model or settings.triage.model):
        raise Failure("no model is configured: set `agent.model` and `agent.base_url`, or `triage.model`")
    if labelled:
        passed = _check_labelled(labelled.expanduser(), sample, seed, batch, settings, as_json)
    else:
        passed = _check_scenarios([text.lower() for text in only or [""]], settings, as_json)
    if not passed:
        raise Exit(1)


def _check_scenarios(only: list[str], settings: Settings, as_json: bool) -> bool:
    from hushgate.exam import agent, triage
    from hushgate.exam.scenarios import read_scenarios

    def wanted(name: str) -> bool:
        return any(text in name.lower() for text in only)

    turns = [each for each in read_scenarios() if settings.agent.model and wanted(each.name)]
    batches = [each for each in triage.read_batches() if settings.triage.model and wanted(each.name)]
    if not turns and not batches:
        raise Failure("no scenario has that in its name")
    report: dict[str, object] = {}
    summaries, passed, go_on = [], True, True
    if turns:
        exam = agent.examine(turns, settings, progress=warn)
        if exam.stopped and not exam.results:
            raise Failure(f"the exam could not start: {exam.stopped}")
        report, passed, go_on = msgspec.to_builtins(exam), exam.right == exam.scenarios, not exam.stopped
        summaries.append(agent.summary(exam, settings))
    if batches and go_on:
        marks = triage.examine(batches, settings, progress=warn)
        report["triage"], passed = marks, passed and marks.completed and marks.right == marks.messages
        summaries.append(triage.summary(marks, "model-labelled messages"))
    if as_json:
        print_json(report)
    else:
        say("\n".join(summaries))
    return passed


def _check_labelled(path: Path, sample: int | None, seed: int, size: int, settings: Settings, as_json: bool) -> bool:
    """No model agrees with a person on every row, so only a failed call fails the command."""
    from hushgate.exam import triage
    from hushgate.exam.labels import read_labelled

    rows = read_labelled(path)
    if sample and sample < len(rows):
        rows = random.Random(seed).sample(rows, sample)
    starts = range(0, len(rows), size)
    batches = [triage.Batch(f"line {rows[n].line}", tuple(rows[n : n + size])) for n in starts]
    marks = triage.examine(batches, settings, progress=warn)
    if as_json:
        print_json(marks)
    else:
        say(triage.summary(marks, f"messages of {path.name}"))
    return marks.completed


def model_prompts(
    folder: Annotated[Path, Argument(metavar="DIR", help="Made if it does not exist.")],
    config: options.Config = None,  # Unused, but every command takes it.
) -> None:
    """Copy the built-in prompts into a folder, for you to edit. No file is overwritten."""
    folder = folder.expanduser()
    if folder.exists() and not folder.is_dir():
        raise Failure(f"{folder} is not a folder")
    folder.mkdir(parents=True, exist_ok=True)
    # Prompts replace one another in any letter case, so a copy could hide the owner's file.
    present = {file.name.lower(): file for file in folder.iterdir()}
    for prompt in sorted(BUILT_IN.glob("*.md")):
        if theirs := present.get(prompt.name):
            say(f"kept   {theirs}")
            continue
        with (folder / prompt.name).open("xb") as copy:
            copy.write(prompt.read_bytes())
        say(f"wrote  {folder / prompt.name}")
    say(f"\nSet `agent.prompts` to {folder.resolve()}, and try your edits with `hushgate model check`.")
