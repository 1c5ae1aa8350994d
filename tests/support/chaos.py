"""One seeded run of the real tree on the injected clock, with every kind of input and of fault.

The seed fixes what happens to the gateway. How its threads interleave is left to the machine.
Run many with `python -m tests.support.chaos FIRST LAST`.
"""

import json
import logging
import random
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from datetime import timedelta
from http.client import HTTPException
from pathlib import Path

import pytest

from actors.executor import sender
from actors.listener import actor as listener
from actors.runtime.clock import SimulatedClock
from actors.runtime.worker import Worker
from config.state.folder import AlreadyRunning
from supervisors.gateway import Gateway
from supervisors.node import PROBE_SECONDS
from supervisors.supervisor import WEDGED_AFTER_PROBES
from tests.support.chaos_promises import check_promises
from tests.support.chaos_verdicts import check_verdicts
from tests.support.chaos_world import HOSTILE, OWNER, World, obedient
from tests.support.harness import START, eventually, load_settings, observation, request
from tests.support.judging import Judged
from tests.support.standins.model import FakeModel, Raw

STEPS = 30
TTL_SECONDS = 20
ZONES = ("UTC", "America/Los_Angeles", "Asia/Kolkata")
CONDITIONS = ("disk", "link", "queue")
# Only an actor that holds no socket or file can be replaced when it wedges. The others end the process.
WEDGEABLE = ("agent", "latch", "triage", "router", "scheduler", "fallback")
BROKEN_MODELS = (
    lambda turn: Raw(429, '{"error": {"type": "insufficient_quota"}}'),
    lambda turn: Raw(200, "<html>Bad gateway</html>", "text/html"),
    lambda turn: "again " * 400,
    lambda turn: {"decisions": []},
)


class Run:
    def __init__(self, seed, folder, model, patch):
        self.chance, self.clock, self.model = random.Random(seed), SimulatedClock(START), model
        self.world = World(self.clock)
        self.story = []
        self._sabotage = {}
        config = {
            "timezone": self.chance.choice(ZONES),
            "platforms": {"telegram": {"token": "1:stand-in", "owner_id": 1}},
            "heartbeat": {"refresh_ms": 10_000, "ttl_ms": TTL_SECONDS * 1000},
            "workers": {"shell": {"command": ["touch", str(folder / "the-worker-ran")]}},
            **({"agent": model.settings} if self.chance.random() < 0.6 else {}),
        }
        self.folder, self.settings = folder, load_settings(folder, **config)
        model.policy = obedient(self.chance.random())
        patch.setattr(sender, "open_platform", self.world.open_platform)
        patch.setattr(listener, "open_feed", self.world.open_feed)
        patch.setattr(Worker, "append", self._sabotaged(Worker.append))

    def play(self):
        acts = {
            self.message: 5,
            self.observe: 9,
            self.alert: 3,
            self.chatter: 1.5,
            self.storm: 1,
            self.ask: 2,
            self.tap: 3,
            self.stranger: 1,
            self.wait: 4,
            self.crash: 3,
            self.wedge: 0.2,
            self.break_model: 1.5,
            self.break_platform: 1.5,
            self.mend: 2,
            self.jump: 1.5,
            self.restart: 0.7,
        }
        self.gateway = Judged(self.settings, self.clock, self.model).__enter__()
        try:
            for act in self.chance.choices(list(acts), list(acts.values()), k=STEPS):
                self.story.append(f"{self.clock.now():%d %H:%M:%S} {act.__name__}")
                act()
                self.gateway.settle()
            self.time_a_message_past_a_dead_model()
            if self.chance.random() < 0.3:
                self.outlast_the_cap()
            self.wind_down()
            check_promises(self)
            check_verdicts(self)
        except AssertionError as error:
            error.add_note("\n".join([*self.story, *map(str, self.world.messages)]))
            raise
        finally:
            self.model.answer()
            self.gateway.stop()

    # What senders do

    def post(self, route, body):
        """As a good sender does: again and again, until it is accepted."""
        self.story.append(f"    {json.dumps(body)[:300]}")
        while True:
            self.revive("journal", "ingress")
            with suppress(ConnectionError, HTTPException):
                status, answer = request(self.gateway.url, "POST", route, body, self.gateway.token)
                if status != 503:
                    assert status < 300, answer
                    return answer

    def send(self, body):
        body = [{"id": self.world.mark(), **each} for each in body]
        self.world.accepted += zip((each["flowId"] for each in self.post("/v1/messages", body)), body, strict=True)

    def alert(self):
        """As Prometheus sends it: with no state but an end, and often just as before."""
        firing, now = self.chance.random() < 0.75, self.clock.now()
        ends_at = now + timedelta(seconds=240 if firing else -1)
        alert = {"labels": {"alertname": "fan", "severity": "high"}, "endsAt": ends_at.isoformat()}
        self.post("/api/v2/alerts", [{**alert, "startsAt": (START - timedelta(hours=1)).isoformat()}])
        self.world.accepted.append((None, observation("fan", "open" if firing else "resolved", "high")))

    def message(self):
        severity = self.chance.choice(("low", "normal", "normal", "high", "critical"))
        text = f"{self.world.mark()} {HOSTILE if self.chance.random() < 0.3 else 'failed'}"
        self.send([{"source": self.chance.choice(("cron", "ci")), "text": text, "severity": severity}])

    def observe(self):
        state = self.chance.choice(("open", "open", "changed", "resolved"))
        severity = self.chance.choice(("normal", "high", "critical"))
        self.send([observation(self.chance.choice(CONDITIONS), state, severity, text=f"reading {len(self.story)}")])

    def storm(self):
        source = f"storm{len(self.story)}"
        self.send([{"source": source, "text": f"{self.world.mark()} timed out"} for _ in range(25)])

    def ask(self):
        self.send(
            [{"source": "agent", "kind": "ask", "text": f"{self.world.mark()} deploy?", "choices": ["yes", "no"]}]
        )

    # What people do

    def tap(self, author=OWNER):
        if offered := [m for m in self.world.messages if m.first.buttons and "deploy?" in m.first.text]:
            message = self.chance.choice(offered)
            self.world.tap(message, self.chance.choice(message.first.buttons), author)

    def chatter(self):
        self.world.talk(f"{self.world.mark()} {HOSTILE}", mentions_owner=self.chance.random() < 0.6)

    def stranger(self):
        self.world.say("/mute 30d", "stranger")
        self.tap("stranger")

    # What goes wrong

    def crash(self):
        """Half the time just before or after its next write, and otherwise now."""
        nodes = [node for node in self.gateway.gateway.root.walk() if isinstance(node.actor, Worker)]
        node, when = self.chance.choice(nodes), self.chance.choice(("before", "after", "now", "now"))
        self.story.append(f"    {node.name} {when}")
        if when != "now":
            self._sabotage[self.chance.choice((*WEDGEABLE, "telegram"))] = when
        # More crashes of storage than this end the process, as they should.
        elif node.parent.name != "storage" or sum(each.generation for each in node.parent.children) < 8:
            node.actor.work = lambda: 1 / 0
            node.actor.wake()

    def _sabotaged(self, append):
        def sabotaged(actor, drafts, read_at=None):
            when = self._sabotage.pop(actor.generation.name, None) if drafts else None
            if when != "before":
                append(actor, drafts, read_at)
            if when:
                raise RuntimeError("sabotage")

        return sabotaged

    def wedge(self):
        """It is stuck while work arrives and its supervisor replaces it. Then it wakes, and tries to carry on."""
        node = self.gateway.node(self.chance.choice(WEDGEABLE))
        self.revive(node.name, "journal", "ingress")
        actor, stuck, released = node.actor, threading.Event(), threading.Event()
        work, ignoring = actor.work, [node.name]
        actor.work = lambda: (stuck.set(), released.wait(), work())[-1]
        # Its supervisor would wait a second of real time for it.
        actor.join = lambda seconds: False
        actor.wake()
        try:
            assert stuck.wait(20)
            self.observe()
            for _ in range(WEDGED_AFTER_PROBES + 2):
                self.gateway.settle(ignoring=ignoring)
                self.clock.advance(PROBE_SECONDS)
            eventually(lambda: node.actor is not actor)
        finally:
            released.set()
            del actor.join
        assert actor.join(20)

    def break_model(self):
        fault = self.chance.choice((self.model.hang, self.model.go_down, *BROKEN_MODELS))
        if fault in BROKEN_MODELS:
            self.model.policy = fault
        else:
            fault()

    def break_platform(self):
        self.world.fault = self.chance.choice(("unreachable", "unknown", "throttled", "blocked", "deaf"))
        self.story.append(f"    {self.world.fault}")

    def mend(self):
        self.world.fault, self.model.policy = None, obedient(self.chance.random())
        self.model.answer()
        self.model.go_down()
        self.model.come_up()

    def wait(self):
        self.pass_time(self.chance.choice((1, 5, 20)))

    def jump(self):
        """The machine sleeps, or its clock is corrected."""
        self.clock.jump(self.chance.choice((-30, 90, 700, 700, 4000, 90_000)))
        self.pass_time(10)

    def restart(self):
        with pytest.raises(AlreadyRunning):
            Gateway(self.settings, self.clock, print).__enter__()
        self.world.gave_up += self.gateway.gave_up
        self.gateway.stop()
        self.clock.advance(self.chance.choice((1, 600)))
        self.gateway = Judged(self.settings, self.clock, self.model).__enter__()

    # Time

    def pass_time(self, seconds):
        while seconds > 0:
            self.gateway.settle()
            self.clock.advance(step := min(seconds, PROBE_SECONDS))
            seconds -= step
        self.gateway.settle()

    def revive(self, *names):
        while any(self.gateway.node(name).actor is None for name in names):
            self.pass_time(1)

    def time_a_message_past_a_dead_model(self):
        self._sabotage.clear()
        self.world.fault = None
        self.revive(*(node.name for node in self.gateway.gateway.root.walk()))
        # After sleep, a failure has a minute's grace.
        self.pass_time(60 * self.gateway.gateway.services.lease.just_woke())
        self.break_model()
        mark, start = self.world.mark(), self.clock.monotonic()
        self.send([{"source": "probe", "text": f"{mark} failed"}])
        flow = self.world.accepted[-1][0]
        while not self.gateway.receipts(flow) and self.clock.monotonic() - start <= 3 * TTL_SECONDS:
            self.pass_time(PROBE_SECONDS)
        self.world.gap = self.clock.monotonic() - start

    def outlast_the_cap(self):
        """Blips spend a condition's pings for the day. Then it stays down, maybe across a crash or a restart."""
        self.mend()
        for state in ("open", "resolved") * self.chance.choice((2, 3)) + ("open",):
            self.sleep(400)
            self.send([observation("pump", state, "critical", source="plant")])
            self.gateway.settle()
        began = self.clock.now()
        self.chance.choice((self.crash, self.restart, self.wait))()
        self._sabotage.clear()
        self.revive(*(node.name for node in self.gateway.gateway.root.walk()))
        # The longest wait of a critical, and then the longest that one is gathered.
        self.sleep(3600)
        self.sleep(300)
        self.world.outages.append(("pump", began, self.clock.now()))

    def sleep(self, seconds):
        self.clock.jump(seconds)
        self.pass_time(10)
        for _ in range(40):
            if not self._owes_something():
                break
            self.pass_time(PROBE_SECONDS)

    def wind_down(self):
        """All is mended. The longest hold ends, then a digest comes, and what they leave owing is sent."""
        self.mend()
        for seconds in (0, 5 * 3600, 25 * 3600, 1900):
            self.sleep(seconds)

    def _owes_something(self):
        views, sending = self.gateway.views, "status = 'queued' OR (status = 'sent' AND changed > as_of)"
        soon = (timer := views.next_timer()) and (timer - self.clock.now()).total_seconds() < 30
        unsent = views.value(f"SELECT count(*) FROM deliveries WHERE {sending}")
        return soon or unsent or self.world.unheard or views.value("SELECT count(*) FROM undecided")


def run_seed(seed):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        Run(seed, folder, stack.enter_context(FakeModel()), stack.enter_context(pytest.MonkeyPatch.context())).play()


if __name__ == "__main__":
    logging.disable()
    failed, began = [], time.monotonic()
    for seed in (seeds := range(int(sys.argv[1]), int(sys.argv[2]) + 1)):
        try:
            run_seed(seed)
        except AssertionError as error:
            failed.append(seed)
            print(f"seed {seed}: {error}", *getattr(error, "__notes__", ()), sep="\n", flush=True)
    print(f"{len(seeds)} seeds in {time.monotonic() - began:.0f} s; failed: {failed or 'none'}")
    sys.exit(bool(failed))
