"""The chat commands, and what a mute holds."""

from datetime import timedelta

from harness import observation

from protocols.inbound import HELP

pytest_plugins = ["chatting"]


def texts(chat, since):
    return [message.text for message in chat.telegram.messages[since:]]


def test_status_gives_health_counts_and_mutes(chat):
    chat.post(observation("disk"))
    chat.says("/mute monitor 2h")

    (status,) = chat.says("/status")
    assert status.startswith("All is well.\n1 open incident, 0 held for later.\n")
    assert status.endswith("Muted for 2 h: monitor")


def test_a_command_may_start_with_a_bang_or_name_the_bot_and_a_path_is_no_command(chat):
    for written in ("!open", "/OPEN", "/open@hushgate_test_bot"):
        assert chat.says(written) == ["Nothing is open."]
    for written in ("/help", "/start", "/opener", "/open/file"):
        assert chat.says(written) == [HELP]
    assert [event.payload.text for event in chat.events("owner.message")] == ["/opener", "/open/file"]


def test_open_lists_questions_and_then_incidents_worst_first(chat):
    chat.post([observation("disk"), observation("database", severity="critical")])
    chat.ask("Ship it?", "yes")

    (listing,) = chat.says("/open")
    assert [line.partition(", for")[0] for line in listing.splitlines()] == [
        "❓ deploy: Ship it?",
        "• monitor: database — critical",
        "• monitor: disk — normal",
    ]


def test_digest_sends_it_now_and_the_morning_s_does_not_repeat_it(chat):
    assert chat.says("/digest") == ["Nothing to report."]
    chat.send("Pruned 12 files", severity="low")

    (digest,) = chat.says("/digest")
    assert digest.startswith("Digest") and "Pruned 12 files" in digest
    chat.send("Pruned 3 logs", severity="low")
    chat.restart(down_for=86400)
    chat.wait()
    assert "Pruned 3 logs" in chat.last.text and "12 files" not in chat.last.text


def test_why_gives_the_reasons_for_the_message_that_it_replies_to(chat):
    flow = chat.send("The backup failed")

    assert chat.says("/why", chat.last) == [f"• agent: within its source's allowance\nMore: hushgate trace {flow}"]
    assert chat.says("/why") == ["Send /why as a reply to one of my messages."]
    assert chat.answer(flow) == 204


def test_a_mute_holds_all_but_criticals_and_questions_and_ends_in_one_message(chat):
    assert chat.says("/mute 3m")[0].startswith("Muted everything for 3 min.")
    chat.send("The backup failed")
    chat.send("The build failed", "ci")
    chat.send("The site is down", severity="critical")
    _, question = chat.ask("Ship it?")
    assert ["site is down" in ping.text for ping in chat.telegram.pings[1:]] == [True] and question.silent

    chat.restart()
    sent = len(chat.telegram.messages)
    chat.wait(180)
    (held,) = texts(chat, sent)
    assert "backup failed" in held and "build failed" in held


def test_muting_one_source_leaves_the_others_and_unmuting_sends_what_was_held(chat):
    chat.send("Warming up", "ci")
    assert chat.says("/mute CI")[0].startswith("Muted ci for 1 h.")
    sent = len(chat.telegram.messages)
    chat.send("The build failed", "ci")
    chat.send("The backup failed")
    assert texts(chat, sent) == ["cron\nThe backup failed"]

    assert chat.says("/unmute cron") == ["That is not muted."]
    assert sorted(chat.says("/unmute ci")) == ["Unmuted.", "ci\nThe build failed"]
    assert chat.says("/unmute") == ["Nothing is muted."]


def test_a_mute_loses_no_resolution(chat):
    chat.post(observation("disk"))
    chat.says("/mute")
    chat.post(observation("disk", "resolved"))

    assert any("disk — resolved" in text for text in chat.says("/unmute"))


def test_a_mute_can_be_made_longer_or_shorter(chat):
    chat.says("/mute 1m")
    chat.send("The backup failed")
    chat.says("/mute 2d")
    sent = len(chat.telegram.messages)
    chat.wait(120)
    assert texts(chat, sent) == []

    chat.says("/mute 30s")
    chat.wait(30)
    assert "The backup failed" in chat.last.text


def test_unmuting_one_source_does_not_end_a_mute_of_everything(chat):
    chat.says("/mute")
    chat.says("/mute cron 2h")
    chat.send("The backup failed")

    assert chat.says("/unmute cron") == ["Everything is still muted: /unmute by itself ends that."]


def test_unmuting_does_not_end_a_question_that_expires_when_the_mute_would_have(chat):
    ends = chat.clock.now() + timedelta(hours=1)
    chat.says("/mute")
    flow, _ = chat.ask("Ship it?", expiresAt=ends.isoformat())

    chat.says("/unmute")
    assert chat.answer(flow) == 204


def test_a_source_can_be_muted_before_it_first_sends_and_the_owner_is_warned_of_a_typo(chat):
    assert chat.says("/mute ci 30m")[0].endswith("No source of that name has sent anything yet.")
    chat.send("The build failed", "ci")
    assert "build failed" not in chat.last.text


def test_a_source_whose_name_ends_in_a_number_can_be_muted(chat):
    chat.send("Up", "web 1")
    assert chat.says("/mute web 1")[0].startswith("Muted web 1 for 1 h.")
    assert chat.says("/mute web 1 1h 30m")[0].startswith("Muted web 1 for 1 h 30 min.")


def test_a_mute_that_makes_no_sense_mutes_nothing_and_says_why(chat):
    for argument, why in {
        "30": "with a unit",
        "0m": "longer than zero",
        "31d": "30 days",
        "2 hours": "/mute 2h",
    }.items():
        (told,) = chat.says(f"/mute {argument}")
        assert told.startswith("Nothing is muted") and why in told
    assert chat.events("mutes.changed") == []
