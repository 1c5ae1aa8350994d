"""`hushgate trace`."""

from datetime import datetime
from typing import Annotated, Any
from urllib.parse import quote

import msgspec
from typer import Argument

from hushgate.client import Failure, Target
from hushgate.commands import options
from hushgate.output import print_json, table, when
from protocols import story


def trace(
    flow: Annotated[str, Argument(help="The flow id that sending returned.")],
    config: options.Config = None,
    url: options.Url = None,
    token: options.Token = None,
    as_json: options.Json = False,
) -> None:
    """One message's whole story."""
    target = Target(config, url, token)
    if url:
        events = target.client().call("GET", f"/v1/flows/{quote(flow, safe='')}", dict[str, Any])["events"]
    else:
        from stream.reports import queries

        with target.open_store() as views, views.snapshot():
            events = msgspec.to_builtins(queries.trace(views, flow))
    if not events:
        raise Failure("there is no such flow")
    if as_json:
        print_json({"flowId": flow, "events": events})
    else:
        table(("#", "TIME", "EVENT", "WHAT"), map(_event_row, events))


def _event_row(event: dict[str, Any]) -> tuple[object, ...]:
    step = story.tell(event, when)
    what = ": ".join(filter(None, (step.label, step.detail))) or step.title[0].lower() + step.title[1:]
    return event["sequence"], when(datetime.fromisoformat(event["recordedAt"])), event["kind"], what
