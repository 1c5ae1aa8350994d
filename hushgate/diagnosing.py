"""`hushgate diagnose`."""

from hushgate import options


def diagnose(config: options.Config = None) -> None:
    """diagnose."""
