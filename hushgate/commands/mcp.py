"""`hushgate mcp`."""

import json
import os
import sys
from typing import Annotated

from typer import Option

from config import loader
from hushgate.client import Target
from hushgate.commands import options


def mcp(
    source: Annotated[str, Option(help="The name under which the agent's messages arrive.")] = "agent",
    only_print: Annotated[bool, Option("--print", help="Print the entry for an agent's MCP config.")] = False,
    config: options.Config = None,
    url: options.Url = None,
    token: options.Token = None,
) -> None:
    """Let an AI agent notify and ask you. An MCP server on standard input and output."""
    if only_print:
        print(json.dumps({"mcpServers": {"hushgate": _entry(Target(config, url, token), source)}}, indent=2))
        return
    from hushgate.mcp import server  # The SDK takes a second to import.

    server(Target(config, url, token), source).run()


def _entry(target: Target, source: str) -> dict[str, object]:
    """It spells out all that finds the gateway, since an MCP client passes on little but HOME and PATH."""
    arguments = ["-P", "-m", "hushgate", "mcp", "--source", source]
    if config := loader.find(target.config):
        arguments += ["--config", str(config.absolute())]
    given = {name: os.environ.get(name) for name in loader.data_dir_variables(config)}
    given |= {"HUSHGATE_URL": target.url, "HUSHGATE_TOKEN": target.url and target.token}
    return {"command": sys.executable, "args": arguments, "env": {name: text for name, text in given.items() if text}}
