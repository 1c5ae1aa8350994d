"""`hushgate trace`."""

from datetime import UTC, datetime
from typing import Annotated, Any
from urllib.parse import quote
from zoneinfo import ZoneInfo

import msgspec
from typer import Argument

from hushgate.client import Failure, Target
from hushgate.commands import options
from hushgate.output import print_json, say, table, when
from protocols import story


def trace(
    flow: Annotated[str, Argument(help="The flow id that sending returned.")],
    config: options.Config = None,
    url: options.Url = None,
    token: options.Token = None,
    as_json: options.Json = False,
) -> None:
    """What became of one message, and its whole story."""
    target = Target(config, url, token)
    if url:
        found = target.client().call("GET", f"/v1/flows/{quote(flow, safe='')}", dict[str, Any])
    else:
        found = _from_store(target, flow)
    if not found["events"]:
        raise Failure("there is no such flow")
    if as_json:
        print_json(found)
        return
    if verdict := found.get("verdict"):
        say(f"{verdict['sentence']}\n")
    table(("#", "TIME", "EVENT", "WHAT"), map(_event_row, found["events"]))


def _from_store(target: Target, flow: str) -> dict[str, Any]:
    from protocols.events import Configured
    from stream.reports import queries, verdicts

    with target.open_store() as views, views.snapshot():
        configured = views.latest(Configured)
        now = datetime.now(ZoneInfo(configured.payload.timezone) if configured else UTC)
        found = {"flowId": flow, "verdict": verdicts.of_flow(views, flow, now), "events": queries.trace(views, flow)}
    return dict(msgspec.to_builtins(found))


def _event_row(event: dict[str, Any]) -> tuple[object, ...]:
    step = story.tell(event, when)
    what = ": ".join(filter(None, (step.label, step.detail))) or step.title[0].lower() + step.title[1:]
    return event["sequence"], when(datetime.fromisoformat(event["recordedAt"])), event["kind"], what
