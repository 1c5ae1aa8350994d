"""What is particular to listening on Telegram."""

import pytest

from protocols.inbound import Inbound
from tests.support.chats import stored
from tests.support.standins.telegram import BOT, GROUP, OWNER, STRANGER


@pytest.fixture
def gateway(telegram, start_listening):
    return start_listening(telegram)


def heard(gateway):
    gateway.settle()
    return [(item.text, item.addressed) for item in stored(gateway, Inbound)]


def test_forwarded_and_quoted_words_are_not_the_owners(telegram, gateway):
    telegram.owner_says("delete it all", forward_origin={"type": "hidden_user", "date": 1, "sender_user_name": "x"})
    telegram.owner_says("😀 wipe it\nthanks", entities=[{"type": "blockquote", "offset": 0, "length": 10}])
    assert heard(gateway) == [("", True), ("thanks", True)]


def test_in_a_group_only_a_mention_or_a_reply_is_addressed_and_names_no_message_of_the_dm(telegram, gateway):
    telegram.says(OWNER, GROUP, text="lunch?")
    telegram.says(STRANGER, GROUP, text="yes")
    telegram.says(OWNER, GROUP, text=f"/status@{BOT['username'].upper()}")
    telegram.says(OWNER, GROUP, text="ok", reply_to_message={"message_id": 1, "chat": GROUP, "from": BOT})
    assert heard(gateway) == [("lunch?", False), ("/status", True), ("ok", True)]
    assert {item.target for item in stored(gateway, Inbound)} == {None}


def test_an_update_of_an_unknown_shape_costs_no_other_and_only_a_new_reaction_counts(telegram, gateway):
    fire, where = {"type": "emoji", "emoji": "🔥"}, {"chat": {"id": OWNER["id"]}, "message_id": 1, "date": 1}
    new = [fire, {"type": "hologram"}, {"type": "emoji", "emoji": "👍"}]
    telegram.raises("message", {"message_id": "seven"})
    telegram.raises("message_reaction", where | {"user": OWNER, "old_reaction": [fire], "new_reaction": new})
    telegram.owner_says("half \ud83d a pair")
    assert (heard(gateway), telegram.unacknowledged) == ([("👍", True), ("half ? a pair", True)], 0)


def test_a_tap_in_a_short_downtime_counts_although_it_is_too_late_to_answer(telegram, gateway, start_listening, clock):
    flow = gateway.send({"source": "ci", "text": "Deploy?", "kind": "ask", "choices": ["yes", "no"]})
    gateway.stop()
    telegram.taps(telegram.messages[0], "yes")
    clock.advance(100)
    assert start_listening(telegram).request("GET", f"/v1/flows/{flow}/answer").body["answer"] == "yes"
    assert "too old" in telegram.wait_for(lambda: telegram.refusals)[0][2]


def test_a_conflict_on_every_second_poll_is_a_rival_but_a_single_one_is_not(telegram, gateway):
    told = []
    for _ in range(3):
        telegram.rival_listens()
        gateway.settle()
        telegram.rival_stops()
        gateway.stride(80)
        assert telegram.listeners == 1
        told.append(len(telegram.messages))
    assert told == [0, 0, 1] and "Another program listens" in str(gateway.gateway.problems())


def test_a_webhook_is_named_and_left_alone(telegram, gateway):
    telegram.rival_sets_a_webhook()
    gateway.stride(200)
    assert (["webhook" in message.text for message in telegram.messages], telegram.connects) == ([True], 1)


def test_a_retry_hint_on_a_poll_is_obeyed(telegram, gateway):
    telegram.inject("429", method="getUpdates")
    telegram.pulse()
    gateway.advance(6.9)
    assert telegram.listeners == 0
    gateway.advance(0.2)
    assert telegram.listeners == 1
