"""`hushgate model`. The exam and the SDK load only when it runs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from config import loader
from config.prompting import BUILT_IN
from hushgate import options
from hushgate.client import Failure
from hushgate.output import print_json, say, warn


def model_check(
    only: Annotated[
        list[str] | None, Option("--only", metavar="TEXT", help="Only scenarios with this in their name. Repeatable.")
    ] = None,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Put a short exam to the configured model and prompts. It spends tokens, and sends no message."""
    settings = loader.load(loader.find(config))
    if not settings.agent.model:
        raise Failure("no model is configured: set `agent.model` and `agent.base_url`")
    from hushgate.examining import examine, summary
    from hushgate.scenarios import read_scenarios

    scenarios = [each for each in read_scenarios() if any(text.lower() in each.name.lower() for text in only or [""])]
    if not scenarios:
        raise Failure("no scenario has that in its name")
    exam = examine(scenarios, settings, progress=warn)
    if exam.stopped and not exam.results:
        raise Failure(f"the exam could not start: {exam.stopped}")
    if as_json:
        print_json(exam)
    else:
        say(summary(exam, settings))
    if exam.right < exam.scenarios:
        raise Exit(1)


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
