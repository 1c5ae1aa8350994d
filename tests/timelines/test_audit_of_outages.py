"""The audit names an outage that lasted and made no ping, and no other."""

import pytest

from policy.incidents import pings
from policy.wording import contents
from tests.support.timeline import DAY, HOUR, MINUTE, Timeline


def spend_the_days_pings(day, severity):
    for state in ("open", "resolved") * 2:
        day.observe("db", state, severity)
        day.wait(20 * MINUTE)


@pytest.fixture
def silent_past_the_cap(monkeypatch):
    monkeypatch.setattr(pings, "_earned_at", lambda incident, settings, now: None)
    with Timeline() as day:
        yield day


@pytest.mark.parametrize("recovers", [False, True])
@pytest.mark.parametrize(("severity", "hours"), [("critical", 1), ("high", 4), ("normal", 8)])
def test_an_outage_that_the_cap_silenced_is_named(silent_past_the_cap, severity, hours, recovers):
    day = silent_past_the_cap
    spend_the_days_pings(day, severity)
    day.observe("db", severity=severity)
    day.wait(hours * HOUR - MINUTE)
    assert day.problems() == []
    day.wait(31 * MINUTE)
    if recovers:
        day.observe("db", "resolved")
    assert day.problems() == [
        f"monitor: db was open and {severity} for {hours} h 30 min from 2027-01-04 10:20 UTC, and made no ping"
    ]


def test_a_crash_loop_that_the_cap_silenced_is_named(silent_past_the_cap):
    day = silent_past_the_cap
    spend_the_days_pings(day, "critical")
    for state in ("open", "resolved") * 20:
        day.observe("db", state, "critical")
        day.wait(2 * MINUTE)
    (problem,) = day.problems()
    assert "made no ping" in problem


@pytest.mark.parametrize("action", ["ack", "snooze", "close"])
def test_silence_that_the_owner_asked_for_is_no_fault(silent_past_the_cap, action):
    day = silent_past_the_cap
    spend_the_days_pings(day, "critical")
    day.observe("db", severity="critical")
    day.act(action, "db", DAY)
    day.wait(6 * HOUR)
    assert day.problems() == []


def test_a_ping_that_is_lost_on_its_way_is_named(monkeypatch):
    monkeypatch.setattr(contents, "_still_owed", lambda *arguments: False)
    with Timeline() as day:
        day.observe("db", severity="critical")
        day.wait(2 * HOUR)
        (problem,) = day.problems()
        assert "db was open and critical for 2 h" in problem


def test_a_ping_that_waits_for_the_end_of_quiet_hours_is_no_fault(begin):
    night = begin("2027-01-04 22:30", quiet_hours="22:00-07:00")
    night.observe("db", severity="high")
    night.wait(7 * HOUR)
    night.expect()
    assert night.problems() == []
