"""An input on which the rules, fallback or the router fail."""

import pytest

from policy import release
from policy.decisions import DecisionBuilder
from policy.router import commands
from tests.support.harness import observation
from tests.support.judging import everything_sent, message
from tests.support.reading import read


def fail(*arguments, **options):
    raise ZeroDivisionError


@pytest.fixture(params=["agent", "fallback"])
def deciding(request, start_gateway, start_judged, model):
    if request.param == "agent":
        return start_gateway()
    model.go_down()
    fallen = start_judged()
    fallen.send(message("this finds the model down", "first"))
    return fallen


def test_it_holds_up_no_other_and_still_arrives_with_sound_if_critical(deciding, telegram, monkeypatch):
    ping = DecisionBuilder.ping
    monkeypatch.setattr(
        DecisionBuilder, "ping", lambda *both, **how: (fail if both[1].source == "bad" else ping)(*both, **how)
    )
    bad = [message("plain", "bad"), observation("db", severity="critical", source="bad")]
    deciding.send([message("before"), *bad, message("after")])
    deciding.advance(30)

    loud = "\n".join(ping.text for ping in telegram.pings)
    assert all(words in read(loud) for words in ("before", "after", "db — open, critical")) and "plain" not in loud
    assert "plain" in everything_sent(telegram) and loud.count("failed on an input from bad") == 1
    report = deciding.audit()
    assert (report.problems, report.pending) == ([], 0)


def test_what_was_gathered_arrives_though_its_deadline_fails(start_gateway, telegram, monkeypatch):
    gateway = start_gateway(burst={"free": 0, "hold_s": 10})
    monkeypatch.setattr(release, "release", fail)
    gateway.send(message("gathered"))
    gateway.advance(30)
    assert "gathered" in everything_sent(telegram) and gateway.audit().problems == []


def test_with_no_way_to_send_anything_each_input_still_gets_its_one_receipt(gateway, monkeypatch):
    monkeypatch.setattr(DecisionBuilder, "send", fail)
    gateway.send([message("one"), message("two")])
    report = gateway.audit()
    assert (report.problems, report.pending) == ([], 0) and gateway.node("agent").generation == 1


def test_a_command_that_fails_holds_up_no_answer(phone, monkeypatch):
    monkeypatch.setattr(commands, "open_list", fail)
    flow, question = phone.ask("Ship it?", "yes")
    assert "The router failed" in phone.says("/open")[0]
    phone.taps(question, "yes")
    assert phone.answer(flow)["answer"] == "yes"
