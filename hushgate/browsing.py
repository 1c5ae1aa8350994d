"""`hushgate open`."""

from hushgate import options


def open_page(config: options.Config = None) -> None:
    """open_page."""
