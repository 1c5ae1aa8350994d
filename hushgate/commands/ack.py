"""`hushgate ack`."""

from typing import Annotated

from typer import Argument

from hushgate.client import Target
from hushgate.commands import options
from hushgate.output import say


def ack(
    source: options.Source,
    condition: Annotated[str, Argument(help="Its anomaly id, or the flow id of a critical that has none.")],
    config: options.Config = None,
    url: options.Url = None,
    token: options.Token = None,
) -> None:
    """Hear no more of an incident until it resolves or gets worse, or of a critical message."""
    Target(config, url, token).act_on_incident(source=source, anomalyId=condition, action="ack")
    say("acknowledged")
