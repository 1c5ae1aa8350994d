"""`hushgate drill`. The gateway runs the drill, so the agent is restored even if this command is killed."""

import time
from typing import Annotated, Any

import msgspec
from typer import Exit, Option

from hushgate.client import Client, Target
from hushgate.commands import options
from hushgate.output import print_json, say
from protocols.judgment import DrillFinished
from protocols.reports import ActorReport


def drill(
    arm_weekly: Annotated[bool, Option("--arm-weekly", help="After a pass, repeat it every week.")] = False,
    config: options.Config = None,
    url: options.Url = None,
    token: options.Token = None,
    as_json: options.Json = False,
) -> None:
    """Prove that messages arrive without the model. It stops the live agent for about one heartbeat TTL."""
    client = Target(config, url, token).client()
    flow = client.call("POST", f"/v1/drill{'?armWeekly' * arm_weekly}", dict[str, str])["flowId"]
    shown = 0
    while (result := _result(client, flow)) is None:
        actors = client.call("GET", "/v1/actors", ActorReport).walk()
        for name in next(actor for actor in actors if actor.name == "drill").state.get("stepsPassed", [])[shown:]:
            shown += 1
            if not as_json:
                print(f"{shown}. ok      {name}", flush=True)
        time.sleep(0.1)
    if as_json:
        print_json({"flowId": flow, "passed": result.passed, "armed": result.armed, "steps": result.steps})
    else:
        for number, step in enumerate(result.steps[shown:], shown + 1):
            say(f"{number}. {'ok    ' if step.passed else 'FAILED'}  {step.name}")
        armed = "; the next is in a week" if result.armed else ""
        say(f"passed{armed}" if result.passed else "failed: the agent is started again, and nothing is armed")
    if not result.passed:
        raise Exit(1)


def _result(client: Client, flow: str) -> DrillFinished | None:
    events = client.call("GET", f"/v1/flows/{flow}", dict[str, Any])["events"]
    results = (msgspec.convert(e["payload"], DrillFinished) for e in events if e["kind"] == "drill.finished")
    return next(results, None)
