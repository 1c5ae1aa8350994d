"""Redis failing under a gateway in this process."""

import os
import signal
import threading
import time
from types import SimpleNamespace

import pytest

from actors.runtime.services import Services
from config.loader import ConfigError
from protocols.messages import Message
from stream.standby.redis_log import RedisLog
from supervisors.gateway import Gateway
from supervisors.standby import hosts, outage
from tests.support.appending import append
from tests.support.harness import InProcess, eventually, load_settings, request
from tests.support.redis_server import remember
from tests.support.shared_store import PREFIX, SharedStore


@pytest.fixture
def redis(start_redis):
    return start_redis()


@pytest.fixture
def gateway(redis, tmp_path, clock):
    stream = {"backend": "redis", "prefix": PREFIX, "lease_s": 30, "check_durability": False}
    with InProcess(load_settings(tmp_path, redis={"url": redis.url}, stream=stream), clock) as gateway:
        yield gateway


def offer(gateway, text):
    try:
        return gateway.request("POST", "/v1/messages", {"source": "test", "text": text, "id": text}).status
    except ConnectionError:  # As its role changes, a connection may be dropped.
        return None


def times_stored(gateway, text):
    sql = "SELECT count(*) FROM events WHERE json_extract(body, '$.payload.id') = ?"
    return gateway.views.value(sql, text)


def test_a_redis_that_hangs_gets_senders_refused_and_a_retry_is_stored_once(gateway, redis):
    redis.process.send_signal(signal.SIGSTOP)
    try:
        assert offer(gateway, "in doubt") == 503
    finally:
        redis.process.send_signal(signal.SIGCONT)
    eventually(lambda: offer(gateway, "in doubt") == 202, 60)
    assert times_stored(gateway, "in doubt") == 1 and gateway.audit().ok


def test_an_hour_without_redis_leaks_nothing_logs_little_and_pings_once(gateway, redis, monkeypatch, caplog, capsys):
    skipped, look = 0, RedisLog.state

    def a_second_later(log):
        nonlocal skipped
        skipped += skipped < 3600
        return look(log)

    def resources():
        return len(os.listdir("/dev/fd")), threading.active_count()

    files, threads = resources()
    redis.kill()
    assert offer(gateway, "refused") == 503
    for module in (hosts, outage):  # They keep real time, as Redis's expiry does.
        monkeypatch.setattr(
            module, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + skipped, time=time.time)
        )
    monkeypatch.setattr(RedisLog, "state", a_second_later)
    monkeypatch.setattr(hosts, "_RETRY_SECONDS", 0.0001)
    eventually(lambda: skipped == 3600 and (gateway.gateway.services.folder.path / "faults-told").exists(), 60)
    redis.start()
    eventually(lambda: offer(gateway, "after") == 202, 60)
    eventually(lambda: resources()[0] <= files + 10 and resources()[1] <= threads + 2)
    assert capsys.readouterr().out.count("cannot use Redis") == 1 and len(caplog.records) <= 8


def test_a_dropped_connection_costs_no_message_and_no_term(gateway, redis):
    term = gateway.gateway.services.term
    redis.client.client_kill_filter(_type="normal", skipme=True)
    assert offer(gateway, "after") == 202 and term.held


def test_a_redis_that_is_out_of_memory_is_named_until_it_has_room(gateway, redis):
    redis.client.config_set("maxmemory", 1)
    assert offer(gateway, "no room") == 503
    eventually(lambda: any("maxmemory" in problem.what for problem in gateway.gateway.problems()))
    redis.client.config_set("maxmemory", 0)
    eventually(lambda: offer(gateway, "no room") == 202 and not gateway.gateway.problems(), 60)


def test_the_owner_trims_the_log_as_it_grows(gateway, redis, monkeypatch):
    monkeypatch.setattr(hosts, "_IMAGE_SECONDS", -1)

    def grow_until_trimmed():
        gateway.send({"source": "test", "text": "more", "severity": "low"})
        [(oldest, _)] = redis.client.xrange(f"{PREFIX}:log", count=1)
        return oldest != b"1-0"

    eventually(grow_until_trimmed, 60)


def test_a_critical_that_is_refused_for_want_of_redis_still_arrives(gateway, redis, capsys):
    redis.kill()
    body, said = {"source": "house", "text": "smoke in the hall", "severity": "critical"}, []
    assert gateway.request("POST", "/v1/messages", body).status == 503
    eventually(lambda: said.append(capsys.readouterr().out) or "smoke in the hall" in "".join(said))


def test_a_host_that_may_have_lost_its_lease_makes_no_edit(tmp_path, clock, capsys, monkeypatch):
    with InProcess(load_settings(tmp_path), clock) as gateway:
        for text in ("10%", "20%"):
            gateway.send({"source": "job", "kind": "progress", "text": text})
        with monkeypatch.context() as frozen:
            frozen.setattr(Services, "deposed", True)
            gateway.advance(10)
            assert "20%" not in capsys.readouterr().out
        gateway.gateway.services.journal.notify_all()
        gateway.advance(10)
        assert "20%" in capsys.readouterr().out


def test_a_standby_answers_every_route_that_reads(gateway, redis, tmp_path, clock):
    (other := tmp_path / "standby").mkdir()
    stream = {"backend": "redis", "prefix": PREFIX, "check_durability": False}
    flow = gateway.send({"source": "bot", "text": "Deploy?", "kind": "ask"})
    with Gateway(load_settings(other, redis={"url": redis.url}, stream=stream), clock, pytest.fail) as standby:

        def get(path):
            return request(standby.url, "GET", path, token=standby.services.folder.token()).status

        eventually(lambda: get(f"/v1/flows/{flow}") == 200)
        assert {get(path) for path in ("/v1/status", "/v1/actors", "/v1/incidents", "/v1/diagnosis", "/metrics")} == {
            200
        }
        assert {get(path) for path in ("/healthz", f"/v1/flows/{flow}/answer")} == {503}


def test_a_host_whose_store_diverged_rejoins_and_the_owner_hears_what_it_alone_had(redis, tmp_path, clock, capsys):
    with SharedStore(redis, tmp_path / "data") as first:
        go_back = remember(redis)
        append(first.store, Message("only here"))
        go_back()
        (second := first.another("second")).take_over()
        append(second.store, Message("the other history"))
    stream = {"backend": "redis", "prefix": PREFIX, "check_durability": False}
    said = []

    def heard():
        clock.advance(0.01)
        said.append(capsys.readouterr().out)
        return all(text in "".join(said) for text in ("only here", "the other history", "Redis lost events"))

    with Gateway(load_settings(tmp_path, redis={"url": redis.url}, stream=stream), clock, pytest.fail) as gateway:
        eventually(lambda: gateway.runs_healthy() and not gateway.is_standby)
        eventually(heard)


def test_a_url_that_cannot_be_read_is_refused_without_showing_its_password(tmp_path):
    with pytest.raises(ConfigError, match="percent-encode") as refusal:
        load_settings(tmp_path, redis={"url": "redis://me:sesame/x@127.0.0.1"})
    assert "sesame" not in str(refusal.value)
