import json
import logging

import pytest

from config.loader import ConfigError
from protocols.deliveries import FallbackDelivered
from tests.support.harness import load_settings, observation
from tests.support.judging import LONG_LEASE, RAW, everything_sent, message, together
from tests.support.reading import read
from tests.support.standins.model import FakeModel, Raw, decide_each

KEY = "the-model-key"
TTL = 60


def error(status, **fields):
    return lambda turn: Raw(status, json.dumps({"error": {"message": f"refused {KEY}", **fields}}))


# Each with what `status` must say of it. None: the server is down.
FAULTS = {
    "refused connection": (None, "cannot be reached"),
    "no quota": (error(429, type="insufficient_quota", code="credit_balance_exhausted"), "no quota"),
    "bad key": (error(401, code="invalid_api_key"), "agent.api_key"),
    "html in a 200": (lambda turn: Raw(200, f"<html>{KEY}</html>", "text/html"), "not a completion"),
    "error in a 200": (error(200, code=502), "no completion"),
    "prose": (lambda turn: "Certainly! Let me think about these.", "malformed output"),
    "babble": (decide_each(words="again " * 200), "repetitive output"),
    "skipped inputs": (lambda turn: decide_each()({"inputs": turn["inputs"][1:]}), "no decision"),
    "unknown ids": (lambda turn: decide_each()({"inputs": [*turn["inputs"], {"id": 9999}]}), "unknown input"),
}


def three_messages():
    return [message(f"job {name} failed", name) for name in ("alpha", "beta", "gamma")]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_definite_failure_falls_back_at_once_and_recovers_with_no_traffic(judged, model, telegram, fault, caplog):
    caplog.set_level(logging.DEBUG, "hushgate")
    model.policy, complaint = FAULTS[fault]
    if model.policy is None:
        model.go_down()
    flows = judged.send(three_messages())

    assert [ping.text.splitlines()[0] for ping in telegram.pings] == [RAW + m["text"] for m in three_messages()]
    assert all(judged.kinds(flow)[-2:] == ["delivery.confirmed", "fallback.delivered"] for flow in flows)
    assert judged.judge == "fallback" and complaint in judged.status["problems"][0]["what"]
    assert judged.request("GET", "/healthz").status == 200
    judged.advance(5)
    shown = [judged.status, judged.request("GET", "/v1/actors"), *map(judged.trace, flows), caplog.text]
    stored = [file.read_bytes() for file in judged.gateway.services.folder.path.glob("*.jsonl")]
    assert stored and KEY not in str([shown, stored, telegram.messages])

    if model.policy is None:
        model.come_up()
    model.policy = decide_each()
    judged.advance(30)
    assert judged.judge == "model" and judged.status["healthy"]
    assert [judged.deciders(flow) for flow in flows] == [["fallback"]] * 3 and len(telegram.messages) == 3
    assert judged.deciders(judged.send(message("and now?"))) == ["model"]
    judged.assert_all_settled()


def test_a_hang_falls_back_within_one_ttl_and_the_late_answer_sends_nothing(judged, model, telegram):
    model.hang()
    first = judged.send(message("in the turn"))
    judged.advance(TTL - 1)
    queued = judged.send(message("behind the turn", "ci"))
    assert not telegram.messages
    judged.advance(1)
    assert [ping.text.splitlines()[0] for ping in telegram.pings] == [RAW + "in the turn", RAW + "behind the turn"]

    model.answer()
    judged.advance(5)
    assert judged.judge == "model" and len(telegram.messages) == 2
    assert judged.deciders(first) == judged.deciders(queued) == ["fallback"]
    judged.assert_all_settled()


def test_an_agent_that_hangs_past_its_deadline_is_replaced_and_recovers_by_a_probe(judged, model, telegram):
    model.hang()
    flow = judged.send(message("backup failed"))
    judged.advance(125)
    assert judged.node("agent").generation == 2 and judged.judge == "fallback"

    model.answer()
    judged.settle()
    assert judged.judge == "model" and judged.deciders(flow) == ["fallback"] and len(telegram.messages) == 1
    log = (judged.gateway.services.folder.path / "driver.jsonl").read_text()
    acts = [json.loads(line)["act"] for line in log.splitlines()]
    assert acts[-6:] == ["poke", "lapse", "revoke", "replace", "probe", "recover"] and "backup" not in log
    judged.assert_all_settled()


def test_an_answer_to_an_agent_that_was_replaced_mid_turn_is_not_a_second_decision(judged, model, telegram):
    model.hang()
    flow = judged.send(message("backup failed"))
    judged.request("POST", "/v1/actors/restart?name=agent")
    judged.settle()
    assert len(model.calls) == 2
    model.answer()
    judged.advance(5)
    assert judged.deciders(flow) == ["model"] and len(telegram.messages) == 1
    judged.assert_all_settled()


def test_one_faulty_answer_is_repaired_and_the_receipt_names_the_turn(judged, model, telegram):
    model.policy = lambda turn: "{oops" if len(model.calls) == 1 else decide_each(words="Backup is broken.")(turn)
    (receipt,) = judged.receipts(judged.send(message("exit 1")))

    assert len(model.calls) == 2 and "malformed output" in model.calls[1].body["messages"][-1]["content"]
    assert [ping.text for ping in telegram.pings] == ["cron\nBackup is broken."]
    assert receipt["turn"]["model"] == model.settings["model"] and receipt["turn"]["promptRevision"]
    assert receipt["turn"]["tokens"] == judged.status["agent"]["tokensToday"] > 0


def test_a_slow_model_behind_500_inputs_causes_no_fallback_and_delays_no_critical(judged, model, telegram, clock):
    def slowly(turn):
        clock.advance(10)
        return together("digest")(turn)

    model.policy = slowly
    model.hang()
    flows = judged.send([message(f"line {n}", f"job{n % 7}") for n in range(500)])
    critical = judged.send(message("the database is gone", severity="critical"))
    assert [ping.text for ping in telegram.pings] == ["🔴 cron: the database is gone"]

    model.answer()
    judged.settle()
    assert [len(call.turn["inputs"]) for call in model.calls] == [20] * 25
    assert judged.deciders(critical) == ["agent"] and judged.deciders(flows[-1]) == ["model"]
    assert not judged.events(FallbackDelivered) and len(telegram.messages) == 1
    judged.assert_all_settled()


def test_what_was_written_during_a_gap_is_one_catch_up_with_a_model_too(start_judged, model, telegram, clock):
    stopped = start_judged()
    stopped.send([message(f"reminder {n}", f"job{n}", notBefore="2027-01-04T10:00:00Z") for n in range(4)])
    stopped.stop()
    clock.advance(3 * 3600)
    start_judged().advance(10)
    (ping,) = telegram.pings
    assert ping.text.startswith("Catch-up") and all(f"reminder {n}" in ping.text for n in range(4))


# Benching


def bench(judged, model):
    model.policy = error(500)
    judged.send(message("first"))
    judged.advance(599)
    assert judged.judge == "fallback"
    judged.advance(2)


def test_ten_minutes_of_failure_bench_the_model_and_the_owner_is_told_once(judged, model, telegram):
    bench(judged, model)
    assert judged.judge == "rules" and "rules judge" in judged.status["problems"][0]["what"]
    assert judged.deciders(judged.send(message("second"))) == ["agent"]
    judged.advance(200)
    _, told, second = telegram.pings
    assert "has not worked for ten minutes" in told.text and "500" in told.text and RAW not in second.text

    model.policy = decide_each()
    judged.advance(31)
    assert judged.judge == "model" and judged.status["healthy"] and "resolved" in read(told.text)
    judged.assert_all_settled()


def test_a_restart_does_not_say_that_a_benched_model_is_back(start_judged, model, telegram):
    first = start_judged()
    bench(first, model)
    first.stop()
    second = start_judged()
    second.advance(10)
    assert "decides again" not in everything_sent(telegram) and second.judge == "rules"

    model.policy = decide_each()
    second.advance(31)
    assert "decides again" in everything_sent(telegram) and second.judge == "model"


def test_running_out_of_tokens_does_not_say_that_a_benched_model_is_back(judged, model, telegram):
    bench(judged, model)
    model.policy, model.tokens_per_call = lambda turn: "Hmm.", 1_000_000
    judged.advance(90)
    assert "tokens are spent" in everything_sent(telegram) and "decides again" not in everything_sent(telegram)


# The budget


def test_once_the_days_tokens_are_spent_the_rules_decide_and_the_owner_is_told_once(
    start_judged, model, telegram, clock
):
    judged = start_judged()
    model.policy, model.tokens_per_call = decide_each("digest"), 499_999
    deciders = [judged.deciders(judged.send(message(f"note {n}", f"job{n}"))) for n in range(4)]
    assert deciders == [["model"], ["model"], ["agent"], ["agent"]]
    assert judged.judge == "rules" and judged.status["agent"]["tokensToday"] == 999_998

    judged.stop()
    judged = start_judged()
    assert judged.deciders(judged.send(message("after a restart"))) == ["agent"]
    assert len(model.calls) == 2 and everything_sent(telegram).count("tokens are spent") == 1
    clock.jump(15 * 3600)
    assert judged.deciders(judged.send(message("a new day"))) == ["model"]
    judged.assert_all_settled()


# Configuration


def test_no_ambient_variable_redirects_a_call_or_adds_to_it(start_judged, model, monkeypatch):
    with FakeModel() as elsewhere:
        for name in ("OPENAI_BASE_URL", "HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, elsewhere.url)
        for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
            monkeypatch.setenv(name, "ambient")
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Extra: ambient\nAuthorization: ambient")
        judged = start_judged()
        assert judged.deciders(judged.send(message("hello"))) == ["model"] and not elsewhere.calls
    (call,) = model.calls
    assert call.headers["authorization"] == f"Bearer {KEY}" and "ambient" not in str(call)


@pytest.mark.parametrize("name", ["sonnet", "Opus", "anthropic/haiku", "claude-sonnet-latest", "llama3:latest"])
def test_a_model_id_that_is_not_pinned_is_refused(tmp_path, name):
    with pytest.raises(ConfigError, match="pinned"):
        load_settings(tmp_path, agent={"model": name, "base_url": "http://127.0.0.1:1/v1"})


def test_the_gateway_variables_override_the_file(start_judged, model, monkeypatch, tmp_path, capfd):
    for name, value in {
        "GATEWAY_HEARTBEAT_KEY": "test:beat",
        "GATEWAY_HEARTBEAT_REFRESH_MS": "1000",
        "GATEWAY_HEARTBEAT_TTL_MS": "4000",
        "GATEWAY_POKE_DEADLINE_MS": "6000",
        "GATEWAY_SUCCESSOR_DEADLINE_MS": "7000",
        "GATEWAY_DRIVER_RECEIPT_PATH": str(tmp_path / "acts.jsonl"),
        "FALLBACK_CHANNEL": "console",
    }.items():
        monkeypatch.setenv(name, value)
    judged = start_judged(heartbeat=LONG_LEASE, driver={"poke_deadline_ms": 200_000})
    settings = judged.gateway.services.settings.current
    assert (settings.heartbeat.key, settings.driver.successor_deadline_ms) == ("test:beat", 7000)
    model.hang()
    judged.send(message("hello"))
    judged.advance(4)
    assert RAW + "hello" in capfd.readouterr().out
    judged.advance(2)
    assert '"replace"' in (tmp_path / "acts.jsonl").read_text()


def test_changed_prompts_replace_the_agent_with_no_fallback(start_judged, model, tmp_path):
    (prompt := tmp_path / "prompts" / "50-mine.md").parent.mkdir()
    prompt.write_text("Be brief.")
    judged = start_judged(agent={"prompts": "prompts"})
    (before,) = judged.receipts(judged.send(message("one")))
    judged.gateway.reload(judged.gateway.services.settings.current)
    judged.settle()
    assert judged.node("agent").generation == 1

    prompt.write_text("Be kind.")
    judged.gateway.reload(judged.gateway.services.settings.current)
    judged.settle()
    (after,) = judged.receipts(judged.send(message("two")))
    assert judged.node("agent").generation == 2 and before["turn"]["promptRevision"] != after["turn"]["promptRevision"]
    assert ["Be kind." in call.prompt for call in model.calls] == [False, True]


# What fallback sends


@pytest.fixture
def fallen(judged, model):
    model.go_down()
    return judged


def test_fallback_sends_the_text_untouched_and_an_ask_with_its_choices(fallen, telegram):
    text = "  <b>free</b> < 10% & *falling*\n\n\tsecond line"
    fallen.send(message(text))
    fallen.send(message("Deploy?", kind="ask", choices=["ship", "wait"]))
    plain, ask = telegram.pings
    assert plain.text.startswith(RAW + text)
    assert ask.text.startswith(RAW + "Deploy?") and all(word in f"{ask.text}{ask.markup}" for word in ("ship", "wait"))


def test_fallback_passes_the_burst_gate_which_packs_the_gathered_texts_whole(fallen, telegram):
    texts = [f"report {n}: {'all of these words matter, ' * 15}end {n}" for n in range(60)]
    fallen.send([message(text) for text in texts])
    assert len(telegram.pings) == 3
    fallen.advance(310)
    assert len(telegram.pings) == 4 and all(ping.text.startswith(RAW) for ping in telegram.pings)
    attached = "\n".join(sent.document or "" for sent in telegram.messages)
    assert all(text in attached for text in texts[3:])
    fallen.assert_all_settled()


def test_fallback_keeps_quiet_what_the_rules_would(start_judged, model, telegram):
    fallen = start_judged(digest={"at": "09:02"})
    model.go_down()
    for n in range(3):
        fallen.send(message("backup failed"))
        fallen.send(message(f"step {n}", "build", kind="progress"))
    fallen.send([message("all fine", "a", severity="low"), message("invoice paid", "b", kind="receipt")])
    model.come_up()
    fallen.advance(60)
    failure, progress = telegram.messages
    assert telegram.pings == [failure] and failure.text.startswith(RAW + "backup failed")
    assert "step 2" in progress.text and RAW not in progress.text

    fallen.advance(65)
    digest = telegram.pings[1].text
    assert digest.startswith("Digest") and "all fine" in digest and "invoice paid" in digest
    fallen.assert_all_settled()


def test_the_latch_keeps_repeats_quiet_during_fallback(fallen, telegram):
    for _ in range(5):
        fallen.send(observation("disk", text="disk is 97% full"))
    (ping,) = telegram.pings
    assert ping.text.startswith(RAW + "disk is 97% full") and "disk — open" in read(ping.text)


@pytest.mark.parametrize("verb", ["aggregate", "digest"])
def test_fallback_sends_a_due_aggregate_or_digest_as_its_members_texts(start_judged, model, telegram, verb):
    judged = start_judged(digest={"at": "09:01"})
    model.policy = (together if verb == "aggregate" else decide_each)(verb, action="open", minutes=1, words="Eh")
    judged.send(three_messages())
    model.go_down()
    judged.advance(61)
    (ping,) = telegram.pings
    assert ping.text.startswith(RAW) and "Eh" not in ping.text
    assert all(each["text"] in ping.text for each in three_messages())
    judged.assert_all_settled()


def test_fallback_keeps_a_messages_facts_and_severity(start_judged, model, telegram):
    judged = start_judged()
    model.go_down()
    judged.send(message("Backup failed", severity="high", evidence={"host": "db7"}))
    judged.advance(2)
    assert [each.text for each in telegram.messages] == [f"{RAW}Backup failed\nhost: db7\n— 🟠 cron"]
