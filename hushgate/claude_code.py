"""Claude Code's PermissionRequest hook: its input as a question, and an answer as its output.

The owner approves what they read, so the question holds every argument of the call, whole. The agent wrote those, and
may have been misled, so nothing in them can pass for another field or hide a part of itself.
"""

import json
import unicodedata
from typing import Any, NamedTuple

from hushgate.client import Failure
from hushgate.questions import Outcome
from protocols.text import one_line, plural

EVENT = "PermissionRequest"
MAX_INPUT_BYTES = 4 * 1024 * 1024
CHOICES = ("allow", "deny")
_NEEDS_THE_TERMINAL = ("AskUserQuestion", "ExitPlanMode")
"""Their prompts collect a choice, which an allow does not give."""
_GLANCE_CHARACTERS, _GLANCE_LINES = 200, 5
"""About what a notification shows before it is opened."""


class Prompt(NamedTuple):
    title: str
    text: str


def read_prompt(data: bytes) -> Prompt | None:
    """None for a prompt that a phone cannot answer."""
    try:
        request = json.loads(data) if len(data) <= MAX_INPUT_BYTES else {}
    except ValueError, RecursionError:
        request = {}
    match request:
        case {"hook_event_name": event, "tool_name": str(tool), "tool_input": dict(arguments)} if event == EVENT:
            return None if tool in _NEEDS_THE_TERMINAL else _prompt(tool, arguments, request.get("cwd"))
    raise Failure(f"its input is not a {EVENT} of at most 4 MiB")


def _prompt(tool: str, arguments: dict[str, Any], folder: object) -> Prompt:
    # What the agent says of its own call comes after what the call does.
    names = sorted(arguments, key=lambda name: (name == "description", name not in ("command", "file_path")))
    fields = [_field(name, arguments[name]) for name in names]
    text = "\n".join([*fields, *([_field("Working folder", folder)] if folder else [])]) or "It has no arguments."
    if (lines := text.count("\n") + 1) > _GLANCE_LINES or len(text) > _GLANCE_CHARACTERS:
        text = f"Read it all first: {plural(lines, 'line')}, {len(text):,} characters.\n{text}"
    return Prompt(f"Allow {one_line(_visible(tool), 200)}?", text)


def _field(name: str, value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=1)
    lines = [_visible(line) for line in text.split("\n")]
    return f"{_visible(name)}:" + (f" {lines[0]}" if len(lines) == 1 else "".join(f"\n│ {line}" for line in lines))


def _visible(line: str) -> str:
    """Spells out what a screen would hide, obey, or show as a plain space."""
    return "".join(f"⟨U+{ord(each):04X}⟩" if _is_hidden(each) else each for each in line)


def _is_hidden(character: str) -> bool:
    if character.isascii():
        return character != "\t" and not character.isprintable()
    name = unicodedata.name(character, "")
    return not character.isprintable() or "VARIATION SELECTOR" in name or name.endswith(("FILLER", "BLANK"))


def decision(outcome: Outcome) -> dict[str, object] | None:
    """None leaves it to the agent's own prompt."""
    if outcome.answer not in CHOICES:
        return None
    decided = {"behavior": outcome.answer}
    if outcome.answer == "deny":
        said = f", and said: {outcome.comment}" if outcome.comment else "."
        decided["message"] = f"The user denied this from their phone{said}"
    return {"hookSpecificOutput": {"hookEventName": EVENT, "decision": decided}}
