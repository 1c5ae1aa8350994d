"""`hushgate replay`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from config import loader
from hushgate.client import Failure, Target
from hushgate.commands import options


def replay(
    since: Annotated[str | None, Option(help="Stored history from this long ago, like 7d.")] = None,
    file: Annotated[Path | None, Option(help="JSON lines: a message plus `at`. `-` is standard input.")] = None,
    demo: Annotated[bool, Option("--demo", help="A made-up day.")] = False,
    spend_tokens: Annotated[bool, Option("--spend-tokens", help="Let `agent.model` judge, not the rules.")] = False,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Show what this config would have sent. It runs on a simulated clock, and sends nothing."""
    if (since is not None) + (file is not None) + demo != 1:
        raise Failure("give one of --since 7d, --file FILE and --demo")
    settings = loader.load(loader.find(config))
    if spend_tokens and not settings.agent.model:
        raise Failure("--spend-tokens needs `agent.model` in the config")
    from hushgate.replay import report

    if not demo:
        settings = Target(config).with_advice(settings)
    with report.judging(settings, spend_tokens) as judge:
        if since is None:
            report.of_messages(file, settings, judge, as_json)
        else:
            report.of_history(since, Target(config), settings, judge, as_json)
