"""`hushgate hook`."""

import json
import math
import shlex
import sys
from datetime import timedelta
from functools import partial
from typing import Annotated

from typer import Option

from config import loader
from hushgate import claude_code
from hushgate.client import TROUBLE, Target
from hushgate.commands import options
from hushgate.commands.ask import read_timeout, wait_for_answer
from hushgate.commands.send import new_id
from hushgate.questions import Line, question

_PATIENCE_SECONDS = 5
"""For a gateway that is away. The agent's own prompt may be waiting for this hook to end."""
_MARGIN_SECONDS = 60
"""The agent must wait longer than we do, or it would stop the hook while the question is open."""


def hook_claude_code(
    timeout: Annotated[str, Option(help="How long you have to answer, like 90s or 2h.")] = "9m",
    source: Annotated[str, Option(help="The name under which its questions arrive.")] = "claude-code",
    only_print: Annotated[bool, Option("--print", help="Print the entry for its settings.json.")] = False,
    config: options.Config = None,
    url: options.Url = None,
    token: options.Token = None,
) -> None:
    """Answer Claude Code's permission prompts from your phone. With no answer, its own prompt decides."""
    target, life = Target(config, url, token), read_timeout(timeout)
    if only_print:
        print(json.dumps(_settings(target, ["--source", source, "--timeout", timeout], life), indent=2))
        return
    try:
        output = _decide(target, source, life)
    except TROUBLE as error:
        output = {"systemMessage": f"hushgate got no answer from your phone: {error}"}
    if output:
        print(json.dumps(output))


def _decide(target: Target, source: str, life: timedelta) -> dict[str, object] | None:
    if (prompt := claude_code.read_prompt(sys.stdin.buffer.read(claude_code.MAX_INPUT_BYTES + 1))) is None:
        return None
    asked = partial(question, source=source, id=new_id(), choices=claude_code.CHOICES, **prompt._asdict())
    return claude_code.decision(wait_for_answer(Line(target), asked, life, _PATIENCE_SECONDS)[1])


def _settings(target: Target, arguments: list[str], life: timedelta) -> dict[str, object]:
    """With no token, since a project's settings are often committed."""
    command = [sys.executable, "-P", "-m", "hushgate", "hook", "claude-code", *arguments]
    if config := loader.find(target.config):
        command += ["--config", str(config.absolute())]
    if target.url:
        command += ["--url", target.url]
    seconds = math.ceil(life.total_seconds()) + _MARGIN_SECONDS
    hook = {"type": "command", "command": shlex.join(command), "timeout": seconds}
    return {"hooks": {claude_code.EVENT: [{"hooks": [hook]}]}}
