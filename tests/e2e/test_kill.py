"""Signals, and what survives them."""

import http.client
import itertools
import re
import signal
import sqlite3
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from tests.support.kills import trial
from tests.support.process import wait_until


def told(telegram, pattern):
    """A summary quotes the newest line of its file, so only the file counts."""
    summaries = [message for message in telegram.messages if "in the attached file" in message.text]
    assert len(summaries) == sum(message.document is not None for message in telegram.messages)
    in_full = [message.whole for message in telegram.messages if message not in summaries]
    return Counter(re.findall(pattern, "\n".join(in_full)))


def drained(gateway):
    counts = gateway.request("GET", "/v1/status").body["counts"]
    return not (counts["undecided"] or counts["held"] or counts["queued"])


def test_a_hundred_messages_accepted_in_an_outage_arrive_once_after_a_kill(hushgate, live_telegram):
    hushgate.configure(platforms={"telegram": live_telegram.settings}, burst={"hold_s": 1})
    first = hushgate.start()
    first.wait_for_receipt(first.post("<early>"))
    live_telegram.go_down()
    flows = [first.post(f"<{number}>") for number in range(100)]
    wait_until(lambda: "delivery.failed" in first.kinds(flows[0]))
    first.kill()

    live_telegram.come_up()
    second = hushgate.start()
    wait_until(lambda: drained(second))

    assert told(live_telegram, r"<(\w+)>") == Counter(["early", *map(str, range(100))])
    assert all("delivery.confirmed" in second.kinds(flow) for flow in flows)
    assert hushgate.ok("audit", "--json").json["ok"]


def test_a_kill_between_a_send_and_its_receipt_gives_one_marked_repeat(hushgate, live_telegram):
    hushgate.configure(platforms={"telegram": live_telegram.settings})
    live_telegram.inject("accept-then-hang")
    first = hushgate.start()
    flow = first.post("the backup failed")
    wait_until(lambda: live_telegram.messages)
    first.kill()

    second = hushgate.start()
    second.wait_for_receipt(flow)
    second.kill()
    third = hushgate.start()
    third.wait_for_receipt(third.post("something else"))

    original, repeat, _ = (message.text for message in live_telegram.messages)
    assert "the backup failed" in original and "may be a repeat" not in original
    assert "the backup failed" in repeat and "(may be a repeat)" in repeat
    assert hushgate.ok("audit", "--json").json["ok"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL], ids=lambda number: number.name)
def test_whatever_was_accepted_as_the_gateway_stopped_is_kept(hushgate, number):
    first, accepted = hushgate.start(), []

    def post_until_it_is_gone(source):
        with suppress(OSError, http.client.HTTPException):
            for count in itertools.count():
                accepted.append(first.post(f"message {count}", source))

    with ThreadPoolExecutor() as pool:
        senders = [pool.submit(post_until_it_is_gone, f"sender-{index}") for index in range(4)]
        try:
            wait_until(lambda: len(accepted) >= 100)
        finally:
            status = first.stop(number)
    assert [sender.exception() for sender in senders] == [None] * 4
    assert status == (-number if number == signal.SIGKILL else 0)
    assert "ERROR" not in first.log and "Traceback" not in first.log

    second = hushgate.start()
    wait_until(lambda: not second.request("GET", "/v1/status").body["counts"]["undecided"])
    assert all("gateway.decision.recorded" in second.kinds(flow) for flow in accepted)
    assert hushgate.ok("audit", "--json").json["ok"]


def test_sigterm_does_not_wait_for_a_platform_that_hangs(hushgate, live_telegram):
    hushgate.configure(platforms={"telegram": live_telegram.settings})
    live_telegram.inject("hang")
    first = hushgate.start()
    flow = first.post("in flight")
    wait_until(lambda: "sendMessage" in live_telegram.calls)

    assert first.stop() == 0

    # The sender stopped before the journal, or this could not have been written.
    assert hushgate.ok("trace", flow, "--json").json["events"][-1]["kind"] == "delivery.failed"
    hushgate.start().wait_for_receipt(flow)
    assert told(live_telegram, "in flight") == {"in flight": 1}


def test_a_second_gateway_refuses_and_names_the_first(hushgate):
    first = hushgate.start()

    complaint = hushgate("run").complaint

    assert f"process {first.process.pid}" in complaint and first.url in complaint
    assert hushgate.ok("status", "--json").json["pid"] == first.process.pid


def test_a_port_that_is_taken_is_named(hushgate):
    address = hushgate.start().url.removeprefix("http://")
    hushgate.configure(data_dir="another", http={"listen": address})

    assert f"cannot listen on {address}: Address already in use" in hushgate("run").complaint


def test_sighup_reloads_the_config_and_a_bad_file_leaves_the_old_one(hushgate):
    gateway = hushgate.start()

    def status_for(token):
        return gateway.request("POST", "/v1/messages", {"text": "hello"}, token).status

    def reload(expected, **config):
        hushgate.configure(**config)
        gateway.process.send_signal(signal.SIGHUP)
        gateway.wait_for_log(expected)

    assert status_for("first") == 401
    reload("the config is reloaded", sources={"ci": {"token": "first"}})
    assert status_for("first") == 202

    second = {"ci": {"token": "second"}}
    reload("the old config stays: .*did you mean `burst`", sources=second, brust={})
    reload("the old config stays: .*`http.listen`", sources=second, http={"listen": "127.0.0.1:1"})
    assert (status_for("first"), status_for("second")) == (202, 401)
    assert [finding["code"] for finding in hushgate("diagnose", "--json").json["findings"]] == ["config"]

    reload("(?s)stays.*the config is reloaded", sources=second)
    assert hushgate("status", "--json").json["healthy"]


def test_a_bad_edit_of_the_config_does_not_stop_those_who_send(hushgate):
    hushgate.config.write_text(f"data_dir: {hushgate.data}\nhttp: {{listen: '127.0.0.1:0'}}\n")
    hushgate.start()
    hushgate.config.write_text(hushgate.config.read_text() + "burst: {free: 3\n")

    assert hushgate("send", "db is down", "--json").json["flowId"]


def test_a_store_from_a_newer_version_is_refused_and_left_alone(hushgate):
    hushgate.start().stop()
    store = hushgate.data / "stream.sqlite"
    with closing(sqlite3.connect(store)) as db:
        db.execute("PRAGMA user_version = 999")
    before = store.read_bytes()

    for command in ("run", "audit", "incidents"):
        assert re.search("has format 999.*Upgrade", hushgate(command).complaint)
    assert store.read_bytes() == before


def test_kills_at_random_moments_under_load_lose_nothing_and_every_repeat_is_marked(hushgate):
    result = trial(hushgate, kills=12)
    assert result.accepted > 12 and (result.lost, result.unmarked_repeats, result.audit_problems) == (0, 0, [])
