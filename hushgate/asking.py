"""`hushgate ask` and `hushgate mcp`."""

from hushgate import options


def ask(config: options.Config = None) -> None:
    """ask."""


def mcp(config: options.Config = None) -> None:
    """mcp."""
