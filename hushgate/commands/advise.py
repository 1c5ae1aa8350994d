"""`hushgate advise`."""

from typing import Annotated

import msgspec
from typer import Option

from config import loader
from hushgate.client import Target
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
    from hushgate.advice import report

    report.of_history(since, target, loader.load(loader.find(config)), as_json)
