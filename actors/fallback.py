"""Sends what waits for the agent, in its senders' own words, while the agent's heartbeat has lapsed.

If the agent decides the same input meanwhile, the store accepts only the first of the two receipts.
"""

from actors.runtime.lease import HEARTBEAT
from actors.runtime.worker import Worker
from policy.batch import decide_each
from policy.decisions import DecisionBuilder
from policy.judges import FALLBACK_AFTER, judge_for
from policy.rules_judge import claim
from protocols.events import AgentInput, Event
from stream.views.reader import BATCH

_GRACE_SECONDS = 60


class Fallback(Worker):
    topic = HEARTBEAT

    def setup(self) -> None:
        self._started_at = self.clock.monotonic()
        lease = self.services.lease
        self.services.journal.subscribe(
            "agent", self.generation.name, lambda: None if lease.remaining() else self.wake()
        )
        super().setup()

    def work(self) -> float | None:
        lease = self.services.lease
        remaining = lease.remaining()
        ageing = not lease.just_woke() and self.clock.monotonic() - self._started_at >= _GRACE_SECONDS
        why = lease.revoked_for or ("it waited ten minutes" if remaining else "the agent's heartbeat lapsed")

        def claim_if_due(builder: DecisionBuilder, event: Event[AgentInput]) -> None:
            if judge_for(builder, event, heartbeat=remaining > 0, model=False, ageing=ageing) == "fallback":
                claim(builder, event)

        with self.views.snapshot():
            read_at = self.views.head()
            builder = DecisionBuilder(self.views, self.settings, self.clock.now(), "fallback")
            builder.rationale = why
            oldest = self.views.undecided("agent", 1)
            overdue_in = oldest[0].recorded_at + FALLBACK_AFTER - builder.now if oldest else FALLBACK_AFTER
            due = not remaining or overdue_in.total_seconds() <= 0
            drafts, _ = decide_each(builder, self.views.undecided("agent", BATCH) if due else [], claim_if_due)
        if drafts:
            self.append(drafts, read_at)
            return 0
        return min(remaining, max(1, overdue_in.total_seconds())) if remaining else None
