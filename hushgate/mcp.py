"""The tools that `hushgate mcp` serves. An AI agent reads their docstrings, and acts on them."""

import asyncio
import inspect
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from importlib.metadata import version
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import urlencode

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field

from hushgate.client import TROUBLE, Down, Target
from hushgate.commands.send import encode, new_id, submit
from hushgate.questions import Line, Outcome, question
from protocols.inbound import ReplyReport
from protocols.messages import State
from protocols.text import one_line

_WAIT_SECONDS = 45
"""Many clients give a tool a minute."""
_PUT_SECONDS = 10

_INSTRUCTIONS = """\
hushgate reaches the person you work for on their phone, when they are not watching this session.
Their attention is scarce: use it for a decision that only they can make, a result that they wait for, or something
that is broken. Put all that they need in the text, since they cannot see your session.
If they reply to something that you sent, the reply is in your next tool result from this server, once."""

_NEXT = {
    "answered": "The owner has answered. Act on `answer`, and on `comment` if there is one.",
    "waiting": "No answer yet, which is not a yes. Call get_answer with this question_id to go on waiting.",
    "expired": "The owner did not answer in time, which is not a yes. No answer will come.",
    "withdrawn": "The question was withdrawn, which is not a yes. No answer will come.",
}

Words = Annotated[str, Field(description="Plain text that makes sense by itself on a phone. Markup is not rendered.")]
Link = Annotated[str | None, Field(description="A URL where the owner can see more.")]
Labels = Annotated[
    dict[str, str] | None, Field(description='What it is about, for the owner\'s rules, like {"host": "db1"}.')
]
Severity = Annotated[
    Literal["low", "normal", "high", "critical"],
    Field(description="low waits for the daily digest. critical wakes the owner at night: only for harm under way."),
]
Wait = Annotated[
    float, Field(ge=0, le=3600, description="How long this call waits. Keep it under your time limit for a tool.")
]


class Result(BaseModel):
    status: str = Field(description="answered, waiting, expired or withdrawn")
    question_id: str
    question: str | None
    answer: str | None
    via: str | None = Field(description="tap, reply or reaction")
    comment: str | None = Field(description="What the owner added to a no")
    replies: list[str] = Field(description="What the owner has said to your other messages since your last call")
    next_step: str


class _Asked(NamedTuple):
    text: str
    choices: tuple[str, ...]
    labels: dict[str, str] | None


class _Tools:
    def __init__(self, target: Target, source: str) -> None:
        self._target, self._source, self._line = target, source, Line(target)
        self._asked: dict[str, _Asked] = {}
        """By flow, oldest first. A client that gave up on a call never learnt the flow."""
        self._id_prefix = f"{new_id()}-"
        """Finds this session's messages at the gateway, even those that were spooled and so gave us no flow."""
        self._sent: dict[str, str] = {}
        """The first words of each, by its id."""
        self._replies_given: set[tuple[datetime, str]] = set()

    async def notify(
        self,
        text: Words,
        title: str | None = None,
        severity: Severity = "normal",
        url: Link = None,
        progress_topic: Annotated[
            str | None, Field(description="Makes it a progress update: all on one topic edit one silent message.")
        ] = None,
        labels: Labels = None,
    ) -> str:
        """Tell the owner something that needs no answer, such as that a long task has ended.

        Returns at once with what the gateway decided. It may hold the message or gather it with others, but it will
        not lose it, so never send it again. For a decision use `ask`; for something broken use `report_incident`.
        """
        kind = "progress" if progress_topic else None
        fields = {"title": title, "severity": severity, "url": url, "labels": labels}
        return await self._send(text=text, kind=kind, topic=progress_topic, **fields)

    async def report_incident(
        self,
        condition: Annotated[
            str, Field(description="A stable name, like `staging-db-down`, with no time or run number in it.")
        ],
        text: Words,
        state: Annotated[
            State, Field(description="open while it lasts; changed if the owner must hear of a change; then resolved.")
        ] = "open",
        severity: Severity = "normal",
        evidence: Annotated[dict[str, Any] | None, Field(description="A few facts, such as counts.")] = None,
        url: Link = None,
        labels: Labels = None,
    ) -> str:
        """Report that something is broken, or that it is mended.

        Safe to repeat: the owner hears when a condition opens, worsens and resolves, and other reports are only
        counted. Use the same `condition` each time, and report it `resolved` when it ends, or it stays open.
        """
        observation = {"anomalyId": condition, "state": state, "evidence": evidence}
        return await self._send(text=text, severity=severity, url=url, evidence=observation, labels=labels)

    async def ask(
        self,
        question: Words,
        choices: Annotated[
            list[str] | None,
            Field(description='Short button labels, like ["yes", "no"]. The answer is then exactly one of them.'),
        ] = None,
        expires_in_minutes: Annotated[
            float, Field(gt=0, le=30 * 1440, description="How long the owner has to answer.")
        ] = 1440,
        wait_seconds: Wait = _WAIT_SECONDS,
        url: Link = None,
        labels: Labels = None,
    ) -> Result:
        """Ask the owner a question, and wait a while for the answer.

        For an approval always give `choices`: without them any reply or emoji is the answer. People take minutes or
        hours, so expect the status `waiting`, and then call `get_answer`, now or after other work. If this call times
        out, the question is still open: call `get_answer` with no arguments. Only `answered` carries an answer.
        """
        started, asked = time.monotonic(), _Asked(question, tuple(choices or ()), labels)
        flow = await self._call(partial(self._put, asked, timedelta(minutes=expires_in_minutes), url))
        return await self.get_answer(flow, max(0, started + wait_seconds - time.monotonic()))

    async def get_answer(
        self,
        question_id: Annotated[
            str | None, Field(description="From `ask`, in this session or an earlier one. Default: your last question.")
        ] = None,
        wait_seconds: Wait = _WAIT_SECONDS,
    ) -> Result:
        """Go on waiting for the answer to a question from `ask`. It sends the owner nothing.

        Returns as soon as there is an answer. While the status is `waiting`, call it again.
        """
        flow = question_id or next(reversed(self._asked), None)
        if flow is None:
            raise await self._error("nothing has been asked in this session: give a question_id, or call `ask`")
        outcome = await self._call(partial(self._outcome, flow, wait_seconds))
        text = self._asked[flow].text if flow in self._asked else None
        replies, next_step = await self._new_replies(), _NEXT[outcome.status]
        return Result(question_id=flow, question=text, replies=replies, next_step=next_step, **outcome._asdict())

    async def _send(self, text: str, **fields: object) -> str:
        id_ = f"{self._id_prefix}{len(self._sent)}"
        self._sent[id_] = one_line(text, 80)
        sent = await self._call(lambda: submit(self._target, encode(source=self._source, id=id_, text=text, **fields)))
        return "\n".join([str(sent), *await self._new_replies()])

    async def _call[T](self, call: Callable[[], T]) -> T:
        try:
            return await _in_thread(call)
        except TROUBLE as error:
            raise await self._error(str(error)) from None

    async def _error(self, complaint: str) -> ToolError:
        return ToolError("\n".join([complaint, *await self._new_replies()]))

    async def _new_replies(self) -> list[str]:
        """Nothing may be awaited between this and the tool's result, or a cancelled call would swallow them."""
        path = f"/v1/replies?{urlencode({'source': self._source, 'idPrefix': self._id_prefix})}"
        replies = []
        if self._sent:
            with suppress(*TROUBLE):  # They are kept for the next call.
                replies = await _in_thread(lambda: self._target.client().call("GET", path, list[ReplyReport]))
        # A reply to a message that gathers several is on the flow of each. The last of them stands for it.
        new = {key: reply for reply in replies if (key := (reply.at, reply.answer)) not in self._replies_given}
        self._replies_given.update(new)
        return [
            f"The owner's {reply.via} to “{self._sent.get(reply.id, reply.id)}”: {reply.answer}"
            for reply in new.values()
        ]

    def _put(self, asked: _Asked, life: timedelta, url: str | None) -> str:
        # An agent whose call timed out tends to ask again. An old answer is never reused: it may be about another act.
        flow = next((flow for flow, earlier in reversed(list(self._asked.items())) if earlier == asked), None)
        if flow is None or self._line.outcome(flow, 0).status != "waiting":
            fields = {"source": self._source, "id": new_id(), "url": url, **asked._asdict()}
            flow = self._line.put(question(life, **fields), _PUT_SECONDS)
        self._asked.pop(flow, None)
        self._asked[flow] = asked
        return flow

    def _outcome(self, flow: str, seconds: float) -> Outcome:
        try:
            return self._line.outcome(flow, seconds)
        except Down as down:
            raise Down(f"{down}. The question is kept: call get_answer later with question_id {flow}") from None


async def _in_thread[T](call: Callable[[], T]) -> T:
    """A cancelled call leaves its question open, since a client cancels when it merely tires of waiting."""
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(call())
        except Exception as error:
            result.set_exception(error)

    # Not a pool's thread: abandoned waits would fill the pool, and hold up the exit.
    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(result)


def server(target: Target, source: str) -> MCPServer:
    served: MCPServer = MCPServer(
        "hushgate", instructions=_INSTRUCTIONS, version=version("hushgate"), log_level="WARNING"
    )
    tools = _Tools(target, source)
    for tool in (tools.notify, tools.ask, tools.report_incident, tools.get_answer):
        hints = ToolAnnotations(read_only_hint=tool == tools.get_answer, destructive_hint=False)
        served.add_tool(tool, description=inspect.getdoc(tool), annotations=hints)
    return served
