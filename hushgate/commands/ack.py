"""`hushgate ack`."""

from hushgate.client import Target
from hushgate.commands import options
from hushgate.output import say


def ack(
    source: options.Source,
    condition: options.Condition,
    config: options.Config = None,
    url: options.Url = None,
    token: options.Token = None,
) -> None:
    """Hear no more of an incident until it resolves or gets worse."""
    Target(config, url, token).act_on_incident(source=source, anomalyId=condition, action="ack")
    say("acknowledged")
