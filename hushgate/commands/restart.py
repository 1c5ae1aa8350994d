"""`hushgate restart`."""

import time
from contextlib import suppress
from typing import Annotated
from urllib.parse import urlencode

from typer import Argument

from hushgate.client import Down, Failure, Target
from hushgate.commands import options
from hushgate.output import print_json, say
from protocols.reports import ActorReport

_RESTART_SECONDS = 60


def restart(
    actor: Annotated[str | None, Argument(help="Default: every actor.")] = None,
    config: options.Config = None,
    url: options.Url = None,
    token: options.Token = None,
    as_json: options.Json = False,
) -> None:
    """Replace an actor, and wait for its successor."""
    client = Target(config, url, token).client()

    def actors() -> dict[str, ActorReport]:
        return {report.name: report for report in client.call("GET", "/v1/actors", ActorReport).walk()}

    before = actors()
    query = f"?{urlencode({'name': actor})}" if actor else ""
    names = client.call("POST", f"/v1/actors/restart{query}", dict[str, list[str]])["restarting"]
    deadline = time.monotonic() + _RESTART_SECONDS
    while time.monotonic() < deadline:
        time.sleep(0.01)
        with suppress(Down):
            now = actors()
            if all(now[n].generation > before[n].generation and now[n].status == "running" for n in names):
                if as_json:
                    print_json([now[name] for name in names])
                else:
                    say("\n".join(f"{name} restarted as generation {now[name].generation}" for name in names))
                return
        # A gateway that cannot replace the actor exits instead.
        Target(config, url, token).client()
    raise Failure(f"no successor after {_RESTART_SECONDS} s; see `hushgate dump`")
