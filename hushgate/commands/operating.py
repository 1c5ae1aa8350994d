"""The commands that change what the gateway is doing, and `config check`."""

import sys
import time
from contextlib import suppress
from typing import Annotated
from urllib.parse import urlencode

import msgspec
from typer import Argument, Option

from config import loader
from config.values import Duration
from hushgate.client import Down, Failure, Target
from hushgate.commands import options
from hushgate.output import print_json, say
from protocols.reports import ActorReport

Source = Annotated[str, Argument(help="The incident's source.")]
Condition = Annotated[str, Argument(help="Its anomaly id.")]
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


def ack(
    source: Source,
    condition: Condition,
    config: options.Config = None,
    url: options.Url = None,
    token: options.Token = None,
) -> None:
    """Hear no more of an incident until it resolves or gets worse."""
    _act(Target(config, url, token), source=source, anomalyId=condition, action="ack")
    say("acknowledged")


def snooze(
    source: Source,
    condition: Condition,
    duration: Annotated[str, Option("--for", help="Like 30m or 2h.")] = "1h",
    config: options.Config = None,
    url: options.Url = None,
    token: options.Token = None,
) -> None:
    """Quiet an incident for a while. You still hear if it resolves or gets worse."""
    try:
        seconds = Duration.parse(duration).length.total_seconds()
    except ValueError as error:
        raise Failure(str(error)) from None
    _act(Target(config, url, token), source=source, anomalyId=condition, action="snooze", seconds=seconds)
    say(f"snoozed for {duration}")


def close(
    source: Source,
    condition: Condition,
    config: options.Config = None,
    url: options.Url = None,
    token: options.Token = None,
) -> None:
    """Mark an incident resolved, with no ping."""
    _act(Target(config, url, token), source=source, anomalyId=condition, action="close")
    say("closed")


def _act(target: Target, **request: object) -> None:
    target.client().call("POST", "/v1/incidents/actions", dict[str, str], msgspec.json.encode(request))


def schedule_cancel(
    id_: Annotated[str, Argument(metavar="ID", help="Its id or flow, from `schedule list`.")],
    config: options.Config = None,
    url: options.Url = None,
    token: options.Token = None,
    as_json: options.Json = False,
) -> None:
    """Cancel a --not-before message, or the weekly drill."""
    client = Target(config, url, token).client()
    waiting = client.call("GET", "/v1/schedule", list[dict[str, object]])
    if not (found := [held["id"] for held in waiting if id_ in (str(held["id"]), held["flowId"])]):
        raise Failure("nothing with that id is waiting")
    answer = client.call("DELETE", f"/v1/schedule/{found[0]}", dict[str, str])
    if as_json:
        print_json(answer)
    else:
        say("cancelled")


def config_check(config: options.Config = None, as_json: options.Json = False) -> None:
    """Check the config, and print it with defaults filled in and secrets hidden."""
    path = loader.find(config)
    effective = loader.shown(path)
    if urls := loader.load(path).platforms.apprise:
        from platforms.apprise import Apprise

        if unusable := Apprise(urls).unusable:
            raise Failure(f"{path}: {'; '.join(unusable)}")
    if as_json:
        print_json(effective)
        return
    from ruamel.yaml import YAML

    say(f"# {path} is valid" if path else "# No config file: these are the defaults")
    YAML().dump(effective, sys.stdout)
