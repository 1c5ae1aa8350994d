"""`hushgate incidents`, and the commands that act on one: `ack`, `snooze` and `close`."""

from typing import Annotated

import msgspec
from typer import Argument, Option

from config.values import Duration
from hushgate.client import Failure, Target
from hushgate.commands import options
from hushgate.output import print_json, say, table, when
from policy.wording.names import first_line, told_apart
from protocols.reports import OpenIncident

_MAX_ROWS = 1000
Source = Annotated[str, Argument(help="The incident's source.")]
Condition = Annotated[str, Argument(help="Its anomaly id.")]


def incidents(
    config: options.Config = None, url: options.Url = None, token: options.Token = None, as_json: options.Json = False
) -> None:
    """What is open, worst first."""
    target = Target(config, url, token)
    if url:
        found = target.client().call("GET", "/v1/incidents", list[OpenIncident], timeout=60)
        total = len(found)
    else:
        from stream.reports import queries

        with target.open_store() as views, views.snapshot():
            found, total = queries.open_incidents(views, -1 if as_json else _MAX_ROWS), views.count_open_incidents()
    if as_json:
        print_json(found)
    elif not found:
        say("no open incidents")
    else:
        shown = found[:_MAX_ROWS]
        table(
            ("SEVERITY", "WHAT", "SINCE", "REPORTS", "SOURCE", "NAME (FOR ACK)", "FLOW"),
            map(_incident_row, shown, told_apart([(first_line(i.text), i.labels) for i in shown]), strict=True),
        )
        if total > _MAX_ROWS:
            say(f"… and {total - _MAX_ROWS:,} more; --json lists them all")


def _incident_row(i: OpenIncident, apart: str) -> tuple[object, ...]:
    severity = f"{i.severity}{' (acknowledged)' if i.acknowledged else ' (snoozed)' if i.snoozed_until else ''}"
    since, names = when(i.first_observed_at), (i.source, i.anomaly_id, i.flow_id)
    return severity, f"{first_line(i.text)}{f' ({apart})' * bool(apart)}", since, i.repeat_count + 1, *names


def ack(
    source: Source,
    condition: Annotated[str, Argument(help="Its anomaly id, or the flow id of a critical that has none.")],
    config: options.Config = None,
    url: options.Url = None,
    token: options.Token = None,
) -> None:
    """Hear no more of an incident until it resolves or gets worse, or of a critical message."""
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
