"""Names and links that every sender's messages share."""

import re

from protocols.events import fingerprint

_MAX_URL = 8192
_MAX_PART = 64
_AWKWARD = re.compile(r"[^\w.:-]+")
_WEB_ADDRESS = re.compile(r"https?://\S+")


def incident_name(*parts: str, identity: object = None) -> str:
    """An anomaly id that can be read, and typed in a shell with no quotes: `DiskFull/db-1:9100~5c1f09ab3e`.

    It ends in a mark of `identity`, or of the parts if they had to be altered, so that no two conditions share one.
    """
    plain = [_AWKWARD.sub("-", part[:_MAX_PART]).strip("-") for part in parts]
    name = "/".join(filter(None, plain))
    if identity is None and all(plain) and tuple(plain) == parts:
        return name
    return f"{name or 'unnamed'}~{fingerprint(parts if identity is None else identity)[:10]}"


def link(*candidates: str | None) -> str | None:
    """The first that is a web address. One that is too long is left out, since a clipped link leads nowhere."""
    return next((url for url in candidates if url and len(url) <= _MAX_URL and _WEB_ADDRESS.fullmatch(url)), None)
