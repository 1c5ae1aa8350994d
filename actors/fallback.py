"""With no heartbeat, takes whatever waits for the agent and sends it raw. Its claim is the input's one receipt."""

from typing import Any

from actors.holding import deadlines
from actors.holding.choice import FALLBACK_AFTER, judge_for
from actors.holding.desk import Desk
from actors.kit.lease import HEARTBEAT
from actors.kit.worker import BATCH, Worker
from protocols.events import Event
from protocols.inbound import OwnerMessage
from protocols.incidents import Notice
from protocols.messages import Message, Severity

_GRACE_SECONDS = 60


def claim(desk: Desk, event: Event[Any]) -> None:
    if deadlines.settled_by_time(desk, event):
        return
    payload = event.payload
    if isinstance(payload, OwnerMessage):
        desk.record(event, "deliver", "the owner is told that the agent is down")
        desk.reply(
            event, payload.platform, "The agent is down. Messages still reach you, raw, and /status still works."
        )
    elif isinstance(payload, Notice):
        desk.ping(event, critical=payload.severity is Severity.CRITICAL, since=payload.since)
    elif isinstance(payload, Message):
        critical = desk.settings.severity_of(event.source, payload.severity) is Severity.CRITICAL
        if payload.kind == "ask":
            desk.ask(event, critical=critical)
        else:
            desk.ping(event, critical=critical, since=event.due_at)


class Fallback(Worker):
    topic = HEARTBEAT

    def setup(self) -> None:
        self._started_at = self.clock.monotonic()
        lease = self.services.lease
        self.services.journal.subscribe("agent", self.tenure.name, lambda: None if lease.remaining() else self.wake())
        super().setup()

    def work(self) -> float | None:
        lease = self.services.lease
        remaining = lease.remaining()
        ageing = not lease.just_woke() and self.clock.monotonic() - self._started_at >= _GRACE_SECONDS
        why = lease.revoked_for or ("it waited ten minutes" if remaining else "the agent's heartbeat lapsed")
        with self.views.snapshot():
            read_at, desk = self.views.head(), Desk(self.views, self.settings, self.clock.now(), "fallback")
            desk.rationale = why
            oldest = self.views.undecided("agent", 1)
            overdue_in = oldest[0].recorded_at + FALLBACK_AFTER - desk.now if oldest else FALLBACK_AFTER
            if not remaining or overdue_in.total_seconds() <= 0:
                for event in self.views.undecided("agent", BATCH):
                    if judge_for(desk, event, heartbeat=remaining > 0, model=False, ageing=ageing) == "fallback":
                        claim(desk, event)
        if drafts := desk.receipts.drafts():
            self.append(drafts, read_at)
            return 0
        return min(remaining, max(1, overdue_in.total_seconds())) if remaining else None
