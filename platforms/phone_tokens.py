"""The tokens that travel in a message, since a notification's button has no sign-in to use.

Each lets one phone do one thing to one message, until it expires or that phone is revoked. They are signed, not stored.
"""

import hmac
from datetime import datetime
from typing import Literal, NamedTuple

from platforms.phone_store import Kept, PhoneStore
from protocols.deliveries import Button
from protocols.phones import OPEN_PAGE, Phone

Purpose = Literal["tap", "read", "receipt"]


class Grant(NamedTuple):
    phone: Phone
    message_id: str
    data: str
    """The button's, for a tap."""


def make_token(store: PhoneStore, purpose: Purpose, phone_id: str, message: Kept, data: str = "") -> str:
    claims = f"{phone_id}.{message.first_id}.{message.expires}.{data}"
    return f"{claims}.{_signature(store, purpose, claims)}"


def check_token(store: PhoneStore, purpose: Purpose, token: str, now: datetime) -> Grant | None:
    claims, _, signature = token.rpartition(".")
    if not token.isascii() or not hmac.compare_digest(signature, _signature(store, purpose, claims)):
        return None
    phone_id, message_id, expires, data = claims.split(".", 3)
    phone = store.active(phone_id)
    return Grant(phone, message_id, data) if phone and now.timestamp() < int(expires) else None


def fitted(buttons: tuple[Button, ...], most: int) -> tuple[Button, ...]:
    """Where there are too many to show, the last leads to the page, which has them all."""
    return buttons if len(buttons) <= most else (*buttons[: most - 1], Button("More…", OPEN_PAGE))


def _signature(store: PhoneStore, purpose: Purpose, claims: str) -> str:
    return store.key(f"token {purpose} {claims}").hex()[:32]
