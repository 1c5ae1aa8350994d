"""The gateway's own message as a multipart form: its JSON in the field `message`, or a form field for each of its."""

import msgspec

from protocols.encoding import decode_text
from protocols.intake import BadInput, Submission, read_request

_HOLD_JSON = ("choices", "evidence", "labels")


def read_form(fields: dict[str, bytes], fixed_source: str | None) -> Submission:
    if "message" in fields and len(fields) > 1:
        raise BadInput("give the message's JSON in `message`, or `text` and the rest as fields, but not both")
    if (body := fields.get("message")) is None:
        texts = {name: decode_text(value) for name, value in fields.items()}
        body = msgspec.json.encode({n: _json(n, text) if n in _HOLD_JSON else text for n, text in texts.items()})
    if not isinstance(parsed := read_request(body, fixed_source), Submission):
        raise BadInput("a form holds one message, and not a list")
    return parsed


def _json(name: str, text: str) -> msgspec.Raw:
    try:
        return msgspec.json.decode(text, type=msgspec.Raw)
    except msgspec.DecodeError, RecursionError:
        raise BadInput(f"`{name}` must hold JSON") from None
