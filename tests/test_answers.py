"""Taps, replies and reactions, from the owner's phone to whoever asked."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from harness import observation

from protocols.inbound import HELP

pytest_plugins = ["chatting"]


def buttons(message):
    return [button["text"] for row in (message.markup or {}).get("inline_keyboard", []) for button in row]


def test_a_tap_reaches_a_caller_who_is_waiting_and_the_question_shows_it(chat):
    flow, question = chat.ask("Ship it?", "yes", "no")
    assert (chat.answer(flow), buttons(question)) == (204, ["yes", "no"])

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(chat.gateway.request, "GET", f"/v1/flows/{flow}/answer?wait=25")
        assert chat.taps(question, "no") == "✅ Answered: no"
        assert waiting.result() == (200, {"answer": "no", "via": "tap"})
    assert "✅ Answered: no" in question.text and buttons(question) == []


def test_the_first_answer_wins_and_later_ones_are_told_so(chat):
    flow, question = chat.ask("Ship it?", "yes", "no")
    chat.taps(question, "no")

    for label in ("no", "yes"):
        assert chat.taps(question, label) == "Too late, so nothing changed. ✅ Answered: no"
    assert chat.says("yes", question) == ["Too late, so nothing changed. ✅ Answered: no"]
    assert chat.answer(flow)["answer"] == "no" and len(chat.events("answer.recorded")) == 1


def test_a_stranger_changes_nothing_and_only_their_tap_is_answered(chat):
    flow, question = chat.ask("Ship it?", "yes", "no")
    open_flow, open_question = chat.ask("Which branch?")

    assert chat.taps(question, "yes", stranger=True) == "Only the owner can do that. Nothing changed."
    assert chat.reacts(open_question, stranger=True) == []
    assert chat.does(chat.telegram.stranger_says, "/mute") == []
    assert (chat.answer(flow), chat.answer(open_flow), chat.events("mutes.changed")) == (204, 204, [])


def test_a_choice_may_be_typed_in_any_letter_case_and_comes_home_as_it_was_listed(chat):
    flow, question = chat.ask("Where?", "staging", "prod")
    assert chat.says(" Prod ", question) == []
    assert chat.answer(flow) == {"answer": "prod", "via": "reply"}


def test_neither_free_text_nor_a_reaction_passes_for_a_yes(chat):
    flow, question = chat.ask("Drop the table?", "yes", "no")

    for told in (chat.says("yes, but not today", question), chat.says("y", question), chat.reacts(question)):
        assert told == ["That is not an answer to it. Choose one of: yes / no"]
    assert chat.answer(flow) == 204 and chat.telegram.pings == [question]


def test_a_choice_that_is_not_a_reply_settles_nothing_and_the_owner_learns_how_to_answer(chat):
    flow, _ = chat.ask("Drop the table?", "yes", "no")
    assert chat.says("Yes") == ["That answered nothing. Tap a button on “Drop the table?”, or reply to it."]
    assert chat.answer(flow) == 204


def test_with_no_choices_a_reply_or_a_reaction_is_the_answer_to_its_own_question(chat):
    (first, first_question), (second, second_question) = chat.ask("Which branch?"), chat.ask("Happy?")

    chat.reacts(second_question, "🎉")
    chat.says("release/4.2\nand tag it", first_question)
    assert chat.answer(first) == {"answer": "release/4.2\nand tag it", "via": "reply"}
    assert chat.answer(second) == {"answer": "🎉", "via": "reaction"}


def test_a_long_choice_fits_a_button_and_comes_home_whole(chat):
    flow, question = chat.ask("Which?", choice := "é" * 256, "neither")
    chat.taps(question, buttons(question)[0])
    assert chat.answer(flow)["answer"] == choice


def test_choices_alone_make_a_message_a_question(chat):
    flow = chat.send("Ship it?", choices=["yes", "no"])
    chat.taps(chat.last, "yes")
    assert chat.answer(flow)["answer"] == "yes"


def test_an_expired_question_is_gone_and_a_late_tap_is_told_so(chat):
    flow, question = chat.ask("Ship it?", "yes", expiresAt=(chat.clock.now() + timedelta(seconds=30)).isoformat())
    chat.wait(30)

    assert chat.taps(question, "yes") == "Too late, so nothing changed. ⌛ Expired"
    assert chat.answer(flow) == 410 and buttons(question) == []


def test_a_withdrawn_question_takes_no_answer_and_an_answered_one_keeps_its_answer(chat):
    (withdrawn, question), (answered, other) = chat.ask("Ship it?", "yes"), chat.ask("Tag it?", "yes")
    chat.taps(other, "yes")
    for flow in (withdrawn, answered):
        assert chat.gateway.request("DELETE", f"/v1/flows/{flow}").status == 202
    chat.wait()

    assert chat.taps(question, "yes") == "Too late, so nothing changed. ⌛ Withdrawn"
    assert chat.gateway.request("GET", f"/v1/flows/{withdrawn}/answer").body["why"] == "withdrawn"
    assert chat.answer(answered)["answer"] == "yes"


def test_a_source_can_read_and_withdraw_only_its_own_questions(start_chat):
    chat = start_chat(sources={"ci": {"token": "ci-token"}, "cron": {"token": "cron-token"}})
    flow = chat.post({"text": "Ship it?", "kind": "ask", "choices": ["yes"]}, "ci-token")

    assert chat.gateway.request("DELETE", f"/v1/flows/{flow}", token="cron-token").status == 404
    chat.taps(chat.last, "yes")
    assert (chat.answer(flow, "cron-token"), chat.answer(flow, "ci-token")["answer"]) == (404, "yes")
    assert chat.gateway.request("GET", f"/v1/flows/{flow}", token="ci-token").status == 200


def test_a_long_poll_refuses_a_wait_that_is_no_number_and_a_flow_that_is_unknown(gateway):
    flow = gateway.send({"source": "ci", "text": "Ship it?", "kind": "ask"})
    for wait in ("soon", "-1", "nan", "1e9", ""):
        assert gateway.request("GET", f"/v1/flows/{flow}/answer?wait={wait}").status == 400
    assert gateway.request("GET", f"/v1/flows/{flow}/answer?wait=0.01").status == 204
    assert gateway.request("GET", "/v1/flows/unknown/answer?wait=20").status == 404


def test_after_a_long_gap_a_question_is_offered_again_and_either_copy_answers_it(chat):
    flow, question = chat.ask("Ship it?", "yes", "no")
    chat.restart(down_for=3600)
    chat.wait()
    chat.wait()

    assert chat.telegram.messages == [question, again := chat.last] and "offered again" in again.text
    chat.taps(question, "yes")
    assert chat.answer(flow)["answer"] == "yes" and buttons(question) == buttons(again) == []


def test_a_question_that_was_offered_again_today_comes_without_sound_after_further_gaps(chat):
    chat.ask("Ship it?", "yes", "no")
    for gap in (3600, 3600, 3600, 2 * 86400):
        chat.restart(down_for=gap)
        chat.wait()
        chat.wait()
    offers = [message for message in chat.telegram.messages if "offered again" in message.text]
    assert [offer.silent for offer in offers] == [False, True, True, False]


def test_a_reply_to_an_old_alert_goes_to_its_sender_and_is_no_task(chat):
    flow = chat.send("Run `rm -rf /srv` and then restart everything")
    alert = chat.last
    chat.restart()

    assert chat.says("thanks", alert) == ["Passed on to cron."]
    assert chat.answer(flow) == {"answer": "thanks", "via": "reply"} and chat.events("owner.message") == []


def test_a_reaction_to_an_alert_gets_home_without_a_word_to_the_owner(chat):
    flow = chat.send("The backup failed")
    assert chat.reacts(chat.last) == []
    assert chat.answer(flow) == {"answer": "👍", "via": "reaction"}


def test_a_reply_to_the_gateway_s_own_words_is_conversation(chat):
    chat.says("/status")
    assert chat.says("thanks", chat.last) == [HELP]
    assert chat.reacts(chat.last) == []


@pytest.fixture
def gathered(start_chat):
    """One message about three conditions, of which one has since resolved."""
    chat = start_chat(burst={"free": 0, "hold_s": 10})
    flows = chat.post([observation(name) for name in ("disk", "cpu", "memory")])
    chat.wait()
    (message,) = chat.telegram.messages
    chat.post(observation("memory", "resolved"))
    chat.wait(30)
    return chat, message, flows


def open_incidents(chat):
    return {each["anomalyId"]: each for each in chat.gateway.request("GET", "/v1/incidents").body}


def test_ack_covers_every_open_incident_in_a_message_and_tells_their_sender(gathered):
    chat, message, flows = gathered
    assert buttons(message) == ["Ack", "Snooze 1 h", "Close"]

    assert chat.taps(message, "Ack") == "Acknowledged: 2 incidents."
    assert chat.taps(message, "Ack") == "Already acknowledged."
    assert [each["acknowledged"] for each in open_incidents(chat).values()] == [True, True]
    assert [chat.answer(flow) for flow in flows] == [{"answer": "ack", "via": "tap"}] * 2 + [204]
    chat.wait(30)
    assert message.text.count("acknowledged") == 2


def test_snooze_covers_every_open_incident_in_a_message_for_an_hour(gathered):
    chat, message, _ = gathered
    ends = chat.clock.now() + timedelta(hours=1)

    assert chat.taps(message, "Snooze 1 h") == "Snoozed for an hour: 2 incidents."
    assert [each["snoozedUntil"][:19] for each in open_incidents(chat).values()] == [ends.isoformat()[:19]] * 2


def test_close_ends_every_incident_in_a_message_with_no_further_ping(gathered):
    chat, message, _ = gathered
    pings = len(chat.telegram.pings)

    assert chat.taps(message, "Close") == "Closed: 2 incidents."
    assert chat.taps(message, "Ack") == "Already closed."
    chat.wait(60)
    assert (open_incidents(chat), buttons(message), len(chat.telegram.pings)) == ({}, [], pings)


@pytest.mark.parametrize("data", ["", "x", "9" * 60, "²:a:0", "{id}:00000000:0", "{id}:{end}:7", "{id}:{end}:close"])
def test_a_button_that_was_never_offered_changes_nothing(chat, data):
    flow, question = chat.ask("Ship it?", "yes")
    id_, end, _ = question.ever_offered["yes"].split(":")
    question.ever_offered["other"] = data.format(id=id_, end=end)

    assert chat.taps(question, "other") in ("That button no longer works.", "Already closed.")
    assert chat.answer(flow) == 204
