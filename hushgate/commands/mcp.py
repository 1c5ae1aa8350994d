"""`hushgate mcp`."""

from typing import Annotated

from typer import Option

from hushgate.client import Target
from hushgate.commands import options


def mcp(
    source: Annotated[str, Option(help="The name under which the agent's messages arrive.")] = "agent",
    config: options.Config = None,
    url: options.Url = None,
    token: options.Token = None,
) -> None:
    """Let an AI agent notify and ask you. An MCP server on standard input and output."""
    from hushgate.mcp import server  # The SDK takes a second to import.

    server(Target(config, url, token), source).run()
