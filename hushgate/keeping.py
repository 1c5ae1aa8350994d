"""`hushgate backup`."""

from hushgate import options


def backup(config: options.Config = None) -> None:
    """backup."""
