"""The bridge's modes, each under an ACL that allows no more than it needs."""

import json
import logging
import time
from contextlib import closing

import psutil
import pytest

from actors.bridge.actor import MAX_DEAD
from protocols.events import HOST, Draft, Origin, new_flow_id
from protocols.inbound import Inbound
from stream.store import Commit, Generation
from tests.support.bus import CHANNEL, DEAD, RESULTS, WORK, Bus, event
from tests.support.harness import InProcess, eventually, load_settings
from tests.support.reading import read, states_in
from tests.support.standins.inngest import FakeInngest

WORKING_MODES = ("claim", "emit", "own")


@pytest.fixture
def bus(start_redis, tmp_path):
    return Bus(start_redis, tmp_path)


@pytest.fixture
def inngest():
    with FakeInngest() as server:
        yield server


@pytest.fixture
def start(bus, start_gateway):
    """On the console. Each gateway must end with a clean audit, and with nothing refused by the ACL."""
    started = []

    def start_in(mode, extra=None, **bridge):
        started.append(start_gateway(platforms={}, **{**bus.config(mode, **bridge), **(extra or {})}))
        bus.wait_for_subscribers()
        return started[-1]

    yield start_in
    started[-1].settle()
    assert not started[-1].audit().problems


def stored(gateway, kind="message.requested"):
    return [e for e in gateway.views.select_events("SELECT body FROM events") if e.kind == kind]


def texts(gateway, kind="message.requested"):
    return [each.payload.text for each in stored(gateway, kind)]


def polling(gateway, condition):
    """Lets time pass, since a list and the stream are looked at by the clock."""
    return eventually(lambda: condition() or gateway.advance(0.3))


def publish(bus, gateway, *events):
    """Returns once they are dealt with: a last one is published behind them, and counted as bad."""
    bridge = gateway.node("bridge").actor
    bad = bridge.describe().get("badEvents", 0)
    for each in (*events, "the end"):
        bus.redis.publish(CHANNEL, each)
    eventually(lambda: bridge.describe().get("badEvents", 0) > bad)
    gateway.settle()


def reply(gateway, text):
    target = stored(gateway, "delivery.confirmed")[0].payload.message_id
    said = Inbound(
        platform="console", id=text, kind="message", author="1", by_owner=True, addressed=True, text=text, target=target
    )
    commit = Commit([Draft("console", new_flow_id(), said)], Origin("console", "owner", HOST), Generation("test"))
    gateway.gateway.services.journal.submit([commit]).result()


def status(gateway):
    return gateway.request("GET", "/v1/status").body


@pytest.mark.parametrize("mode", WORKING_MODES)
def test_a_push_with_no_publish_is_delivered_and_its_outcomes_come_back(bus, start, mode):
    gateway = start(mode)
    bus.redis.lpush(WORK, event("the export failed", id="e1"))
    polling(gateway, lambda: bus.redis.llen(RESULTS) == 2)
    assert texts(gateway, "delivery.confirmed") == ["worker\nthe export failed"]
    decided, delivered = bus.read(RESULTS)
    about = {"flowId": stored(gateway)[0].flow_id, "source": "worker", "id": "e1", "anomalyId": None}
    assert (decided["type"], decided["source"]) == ("hushgate.decided", "koko")
    assert decided["data"] == {**about, "verb": "deliver", "reason": "within its source's allowance"}
    assert (delivered["type"], delivered["data"]) == ("hushgate.delivered", {**about, "platform": "console"})
    assert not bus.redis.exists(WORK) and not bus.refusals() and status(gateway)["healthy"]


def test_a_key_that_is_not_a_list_is_named_and_holds_up_no_other(bus, start):
    bus.redis.set(WORK, "a string")
    gateway = start("own")
    bus.redis.lpush("test:events:gateway", event("the export failed"))
    polling(gateway, lambda: texts(gateway))
    assert [each["what"] for each in status(gateway)["problems"]] == [
        f"the bridge cannot read {WORK}, which is not a list"
    ]


@pytest.mark.parametrize("mode", ["observe", *WORKING_MODES])
def test_only_own_drains_the_gateways_lists(bus, start, mode):
    gateway = start(mode)
    for key in (CHANNEL, "test:events:gateway", WORK):
        bus.redis.lpush(key, event(key))
    gateway.advance(1)
    expected = {"observe": [], "own": [WORK, CHANNEL, "test:events:gateway"]}.get(mode, [WORK])
    assert texts(gateway) == expected
    assert bus.redis.exists(CHANNEL, "test:events:gateway", WORK) == 3 - len(expected) and not bus.refusals()


@pytest.mark.parametrize("mode", WORKING_MODES)
@pytest.mark.parametrize("id_", ["e1", None])
@pytest.mark.parametrize("published_first", [True, False])
def test_an_event_that_is_both_pushed_and_published_is_sent_once(bus, start, mode, id_, published_first):
    gateway, pushed = start(mode), event("the export failed", id=id_)
    published = json.dumps(json.loads(pushed), sort_keys=True, indent=1)
    if published_first:
        publish(bus, gateway, published)
    bus.redis.lpush(WORK, pushed)
    polling(gateway, lambda: not bus.redis.exists(WORK))
    publish(bus, gateway, published)
    assert texts(gateway, "delivery.confirmed") == ["worker\nthe export failed"]
    assert len(stored(gateway, "bridge.observed")) == (published_first and mode != "own")


def test_an_event_with_no_text_is_recorded_and_waits_for_the_digest(bus, start):
    gateway = start("claim", {"digest": {"at": "09:10"}})
    bus.redis.lpush(WORK, event(type="deploy.finished", build=412, severity="high"))
    polling(gateway, lambda: stored(gateway))
    assert not texts(gateway, "delivery.confirmed")
    gateway.advance(600)
    (digest,) = texts(gateway, "delivery.confirmed")
    assert "Digest, " in digest and "deploy.finished" in digest
    assert stored(gateway)[0].payload.evidence.evidence["data"]["build"] == 412


def test_what_waited_on_the_list_through_downtime_becomes_one_catch_up(bus, start):
    old = {"type": "job.failed", "ts": 1_700_000_000_000}
    bus.redis.lpush(WORK, *(json.dumps({**old, "source": name, "payload": {"text": "failed"}}) for name in "abc"))
    gateway = start("claim")
    polling(gateway, lambda: texts(gateway, "delivery.confirmed"))
    assert [text.count("failed") for text in texts(gateway, "delivery.confirmed")] == [3]


def test_bad_items_go_to_a_bounded_list_with_their_cause_and_hold_up_nothing(bus, start):
    gateway = start("claim")
    bus.redis.lpush(WORK, *(f"junk {n}" for n in range(MAX_DEAD + 50)), b"\xff", '{"data": {}}', event("fine"))
    polling(gateway, lambda: not bus.redis.exists(WORK))
    dead = bus.read(DEAD)
    assert len(dead) == MAX_DEAD and (dead[-1]["item"], dead[-1]["from"]) == ('{"data": {}}', WORK)
    assert "`type`" in dead[-1]["error"] and "JSON" in dead[-2]["error"]
    told, fine = texts(gateway)
    assert DEAD in told and fine == "fine" and not bus.refusals()


def test_an_item_stays_on_its_list_while_the_gateway_is_overloaded_unless_it_is_critical(bus, start, monkeypatch):
    gateway = start("claim")
    monkeypatch.setattr("policy.admission.MAX_BACKLOG", -1)
    bus.redis.lpush(WORK, event("can wait"), event("cannot wait", severity="critical"))
    polling(gateway, lambda: bus.redis.llen(WORK) == 1)
    assert texts(gateway) == ["cannot wait"]
    monkeypatch.undo()
    polling(gateway, lambda: not bus.redis.exists(WORK))
    assert texts(gateway) == ["cannot wait", "can wait"]


def test_an_answer_given_while_redis_is_away_gets_home_after_both_restart(bus, start):
    gateway = start("claim")
    bus.redis.lpush(WORK, event("Deploy?", id="q1", kind="ask", choices=["yes", "no"]))
    polling(gateway, lambda: bus.redis.llen(RESULTS) == 2)
    bus.server.kill()
    reply(gateway, "yes")
    gateway.advance(1)
    gateway.stop()
    bus.server.start()
    gateway = start("claim")
    polling(gateway, lambda: bus.redis.llen(RESULTS) > 2)
    gateway.advance(1)
    (answered,) = bus.read(RESULTS)[2:]
    assert (answered["type"], answered["data"]["id"], answered["data"]["answer"]) == ("hushgate.answered", "q1", "yes")


def test_a_no_s_comment_gets_home(bus, start):
    gateway = start("claim")
    bus.redis.lpush(WORK, event("Deploy?", kind="ask", choices=["yes", "no"]))
    polling(gateway, lambda: bus.redis.llen(RESULTS) == 2)
    reply(gateway, "No, do staging first")
    polling(gateway, lambda: bus.redis.llen(RESULTS) > 2)
    assert bus.read(RESULTS)[2]["data"].items() >= {"answer": "no", "comment": "do staging first"}.items()


def test_an_ask_that_expires_says_so(bus, start):
    gateway = start("claim")
    bus.redis.lpush(WORK, event("Deploy?", kind="ask", expiresAt="2027-01-04T09:00:03Z"))
    polling(gateway, lambda: bus.redis.llen(RESULTS) == 3)
    assert bus.read(RESULTS)[-1]["data"]["why"] == "expired"


def test_results_that_nobody_reads_wait_in_the_store(bus, start):
    gateway = start("claim", max_results=2)
    bus.redis.lpush(WORK, event("first", id="first"))
    polling(gateway, lambda: bus.redis.llen(RESULTS) == 2)
    bus.redis.lpush(WORK, event("second", id="second"))
    polling(gateway, lambda: "nobody has read" in str(status(gateway)["problems"]))
    assert [json.loads(item)["data"]["id"] for item in bus.redis.rpop(RESULTS, 9)] == ["first"] * 2
    polling(gateway, lambda: bus.redis.llen(RESULTS) == 2)
    assert [result["data"]["id"] for result in bus.read(RESULTS)] == ["second"] * 2


def test_observe_shows_what_would_have_been_sent_and_changes_nothing(bus, start):
    gateway = start("observe")
    live = (
        "SELECT (SELECT count(*) FROM incidents), (SELECT count(*) FROM sources), group_concat(state) FROM aggregates"
    )
    before = gateway.views.db.execute(live).fetchall()
    incident = [event("disk is full", source="monitor", id=f"d{n}", anomalyId="disk") for n in range(3)]
    publish(bus, gateway, *incident, *(event(f"job {n} failed") for n in range(6)), event("fyi", severity="low"))
    assert status(gateway)["counts"]["wouldPingLastDay"] == 4
    gateway.advance(301)

    counts = status(gateway)["counts"]
    assert (counts["wouldPingLastDay"], counts["pingsLastDay"], counts["undecided"]) == (5, 0, 0)
    assert all(f"job {n} failed" in counts["wouldSend"][-1]["text"] for n in (3, 4, 5))
    first, repeat, *_, gathered, low = (gateway.trace(each.flow_id) for each in stored(gateway, "bridge.observed"))
    assert "a new incident" in first[1]["payload"]["reason"] and "disk — open" in read(first[2]["payload"]["text"])
    assert len(repeat) == 2 and "a repeat" in repeat[1]["payload"]["reason"]
    assert "in a burst" in gathered[1]["payload"]["reason"] and "job 5 failed" in gathered[2]["payload"]["text"]
    assert len(low) == 2 and "digest" in low[1]["payload"]["reason"]
    assert gateway.views.db.execute(live).fetchall() == before and not stored(gateway, "delivery.requested")
    assert not bus.redis.keys() and not bus.refusals()


def test_a_rehearsal_remembers_its_incidents_and_its_pings_across_a_restart(bus, start):
    gateway = start("observe", {"burst": {"free": 1, "hold_s": 5}})
    publish(bus, gateway, event("disk is full", id="1", anomalyId="disk"))
    publish(bus, gateway, event("gathered"))
    gateway.advance(6)
    gateway.stop()
    bus.wait_for_subscribers(0)
    gateway = start("observe", {"burst": {"free": 1, "hold_s": 5}})
    publish(bus, gateway, event("disk is full", id="2", anomalyId="disk"), event("hello", source="other"))
    assert [text.splitlines()[-1][:5] for text in texts(gateway, "bridge.would.send")] == ["since", "gathe", "hello"]


@pytest.mark.parametrize("modes", [("emit", "emit"), ("own", "emit"), ("own", "own")])
def test_two_gateways_on_one_channel_do_not_echo_each_other(bus, start, tmp_path, clock, modes):
    ours, folder = start(modes[0]), tmp_path / "other"
    folder.mkdir()
    with (
        InProcess(load_settings(folder, **bus.config(modes[1], user="other", name="other")), clock) as theirs,
        closing(bus.redis.pubsub(ignore_subscribe_messages=True)) as listener,
    ):
        listener.subscribe(CHANNEL)
        bus.wait_for_subscribers(3)
        ours.send({"source": "cron", "text": "ours"})
        theirs.send({"source": "cron", "text": "theirs"})
        for _ in range(10):
            ours.advance(0.3)
            theirs.settle()
            time.sleep(0.01)
        bus.redis.publish(CHANNEL, '"the end"')
        heard = iter(lambda: json.loads(eventually(listener.get_message)["data"]), "the end")
        kinds = [(name, f"hushgate.{kind}") for name in ("koko", "other") for kind in ("decided", "delivered")]
        assert sorted((each["source"], each["type"]) for each in heard) == kinds
        assert "theirs" not in texts(ours) and not stored(ours, "bridge.observed") + stored(theirs, "bridge.observed")
    assert not bus.redis.exists(RESULTS) and not bus.refusals()


def test_inngest_gets_each_outcome_once_it_answers_and_holds_up_nothing_meanwhile(bus, start, inngest, caplog):
    inngest.status = 500
    gateway = start("emit", inngest_url=f"{inngest.url}/e/event-key")
    bus.redis.lpush(WORK, event("the export failed", id="e1"))
    polling(gateway, lambda: bus.redis.llen(RESULTS) == 2 and inngest.refused)
    said = json.dumps(status(gateway)) + caplog.text
    assert "Inngest: it answered 500" in said and "event-key" not in said
    inngest.status = 200
    polling(gateway, lambda: len(inngest.events) == 2)
    expected = [{"name": each["type"], "data": each["data"], "id": each["id"]} for each in bus.read(RESULTS)]
    assert inngest.events == expected and inngest.paths == {"/e/event-key"}


def test_an_acl_that_refuses_the_channel_is_named(bus, start):
    gateway = start("observe")
    bus.redis.execute_command("ACL", "SETUSER", "observe", "resetchannels")
    polling(gateway, lambda: "permissions" in str(status(gateway)["problems"]))
    assert "secret-word" not in json.dumps(status(gateway))


def test_an_hour_without_redis_leaks_nothing_logs_a_few_lines_and_tells_the_owner_once(bus, start, caplog):
    caplog.set_level(logging.INFO, "hushgate")
    gateway = start("own")
    bus.server.kill()
    polling(gateway, lambda: status(gateway)["problems"])
    descriptors = psutil.Process().num_fds()
    for _ in range(360):
        gateway.clock.advance(10)
        gateway.settle()
    assert psutil.Process().num_fds() <= descriptors + 8  # The store's readers, opened on first use.
    bus.server.start()
    bus.redis.lpush(WORK, event("back again"))
    polling(gateway, lambda: "back again" in texts(gateway) and status(gateway)["healthy"])
    assert len([line for line in caplog.messages if "bridge" in line]) <= 4
    told = [state for text in texts(gateway, "delivery.confirmed") for state in states_in(text).values()]
    assert told == ["open, high", "resolved"]
    assert len(bus.redis.client_list()) <= 6
