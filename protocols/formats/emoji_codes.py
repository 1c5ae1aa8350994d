"""The names by which Slack and ntfy write emoji, such as `white_check_mark`."""

import re

_RUN = re.compile(r"(?::[a-z0-9_+-]{1,60}:)+")
_HEX = re.compile(r"[0-9a-f:]+")


def emoji_named(name: str) -> str | None:
    from emoji import emojize

    # Only Slack calls the coloured circles and squares large.
    for code in (f":{name}:", f":{name.removeprefix('large_')}:"):
        if ":" not in name and (found := emojize(code, language="alias")) != code:
            return found
    return None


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
