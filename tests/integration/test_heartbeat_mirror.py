import pytest

from tests.support.judging import RAW, message

KEY = "test:agent:heartbeat"


@pytest.fixture
def server(start_redis):
    return start_redis()


@pytest.fixture
def judged(server, start_judged):
    return start_judged(redis={"url": server.url}, heartbeat={"key": KEY})


def test_the_heartbeat_is_mirrored_with_a_ttl_renewed_and_removed_at_the_end(judged, server):
    first = server.client.get(KEY)
    assert server.client.keys() == [KEY.encode()] and 0 < server.client.pttl(KEY) <= 60_000
    judged.advance(15)
    assert server.client.get(KEY) > first
    judged.stop()
    assert not server.client.keys()


@pytest.mark.parametrize(("fail", "seconds", "mend"), [("go_down", 0, "come_up"), ("hang", 60, "answer")])
def test_the_key_goes_with_the_heartbeat_and_returns_with_it(judged, server, model, fail, seconds, mend):
    getattr(model, fail)()
    judged.send(message("hello"))
    judged.advance(seconds)
    assert not server.client.exists(KEY)
    getattr(model, mend)()
    judged.advance(1)
    assert server.client.pttl(KEY) > 0


def test_deleting_or_writing_the_key_by_hand_changes_nothing(judged, server, model, telegram):
    server.client.delete(KEY)
    assert judged.deciders(judged.send(message("one"))) == ["model"]
    model.go_down()
    judged.send(message("two"))
    server.client.set(KEY, "alive")
    judged.send(message("three"))
    assert telegram.pings[-1].text.startswith(RAW + "three") and judged.judge == "fallback"


def test_a_dead_redis_changes_nothing_but_status_and_the_mirror_resumes(judged, server, caplog):
    server.kill()
    judged.advance(90)
    assert judged.deciders(judged.send(message("hello"))) == ["model"]
    assert judged.request("GET", "/healthz").status == 200 and "Redis" in judged.status["problems"][0]["what"]
    assert caplog.text.count("cannot mirror") == 1

    server.start()
    judged.advance(5)
    assert server.client.pttl(KEY) > 0 and judged.status["healthy"] and judged.node("heartbeat").generation == 1


@pytest.mark.parametrize(
    ("mode", "heartbeat", "ours"), [("observe", {"key": KEY}, 0), ("claim", {}, 0), ("emit", {"key": KEY}, 1)]
)
def test_the_key_of_the_gateway_that_it_runs_beside_is_left_alone(server, start_judged, mode, heartbeat, ours):
    server.client.set("gateway:agent:heartbeat", "theirs")
    judged = start_judged(redis={"url": server.url}, bridge={"mode": mode}, heartbeat=heartbeat)
    judged.advance(15)
    assert server.client.exists(KEY) == ours
    judged.stop()
    assert server.client.get("gateway:agent:heartbeat") == b"theirs"
