"""Finds whatever a chat app would make tappable, which is more than what starts with https://."""

import re
import unicodedata
from collections.abc import Iterable

_PIECE = re.compile(r"[^\s<>\"'`\[\](){}|]+")
_WRAPPING = ".,;:!?*_<>\"'`[](){}|\u2018\u2019\u201c\u201d"
# A scheme, a name with a dot before two letters, or a numeric address.
_LINK = re.compile(
    r"://|\b(?:mailto|tg|tel|sms|data|javascript):\S|[^.]\.[^\W\d_]{2}|\d\.\d{1,3}\.\d{1,3}\.\d", re.IGNORECASE
)


def adds_a_link(words: str, originals: Iterable[str]) -> bool:
    # Whole words, since an app runs a link on through brackets and quotes, where leaked text could ride.
    used = _links(words.split())
    if not used:
        return False
    allowed = {link for text in originals for link in _links([*text.split(), *_PIECE.findall(text)])}
    hosts = {re.split(r"[/:?#]", link.partition("://")[2] or link, maxsplit=1)[0] for link in allowed}
    return not used <= allowed | hosts


def _links(tokens: Iterable[str]) -> set[str]:
    """As written: an invisible character inside a known link can make an app find another."""
    return {token.strip(_WRAPPING) for token in tokens if _LINK.search(_plain(token))}


def _plain(token: str) -> str:
    if token.isascii():
        return token
    plain = unicodedata.normalize("NFKC", token).replace("\N{IDEOGRAPHIC FULL STOP}", ".")
    # Invisible characters and combining marks can hide a link from us and not from the app.
    return "".join(character for character in plain if unicodedata.category(character) not in ("Cf", "Mn", "Mc"))
