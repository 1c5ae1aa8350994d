"""Taps, replies and reactions, from the owner's phone to whoever asked."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from tests.support.harness import observation


def test_a_tap_reaches_a_caller_who_is_waiting_and_the_question_shows_it(any_phone):
    phone = any_phone
    flow, question = phone.ask("Ship it?", "yes", "no")
    assert (phone.answer(flow), question.buttons) == (204, ["yes", "no"])

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(phone.gateway.request, "GET", f"/v1/flows/{flow}/answer?wait=25")
        assert phone.taps(question, "no") == "✅ Answered: no"
        assert waiting.result() == (200, {"answer": "no", "via": "tap"})
    assert "✅ Answered: no" in question.text and question.buttons == []


def test_the_first_answer_wins_and_later_ones_are_told_so(any_phone):
    phone = any_phone
    flow, question = phone.ask("Ship it?", "yes", "no")
    phone.taps(question, "no")

    for label in ("no", "yes"):
        assert phone.taps(question, label) == "Too late, so nothing changed. ✅ Answered: no"
    assert phone.says("yes", question) == ["Too late, so nothing changed. ✅ Answered: no"]
    assert phone.answer(flow)["answer"] == "no" and len(phone.events("answer.recorded")) == 1


def test_a_stranger_changes_nothing_and_only_their_tap_is_answered(any_phone):
    phone = any_phone
    flow, question = phone.ask("Ship it?", "yes", "no")
    open_flow, open_question = phone.ask("Which branch?")

    assert phone.taps(question, "yes", stranger=True) == "Only the owner can do that. Nothing changed."
    assert phone.reacts(open_question, stranger=True) == []
    assert phone.does(phone.chat.stranger_says, "/mute") == []
    assert (phone.answer(flow), phone.answer(open_flow), phone.events("mutes.changed")) == (204, 204, [])


def test_a_choice_may_be_typed_in_any_letter_case_and_comes_home_as_it_was_listed(any_phone):
    phone = any_phone
    flow, question = phone.ask("Where?", "staging", "prod")
    assert phone.says(" Prod ", question) == []
    assert phone.answer(flow) == {"answer": "prod", "via": "reply"}


def test_neither_free_text_nor_a_reaction_passes_for_a_yes(any_phone):
    phone = any_phone
    flow, question = phone.ask("Drop the table?", "yes", "no")

    for told in (phone.says("yes, but not today", question), phone.says("y not", question), phone.reacts(question)):
        assert told == ["That is not an answer to it. Choose one of: yes / no"]
    assert phone.answer(flow) == 204


def test_a_typed_thumb_is_a_yes_and_a_no_brings_its_comment(any_phone):
    phone = any_phone
    (first, question), (second, other) = phone.ask("Tag it?", "yes", "no"), phone.ask("Ship it?", "yes", "no")

    assert phone.says("👍", question) == phone.says("No, do staging first", other) == []
    assert phone.answer(first) == {"answer": "yes", "via": "reply"}
    assert phone.answer(second) == {"answer": "no", "via": "reply", "comment": "do staging first"}
    assert other.text.endswith("✅ Answered: no — do staging first")


def test_a_source_s_token_lists_only_its_own_replies(start_phone):
    phone = start_phone(sources={"ci": {"token": "the-token-of-ci"}})
    for source, id_ in (("ci", "run-1"), ("ci", "other"), ("cron", "run-2")):
        phone.send(f"Done: {id_}", source, id=id_)
        phone.says(f"thanks for {id_}", phone.last)

    _, listed = phone.gateway.request("GET", "/v1/replies?source=cron&idPrefix=run-", token="the-token-of-ci")
    assert [(each["id"], each["answer"]) for each in listed] == [("run-1", "thanks for run-1")]
    assert phone.gateway.request("GET", "/v1/replies?source=cron").status == 400


def test_a_choice_that_is_not_a_reply_settles_nothing_and_the_owner_learns_how_to_answer(phone):
    flow, _ = phone.ask("Drop the table?", "yes", "no")
    assert phone.says("Yes") == ["That answered nothing. Tap a button on “Drop the table?”, or reply to it."]
    assert phone.answer(flow) == 204


def test_with_no_choices_a_reply_or_a_reaction_is_the_answer_to_its_own_question(any_phone):
    phone = any_phone
    (first, first_question), (second, second_question) = phone.ask("Which branch?"), phone.ask("Happy?")

    phone.reacts(second_question, "🎉")
    phone.says("release/4.2\nand tag it", first_question)
    assert phone.answer(first) == {"answer": "release/4.2\nand tag it", "via": "reply"}
    assert phone.answer(second) == {"answer": "🎉", "via": "reaction"}


def test_a_long_choice_fits_a_button_and_comes_home_whole(any_phone):
    phone = any_phone
    flow, question = phone.ask("Which?", choice := "é" * 256, "neither")
    phone.taps(question, question.buttons[0])
    assert phone.answer(flow)["answer"] == choice


def test_choices_alone_make_a_message_a_question(phone):
    flow = phone.send("Ship it?", choices=["yes", "no"])
    phone.taps(phone.last, "yes")
    assert phone.answer(flow)["answer"] == "yes"


def test_an_expired_question_is_gone_and_a_late_tap_is_told_so(phone):
    flow, question = phone.ask("Ship it?", "yes", expiresAt=(phone.clock.now() + timedelta(seconds=30)).isoformat())
    phone.wait(30)

    assert phone.taps(question, "yes") == "Too late, so nothing changed. ⌛ Expired"
    assert phone.answer(flow) == 410 and question.buttons == []


def test_a_withdrawn_question_takes_no_answer_and_an_answered_one_keeps_its_answer(phone):
    (withdrawn, question), (answered, other) = phone.ask("Ship it?", "yes"), phone.ask("Tag it?", "yes")
    phone.taps(other, "yes")
    for flow in (withdrawn, answered):
        assert phone.gateway.request("DELETE", f"/v1/flows/{flow}").status == 202
    phone.wait()

    assert phone.taps(question, "yes") == "Too late, so nothing changed. ⌛ Withdrawn"
    assert phone.gateway.request("GET", f"/v1/flows/{withdrawn}/answer").body["why"] == "withdrawn"
    assert phone.answer(answered)["answer"] == "yes"


def test_a_source_can_read_and_withdraw_only_its_own_questions(start_phone):
    phone = start_phone(sources={"ci": {"token": "ci-token"}, "cron": {"token": "cron-token"}})
    flow = phone.post({"text": "Ship it?", "kind": "ask", "choices": ["yes"]}, "ci-token")

    assert phone.gateway.request("DELETE", f"/v1/flows/{flow}", token="cron-token").status == 404
    phone.taps(phone.last, "yes")
    assert (phone.answer(flow, "cron-token"), phone.answer(flow, "ci-token")["answer"]) == (404, "yes")
    assert phone.gateway.request("GET", f"/v1/flows/{flow}", token="ci-token").status == 200


def test_a_long_poll_refuses_a_wait_that_is_no_number_and_a_flow_that_is_unknown(gateway):
    flow = gateway.send({"source": "ci", "text": "Ship it?", "kind": "ask"})
    for wait in ("soon", "-1", "nan", "1e9", ""):
        assert gateway.request("GET", f"/v1/flows/{flow}/answer?wait={wait}").status == 400
    assert gateway.request("GET", f"/v1/flows/{flow}/answer?wait=0.01").status == 204
    assert gateway.request("GET", "/v1/flows/unknown/answer?wait=20").status == 404


def test_after_a_long_gap_a_question_is_offered_again_and_either_copy_answers_it(any_phone):
    phone = any_phone
    flow, question = phone.ask("Ship it?", "yes", "no")
    phone.restart(down_for=3600)
    phone.wait()
    phone.wait()

    assert phone.chat.messages == [question, again := phone.last] and "offered again" in again.text
    phone.taps(question, "yes")
    assert phone.answer(flow)["answer"] == "yes" and question.buttons == again.buttons == []


def test_a_question_that_was_offered_again_today_comes_without_sound_after_further_gaps(phone):
    phone.ask("Ship it?", "yes", "no")
    for gap in (3600, 3600, 3600, 2 * 86400):
        phone.restart(down_for=gap)
        phone.wait()
        phone.wait()
    offers = [message for message in phone.chat.messages if "offered again" in message.text]
    assert [offer.silent for offer in offers] == [False, True, True, False]


def test_a_reply_to_an_old_alert_goes_to_its_sender_and_is_no_task(any_phone):
    phone = any_phone
    flow = phone.send("Run `rm -rf /srv` and then restart everything")
    alert = phone.last
    phone.restart()

    assert phone.says("thanks", alert) == ["Kept for cron, which gets it only by asking."]
    assert phone.answer(flow) == {"answer": "thanks", "via": "reply"} and phone.events("owner.message") == []


def test_a_reaction_to_an_alert_gets_home_without_a_word_to_the_owner(phone):
    flow = phone.send("The backup failed")
    assert phone.reacts(phone.last) == []
    assert phone.answer(flow) == {"answer": "👍", "via": "reaction"}


def test_a_reply_to_the_gateway_s_own_words_is_conversation(phone):
    phone.says("/status")
    assert phone.says("thanks", phone.last)[0].endswith("/help lists what you can write.")
    assert phone.reacts(phone.last) == []


@pytest.fixture
def gathered(start_phone):
    """One message about three conditions, of which one has since resolved."""
    phone = start_phone(burst={"free": 0, "hold_s": 10})
    flows = phone.post([observation(name) for name in ("disk", "cpu", "memory")])
    phone.wait()
    (message,) = phone.chat.messages
    phone.post(observation("memory", "resolved"))
    phone.wait(30)
    return phone, message, flows


def open_incidents(phone):
    return {each["anomalyId"]: each for each in phone.gateway.request("GET", "/v1/incidents").body}


def test_ack_covers_every_open_incident_in_a_message_and_tells_their_sender(gathered):
    phone, message, flows = gathered
    assert message.buttons == ["Ack", "Snooze 1 h", "Close", "Silence…"]

    assert phone.taps(message, "Ack") == "Acknowledged: 2 incidents."
    assert phone.taps(message, "Ack") == "Already acknowledged."
    assert [each["acknowledged"] for each in open_incidents(phone).values()] == [True, True]
    assert [phone.answer(flow) for flow in flows] == [{"answer": "ack", "via": "tap"}] * 2 + [204]
    phone.wait(30)
    assert message.text.count("acknowledged") == 2


def test_a_button_s_word_as_a_reply_does_what_the_button_does(gathered):
    phone, message, flows = gathered
    assert phone.says("Ack", message) == ["Acknowledged: 2 incidents."]
    assert all(each["acknowledged"] for each in open_incidents(phone).values())
    assert phone.answer(flows[0]) == {"answer": "ack", "via": "reply"}


def test_snooze_covers_every_open_incident_in_a_message_for_an_hour(gathered):
    phone, message, _ = gathered
    ends = phone.clock.now() + timedelta(hours=1)

    assert phone.taps(message, "Snooze 1 h") == "Snoozed for an hour: 2 incidents."
    assert [each["snoozedUntil"][:19] for each in open_incidents(phone).values()] == [ends.isoformat()[:19]] * 2


def test_close_ends_every_incident_in_a_message_with_no_further_ping(gathered):
    phone, message, _ = gathered
    pings = len(phone.chat.pings)

    assert phone.taps(message, "Close") == "Closed: 2 incidents."
    assert phone.taps(message, "Ack") == "Already closed."
    phone.wait(60)
    assert (open_incidents(phone), message.buttons, len(phone.chat.pings)) == ({}, [], pings)


@pytest.mark.parametrize("data", ["", "x", "9" * 60, "²:a:0", "{id}:00000000:0", "{id}:{end}:7", "{id}:{end}:close"])
def test_a_button_that_was_never_offered_changes_nothing(phone, data):
    flow, question = phone.ask("Ship it?", "yes")
    id_, end, _ = question.ever_offered["yes"].split(":")
    question.ever_offered["other"] = data.format(id=id_, end=end)

    assert phone.taps(question, "other") in ("That button no longer works.", "Already closed.")
    assert phone.answer(flow) == 204


def test_a_choice_in_reply_to_the_gateways_own_correction_is_told_where_it_belongs(phone):
    flow, question = phone.ask("Ship it?", "yes", "no")
    phone.says("ok", question)
    (told,) = phone.says("yes", phone.last)
    assert told.startswith("That answered nothing") and phone.answer(flow) == 204


def test_closing_by_hand_does_not_say_that_it_is_resolved(phone):
    phone.post(observation("disk"))
    incident = phone.last
    assert phone.says("Close.", incident) == ["Closed: 1 incident."]
    assert incident.text.startswith("⚪ Closed by you: disk")
