"""The production wiring with a stand-in model."""

from contextlib import ExitStack

import pytest

from protocols.events import KINDS
from tests.support.harness import InProcess, eventually, load_settings
from tests.support.standins.model import FakeModel

RAW = "⚠️ fallback: "
# The clock must stop for each renewal, so days pass faster with the longest lease there can be.
LONG_LEASE = {"refresh_ms": 590_000, "ttl_ms": 600_000}


def message(text, source="cron", **fields):
    return {"source": source, "text": text, **fields}


def together(verb="deliver", **fields):
    """A policy that gives all of a turn's inputs one decision."""
    return lambda turn: {
        "decisions": [{"inputs": [each["id"] for each in turn["inputs"]], "verb": verb, "reason": "scripted", **fields}]
    }


class Judged(InProcess):
    def __init__(self, settings, clock, model):
        super().__init__(settings, clock)
        self.model = model

    def settle(self, *, ignoring=()):
        """Also waits for the model's answer, unless the model is hanging."""

        def at_rest():
            head, calls = self.views.head(), len(self.model.calls)
            waiting = self._waiting_for_model()
            InProcess.settle(self, ignoring=ignoring)
            moved = (head, calls) != (self.views.head(), len(self.model.calls))
            return not (waiting or moved or self._waiting_for_model())

        eventually(at_rest)

    def _waiting_for_model(self):
        # A turn cannot end while the journal is down, and the journal is waiting for the clock.
        agent = self.node("journal").actor and self.node("agent").actor
        return agent and agent.describe()["inTurn"] and not self.model.hanging

    def _quiet_seconds(self, ignoring):
        # A leap past the lease's end would look like a stalled agent.
        return min(super()._quiet_seconds(ignoring), self.gateway.services.lease.remaining() - 1)

    @property
    def status(self):
        return self.request("GET", "/v1/status").body

    @property
    def judge(self):
        return self.status["agent"]["judge"]

    def receipts(self, flow):
        """Those of the flow's own message or notice, as opposed to its aggregate's deadline."""
        events = self.trace(flow)
        kinds = ("message.requested", "incident.notice")
        own = {e["sequence"] for e in events if e["flowId"] == flow and e["kind"] in kinds}
        decisions = (e["payload"] for e in events if e["kind"] == "gateway.decision.recorded")
        return [decision for decision in decisions if own.intersection(decision["inputs"])]

    def deciders(self, flow):
        return ["model" if "turn" in receipt else receipt["decidedBy"] for receipt in self.receipts(flow)]

    def events(self, kind):
        return self.views.select_events("SELECT body FROM events WHERE json_extract(body, '$.kind') = ?", KINDS[kind])

    def assert_all_settled(self):
        """Each input has its one receipt, and each delivery has ended once."""
        report = self.audit()
        assert (report.problems, report.pending) == ([], 0), report


def everything_sent(telegram):
    return "\n".join(sent.whole for sent in telegram.messages)


@pytest.fixture
def model():
    with FakeModel() as server:
        yield server


@pytest.fixture
def start_judged(tmp_path, clock, telegram, model):
    """Starts a gateway whose judge is `model`. Keys under `agent` are added to the model's own."""
    with ExitStack() as running:

        def start(agent=(), **config):
            platforms = {"telegram": telegram.settings | {"listen": False}}
            config = {"platforms": platforms, "agent": model.settings | dict(agent), **config}
            return running.enter_context(Judged(load_settings(tmp_path, **config), clock, model))

        yield start


@pytest.fixture
def judged(start_judged):
    return start_judged()
