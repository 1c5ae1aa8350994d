"""The names by which Slack and ntfy write emoji, such as `white_check_mark`."""

import re
from functools import cache

_RUN = re.compile(r"(?::[a-z0-9_+-]{1,60}:)+")
_HEX = re.compile(r"[0-9a-f:]+")


@cache
def _by_code() -> dict[str, str]:
    """The library's own look-up scans its whole table for each name."""
    from emoji import EMOJI_DATA, STATUS

    known = [(emoji, data) for emoji, data in EMOJI_DATA.items() if data["status"] <= STATUS["fully_qualified"]]
    names = {data["en"]: emoji for emoji, data in known}
    return names | {alias: emoji for emoji, data in known for alias in data.get("alias", ())}


def emoji_named(name: str) -> str | None:
    # Only Slack calls the coloured circles and squares large.
    return _by_code().get(f":{name}:") or _by_code().get(f":{name.removeprefix('large_')}:") if name else None


def with_emoji(text: str) -> str:
    def replaced(run: re.Match[str]) -> str:
        neighbours = text[run.start() - 1 : run.start()], text[run.end() : run.end() + 1]
        touching = [each.isalnum() or each == ":" for each in neighbours]
        # Inside an identifier, an address such as fe80::a:1, or a ratio such as 1:100:, it is no code.
        if all(touching) or (any(touching) and _HEX.fullmatch(run[0])):
            return run[0]
        names = (name for name in run[0][1:-1].split("::") if not name.startswith("skin-tone-"))
        return "".join(emoji_named(name) or f":{name}:" for name in names)

    return _RUN.sub(replaced, text)
