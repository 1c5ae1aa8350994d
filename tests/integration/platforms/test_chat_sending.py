"""What sending promises on every chat platform, through the production wiring and the real SDKs."""

import re

import pytest

from platforms.base import REPEAT_MARK
from tests.support.harness import eventually


def say(text, source="ci", **fields):
    return {"source": source, "text": text, **fields}


def unspaced(*texts):
    """Platforms trim the ends of a part."""
    return "".join("".join(texts).split())


def words(chat):
    return [re.split(r"\n|: ", message.text, maxsplit=1)[-1] for message in chat.messages]


def assert_all_is_delivered(gateway):
    report = gateway.audit()
    assert (report.problems, report.pending) == ([], 0)
    assert [node.last_error for node in gateway.gateway.root.walk() if node.last_error] == []


@pytest.fixture
def gateway(chat, start_listening):
    return start_listening(chat, burst={"free": 20})


# Loss and duplicates


def test_a_rate_limit_is_never_tripped_and_a_retry_hint_is_obeyed(chat, gateway):
    chat.inject("429")
    gateway.send([say(str(n), f"source-{n}") for n in range(12)])
    gateway.advance(6.9)
    assert chat.messages == []
    gateway.advance(15)
    assert (words(chat), chat.refusals) == ([str(n) for n in range(12)], [])


def test_a_retry_hint_of_a_fraction_of_a_second_is_not_final(open_chat, start_listening):
    gateway = start_listening(discord := open_chat("discord"))
    discord.inject("429-brief")
    gateway.send(say("a"))
    gateway.advance(0.4)
    assert words(discord) == ["a"]


def test_ten_seconds_offline_lose_nothing_and_mark_nothing(chat, gateway):
    gateway.send(say("up"))
    chat.go_down()
    gateway.send(say("DOWN"))
    gateway.advance(10)
    chat.come_up()
    gateway.advance(20)
    assert words(chat) == ["up", "DOWN"]


@pytest.mark.parametrize("fault", ["502-html", "accept-then-drop"])
def test_after_an_unknown_outcome_the_trace_says_so_and_no_unmarked_repeat_follows(chat, gateway, fault):
    chat.inject(fault)
    flow = gateway.send(say("a"))
    assert "delivery.failed" in gateway.kinds(flow) and "delivery.confirmed" not in gateway.kinds(flow)
    gateway.advance(5)
    marked = ["a"] * fault.startswith("accept") + [f"a\n{REPEAT_MARK}"]
    assert words(chat) == (marked if chat.name == "telegram" else ["a"])
    assert_all_is_delivered(gateway)


def test_stopping_between_a_send_and_its_receipt_repeats_at_most_that_one_once(chat, gateway, start_listening):
    gateway.send(say("confirmed"))
    chat.inject("accept-then-hang")
    gateway.post([say("in flight"), say("queued")])
    eventually(lambda: len(chat.messages) == 2)
    gateway.node(chat.name).actor.interrupt()
    for _ in range(3):
        gateway.stop()
        gateway = start_listening(chat)
        gateway.advance(3)
    repeat = [f"in flight\n{REPEAT_MARK}"] * (chat.name == "telegram")
    assert words(chat) == ["confirmed", "in flight", *repeat, "queued"]


def test_a_part_that_fails_costs_no_other_and_repeats_no_other(chat, gateway):
    size = {"telegram": 3500, "slack": 1700, "discord": 800}[chat.name]
    text = "\n".join(f"part{n} " + f"{n}" * size for n in range(1, 5))
    chat.inject("drop", containing="part2")
    gateway.send(say(text))
    gateway.advance(10)
    assert unspaced(*(part.text.removesuffix(REPEAT_MARK) for part in chat.messages)) == unspaced("ci", text)
    assert len(chat.messages) == 4


@pytest.mark.parametrize("fault", ["400", "500"])
def test_a_lone_message_that_always_fails_as_text_arrives_as_a_file(chat, gateway, fault):
    chat.inject(fault, times=None, containing="cursed")
    gateway.send(say("cursed"))
    gateway.advance(45)
    assert ["cursed" in (message.document or "") for message in chat.messages] == [False, True]
    assert gateway.gateway.problems() == []
    assert_all_is_delivered(gateway)


@pytest.mark.parametrize("fault", ["403", "500"])
def test_retries_fail_health_and_do_not_grow_the_stream_and_the_message_arrives_as_text(chat, gateway, fault):
    chat.inject(fault, times=None)
    gateway.send(say("a"))
    gateway.advance(100)
    head, calls = gateway.views.head(), len(chat.calls)
    gateway.advance(100)
    assert (gateway.views.head(), gateway.request("GET", "/healthz").status) == (head, 503)
    assert len(chat.calls) > calls
    chat.clear_faults()
    gateway.advance(20)
    (message,) = chat.messages
    assert message.text.startswith("ci\na\n(sent") and (fault == "500" or REPEAT_MARK not in message.text)
    assert_all_is_delivered(gateway)


@pytest.mark.parametrize("name", ["slack", "discord"])
def test_a_rate_limit_on_edits_delays_no_ping_and_is_obeyed(open_chat, start_listening, name):
    gateway = start_listening(chat := open_chat(name))
    gateway.send(say("10%", kind="progress"))
    chat.inject("429")
    gateway.send(say("20%", kind="progress"))
    gateway.advance(4)
    gateway.send(say("fire", "alarm", severity="critical"))
    assert words(chat) == ["10%", "fire"]
    gateway.advance(4)
    assert words(chat) == ["10%", "fire"]
    gateway.advance(6)
    assert words(chat) == ["20%", "fire"]
