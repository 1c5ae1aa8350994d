"""`hushgate advise`."""

from typing import Annotated

import msgspec
from typer import Option

from config import loader
from config.values import Duration
from hushgate.client import Failure, Target
from hushgate.commands import options
from hushgate.output import say
from protocols.advice import PERIOD


def advise(
    since: Annotated[str, Option(help="How much history to look at.")] = f"{PERIOD.days}d",
    undo: Annotated[str | None, Option(metavar="NAME", help="Take back advice that you applied.")] = None,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Find what pinged in vain, and propose rules, each tried on your history. It applies nothing."""
    target = Target(config)
    if undo is not None:
        target.client().call("POST", "/v1/advice/undo", dict[str, str], msgspec.json.encode({"name": undo}))
        say(f"Undone: {undo}")
        return
    try:
        length = Duration.parse(since).length
    except ValueError as error:
        raise Failure(f"--since: {error}") from None
    from hushgate.advice import report

    report.of_history(length, target, loader.load(loader.find(config)), as_json)
