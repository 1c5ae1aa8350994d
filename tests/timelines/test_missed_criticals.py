"""Criticals that could slip by: by expiring unsent, in a store that stops, or in a crash loop."""

import pytest

from stream.reports.stuck import stuck_messages
from tests.support.answering import TELEGRAM, tap
from tests.support.timeline import HOUR, MINUTE


@pytest.mark.parametrize("kind", ["alert", "ask"])
def test_a_critical_that_expires_in_a_platform_outage_arrives_without_sound_and_says_so(day, kind):
    day.go_down(HOUR)
    day.say("smoke in the hall", severity="critical", kind=kind, expiresAt=day.stamp(10 * MINUTE))
    day.say("taxi is here", expiresAt=day.stamp(10 * MINUTE))
    day.wait(4 * HOUR)
    (told,) = day.messages
    assert told.silent and "smoke in the hall" in told.text and "Expired" in told.text and "taxi" not in told.text


def test_a_critical_that_expired_on_its_way_here_is_told_too(day):
    day.say("smoke in the hall", severity="critical", expiresAt=day.stamp(-1))
    day.wait(4 * HOUR)
    (told,) = day.messages
    assert told.silent and "Expired: smoke in the hall" in told.text


def test_an_expired_critical_does_not_quieten_a_live_one(day):
    day.go_down(HOUR)
    day.say("smoke in the hall", severity="critical", expiresAt=day.stamp(MINUTE))
    day.say("water in the cellar", "house", severity="critical")
    day.wait(HOUR + 6 * MINUTE)
    assert any("water in the cellar" in message.text and not message.silent for message in day.messages)


def test_an_ack_in_chat_between_the_runs_of_a_crash_loop_stops_its_reminders(begin):
    day = begin(platforms=TELEGRAM)

    def run(times, down, up):
        for _ in range(times):
            day.observe("db", severity="critical")
            day.wait(down)
            day.observe("db", "resolved", "critical")
            day.wait(up)

    run(2, 11 * MINUTE, 9 * MINUTE)
    run(4, MINUTE, MINUTE)
    assert "keeps failing, up for now" in day.messages[-1].text
    tap(day, day.messages[-1])
    sent = len(day.messages)
    run(60, MINUTE, MINUTE)
    assert day.incident("db").acknowledged and all(message.silent for message in day.messages[sent:])


def test_a_critical_counts_as_stuck_while_it_gathers_or_waits_to_last_and_no_longer(day):
    def stuck():
        return [event.payload.text for event in stuck_messages(day.views)]

    for state in ("open", "resolved", "open"):
        day.observe("db", state, "critical")
    for n in range(4):
        day.say(f"pump {n} stopped", severity="critical")
    day.say("for later", severity="critical", notBefore=day.stamp(HOUR))
    day.wait(10)
    assert stuck() == ["db is open", "pump 3 stopped"]
    day.wait(6 * MINUTE)
    assert stuck() == []
