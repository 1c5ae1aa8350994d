"""Each finding, caused for real; and the metrics."""

import subprocess
from datetime import UTC, datetime

import pytest
from prometheus_client.parser import text_string_to_metric_families

from actors.runtime.clock import SimulatedClock
from tests.support.harness import START, InProcess, eventually, load_settings, observation, request
from tests.support.judging import LONG_LEASE, message
from tests.support.process import Installation, wait_until
from tests.support.triaging import hear, said


@pytest.fixture
def console(start_gateway):
    return start_gateway(platforms={}, heartbeat=LONG_LEASE)


def findings(gateway, hours=24):
    report = gateway.request("GET", f"/v1/diagnosis?hours={hours}").body
    assert all(finding["fix"] for finding in report["findings"])
    assert report["ok"] == all(finding["mended"] for finding in report["findings"])
    return {finding["code"]: finding["what"] for finding in report["findings"]}


def test_a_healthy_gateway_has_no_finding(console):
    console.send([observation(f"disk/host-{n}") for n in range(50)])
    console.advance(400)
    assert findings(console) == {}
    assert {console.request("GET", f"/v1/diagnosis?hours={bad}").status for bad in ("0", "x", "999999")} == {400}


def test_a_listener_that_goes_deaf_again_and_again(open_chat, start_listening):
    chat = open_chat("telegram")
    gateway = start_listening(chat)
    listener = gateway.node("telegram-listener")
    for crashes in range(3):
        chat.go_deaf()
        while len(listener.crashed_at) == crashes:
            gateway.advance(30, ignoring=[listener.name])
        gateway.advance(5)
    assert "heard nothing" in (what := findings(gateway)["deaf-listener"]) and "mended" not in what
    gateway.stride(16 * 60)
    assert findings(gateway)["deaf-listener"].startswith("mended, as it has run for 16 min")


def test_a_listener_whose_token_is_refused(open_chat, start_listening):
    chat = open_chat("telegram")
    chat.revoke_token()
    gateway = start_listening(chat)
    assert "telegram" in eventually(lambda: findings(gateway).get("deaf-listener"))


def test_a_duplicate_poller(open_chat, start_listening):
    chat = open_chat("telegram")
    gateway = start_listening(chat)
    chat.rival_listens()

    def found():
        gateway.advance(2, ignoring=["telegram-listener"])
        return findings(gateway).get("duplicate-poller")

    assert "same telegram token" in eventually(found, 60)


def test_old_undecided_inputs_and_overdue_aggregates(console):
    console.send(message("stand up", notBefore="2027-01-04T09:01:00Z"))
    for name in ("latch", "scheduler"):
        console.gateway.suspend(name)
    console.settle()
    console.send(observation("disk"))
    console.advance(420)

    found = findings(console)
    assert found["old-undecided"] == "1 input undecided, the oldest for 7 min"
    assert found["overdue-aggregates"] == "1 held message past due, the oldest (not-before) by 6 min"


def test_failing_deliveries_during_an_outage_and_when_their_platform_is_gone(start_gateway, telegram):
    gateway = start_gateway()
    telegram.go_down()
    gateway.send(message("backup failed"))
    gateway.advance(400)
    assert "telegram" in findings(gateway)["failing-deliveries"]

    gateway.stop()
    assert "which is not configured" in findings(start_gateway(platforms={}))["failing-deliveries"]


def test_a_platform_that_is_gone_is_found_as_soon_as_status_tells_of_it(start_gateway, telegram):
    before = start_gateway()
    telegram.go_down()
    before.send([message("backup failed", f"job-{n}") for n in range(2)])
    before.stop()
    found = findings(start_gateway(platforms={}))
    assert found["failing-deliveries"] == "2 messages waiting for telegram, which is not configured"


def test_a_restart_loop_but_not_restarts_that_were_asked_for(console, monkeypatch):
    for _ in range(3):
        console.request("POST", "/v1/actors/restart?name=latch")
        console.settle()
    assert findings(console) == {}

    with monkeypatch.context() as broken:
        broken.setattr("actors.scheduler.Scheduler.work", lambda self: 1 / 0)
        console.node("scheduler").actor.wake()
        console.advance(3)
        assert "scheduler is down" in findings(console)["actor-down"]
    console.advance(3700)
    assert "ZeroDivisionError" in findings(console)["restart-loop"] and findings(console, hours=1) == {}


def test_a_model_that_is_down_and_then_the_fallback_rate(judged, model):
    judged.send(message("fine"))
    model.go_down()
    judged.send([message(f"job {n} failed", f"job-{n}") for n in range(3)])
    assert "model-down" in findings(judged)

    model.come_up()
    judged.advance(60)
    assert list(findings(judged)) == ["fallback-rate"] and "sent 3 inputs raw" in findings(judged)["fallback-rate"]


def test_token_spend_before_the_budget_runs_out(start_judged):
    gateway = start_judged()
    gateway.send(message("backup failed"))
    spent = gateway.request("GET", "/v1/diagnosis").body["tokens"]
    assert spent and findings(gateway) == {}

    gateway.stop()
    nearly = start_judged({"daily_tokens": spent + 1})
    assert "token" in findings(nearly)["token-spend"]


def test_a_noisy_source(start_gateway):
    gateway = start_gateway(platforms={}, burst={"free": 100})
    gateway.send([message(f"job {n} failed", "flaky") for n in range(13)] + [message("once", "calm")])
    assert findings(gateway) == {"noisy-source": "flaky pinged 13 times in the past 24 h, from 13 inputs"}
    assert findings(gateway, hours=48) == {}


def test_a_source_that_mints_an_id_for_each_run(console):
    for run in range(10):
        console.send(observation(f"sync-{run * 7919:08x}", source="sync"))
        console.send([observation(f"disk/host-{run}")] * 2)
        console.advance(60)
    assert findings(console)["minted-anomaly-ids"].startswith("sync seems to make a new anomalyId for each run: 10 ")


def test_an_unknown_check(console):
    assert request(console.url, "GET", f"/ping/{console.token}/bakcup").status == 404
    console.settle()
    assert findings(console)["unknown-check"].endswith(": bakcup")


def soon(gateway, code):
    return eventually(lambda: gateway.advance(15) or findings(gateway).get(code), 60)


def test_a_platform_that_failed_often_and_has_recovered(start_gateway, telegram):
    gateway = start_gateway(heartbeat=LONG_LEASE, burst={"free": 10})
    telegram.go_down()
    gateway.send([message("failed", f"job-{n}") for n in range(10)])
    gateway.advance(5)
    telegram.come_up()
    gateway.advance(120)
    assert findings(gateway)["failing-deliveries"].startswith("mended, as no message is stuck for telegram")


def test_trouble_with_the_disk_the_spool_a_callback_and_triages_model(start_gateway, telegram, monkeypatch):
    telegram.go_down()
    nowhere = telegram.settings["api_url"]
    sources = {"ci": {"callback_url": nowhere, "callback_secret": "a-secret"}}
    models = {"small": {"id": "small-2027-01", "base_url": nowhere}}
    gateway = start_gateway(platforms={}, sources=sources, models=models, triage={"model": "small"})
    gateway.send(observation("disk", source="ci"))
    gateway.request("POST", "/tap", {"subject": ["ci", "disk"], "said": "ack"})
    gateway.gateway.services.folder.add_to_spool(b"not JSON")
    hear(gateway, *(said("is the release out?", channel=f"team-{n}") for n in range(5)))
    monkeypatch.setattr("shutil.disk_usage", lambda path: (2**40, 2**40, 100 * 2**20))

    for code in ("disk", "spool", "failing-callbacks", "triage-model"):
        assert soon(gateway, code)
    assert "trouble" not in findings(gateway)


def test_a_watchdog_and_a_redis_that_do_not_answer(start_gateway, telegram, start_redis):
    telegram.go_down()
    (redis := start_redis()).kill()
    gateway = start_gateway(platforms={}, watchdog_url=telegram.settings["api_url"], redis={"url": redis.url})
    assert soon(gateway, "watchdog") and soon(gateway, "redis")


def test_a_store_that_cannot_be_read(hushgate):
    hushgate.data.mkdir()
    (hushgate.data / "stream.sqlite").write_text("rubbish" * 100)
    assert [finding["code"] for finding in hushgate("diagnose", "--json").json["findings"]] == ["down", "store"]


def test_a_standby(start_redis, tmp_path):
    redis = start_redis("--appendonly", "yes", "--appendfsync", "always")
    config = {"redis": {"url": redis.url}, "stream": {"backend": "redis"}, "bridge": {"prefix": "test"}}
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
    with Installation(tmp_path / "a") as owner, Installation(tmp_path / "b") as standby:
        owner.configure(**config)
        standby.configure(**config)
        running = owner.start()
        wait_until(lambda: running.request("GET", "/healthz").status == 200)
        standby.start()
        wait_until(lambda: "standby: " in standby("diagnose").out, lambda: standby("diagnose"))


def test_the_command_exits_by_what_it_finds(hushgate):
    never_run = hushgate("diagnose", "--json")
    assert (never_run.status, [finding["code"] for finding in never_run.json["findings"]]) == (1, ["down"])

    running = hushgate.start()
    running.wait_for_receipt(running.post("hello"))
    assert hushgate.ok("diagnose", "--hours", "2").out == "nothing is wrong; in the past 2 h: 1 input, 1 ping\n"
    request(running.url, "GET", f"/ping/{running.token}/typo")
    wait_until(lambda: findings(running))
    found = hushgate("diagnose")
    assert found.status == 1 and "unknown-check: " in found.out and "    fix: Declare it" in found.out


def test_with_the_gateway_down_and_its_config_broken_the_command_says_what_the_store_shows(hushgate, telegram):
    telegram.go_down()
    settings = load_settings(hushgate.folder, platforms={"telegram": telegram.settings | {"listen": False}})
    with InProcess(settings, SimulatedClock(START.replace(year=datetime.now(UTC).year - 1))) as gateway:
        gateway.send([message("backup failed"), message("minor", severity="low")])
    hushgate.configure(brust={})

    result = hushgate("diagnose", "--json")

    codes = [finding["code"] for finding in result.json["findings"]]
    assert (result.status, result.json["running"]) == (1, False)
    assert codes == ["down", "config", "overdue-aggregates", "failing-deliveries"]


def samples(text):
    families = text_string_to_metric_families(text.decode())
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


def test_metrics_pass_promtool_survive_a_restart_and_have_no_series_for_a_senders_names(start_gateway, needs):
    gateway = start_gateway(platforms={}, burst={"free": 20})
    before = samples(gateway.request("GET", "/metrics").body)
    gateway.send([observation("disk", source=f'source "{n}"\n') for n in range(20)] * 2)
    gateway.stop()

    text = start_gateway(platforms={}).request("GET", "/metrics").body

    checked = subprocess.run([needs("promtool"), "check", "metrics"], input=text, capture_output=True)
    assert checked.returncode == 0, checked
    after = samples(text)
    assert after.keys() == before.keys()
    names = ("inputs_total", "pings_total", "open_incidents", "healthy")
    assert [after[f"hushgate_{name}",] for name in names] == [40, 20, 20, 1]
