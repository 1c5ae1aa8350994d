"""Telegram's side of getUpdates: the queue, its offsets and lifetimes, and long polls. Runs on the server's loop."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

TAP_SECONDS, UPDATE_SECONDS = 150, 86400
LONGEST_POLL_SECONDS = 50
RIVAL = "Conflict: terminated by other getUpdates request; make sure that only one bot instance is running"
WEBHOOK = "Conflict: can't use getUpdates method while webhook is active; use deleteWebhook to delete the webhook first"


class Refusal(Exception):
    """Carries a status, a description and perhaps the seconds to wait."""


@dataclass(eq=False)
class _Poll:
    transport: asyncio.Transport
    until: float
    stirred: asyncio.Event = field(default_factory=asyncio.Event)
    deaf: bool = False
    ousted: bool = False


class Updates:
    def __init__(self, monotonic):
        self.queue: list[tuple[float, dict]] = []
        self.polls: list[_Poll] = []
        self.most_polls = self.connects = 0
        self.conflict = None
        self._monotonic = monotonic
        self._ids = count(700)
        self._allowed = {"message", "edited_message", "callback_query"}

    def add(self, kind, content):
        if kind in self._allowed:
            life = TAP_SECONDS if kind == "callback_query" else UPDATE_SECONDS
            self.queue.append((self._monotonic() + life, {"update_id": next(self._ids), kind: content}))
            self._stir()

    def allow(self, kinds):
        self._allowed = set(kinds)

    def drained(self):
        self._stir()
        waiting = not (self.queue or self.conflict)
        return any(poll.deaf or (waiting and poll.until > self._monotonic()) for poll in self.polls)

    def end_polls(self):
        for poll in self.polls:
            poll.until = 0
        self._stir()

    def contest(self, conflict):
        self.conflict = conflict
        self._stir()

    def go_deaf(self):
        for poll in self.polls:
            poll.deaf = True

    async def drop(self):
        dropped = list(self.polls)
        for poll in dropped:
            poll.transport.abort()
        while any(poll in self.polls for poll in dropped):
            await asyncio.sleep(0)

    async def serve(self, form, transport):
        self.allow(form.get("allowed_updates", self._allowed))
        self.queue = [each for each in self.queue if each[1]["update_id"] >= int(form.get("offset", 0))]
        seconds = min(int(form.get("timeout", 0)), LONGEST_POLL_SECONDS)
        self.connects += not seconds
        for older in self.polls:
            older.ousted = True
        self._stir()
        self.polls.append(poll := _Poll(transport, self._monotonic() + seconds))
        self.most_polls = max(self.most_polls, len(self.polls))
        try:
            while (updates := self._answer(poll)) is None:
                poll.stirred.clear()
                # It also looks unasked, because the clock may be a simulated one.
                with suppress(TimeoutError):
                    async with asyncio.timeout(0.2):
                        await poll.stirred.wait()
            return updates
        finally:
            self.polls.remove(poll)

    def _answer(self, poll):
        if poll.deaf:
            return None
        if poll.ousted or self.conflict:
            raise Refusal(409, self.conflict or RIVAL)
        now = self._monotonic()
        self.queue = [(expires, update) for expires, update in self.queue if expires > now]
        return [update for _, update in self.queue[:100]] if self.queue or now >= poll.until else None

    def _stir(self):
        for poll in self.polls:
            poll.stirred.set()
