"""Names a platform's classes without importing them, since an SDK can take seconds to import."""

from typing import NamedTuple


class Descriptor(NamedTuple):
    platform: str
    """`module:Class` of its `Platform`, which is made from its settings or, if it is hosted, a `Host`."""
    feed: str | None = None
    """`module:Class` of its `Feed`, which is made from its settings and the clock."""
    checks_settings: bool = False
    """Only its SDK can tell whether its settings are usable, so `hushgate config check` loads it."""
