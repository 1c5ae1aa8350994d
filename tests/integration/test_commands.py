"""The chat commands, and what a mute holds."""

from datetime import timedelta

from policy.wording.commands import help_for
from tests.support.harness import observation
from tests.support.reading import read


def texts(phone, since):
    return [message.text for message in phone.chat.messages[since:]]


def test_status_gives_health_counts_and_mutes(phone):
    phone.post(observation("disk"))
    phone.says("/mute monitor 2h")

    (status,) = phone.says("/status")
    assert status.startswith("1 alert open.\n🟡 disk is open") and "All is well" not in status
    assert status.endswith("Muted for 2 h: monitor")


def test_a_command_may_start_with_a_bang_or_name_the_bot_and_a_path_is_no_command(phone):
    for written in ("!open", "/OPEN", "/open@hushgate_test_bot"):
        assert phone.says(written) == ["Nothing is open."]
    for written in ("/help", "/start"):
        assert phone.says(written) == [help_for("telegram")]
    for written in ("/opener", "/open/file"):
        assert phone.says(written)[0].startswith("All is well.")


def test_on_slack_replies_name_the_commands_as_they_can_be_typed_there(start_phone):
    phone = start_phone(platform="slack")
    for written, named in {"!help": "!status", "hello": "!help", "!why": "!why", "!mute no such": "!mute"}.items():
        (said,) = phone.says(written)
        assert named in said and "/" not in said


def test_open_lists_questions_and_then_incidents_worst_first(phone):
    phone.post([observation("disk"), observation("database", severity="critical")])
    phone.ask("Ship it?", "yes")

    (listing,) = phone.says("/open")
    assert [line.partition(" · since")[0] for line in listing.splitlines()] == [
        "❓ deploy: Ship it?",
        "🔴 database is open · critical",
        "🟡 disk is open",
    ]


def test_digest_sends_it_now_and_the_morning_s_does_not_repeat_it(phone):
    assert phone.says("/digest") == ["Nothing to report."]
    phone.send("Pruned 12 files", severity="low")

    (digest,) = phone.says("/digest")
    assert digest.startswith("Digest") and "Pruned 12 files" in digest
    phone.send("Pruned 3 logs", severity="low")
    phone.restart(down_for=86400)
    phone.wait()
    assert "Pruned 3 logs" in phone.last.text and "12 files" not in phone.last.text


def test_why_gives_the_reasons_for_the_message_that_it_replies_to(phone):
    flow = phone.send("The backup failed")

    reason = "Told at 09:00 on Telegram. Nothing held it back."
    assert phone.says("/why", phone.last) == [f"• {reason}\nMore: `hushgate open`"]
    assert phone.says("/why") == ["Send /why as a reply to one of my messages."]
    assert phone.answer(flow) == 204


def test_a_mute_holds_all_but_criticals_and_questions_and_ends_in_one_message(phone):
    assert phone.says("/mute 3m")[0].startswith("Muted everything for 3 min.")
    phone.send("The backup failed")
    phone.send("The build failed", "ci")
    phone.send("The site is down", severity="critical")
    _, question = phone.ask("Ship it?")
    assert ["site is down" in ping.text for ping in phone.chat.pings] == [True] and question.silent

    phone.restart()
    sent = len(phone.chat.messages)
    phone.wait(180)
    (held,) = texts(phone, sent)
    assert "backup failed" in held and "build failed" in held


def test_muting_one_source_leaves_the_others_and_unmuting_sends_what_was_held(phone):
    phone.send("Warming up", "ci")
    assert phone.says("/mute CI")[0].startswith("Muted ci for 1 h.")
    sent = len(phone.chat.messages)
    phone.send("The build failed", "ci")
    phone.send("The backup failed")
    assert texts(phone, sent) == ["cron\nThe backup failed"]

    assert phone.says("/unmute cron") == ["That is not muted."]
    assert sorted(phone.says("/unmute ci")) == ["Unmuted.", "ci\nThe build failed"]
    assert phone.says("/unmute") == ["Nothing is muted."]


def test_a_mute_loses_no_resolution(phone):
    phone.post(observation("disk"))
    phone.says("/mute")
    phone.post(observation("disk", "resolved"))

    assert any("disk — resolved" in read(text) for text in phone.says("/unmute"))


def test_a_mute_can_be_made_longer_or_shorter(phone):
    phone.says("/mute 1m")
    phone.send("The backup failed")
    phone.says("/mute 2d")
    sent = len(phone.chat.messages)
    phone.wait(120)
    assert texts(phone, sent) == []

    phone.says("/mute 30s")
    phone.wait(30)
    assert "The backup failed" in phone.last.text


def test_unmuting_one_source_does_not_end_a_mute_of_everything(phone):
    phone.says("/mute")
    phone.says("/mute cron 2h")
    phone.send("The backup failed")

    assert phone.says("/unmute cron") == ["Everything is still muted: /unmute by itself ends that."]


def test_unmuting_does_not_end_a_question_that_expires_when_the_mute_would_have(phone):
    ends = phone.clock.now() + timedelta(hours=1)
    phone.says("/mute")
    flow, _ = phone.ask("Ship it?", expiresAt=ends.isoformat())

    phone.says("/unmute")
    assert phone.answer(flow) == 204


def test_a_source_can_be_muted_before_it_first_sends_and_the_owner_is_warned_of_a_typo(phone):
    assert phone.says("/mute ci 30m")[0].endswith("No source of that name has sent anything yet.")
    phone.send("The build failed", "ci")
    assert "build failed" not in phone.last.text


def test_a_source_whose_name_ends_in_a_number_can_be_muted(phone):
    phone.send("Up", "web 1")
    assert phone.says("/mute web 1")[0].startswith("Muted web 1 for 1 h.")
    assert phone.says("/mute web 1 1h 30m")[0].startswith("Muted web 1 for 1 h 30 min.")


def test_a_mute_that_makes_no_sense_mutes_nothing_and_says_why(phone):
    for argument, why in {
        "30": "with a unit",
        "0m": "longer than zero",
        "31d": "30 days",
        "2 whiles": "/mute 2h",
    }.items():
        (told,) = phone.says(f"/mute {argument}")
        assert told.startswith("Nothing is muted") and why in told
    assert phone.events("mutes.changed") == []


def test_all_means_every_source_a_fraction_is_no_source_and_no_reply_to_a_command_pings(phone):
    assert phone.says("/mute All 2h")[0].startswith("Muted everything for 2 h.")
    assert phone.says("/unmute all") == ["Unmuted."]
    assert phone.says("/mute 1.5h")[0].startswith("Muted everything for 1 h 30 min.")
    assert phone.says("/mute 1w")[0].startswith("Muted everything for 7 days.")
    assert phone.says("/mute ci for 2 hours")[0].startswith("Muted ci for 2 h.")
    assert not phone.chat.pings


def test_a_snooze_lasts_as_long_as_the_reply_says(phone):
    phone.post(observation("disk"))
    alert = phone.last
    for said, length in {"snooze 8h": "8 h", "Snooze for 2 days.": "2 days", "snooze 90m": "1 h 30 min"}.items():
        assert phone.says(said, alert) == [f"Snoozed for {length}: 1 incident."]
    assert phone.says("snooze a bit", alert)[0].startswith("Nothing is snoozed")
    asked = [event.payload.seconds for event in phone.events("incident.action.requested")]
    assert asked == [8 * 3600, 2 * 86400, 5400]


def test_a_reply_to_a_monitor_is_not_called_passed_on(phone):
    phone.gateway.request("POST", "/api/v2/alerts", [{"labels": {"alertname": "Hot"}}])
    phone.wait()
    assert phone.says("looking", phone.last)[0].startswith("That went to nobody: prometheus cannot read replies.")
