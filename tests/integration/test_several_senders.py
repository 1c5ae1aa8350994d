"""Replies to a message that gathers several senders, and questions that were too many to send."""

import pytest


@pytest.fixture
def storm(phone):
    """The gathered message, and the flow of each of its senders."""
    names = [*"abcde", "db", "web"]
    flows = phone.post([{"source": name, "text": "lost its uplink", "severity": "critical"} for name in names])
    phone.wait(40)
    assert "db" in phone.last.text and "web" in phone.last.text
    return phone.last, dict(zip(names, flows, strict=True))


def answers(phone, flows):
    return {name: got["answer"] for name, flow in flows.items() if (got := phone.answer(flow)) != 204}


def test_a_reply_to_several_senders_reaches_none_until_one_is_named(phone, storm):
    message, flows = storm
    (asked,) = phone.says("restart it", message)
    assert "Which sender is it for: db, web?" in asked
    assert phone.says("wbe", phone.last) == [asked] and answers(phone, flows) == {}
    assert phone.says("Web", phone.last) == ["Kept for web, which gets it only by asking."]
    assert answers(phone, flows) == {"web": "restart it"}


@pytest.mark.parametrize(("name", "reached"), [("db", ["db"]), ("All", ["db", "web"])])
def test_a_reply_may_begin_with_the_senders_name(phone, storm, name, reached):
    message, flows = storm
    phone.says(f"{name}: restart it", message)
    assert answers(phone, flows) == dict.fromkeys(reached, "restart it")


def test_each_question_of_a_flood_can_still_be_answered(phone):
    flows = phone.post(
        [{"source": "agent", "text": f"Delete {n}?", "kind": "ask", "choices": ["yes"]} for n in range(13)]
    )
    phone.wait(20)
    assert len(phone.chat.messages) == 6 and "/questions" in phone.last.text
    assert phone.says("yes", phone.last)[0].startswith("That answered nothing")

    phone.says("/questions delete 12")
    (question,) = (message for message in phone.chat.messages if "Delete 12?" in message.text)
    phone.taps(question, "yes")
    assert phone.answer(flows[12])["answer"] == "yes"

    phone.says("/questions")
    phone.wait(20)
    assert any("More are waiting" in message.text for message in phone.chat.messages)
    phone.says("/questions agent")
    phone.wait(20)
    assert sum(message.buttons == ["yes"] for message in phone.chat.messages) == 12
