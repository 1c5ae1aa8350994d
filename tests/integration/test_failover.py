"""A message goes to the next platform of `deliver_to` when its own fails."""

import pytest

from platforms.base import REPEAT_MARK
from tests.support.harness import observation
from tests.support.reading import read
from tests.support.standins.model import decide_each


@pytest.fixture
def first(open_chat):
    return open_chat("telegram")


@pytest.fixture
def second(open_chat):
    return open_chat("discord")


@pytest.fixture
def gateway(first, second, start_listening):
    return start_listening(first, second)


def say(text, source="ci", **fields):
    return {"source": source, "text": text, **fields}


def test_a_permanent_failure_moves_each_message_at_once_and_says_why(first, second, gateway):
    first.inject("403", times=None)
    for text in ("one", "two"):
        gateway.send(say(text))
        assert second.messages[-1].text.startswith(f"ci\n{text}\n(sent here because telegram failed: Forbidden")
        gateway.stride(400)
    assert len(second.messages) == 2 and REPEAT_MARK not in second.messages[1].text
    assert "press Start" in str(gateway.gateway.problems())
    assert gateway.request("GET", "/healthz").status == 200

    first.clear_faults()
    gateway.send(say("three"))
    assert ([each.text for each in first.messages], gateway.gateway.problems()) == (["ci\nthree"], [])
    assert gateway.audit().problems == []


@pytest.mark.parametrize("fault", ["refused", "502-html", "429"])
def test_five_minutes_of_outage_move_a_message_and_the_next_does_not_wait_again(first, second, gateway, fault):
    first.go_down() if fault == "refused" else first.inject(fault, times=None)
    gateway.send(say("one"))
    gateway.stride(285)
    assert second.messages == []
    gateway.advance(80)
    (moved,) = second.messages
    assert "telegram failed" in moved.text and (REPEAT_MARK in moved.text) == (fault == "502-html")
    gateway.send(say("two"))
    gateway.advance(25)
    assert [each.text.split("\n")[1] for each in second.messages] == ["one", "two"]


def test_a_wait_of_an_hour_is_not_sat_out(first, second, start_listening):
    gateway = start_listening(second, first, latch={"remind_after": "off"})
    second.inject("429-html")
    gateway.send(say("fire", severity="critical"))
    assert "asked to wait 3600 s" in first.messages[0].text
    gateway.stride(3620)
    assert (len(first.messages), second.messages, gateway.gateway.problems()) == (1, [], [])


def test_nothing_moves_to_the_console_or_off_the_list(first, second, start_listening, capsys):
    gateway = start_listening(first, second, deliver_to=["telegram", "console"])
    first.inject("403", times=None)
    gateway.send(say("stay"))
    gateway.stride(400)
    assert (second.messages, "stay" in capsys.readouterr().out) == ([], False)
    assert gateway.request("GET", "/healthz").status == 503
    first.clear_faults()
    gateway.advance(30)
    assert [each.text.split("\n")[1] for each in first.messages] == ["stay"]


@pytest.mark.parametrize("mended", ["first", "second"])
def test_while_both_fail_it_is_not_tossed_about_and_it_arrives_on_whichever_mends(first, second, gateway, mended):
    for chat in (first, second):
        chat.inject("403", times=None)
    flow = gateway.send(say("the build is red"))
    gateway.stride(700)
    assert gateway.kinds(flow).count("delivery.moved") <= 3
    (chat := {"first": first, "second": second}[mended]).clear_faults()
    gateway.stride(400)
    # Alone, or in a catch-up with the news that a platform failed.
    assert sum(each.text.count("the build is red") for each in chat.messages) == 1


def test_a_moved_incident_is_answered_and_kept_up_to_date_where_it_landed(first, second, gateway):
    first.inject("403")
    gateway.send(observation("disk"))
    second.taps(second.messages[0], "Ack")
    gateway.advance(30)
    assert "acknowledged" in second.messages[0].text
    gateway.send(observation("disk", "resolved"))
    gateway.advance(10)
    assert ["disk — resolved" in read(each.text) for each in (*first.messages, *second.messages)] == [True, True]


def test_a_message_that_is_refused_even_as_a_file_moves_and_the_platform_stays_in_use(first, second, gateway):
    first.inject("400", times=2)
    gateway.send([say("cursed"), say("fine", "other")])
    gateway.advance(5)
    assert [[each.text.split("\n")[1] for each in chat.messages] for chat in (first, second)] == [["fine"], ["cursed"]]


def test_the_owner_is_told_when_a_sources_only_platform_fails(first, second, start_listening):
    gateway = start_listening(first, second, sources={"ci": {"platforms": ["discord"]}})
    second.inject("403", times=None)
    gateway.send(say("only there"))
    gateway.stride(120)
    assert ["Cannot deliver to discord" in each.text for each in first.messages] == [True]
    second.clear_faults()
    gateway.advance(30)
    assert ("only there" in second.messages[0].text, "resolved" in read(first.messages[1].text)) == (True, True)


def test_an_escalation_goes_everywhere_at_once_and_a_dead_platform_gets_its_own_copy_later(
    first, second, open_chat, start_listening, model
):
    model.policy = decide_each("escalate")
    gateway = start_listening(first, second, third := open_chat("slack"), agent=model.settings)
    first.go_down()
    gateway.send(say("wake up"))
    third.wait_for(lambda: second.messages and third.messages)
    gateway.stride(400)
    first.come_up()
    gateway.advance(30)
    assert [sum("wake up" in each.text for each in chat.messages) for chat in (first, second, third)] == [1, 1, 1]
    assert gateway.audit().problems == []
