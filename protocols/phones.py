"""The phones that the gateway serves itself, through ntfy's apps or Web Push."""

from datetime import datetime
from typing import Literal

from protocols.record import Record

OPEN_PAGE = "page"
"""The data of a button that only opens the web page, for what no button can say."""


class Phone(Record, frozen=True):
    """It holds no secret."""

    id: str
    platform: str
    name: str
    state: Literal["active", "revoked", "dead"]
    """Dead: its push service no longer knows it."""
    added_at: datetime
    seen_at: datetime | None = None


class PhoneToken(Record, frozen=True):
    """What an ntfy app needs to subscribe. The token is shown this once."""

    phone: Phone
    topic: str
    token: str
    public_url: str | None = None
