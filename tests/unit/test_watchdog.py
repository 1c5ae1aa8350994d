import copy
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from actors.driver.watchdog import BENCH_AFTER_SECONDS, Sight, Watchdog
from config.settings import Settings
from config.values import Zone
from protocols.mail import Crashed, Done, Hello, Launch, Probe, TurnStarted, Waiting

SETTINGS = Settings(data_dir="", timezone=Zone("UTC"))
LAUNCH = Launch("model-1", "prompts-1", 0)
TTL, REFRESH, DEADLINE = 60, 15, 120


class World:
    """The lease, the store and the clock around one watchdog. The test plays the agent."""

    def __init__(self):
        self.watchdog = Watchdog(0, False, lambda failures, first, longest: min(longest, first * 2 ** (failures - 1)))
        self.now, self.lease_ends, self.wanted, self.just_woke = 0, TTL, LAUNCH, False
        self.waiting, self.errands, self.acts = [], [], []
        self.hear(Hello(LAUNCH))
        self.answer()

    def oldest(self, limit):
        return self.waiting[:limit]

    def undecided_among(self, inputs):
        return len(set(inputs) & set(self.waiting))

    @property
    def alive(self):
        return self.now < self.lease_ends

    @property
    def sight(self):
        return Sight(self.now, SETTINGS, self.wanted, self.alive, self.just_woke, self)

    def hear(self, mail):
        """Returns the names of the acts that follow."""
        return self._do(self.watchdog.hear(mail, self.sight)) + self._do(self.watchdog.look(self.sight))

    def wait(self, seconds):
        """Looks only when the driver would."""
        end, names = self.now + seconds, []
        while (at := min(self.watchdog.next_look(self.sight), self.lease_ends if self.alive else math.inf)) <= end:
            assert at > self.now, "the driver would spin"
            self.now = at
            names += self._do(self.watchdog.look(self.sight))
        self.now = end
        return names

    def arrive(self, count=1):
        self.waiting += range(len(self.acts) * 1000, len(self.acts) * 1000 + count)
        return self.hear(Waiting())

    def answer(self, failure=None, *, deciding=True, launch=LAUNCH):
        errand = self.errands.pop(0)
        inputs = getattr(errand, "inputs", ())
        asked_model = isinstance(errand, Probe) or (bool(inputs) and not self.watchdog.benched)
        failure = failure if asked_model else None
        if deciding and not failure:
            self.waiting = [input_ for input_ in self.waiting if input_ not in inputs]
        return self.hear(Done(errand.errand, launch, failure, bool(self.waiting), 100 * (asked_model and not failure)))

    def run(self, seconds, failure=None):
        """With an agent that answers at once."""
        names = []
        for _ in range(seconds):
            names += self.wait(1)
            while self.errands:
                names += self.answer(failure, launch=self.wanted)
        return names

    def _do(self, acts):
        for act in acts:
            self.errands += filter(None, [act.mail])
            if act.name in ("renew", "revoke"):
                self.lease_ends = self.now + TTL * (act.name == "renew")
            elif act.name == "replace":
                self.errands.clear()
        self.acts += acts
        return [act.name for act in acts]


@pytest.fixture
def world():
    return World()


def test_an_idle_agent_renews_the_heartbeat_by_answering_and_is_never_probed(world):
    assert world.run(4 * REFRESH) == ["poke", "renew"] * 4


def test_an_agent_that_does_not_answer_loses_the_heartbeat_and_is_replaced_until_one_comes(world):
    assert world.wait(TTL) == ["poke", "lapse"]
    assert world.wait(REFRESH + DEADLINE - TTL) == ["revoke", "replace"]
    assert world.wait(DEADLINE) == ["replace"]
    assert world.hear(Hello(LAUNCH)) == ["probe"] and not world.alive
    assert world.answer() == ["renew", "recover", "poke"]


def test_a_backlog_is_poked_twenty_at_a_time_with_no_pause(world):
    world.arrive(45)
    assert [world.answer() for _ in range(3)] == [["renew", "poke"], ["renew", "poke"], ["renew"]]
    assert [len(act.mail.inputs) for act in world.acts if act.mail][1:] == [20, 20, 5]


def test_the_start_of_a_turn_renews_the_heartbeat_but_cannot_restore_it(world):
    world.arrive()
    started = TurnStarted(world.errands[0].errand)
    assert world.hear(started) == ["renew"]
    assert world.wait(TTL) == ["lapse"] and world.hear(started) == []


def test_a_poke_counts_only_if_the_store_shows_its_inputs_decided(world):
    world.arrive(3)
    assert world.answer(deciding=False) == ["revoke"] and "3 of its inputs" in world.acts[-1].reason


def test_a_crash_revokes_at_once_and_the_dead_agents_answer_changes_nothing(world):
    world.arrive()
    assert world.hear(Crashed()) == ["revoke"]
    assert world.answer() == [] and not world.alive


def test_a_failing_model_is_probed_with_backoff_and_benched_once(world):
    world.arrive()
    world.answer("down")
    acts = world.run(BENCH_AFTER_SECONDS - 1, "down")
    assert set(acts) == {"probe", "revoke"} and 20 <= acts.count("probe") <= 30
    acts = world.run(600, "down")
    assert acts.count("bench") == 1 and "revoke" not in acts and "probe" in acts and world.alive
    assert "recover" in world.run(31) and not world.watchdog.benched


def test_a_wrongly_launched_agent_finishes_its_turn_and_is_replaced_with_backoff(world):
    world.arrive()
    world.wanted = copy.replace(LAUNCH, prompt_revision="prompts-2")
    assert world.hear(Waiting()) == []
    assert world.answer() == ["renew", "replace"]
    assert world.hear(Hello(LAUNCH)) == ["poke"] and world.answer() == ["renew"]
    assert world.wait(1) == ["replace"]
    world.hear(Hello(world.wanted))
    assert set(world.run(DEADLINE)) == {"poke", "renew"}


def test_a_failure_just_after_waking_is_tried_again_before_it_counts(world):
    world.just_woke = True
    world.arrive()
    assert world.answer("down") == [] and world.wait(2) == ["poke"]
    world.just_woke = False
    assert world.answer("down") == ["revoke"]


STEPS = {
    "arrive": World.arrive,
    "answer": lambda world: world.errands and world.answer(),
    "fail": lambda world: world.errands and world.answer("down"),
    "skip": lambda world: world.errands and world.answer(deciding=False),
    "crash": lambda world: world.hear(Crashed()),
    "hello": lambda world: world.hear(Hello(LAUNCH)),
    "stale hello": lambda world: world.hear(Hello(copy.replace(LAUNCH, model="other"))),
}


@given(st.lists(st.sampled_from(list(STEPS)) | st.sampled_from([1, 20, 70, 130, 700]), max_size=40))
def test_after_any_history_a_working_agent_is_recovered_with_no_traffic_and_then_left_alone(history):
    world = World()
    for step in history:
        acts = world.wait(step) if isinstance(step, int) else STEPS[step](world)
        assert step in ("answer", "fail", "skip") or "renew" not in acts
        assert step != "crash" or not world.alive

    # The supervisor brings back whatever died, and the driver learns of it no other way.
    while world.errands:
        world.answer()
    world.hear(Hello(LAUNCH))
    world.run(2)
    assert world.alive and not world.watchdog.benched and not world.waiting
    assert set(world.run(2 * TTL)) == {"poke", "renew"}
