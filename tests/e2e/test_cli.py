"""The commands, as people and scripts run them."""

import json
import re
import socket
import stat
import sys

import pytest

from tests.support.process import wait_until


@pytest.fixture
def running(hushgate):
    return hushgate.start()


@pytest.fixture
def dead_url():
    with socket.socket() as bound_but_not_listening:
        bound_but_not_listening.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound_but_not_listening.getsockname()[1]}"


def test_the_greeting_shows_how_to_send_and_the_data_folder_is_private(hushgate, running):
    running.wait_for_log(r"hushgate send Hello --config \S+config.yaml")

    assert stat.S_IMODE(hushgate.data.stat().st_mode) == 0o700
    assert stat.S_IMODE((hushgate.data / "token").stat().st_mode) == 0o600


def test_send_prints_the_flow_and_trace_tells_its_story(hushgate, running):
    flow = re.match(r"flow (\w+)\n", hushgate.ok("send", stdin="café is open\n").out)[1]
    running.wait_for_receipt(flow)

    story = hushgate.ok("trace", flow).out
    assert re.search(r"message.requested +cli: café is open", story) and "deliver:" in story
    for where in ((), ("--url", running.url)):
        found = hushgate.ok("trace", flow, "--json", *where).json
        assert re.fullmatch(r"Told at \d\d:\d\d on the console\.", sentence := found["verdict"]["sentence"])
        assert hushgate.ok("trace", flow, *where).out.startswith(f"{sentence}\n")
        events = found["events"]
        assert (events[0]["kind"], events[-1]["kind"]) == ("message.requested", "delivery.confirmed")
    assert hushgate("trace", "nonsense").complaint == "there is no such flow"


def test_send_has_a_flag_for_every_field_and_an_id_makes_it_safe_to_repeat(hushgate, running):
    flags = ["--source", "ci", "--id", "42", "--title", "Deploy", "--link", "https://example.com/42", "--kind", "ask"]
    flags += ["--severity", "error", "--topic", "deploys", "--choice", "yes", "--choice", "no"]
    flags += ["--not-before", "2999-01-01T00:00:00Z", "--expires-at", "2999-01-02T00:00:00Z", "--evidence", '{"n": 1}']

    flow, again = (hushgate.ok("send", "Ship it?", *flags, "--json").json["flowId"] for _ in range(2))

    event = running.request("GET", f"/v1/flows/{flow}").body["events"][0]
    assert again == flow and event["source"] == "ci"
    assert event["payload"] == {
        "text": "Ship it?",
        "id": "42",
        "title": "Deploy",
        "url": "https://example.com/42",
        "kind": "ask",
        "severity": "high",
        "topic": "deploys",
        "choices": ["yes", "no"],
        "notBefore": "2999-01-01T00:00:00Z",
        "expiresAt": "2999-01-02T00:00:00Z",
        "evidence": {"evidence": {"n": 1}},
        "storedAnnotations": {"severity": "error"},
    }


def test_what_is_sent_while_the_gateway_is_down_is_spooled_and_arrives_in_order(hushgate):
    first = hushgate.ok("send", "first")
    assert "spooled" in first.out and "no gateway is running" in first.err
    assert hushgate.ok("send", "second", "--json").json["spooled"]

    gateway = hushgate.start()
    gateway.wait_for_console("second")

    assert re.findall("first|second", gateway.console) == ["first", "second"]
    wait_until(lambda: not list((hushgate.data / "spool").iterdir()))


def test_a_damaged_spool_file_is_set_aside_and_blocks_nothing(hushgate):
    hushgate.ok("send", "whole")
    (hushgate.data / "spool" / "0.json").write_text('{"text": "cut sh')

    hushgate.start().wait_for_console("whole")

    wait_until(lambda: hushgate("status").status == 1)
    assert "*.rejected" in hushgate("status").out


@pytest.mark.parametrize(
    ("arguments", "stdin", "cause"),
    [
        ([], "", "`$.text` is empty"),
        ([], "x" * (256 * 1024 + 1), "limit of 256 KiB"),
        (["hi", "--kind", "shout"], "", "`$.kind` must be one of"),
        (["hi", "--evidence", "{"], "", "--evidence is not JSON"),
        (["hi", "--state", "resolved"], "", "need --anomaly-id"),
        (["hi", "--not-before", "tomorrow"], "", "--not-before takes a delay"),
    ],
    ids=["empty", "too long", "kind", "evidence", "state", "time"],
)
def test_a_bad_message_is_refused_by_name_and_never_spooled(hushgate, arguments, stdin, cause):
    assert cause in hushgate("send", *arguments, stdin=stdin).complaint
    assert not hushgate.data.exists()


def test_a_remote_gateway_that_does_not_answer_is_a_failure_and_nothing_is_spooled(hushgate, dead_url, monkeypatch):
    assert f"no answer from {dead_url}" in hushgate("send", "hi", "--url", dead_url, "--token", "t").complaint
    monkeypatch.setenv("HUSHGATE_URL", dead_url)
    assert "needs a token" in hushgate("send", "hi").complaint
    assert not hushgate.data.exists()


def test_open_links_to_the_host_that_made_the_code(hushgate, running, dead_url):
    for urls in (f"{running.url},{dead_url}", f"{dead_url},{running.url}"):
        printed = hushgate.ok("open", "--no-browser", "--url", urls, "--token", running.token).out
        assert printed.startswith(f"{running.url}/#")


def test_a_source_token_sends_under_its_own_name_and_may_not_look_around(hushgate):
    hushgate.configure(sources={"ci": {"token": "ci-token"}})
    gateway = hushgate.start()
    remote = ("--url", gateway.url, "--token")

    flow = hushgate.ok("send", "hi", "--json", *remote, "ci-token").json["flowId"]

    assert hushgate.ok("trace", flow, "--json").json["events"][0]["source"] == "ci"
    assert "token" in hushgate("status", *remote, "ci-token").complaint
    assert "token" in hushgate("send", "hi", *remote, "wrong").complaint


def test_a_sender_needs_neither_the_secrets_nor_a_flawless_config(hushgate, running):
    hushgate.configure(sources={"ci": {"token": "${NOT_SET_FOR_CRON}"}}, brust={})

    assert not hushgate.ok("send", "from cron", "--json").json["spooled"]


def test_status_and_audit_report_a_healthy_gateway(hushgate, running):
    running.wait_for_receipt(running.post("hello"))

    assert re.match(r"healthy\n.*\ndelivering to console: 1 ping ", hushgate.ok("status").out)
    assert hushgate.ok("status", "--json").json["healthy"]
    assert hushgate.ok("audit").out.startswith("clean\n")
    assert hushgate.ok("audit", "--json").json["deliveries"] == 1


def test_with_the_gateway_down_the_store_can_still_be_read_and_the_rest_fails(hushgate):
    assert "there is no store" in hushgate("incidents").complaint
    gateway = hushgate.start()
    flow = gateway.post("97% full", evidence={"anomalyId": "disk"})
    gateway.wait_for_receipt(flow)
    gateway.kill()

    assert "97% full" in hushgate.ok("incidents").out and "97% full" in hushgate.ok("trace", flow).out
    for command in ("status", "dump", "restart"):
        assert "no gateway is running" in hushgate(command).complaint
    down = hushgate("status", "--json")
    assert (down.status, down.json["healthy"]) == (1, False)


def test_an_incident_is_listed_snoozed_acknowledged_and_closed(hushgate, running):
    def listed():
        return hushgate.ok("incidents", "--json").json

    hushgate.ok("send", "97% full", "--source", "db", "--anomaly-id", "disk", "--severity", "error")
    wait_until(listed)
    assert re.search(r"high +.*97% full .* db +disk ", hushgate.ok("incidents").out)

    assert "not a duration" in hushgate("snooze", "db", "disk", "--for", "30").complaint
    hushgate.ok("snooze", "db", "disk", "--for", "30m")
    wait_until(lambda: listed()[0]["snoozedUntil"])
    hushgate.ok("ack", "db", "disk")
    wait_until(lambda: listed()[0]["acknowledged"])
    hushgate.ok("close", "db", "disk")
    wait_until(lambda: not listed())

    assert hushgate.ok("incidents").out == "no open incidents\n"
    assert "no such open incident" in hushgate("ack", "db", "disk").complaint

    flow = running.post("Smoke", severity="critical")
    hushgate.ok("ack", "test", flow)


def test_a_scheduled_message_is_listed_and_cancelled(hushgate, running):
    flow = hushgate.ok("send", "later", "--not-before", "2h", "--json").json["flowId"]

    def waiting():
        return [held["reason"] for held in hushgate.ok("schedule", "list", "--json").json if held["flowId"] == flow]

    assert wait_until(waiting) == ["not-before"]
    assert flow in hushgate.ok("schedule").out
    assert "put the options after `list`" in hushgate("schedule", "--json", "list").complaint
    assert hushgate.ok("schedule", "cancel", flow).out == "cancelled\n"
    wait_until(lambda: not waiting())
    assert "nothing with that id" in hushgate("schedule", "cancel", flow).complaint


def test_restart_replaces_an_actor_and_dump_shows_its_successor(hushgate, running):
    assert hushgate.ok("restart", "latch").out == "latch restarted as generation 2\n"
    assert hushgate.ok("restart", "control", "--json").json[0]["generation"] == 2

    assert re.search(r"\n +latch +running +generation=2", hushgate.ok("dump").out)
    assert hushgate.ok("dump", "latch", "--json").json["generation"] == 2
    for command in ("dump", "restart"):
        assert re.search("no such actor.*latch", hushgate(command, "lach").complaint)


def test_restarting_everything_leaves_a_gateway_that_delivers(hushgate, running):
    assert {actor["generation"] for actor in hushgate.ok("restart", "--json").json} == {2}

    running.wait_for_receipt(running.post("still here"))
    assert "still here" in running.console


def test_config_check_prints_the_effective_config_or_the_mistake(hushgate):
    assert "hold_s: 300" in hushgate.ok("config", "check").out
    assert hushgate.ok("config", "check", "--json").json["deliver_to"] == ["console"]

    hushgate.configure(brust={})
    for command in (["config", "check"], ["config", "check", "--json"], ["run"]):
        assert "did you mean `burst`" in hushgate(*command).complaint


def test_the_config_is_found_before_the_command_or_in_the_environment(hushgate, monkeypatch):
    path, hushgate.config = hushgate.config, None
    assert hushgate.ok("config", "check").out.startswith("# No config file")

    assert hushgate.ok("--config", path, "config", "check", "--json").json["data_dir"] == str(hushgate.data)
    monkeypatch.setenv("HUSHGATE_CONFIG", str(path))
    assert hushgate.ok("config", "check", "--json").json["data_dir"] == str(hushgate.data)


def test_replay_reports_what_would_be_sent_and_touches_no_store(hushgate):
    line = {"at": "2027-01-04T09:00:00Z", "source": "db", "text": "97% full", "evidence": {"anomalyId": "disk"}}
    (hushgate.folder / "day.jsonl").write_bytes(f"{json.dumps(line)}\r\n\r\n".encode("utf-8-sig"))

    report = hushgate.ok("replay", "--file", "day.jsonl", "--json").json
    readable = hushgate.ok("replay", "--file", "-", stdin=json.dumps(line)).out

    assert (report["inputs"], report["messages"][0]["anomalyIds"]) == (1, ["disk"])
    assert "97% full" in readable and "1 input made" in readable
    assert not hushgate.data.exists()


def test_replay_names_the_line_that_it_cannot_read(hushgate):
    def complaint(text):
        return hushgate("replay", "--file", "-", stdin=text).complaint

    line = {"at": "2027-01-04T09:00:00Z", "source": "db", "text": "hi"}
    no_zone = line | {"at": "2027-01-04T09:00:00"}
    assert re.match(r"line 2: .*timezone.*\$\.at", complaint(f"{json.dumps(line)}\n{json.dumps(no_zone)}"))
    assert "one object a line" in complaint(json.dumps([line], indent=2))
    assert "No such file" in hushgate("replay", "--file", "missing.jsonl").complaint


@pytest.mark.parametrize("command", ["send hi", "status", "incidents", "schedule", "dump", "audit", "config check"])
def test_a_client_command_imports_no_server_and_no_sdk(hushgate, running, live_telegram, command):
    hushgate.configure(platforms={"telegram": live_telegram.settings})
    hushgate.command = [sys.executable, "-X", "importtime", "-m", "hushgate"]

    imported = set(re.findall(r"\| +(\w+)", hushgate.ok(*command.split()).err))

    assert "msgspec" in imported
    assert not imported & {"aiohttp", "aiogram", "pykka", "uvloop"}


def test_secrets_appear_in_no_output_no_log_and_no_store(hushgate, live_telegram):
    hushgate.configure(
        http={"listen": "127.0.0.1:0", "token": "owner-secret"},
        sources={"ci": {"token": "source-secret"}},
        platforms={"telegram": live_telegram.settings},
    )
    # The bot's token is part of every URL, and HTTP libraries like to quote URLs in their errors.
    for fault in ("502-html", "drop"):
        live_telegram.inject(fault)
    gateway = hushgate.start()
    flow = gateway.request("POST", "/v1/messages", {"text": "hi"}, "source-secret").body["flowId"]
    gateway.wait_for_receipt(flow)
    live_telegram.go_down()
    stuck = gateway.post("stuck")
    wait_until(lambda: "delivery.failed" in gateway.kinds(stuck))

    commands = [["status"], ["dump"], ["audit"], ["config", "check"], ["trace", flow], ["trace", stuck]]
    results = [hushgate(*command, *form) for command in commands for form in ([], ["--json"])]
    gateway.stop()

    stored = [file.read_text(errors="replace") for file in hushgate.data.glob("stream.sqlite*")]
    seen = "\n".join([gateway.log, gateway.console, *stored, *(result.out + result.err for result in results)])
    assert "TROUBLE: cannot deliver to telegram" in seen
    secrets = ["owner-secret", "source-secret", live_telegram.token.partition(":")[2], gateway.token]
    assert not [secret for secret in secrets if secret in seen]
