"""`hushgate source add`."""

from hushgate import options


def source_add(config: options.Config = None) -> None:
    """source_add."""
