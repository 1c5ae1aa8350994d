"""Reminders, staleness, and what the owner can do to an incident."""

import pytest

from protocols.incidents import IncidentAction
from tests.support.harness import DAILY_REMINDERS
from tests.support.reading import read
from tests.support.timeline import DAY, HOUR, MINUTE


@DAILY_REMINDERS
def test_an_unanswered_critical_pings_once_a_day_and_never_goes_stale(day):
    day.observe("db", severity="critical")
    day.wait(20 * DAY)
    pings = day.expect(*["db — open, critical"] * 21)
    assert len({ping.at.date() for ping in pings}) == 21
    assert day.incident("db").slots_spent == ("open",)


@pytest.mark.parametrize("start", ["2027-03-13 23:30", "2027-11-06 00:30"])
@DAILY_REMINDERS
def test_a_clock_change_neither_skips_nor_doubles_a_daily_reminder(begin, start):
    week = begin(start, timezone="America/Los_Angeles")
    week.observe("db", severity="critical")
    week.wait(3 * DAY + 2 * HOUR)
    pings = week.expect(*["critical"] * 4)
    assert {week.local(ping.at)[-5:] for ping in pings} == {start[-5:]}


def test_early_reminders_are_outside_the_cap_and_stop_on_ack(begin):
    day = begin(latch={"remind_after": "1h"})
    day.observe("db", severity="critical")
    day.observe("disk", severity="high")
    day.expect("db", "disk")
    day.wait(6 * HOUR)
    day.expect(*["db — open, critical"] * 2)
    day.act("ack", "db")
    day.wait(2 * DAY)
    day.expect()


def test_early_reminders_go_on_after_a_snooze_when_the_slots_are_spent(begin):
    day = begin(latch={"remind_after": "30m"})
    for severity in ("normal", "high", "critical"):
        day.observe("db", severity=severity)
    day.expect("normal", "high", "critical")
    day.act("snooze", "db")
    day.wait(HOUR + 30 * MINUTE)
    day.expect("critical", "critical")


def test_an_ack_lasts_through_any_changes_until_resolution(day):
    day.observe("db", severity="critical")
    day.act("ack", "db")
    for value in range(100):
        day.observe("db", "changed", "critical", evidence={"lag": value})
        day.wait(HOUR)
    day.expect("critical")
    assert day.last_word("db") == "open, critical, acknowledged"
    day.observe("db", "resolved")
    day.observe("db", severity="critical")
    day.wait(MINUTE)
    assert "acknowledged" not in day.expect("resolved", "open again, critical")[-1].first_text


@pytest.mark.parametrize("action", ["ack", "snooze"])
def test_a_rise_in_severity_ends_an_ack_or_a_snooze(day, action):
    day.observe("db")
    day.act(action, "db")
    day.observe("db", severity="high")
    day.wait(2 * HOUR)
    day.expect("open, normal", "open, high")
    assert day.last_word("db") == "open, high"


def test_a_snooze_is_silent_and_then_pings_as_no_longer_snoozed(day):
    day.observe("db")
    day.act("snooze", "db")
    day.observe("db", "changed", text="worse")
    day.wait(HOUR - 1)
    (first,) = day.expect("open")
    assert day.last_word("db") == "open, normal, snoozed"
    day.wait(MINUTE)
    (ping,) = day.expect("db — open, normal")
    assert ping.heading.endswith("worse") and "snoozed" not in ping.first_text
    assert "snoozed" not in first.text


def test_snoozing_again_and_again_pings_each_time_whatever_the_cap(day):
    day.observe("db")
    for _ in range(6):
        day.act("snooze", "db")
        day.wait(HOUR + MINUTE)
    day.expect(*["open"] * 7)
    assert day.last_word("db") == "open, normal"


def test_a_snooze_loses_neither_a_resolution_nor_a_reopening(day):
    day.observe("db")
    day.act("snooze", "db", DAY)
    day.observe("db", "resolved")
    day.observe("db")
    day.wait(10 * MINUTE)
    day.expect("open", "resolved", "open again")


def test_an_ack_while_the_ping_is_on_its_way_shows_in_it(day):
    day.phone.while_sending.append(lambda: day.append("monitor", IncidentAction("db", "ack")))
    day.observe("db")
    day.wait(MINUTE)
    assert day.last_word("db") == "open, normal, acknowledged"


def test_closing_is_an_edit_and_a_sender_that_goes_on_reopens_it(day):
    day.observe("db")
    day.act("close", "db")
    day.wait(HOUR)
    day.expect("open")
    assert day.last_word("db") == "closed by you"
    day.observe("db")
    day.wait(10 * MINUTE)
    day.expect("open again")


@pytest.mark.parametrize("action", ["ack", "snooze", "close"])
def test_acting_on_what_is_not_open_changes_nothing(day, action):
    day.act(action, "db")
    assert day.receipts("latch")[-1].verb == "drop"
    day.observe("db")
    day.observe("db", "resolved")
    before = day.incident("db")
    day.act(action, "db")
    assert day.incident("db") == before


@pytest.mark.parametrize("severity", ["normal", "critical"])
def test_seven_silent_days_close_it_as_stale_so_that_a_recurrence_pings(day, severity):
    day.observe("db", severity=severity)
    day.act("ack", "db")
    day.wait(DAY)
    day.observe("db", severity=severity)
    day.wait(7 * DAY - 1)
    assert day.incident("db").status == "open"
    day.wait(DAY)
    day.expect("open")
    assert "db — closed as stale" in read(day.digests[-1].first_text)
    day.observe("db", severity=severity)
    day.expect(f"open again, {severity}")


def test_a_resolution_that_comes_after_it_went_stale_is_still_heard(day):
    day.observe("db")
    day.wait(10 * DAY)
    day.observe("db", "resolved")
    day.expect("open", "resolved")
