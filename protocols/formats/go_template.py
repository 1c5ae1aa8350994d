"""The part of Go's template language that ntfy's senders use, to word a message from a JSON body.

It has fields, literals, pipes, `if`, `with`, `range` and a few functions. It reads only the body, and its work is
bounded. For anything else it gives None, and the caller shows the body itself.
"""

import json
import re
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, NamedTuple

_MAX_TEMPLATE = 8192
_MAX_STEPS = 10_000
_MAX_OUTPUT = 64 * 1024
_WORD = re.compile(r'"(?:[^"\\]|\\.)*"|`[^`]*`|[()|]|[^\s()|]+')


def _child(value: Any, key: Any) -> Any:
    return value[key] if isinstance(value, list) else None if value is None else value.get(key)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "eq": lambda first, *others: first in others,
    "ne": lambda first, second: first != second,
    "gt": lambda first, second: first > second,
    "lt": lambda first, second: first < second,
    "not": lambda value: not value,
    "and": lambda *values: next((value for value in values if not value), values[-1]),
    "or": lambda *values: next(filter(None, values), values[-1]),
    "default": lambda fallback, value: value or fallback,
    "index": lambda value, *keys: reduce(_child, keys, value),
    "len": len,
    "upper": str.upper,
    "lower": str.lower,
    "title": str.title,
    "trim": str.strip,
}


class _Action(NamedTuple):
    verb: str
    """`if`, `with` or `range`, or nothing for one that prints its value."""
    words: list[str]
    body: list[str | _Action]
    otherwise: list[str | _Action]


def render(template: str, data: object) -> str | None:
    if len(template) > _MAX_TEMPLATE:
        return None
    pieces, size = [], 0
    try:
        for piece in _run(_parse(template), data, data):
            pieces.append(piece)
            if len(pieces) > _MAX_STEPS or (size := size + len(piece)) > _MAX_OUTPUT:
                return None
    except ValueError, TypeError, LookupError, AttributeError, RecursionError:
        return None
    return "".join(pieces).encode(errors="replace").decode()


def _parse(template: str) -> list[str | _Action]:
    top: list[str | _Action] = []
    into = top
    # For each open block: its action, and the list to go back to at its `end`.
    blocks: list[tuple[_Action, list[str | _Action]]] = []
    first, *rest = template.split("{{")
    top.append(first)
    for chunk in rest:
        inside, after = chunk.split("}}", 1)
        if inside.startswith("- ") and into and isinstance(into[-1], str):
            into[-1] = into[-1].rstrip()
        verb, *words = _WORD.findall(inside.removeprefix("- ").removesuffix(" -"))
        if verb == "end":
            into = blocks.pop()[1]
        elif verb == "else":
            action, outer = blocks[-1]
            into = action.otherwise
            if words:
                into.append(action := _Action(words[0], words[1:], [], []))
                blocks[-1], into = (action, outer), action.body
        elif verb in ("if", "with", "range"):
            into.append(action := _Action(verb, words, [], []))
            blocks.append((action, into))
            into = action.body
        else:
            into.append(_Action("", [verb, *words], [], []))
        into.append(after.lstrip() if inside.endswith(" -") else after)
    if blocks:
        raise ValueError("a block has no end")
    return top


def _run(nodes: list[str | _Action], dot: Any, root: Any) -> Iterator[str]:
    """Yields once for each step, so that the caller can bound the work."""
    for node in nodes:
        if isinstance(node, str):
            yield node
            continue
        value = _evaluate(iter(node.words), dot, root)
        if not node.verb:
            yield "<no value>" if value is None else value if isinstance(value, str) else json.dumps(value)
        elif not value:
            yield from _run(node.otherwise, dot, root)
        elif node.verb == "range":
            for item in value.values() if isinstance(value, dict) else value:
                yield from _run(node.body, item, root)
        else:
            yield from _run(node.body, value if node.verb == "with" else dot, root)


def _evaluate(words: Iterator[str], dot: Any, root: Any) -> Any:
    """Up to the end, or to the bracket that closes this pipeline."""
    commands: list[list[Any]] = [[]]
    for word in words:
        if word == ")":
            break
        if word == "|":
            commands.append([])
        else:
            commands[-1].append(_evaluate(words, dot, root) if word == "(" else _operand(word, dot, root))
    piped: list[Any] = []
    for first, *arguments in commands:
        if not callable(first) and (arguments or piped):
            raise TypeError("not a function")
        piped = [first(*arguments, *piped) if callable(first) else first]
    return piped[0]


def _operand(word: str, dot: Any, root: Any) -> Any:
    if word.startswith((".", "$.")):
        return reduce(_child, filter(None, word.split(".")[1:]), root if word[0] == "$" else dot)
    return _FUNCTIONS.get(word) or (word[1:-1] if word[0] == "`" else json.loads(word, strict=False))
