"""`hushgate init` and `hushgate service install`."""

from hushgate import options


def init(config: options.Config = None) -> None:
    """init."""


def service_install(config: options.Config = None) -> None:
    """service_install."""
