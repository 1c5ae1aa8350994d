"""Messages in ntfy's JSON, and the `since` with which an app says where it left off."""

import json
import re
from typing import Any, NamedTuple

from config.values import Duration
from platforms.hosted import title_and_body
from platforms.phone_store import Kept, PhoneStore
from platforms.phone_tokens import fitted, make_token
from protocols.deliveries import Button
from protocols.events import new_flow_id
from protocols.intake import BadInput
from protocols.phones import OPEN_PAGE, Phone

_MAX_BUTTONS = 3


class Reader(NamedTuple):
    """A phone, and how it reaches the gateway."""

    phone: Phone
    topic: str
    page_url: str
    base_url: str
    """Of the routes for buttons and files."""


def encode_message(store: PhoneStore, message: Kept, reader: Reader) -> str:
    part, (title, body) = message.part, title_and_body(message.part)
    fields: dict[str, Any] = {
        "id": message.id,
        "time": message.at,
        "expires": message.expires,
        "event": "message",
        "topic": reader.topic,
        "sequence_id": message.first_id if message.first_id != message.id else None,
        "title": title,
        "message": body,
        "priority": message.priority,
        "actions": [
            {"id": f"{message.id}{index}", "label": button.label, **_action(store, message, button, reader)}
            for index, button in enumerate(fitted(part.buttons, _MAX_BUTTONS))
        ],
    }
    if part.file or part.attachment:
        file = part.attachment
        fields["attachment"] = {
            "name": file.name if file else "hushgate.txt",
            "type": file.media_type if file else "text/plain",
            "size": file.size if file else len(part.text.encode()),
            "expires": message.expires,
            "url": f"{reader.base_url}/v1/attachments/{make_token(store, 'read', reader.phone.id, message)}",
        }
    return _line({name: value for name, value in fields.items() if value})


def encode_event(event: str, topic: str, now: float) -> str:
    return _line({"id": new_flow_id()[-12:], "time": int(now), "event": event, "topic": topic})


def start_after(store: PhoneStore, since: str, now: float) -> int:
    """The number of the last message that the app does not want. An id that is unknown means all, as in ntfy."""
    if (number := store.number_of(since)) is not None:
        # One from the future: the file was restored from a copy.
        return number if number <= store.last_number("ntfy") else 0
    if since in ("none", "latest"):
        return store.last_number("ntfy") - (since == "latest")
    if since == "all" or re.fullmatch(r"[A-Za-z0-9]{12}", since):
        return 0
    try:
        start = int(since) if re.fullmatch(r"[0-9]{1,11}", since) else now - Duration(since).length.total_seconds()
    except ValueError:
        raise BadInput("`since` is all, none, latest, a message's id, a Unix time or a duration like 10m") from None
    return store.last_number("ntfy", before=start)


def _action(store: PhoneStore, message: Kept, button: Button, reader: Reader) -> dict[str, Any]:
    if button.data == OPEN_PAGE:
        return {"action": "view", "url": f"{reader.page_url}/"}
    # In the body, which no proxy logs.
    token = make_token(store, "tap", reader.phone.id, message, button.data)
    return {"action": "http", "url": f"{reader.base_url}/v1/buttons", "method": "POST", "body": token, "clear": True}


def _line(fields: dict[str, Any]) -> str:
    # ASCII only: the iPhone app splits its input at every Unicode line break, even inside a string.
    return json.dumps(fields, separators=(",", ":"))
