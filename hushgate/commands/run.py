"""`hushgate run`."""

from typing import Annotated

from typer import Option

from config import loader
from hushgate.commands import options


def run(
    config: options.Config = None,
    takeover: Annotated[bool, Option("--takeover", help="Replace the gateway that runs on this data folder.")] = False,
) -> None:
    """Start the gateway. SIGHUP reloads the config; SIGTERM or Ctrl-C stops it in order."""
    from hushgate.process import serve

    serve(loader.find(config), takeover=takeover, probing=takeover)
