"""`hushgate ask`."""

import math
import signal
import time
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Annotated, NoReturn

from typer import Argument, BadParameter, Exit, Option

from hushgate.client import Down, Failure, Target
from hushgate.commands import options
from hushgate.commands.send import Labels, Link, Title, new_id, read_labels, read_text
from hushgate.output import print_json, say, warn
from hushgate.questions import Line, Outcome, question

# 1 is trouble and 2 is wrong usage, as for every command.
SAID_NO, NO_ANSWER = 3, 4
_GRACE_SECONDS = 5
"""For the gateway to say how a question ended, or to take its withdrawal."""
_RESTART_FACTOR = 6


class _Interrupted(BaseException):
    def __init__(self, number: int) -> None:
        self.status = 128 + number


def ask(
    text: Annotated[str | None, Argument(help="The question. Default: standard input.")] = None,
    choice: Annotated[list[str] | None, Option(help="Give it once for each choice. Only these settle it.")] = None,
    confirm: Annotated[bool, Option("--confirm", help="Ask yes or no, and exit 0 only on yes.")] = False,
    timeout: Annotated[str, Option(help="How long it stays open, like 90s, 10m or 2h.")] = "1d",
    source: Annotated[str, Option(help="Who is asking.")] = "cli",
    id_: Annotated[str | None, Option("--id", help="The same id again means the same question and answer.")] = None,
    title: Title = None,
    link: Link = None,
    severity: Annotated[str | None, Option(help="A critical one sounds even in quiet hours.")] = None,
    label: Labels = None,
    config: options.Config = None,
    url: options.Url = None,
    token: options.Token = None,
    as_json: options.Json = False,
) -> None:
    """Ask the owner, wait, and print the answer.

    Exits 0 on an answer, 3 on "no" to --confirm, 4 if it expired or was withdrawn, and 1 on trouble.
    """
    if confirm and choice:
        raise BadParameter("it has its own choices, yes and no; leave out --choice", param_hint="--confirm")
    life = read_timeout(timeout)
    choices = ["yes", "no"] if confirm else choice
    fields = {"source": source, "id": id_ or new_id(), "title": title, "url": link, "severity": severity}
    asked = partial(question, text=read_text(text), choices=choices, labels=read_labels(label), **fields)
    flow, outcome = wait_for_answer(Line(Target(config, url, token)), asked, life)
    if choices and outcome.answer not in (None, *choices):
        raise Failure("that --id names another question, whose answer is none of these choices")

    if as_json:
        told = {name: value for name, value in outcome._asdict().items() if value or name != "comment"}
        print_json({"flowId": flow, **told})
    elif outcome.answer is not None:
        say(outcome.answer)
        if outcome.comment:  # Not on standard output, which scripts compare with the choices.
            warn(f"comment: {outcome.comment}")
    if outcome.answer is None:
        warn(f"hushgate: no answer: the question is {outcome.status}")
        raise Exit(NO_ANSWER)
    if confirm and outcome.answer != "yes":
        raise Exit(SAID_NO)


def read_timeout(written: str) -> timedelta:
    from config.values import Duration

    try:
        return Duration.parse(written).length
    except ValueError as error:
        raise BadParameter(str(error), param_hint="--timeout") from None


def wait_for_answer(
    line: Line, asked: partial[bytes], life: timedelta, patience: float = math.inf
) -> tuple[str, Outcome]:
    """Returns the flow too. `patience` is the seconds for which to wait for a gateway that is away."""
    body, ends_at, flow = asked(life), time.time() + life.total_seconds(), None
    try:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
                signal.signal(number, _interrupt)
        flow = line.put(body, min(patience, ends_at - time.time()))
        # Once the owner has the question, it is worth waiting through a restart.
        outcome = line.outcome(flow, ends_at + _GRACE_SECONDS - time.time(), _RESTART_FACTOR * patience)
        if outcome.status == "waiting":
            # The gateway's clock is behind ours, and nobody will be here for a later answer.
            line.withdraw(flow, _GRACE_SECONDS)
            outcome = Outcome("expired")
        return flow, outcome
    except Down:
        if time.time() < ends_at:
            _take_back(line, asked, flow)
        raise
    except _Interrupted as interrupted:
        with suppress(_Interrupted, OSError):
            warn(f"hushgate: interrupted: {_take_back(line, asked, flow)}")
        raise Exit(interrupted.status) from None


def _take_back(line: Line, asked: partial[bytes], flow: str | None) -> str:
    try:
        # It may have been stored just now. If so this finds its flow, and if not it has expired and is never sent.
        line.withdraw(flow or line.put(asked(timedelta(days=-1)), 0), _GRACE_SECONDS)
    except Failure as failure:
        return f"the question stays open until it expires, since {failure}" if flow else str(failure)
    return "the question is withdrawn"


def _interrupt(number: int, frame: object) -> NoReturn:
    raise _Interrupted(number)
