"""`hushgate dump`."""

from collections.abc import Iterator
from typing import Annotated

from typer import Argument, Exit

from hushgate.client import Failure, Target
from hushgate.commands import options
from hushgate.output import print_json, say
from protocols.reports import ActorReport


def dump(
    actor: Annotated[str | None, Argument(help="Default: the whole tree.")] = None,
    config: options.Config = None,
    url: options.Url = None,
    token: options.Token = None,
    as_json: options.Json = False,
) -> None:
    """The tree with each actor's state. A busy or wedged one shows where it is."""
    root = Target(config, url, token).client().call("GET", "/v1/actors", ActorReport, timeout=2)
    named = {report.name: report for report in root.walk()}
    if (report := named.get(actor or root.name)) is None:
        raise Failure(f"there is no such actor; the actors are {', '.join(named)}")
    if as_json:
        print_json(report)
    else:
        say("\n".join(_tree_lines(report, "")))
    if any(each.status != "running" for each in report.walk()):
        raise Exit(1)


def _tree_lines(report: ActorReport, indent: str) -> Iterator[str]:
    facts = {"generation": report.generation, "mailbox": report.mailbox or None, **report.state}
    stuck = f" (no answer for {report.busy_seconds:g} s)" if report.busy_seconds else ""
    state = " ".join(f"{name}={value}" for name, value in facts.items() if value is not None)
    yield f"{indent + report.name:<22} {report.status}{stuck}  {state}"
    if report.last_error:
        yield f"{indent}    last error: {report.last_error}"
    yield from (f"{indent}    at {call}" for call in report.stack[-12:])
    for child in report.children:
        yield from _tree_lines(child, indent + "  ")
