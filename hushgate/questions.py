"""Puts a question to the owner and waits for the answer, through any restart of the gateway."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple
from urllib.parse import quote

from config.state.folder import write_durably
from hushgate.client import Client, Down, Failure, Gone, Target
from hushgate.commands import send
from hushgate.output import warn

_POLL_SECONDS = 25
"""Less than proxies allow a silent request."""
_RETRY_SECONDS = 0.25
_SLACK_SECONDS = 10


class Outcome(NamedTuple):
    status: str
    """answered, waiting, expired or withdrawn."""
    answer: str | None = None
    via: str | None = None
    comment: str | None = None


def question(life: timedelta, /, **fields: Any) -> bytes:
    return send.encode(kind="ask", expiresAt=(datetime.now(UTC) + life).isoformat(), **fields)


class Line:
    """A way to the gateway that outlasts its restarts. Each call raises Down if it is still away after `seconds`."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._reached = False

    def put(self, body: bytes, seconds: float) -> str:
        """Returns the flow. The body's id makes a second try harmless."""
        return self._persist(lambda client: send.post(client, body), time.time() + seconds)

    def outcome(self, flow: str, seconds: float, patience: float = math.inf) -> Outcome:
        """It also raises Down once the gateway has been away for `patience` seconds on end."""
        # The wall clock, as for the question's expiry: it runs on while a laptop sleeps.
        until = time.time() + seconds

        def poll(client: Client) -> Any:
            wait = max(0, min(_POLL_SECONDS, until - time.time()))
            return client.call("GET", f"{_path(flow)}/answer?wait={wait:.3f}", object, timeout=wait + _SLACK_SECONDS)

        try:
            while (found := self._persist(poll, until, patience)) is None:
                if time.time() >= until:
                    return Outcome("waiting")
        except Gone as gone:
            return Outcome(gone.why)
        return Outcome("answered", found["answer"], found["via"], found.get("comment"))

    def withdraw(self, flow: str, seconds: float) -> None:
        """A local gateway that is down finds the withdrawal in its spool."""
        try:
            until = time.time() + (seconds if self._target.url else 0)
            self._persist(lambda client: client.call("DELETE", _path(flow), object), until)
        except Down:
            if self._target.url:
                raise
            write_durably(self._target.folder().spool / f"{flow}.withdrawal", b"")

    def _persist[T](self, call: Callable[[Client], T], until: float, patience: float = math.inf) -> T:
        warned = False
        while True:
            try:
                return call(self._client())
            except Down as down:
                if time.time() >= until:
                    raise
                if not warned:
                    warned, until = True, min(until, time.time() + patience)
                    with suppress(OSError):  # The terminal may have closed, and there is still a question to withdraw.
                        warn(f"hushgate: {down}; waiting for it")
                time.sleep(_RETRY_SECONDS)

    def _client(self) -> Client:
        """Found afresh each time, since a restarted gateway may have other ports."""
        try:
            client = self._target.client()
        except Failure as failure:
            # A local gateway's token is given out only while it runs.
            raise (Down("the gateway has stopped") if self._reached else failure) from None
        self._reached = True
        return client


def _path(flow: str) -> str:
    return f"/v1/flows/{quote(flow, safe='')}"
