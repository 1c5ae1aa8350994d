"""`hushgate snooze`."""

from typing import Annotated

from typer import Option

from config.values import Duration
from hushgate.client import Failure, Target
from hushgate.commands import options
from hushgate.output import say


def snooze(
    source: options.Source,
    condition: options.Condition,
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
    Target(config, url, token).act_on_incident(source=source, anomalyId=condition, action="snooze", seconds=seconds)
    say(f"snoozed for {duration}")
