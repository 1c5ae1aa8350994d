"""Finds whatever a chat app would make tappable, which is more than what starts with https://."""

import re
import unicodedata
from collections.abc import Iterable

_TOKEN = re.compile(r"[^\s<>\"'`\[\](){}|]+")
# A scheme, a name with a dot before two letters, or a numeric address.
_LINK = re.compile(r"://|\b(?:mailto|tg|tel|sms|data|javascript):\S|[^\W_]\.[^\W\d_]{2}|\d\.\d{1,3}\.\d{1,3}\.\d")


def adds_a_link(words: str, originals: Iterable[str]) -> bool:
    used = _links(words)
    if not used:
        return False
    allowed = {link for text in originals for link in _links(text)}
    hosts = {re.split(r"[/:?#]", link.partition("://")[2] or link, maxsplit=1)[0] for link in allowed}
    return not used <= allowed | hosts


def _links(text: str) -> set[str]:
    plain = unicodedata.normalize("NFKC", text).replace("\N{IDEOGRAPHIC FULL STOP}", ".")
    if not plain.isascii():
        # Invisible characters can hide a link from us and not from the app.
        plain = "".join(character for character in plain if unicodedata.category(character) != "Cf")
    return {token.strip(".,;:!?*_") for token in _TOKEN.findall(plain) if _LINK.search(token)}
