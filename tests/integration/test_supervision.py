import asyncio
import http.client
import json
import threading
from collections import Counter
from datetime import timedelta
from itertools import pairwise
from unittest.mock import Mock

import pytest

from actors.agent.actor import Agent
from actors.ingress.actor import Ingress
from actors.ingress.reception import Reception
from actors.runtime.actor import Actor
from actors.runtime.services import Services
from actors.runtime.worker import Worker
from config.platforms import Platforms, Telegram
from config.settings import LiveSettings, Settings
from config.values import Secret, Zone
from stream.store import Retired, Store
from supervisors.node import PROBE_SECONDS, Node
from supervisors.supervisor import WEDGED_AFTER_PROBES
from supervisors.tree import Listeners, tree
from tests.support.harness import eventually, observation, request


def _declared_tree():
    settings = Settings(
        data_dir="", timezone=Zone("UTC"), platforms=Platforms(Telegram(Secret("1:x"), 1, listen=False))
    )
    return Node(tree(Services(LiveSettings(settings), None, None, None), Mock(), None, Listeners(None, None)))


ROOT, *SUPERVISED = (node.name for node in _declared_tree().walk())
# pykka treats the last two differently from an ordinary exception.
ERRORS = (RuntimeError, SystemExit, asyncio.CancelledError)
UNTIL_WEDGED = (WEDGED_AFTER_PROBES + 1) * PROBE_SECONDS


def sabotage(monkeypatch, name, method, error, *, times=1):
    """Makes the named actor raise as `method` ends, when it holds all that it will. Returns the times it did."""
    crashes, on_start = [], Actor.on_start

    def start(actor):
        def failing(*arguments):
            getattr(type(actor), method)(actor, *arguments)
            if len(crashes) < times:
                crashes.append(actor)
                raise error("sabotage")

        if actor.generation.name == name:
            setattr(actor, method, failing)
        on_start(actor)

    monkeypatch.setattr(Actor, "on_start", start)
    return crashes


def insist(gateway, body, url=None):
    """As a good sender does: again with the same id, until it is accepted."""
    for _ in range(3):
        # A request to an actor that is down waits for its successor, which waits for the clock.
        eventually(lambda: gateway.advance(0.25) or not gateway.gateway.problems())
        try:
            status = request(url or gateway.url, "POST", "/v1/messages", body, gateway.token).status
        except ConnectionError, http.client.HTTPException:
            status = None
        gateway.settle()
        if status == 202:
            return
    raise AssertionError(f"never accepted: {status}")


def assert_nothing_is_lost(gateway, telegram):
    """Sends by every way in, through every decider and timer, and expects each message, with any repeat marked."""
    soon = (gateway.clock.now() + timedelta(seconds=3)).isoformat()
    gateway.gateway.services.folder.add_to_spool(json.dumps({"source": "a", "id": "1", "text": "spooled"}).encode())
    insist(gateway, {"source": "b", "id": "1", "text": "scheduled", "notBefore": soon})
    insist(gateway, {**observation("disk", text="latched"), "id": "1"})
    insist(gateway, {"source": "c", "id": "1", "text": "controlled"}, gateway.gateway.control_url)
    gateway.advance(8)

    for text in ("spooled", "scheduled", "latched", "controlled"):
        copies = [message.first_text for message in telegram.pings if text in message.first_text]
        assert copies and all("(may be a repeat)" in copy for copy in copies[1:])
    report = gateway.audit()
    assert (report.problems, report.pending) == ([], 0)


def assert_each_place_has_one_actor(gateway):
    nodes = gateway.gateway.root.walk()
    assert {node.status for node in nodes} == {"running"}
    threads = Counter(thread.name.partition("#")[0] for thread in threading.enumerate() if "#" in thread.name)
    assert threads == Counter(node.name for node in nodes)
    assert not gateway.gave_up
    assert not [node.name for node in nodes if node.abandoned]
    assert gateway.request("GET", "/healthz").status == 200


def dump(gateway):
    def flatten(actor):
        return [actor, *(each for child in actor["children"] for each in flatten(child))]

    status, root = request(gateway.gateway.control_url, "GET", "/v1/actors", token=gateway.token)
    assert status == 200
    return {actor["name"]: actor for actor in flatten(root)}


@pytest.fixture
def wedge(monkeypatch):
    """Holds the next call of a method until `wedge.release()`."""
    released = threading.Event()

    def hold(owner, method):
        real, held = getattr(owner, method), threading.Event()

        def stuck_right_here(*arguments):
            if not held.is_set():
                held.set()
                released.wait(30)
            return real(*arguments)

        monkeypatch.setattr(owner, method, stuck_right_here)
        return held

    hold.release = released.set
    yield hold
    released.set()


@pytest.mark.parametrize("name", SUPERVISED)
def test_an_actor_that_crashes_at_start_gets_one_successor(name, start_gateway, telegram, monkeypatch):
    errors = iter(ERRORS)
    sabotage(monkeypatch, name, "setup", lambda why: next(errors)(why), times=len(ERRORS))
    gateway = start_gateway()

    assert_nothing_is_lost(gateway, telegram)
    assert_each_place_has_one_actor(gateway)
    assert gateway.node(name).generation == len(ERRORS) + 1
    assert dump(gateway)[name]["lastError"] == "CancelledError: sabotage"
    assert gateway.views.open_aggregate("digest")


@pytest.mark.parametrize("name", SUPERVISED)
def test_an_actor_that_crashes_with_work_in_hand_gets_one_successor(name, gateway, telegram, monkeypatch):
    errors, actor, append = list(ERRORS), gateway.node(name).actor, Reception.append

    def crash_on(real):
        def crashing(self, *arguments):
            result = real(self, *arguments)
            if errors and threading.current_thread().name.startswith(f"{name}#"):
                raise errors.pop()("sabotage")
            return result

        return crashing

    if isinstance(actor, Ingress):
        # aiohttp turns the others into one failed request.
        errors[:] = [SystemExit]
        monkeypatch.setattr(Reception, "append", crash_on(append))
    else:
        monkeypatch.setattr(type(actor), "handle", crash_on(type(actor).handle))
    planned = len(errors)

    assert_nothing_is_lost(gateway, telegram)
    while errors:
        gateway.advance(PROBE_SECONDS)
        if isinstance(actor := gateway.node(name).actor, Worker):
            actor.wake()
    gateway.advance(1)
    assert_each_place_has_one_actor(gateway)
    assert gateway.node(name).generation == planned + 1


@pytest.mark.parametrize("written", [False, True], ids=["before", "after"])
@pytest.mark.parametrize("name", ["latch", "agent", "scheduler", "telegram"])
def test_a_crash_on_either_side_of_a_write_loses_nothing(name, written, start_gateway, telegram, monkeypatch):
    append, seen = Worker.append, set()

    def crashing(self, drafts, read_at=None):
        kinds = tuple(type(draft.payload) for draft in drafts)
        if self.generation.name != name or not drafts or kinds in seen:
            return append(self, drafts, read_at)
        seen.add(kinds)
        if written:
            append(self, drafts, read_at)
        raise RuntimeError("sabotage")

    monkeypatch.setattr(Worker, "append", crashing)
    gateway = start_gateway()
    assert_nothing_is_lost(gateway, telegram)
    assert_each_place_has_one_actor(gateway)
    assert gateway.node(name).generation == len(seen) + 1 > 1


@pytest.mark.parametrize("written", [False, True], ids=["before", "after"])
@pytest.mark.parametrize("kind", ["Configured", "Message", "DeliveryRequested", "DeliveryConfirmed"])
def test_a_journal_that_crashes_around_a_commit_loses_nothing(kind, written, start_gateway, telegram, monkeypatch):
    append, crashes = Store.append, []

    def crashing(self, commits, now):
        if crashes or kind not in [type(draft.payload).__name__ for commit in commits for draft in commit.drafts]:
            return append(self, commits, now)
        crashes.append(written and append(self, commits, now))
        raise RuntimeError("sabotage")

    monkeypatch.setattr(Store, "append", crashing)
    gateway = start_gateway()
    assert_nothing_is_lost(gateway, telegram)
    assert_each_place_has_one_actor(gateway)
    assert gateway.node("journal").generation == 2
    assert gateway.views.open_aggregate("digest")


def test_restarts_back_off_up_to_a_cap_and_health_fails_meanwhile(start_gateway, clock, monkeypatch):
    times = []
    sabotage(monkeypatch, "latch", "setup", lambda why: times.append(clock.monotonic()) or OSError(why), times=13)
    gateway = start_gateway()
    gateway.advance(20)
    assert gateway.request("GET", "/healthz").status == 503
    assert "latch is down: OSError: sabotage" in str(gateway.request("GET", "/v1/status").body["problems"])

    gateway.advance(150)
    waits = [later - earlier for earlier, later in pairwise(times)]
    assert waits[0] <= 0.051
    assert all(later > earlier for earlier, later in pairwise(waits[:10]))
    assert all(20 < wait <= 30.001 for wait in waits[10:])
    assert len(waits) == 12
    assert_each_place_has_one_actor(gateway)


@pytest.mark.parametrize(
    ("crashed", "restarted"), [("journal", {"journal", "disk", "pruner"}), ("disk", {"disk", "pruner"})]
)
def test_rest_for_one_restarts_the_later_siblings_only(crashed, restarted, gateway, monkeypatch):
    actor = gateway.node(crashed).actor
    monkeypatch.setattr(actor, "work", lambda: 1 / 0)
    actor.wake()
    gateway.advance(1)

    assert {name for name, actor in dump(gateway).items() if actor["restarts"]} == restarted
    assert_each_place_has_one_actor(gateway)


def test_too_many_crashes_escalate_until_the_root_gives_up(start_gateway, clock, monkeypatch):
    crashes = sabotage(monkeypatch, "disk", "work", OSError, times=1000)
    gateway = start_gateway()
    storage, root = gateway.node("storage"), gateway.node(ROOT)

    def step():
        clock.advance(0.01 * all(not node.actor.busy for node in (storage, root) if node.actor))
        return gateway.gave_up

    eventually(step)
    assert gateway.gave_up == ["storage keeps crashing: TooManyRestarts: disk keeps crashing: OSError: sabotage"]
    assert len(crashes) == (storage.spec.intensity.restarts + 1) * (root.spec.intensity.restarts + 1)
    assert {gateway.node(name).status for name in SUPERVISED} == {"stopped"}


def test_a_crash_of_the_root_itself_stops_the_tree_and_gives_up(gateway):
    gateway.node(ROOT).actor.tell("not mail that it knows")
    eventually(lambda: gateway.gave_up)
    assert {gateway.node(name).status for name in SUPERVISED} == {"stopped"}


def test_actors_start_in_the_declared_order_and_stop_in_reverse(start_gateway, monkeypatch):
    started, stopped, on_start, on_stop = [], [], Actor.on_start, Actor.on_stop
    monkeypatch.setattr(Actor, "on_start", lambda self: (started.append(self.generation.name), on_start(self)))
    monkeypatch.setattr(Actor, "on_stop", lambda self: (stopped.append(self.generation.name), on_stop(self)))
    gateway = start_gateway()
    gateway.stop()

    leaves = [node.name for node in gateway.gateway.root.walk() if not node.children]
    assert started == [ROOT, *SUPERVISED]
    assert [name for name in stopped if name in leaves] == leaves[::-1]
    assert not gateway.gave_up


def test_the_gateway_stops_cleanly_while_its_journal_is_down(start_gateway, monkeypatch):
    sabotage(monkeypatch, "journal", "setup", OSError)
    gateway = start_gateway()
    gateway.stop()
    assert not [node.name for node in gateway.gateway.root.walk() if node.abandoned]
    assert not gateway.gave_up


def test_a_restart_on_request_replaces_every_actor_and_loses_nothing(gateway, telegram):
    assert gateway.request("POST", "/v1/actors/restart?name=nobody").status == 404
    assert gateway.request("POST", "/v1/actors/restart").status == 202
    assert_nothing_is_lost(gateway, telegram)
    assert_each_place_has_one_actor(gateway)
    assert {gateway.node(name).generation for name in SUPERVISED} == {2}


def test_a_wedged_agent_is_shown_fenced_and_replaced(gateway, telegram, wedge):
    old, held = gateway.node("agent").actor, wedge(Agent, "_sort")
    flow = gateway.post({"source": "ci", "text": "the build is red"})
    assert held.wait(10)
    gateway.advance(4 * PROBE_SECONDS, ignoring=["agent"])
    shown = dump(gateway)["agent"]
    assert shown["busySeconds"] >= 2 * PROBE_SECONDS
    assert any("stuck_right_here" in call for call in shown["stack"])

    gateway.advance(UNTIL_WEDGED, ignoring=["agent"])
    gateway.settle()
    assert dump(gateway)["agent"]["lastError"].startswith("wedged at ")
    assert ["the build is red" in ping.text for ping in telegram.pings] == [True]

    head = gateway.views.head()
    wedge.release()
    assert old.join(10)
    assert isinstance(old._error, Retired)
    gateway.advance(1)
    assert (gateway.views.head(), gateway.node("agent").generation) == (head, 2)
    assert gateway.kinds(flow).count("gateway.decision.recorded") == 1
    assert not gateway.gave_up


@pytest.mark.parametrize(("name", "owner", "method"), [("ingress", Reception, "admit"), ("journal", Store, "append")])
def test_a_wedged_exclusive_actor_is_shown_gets_no_successor_and_ends_the_gateway(name, owner, method, gateway, wedge):
    held = wedge(owner, method)
    sender = threading.Thread(target=gateway.request, args=("POST", "/v1/messages", {"source": "ci", "text": "hi"}))
    sender.start()
    assert held.wait(10)
    assert any("stuck_right_here" in call for call in dump(gateway)[name]["stack"])

    # The spool writes on every round, so it waits for the journal.
    gateway.advance(UNTIL_WEDGED, ignoring=[name, "spool"])
    assert gateway.gave_up == [f"{name} is wedged and cannot be replaced"]
    shown = dump(gateway)[name]
    assert (shown["status"], shown["generation"]) == ("wedged", 1)
    assert request(gateway.gateway.control_url, "GET", "/healthz").status == 503
    wedge.release()
    sender.join()
