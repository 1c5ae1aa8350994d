"""`hushgate close`."""

from hushgate.client import Target
from hushgate.commands import options
from hushgate.output import say


def close(
    source: options.Source,
    condition: options.Condition,
    config: options.Config = None,
    url: options.Url = None,
    token: options.Token = None,
) -> None:
    """Mark an incident resolved, with no ping."""
    Target(config, url, token).act_on_incident(source=source, anomalyId=condition, action="close")
    say("closed")
