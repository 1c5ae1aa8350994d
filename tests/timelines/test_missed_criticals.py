"""Criticals that could slip by: in a store that stops, or in a crash loop."""

from stream.reports.stuck import stuck_messages
from tests.support.answering import TELEGRAM, tap
from tests.support.timeline import HOUR, MINUTE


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
