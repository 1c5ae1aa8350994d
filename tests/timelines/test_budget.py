"""The daily budget, and the surges that break through it."""

import json
from datetime import timedelta

import pytest

from hushgate.replay.from_file import read_lines, replay
from tests.support.harness import START, observation
from tests.support.timeline import DAY, HOUR, MINUTE


def spend(day):
    for n in range(6):
        day.observe(f"early{n}")
        day.wait(HOUR)
    pings = day.expect(*(f"early{n}" for n in range(6)))
    assert ["has had 6 pings in a day" in each.text for each in pings] == [False] * 5 + [True]
    return day


@pytest.fixture
def known(day):
    """A source past its first day, whose budget is spent."""
    day.observe("logins")
    day.wait(DAY + MINUTE)
    day.observe("logins")
    day.expect("logins")
    return spend(day)


def test_past_the_budget_a_normal_outage_is_heard_within_two_hours(day):
    spend(day).observe("disk")
    day.wait(HOUR)
    day.observe("cpu")
    day.wait(HOUR - 2 * MINUTE)
    day.expect()
    day.wait(2 * MINUTE)
    assert "cpu" in day.expect("disk")[0].text


@pytest.mark.parametrize(
    "other", [observation("db", severity="high"), observation("db", severity="critical"), {"source": "a", "text": "db"}]
)
def test_other_pings_do_not_wait_and_take_along_what_does(day, other):
    spend(day).observe("disk")
    day.send(other)
    assert "db" in day.expect("disk")[0].text


def test_the_wait_ends_before_quiet_hours(begin):
    spend(day := begin(quiet_hours="16:00-07:00")).observe("disk")
    day.wait(HOUR)
    assert day.local(day.expect("disk")[0].at).endswith("15:59")


def test_recoveries_do_not_count(day):
    for n in range(5):
        for state in ("open", "resolved"):
            day.observe(f"job{n}", state)
            day.wait(HOUR)
    day.observe("disk")
    assert "disk" in day.messages[-1].text


def test_many_new_conditions_ping_within_ninety_seconds_and_holds_stay_short(known):
    for n in range(10):
        known.observe(f"scan{n}")
        known.wait(2)
    known.wait(70)
    assert "10 " in known.expect("Unusual for monitor: 8 or more new conditions")[0].text
    known.observe("shell")
    known.wait(5 * MINUTE)
    known.expect("shell")


def test_on_a_first_day_many_new_conditions_are_no_surge(day):
    spend(day).send(*(observation(f"scan{n}") for n in range(20)))
    day.wait(HOUR)
    day.expect()


def test_a_source_that_always_opens_many_has_one_surge(known):
    for wave in range(24):
        known.send(*(observation(f"job{wave}-{n}") for n in range(10)))
        known.wait(HOUR)
    assert sum("Unusual" in each.text for each in known.messages if not each.silent) == 1


def test_a_leap_in_a_known_conditions_rate_pings_once(known):
    for _ in range(20):
        known.send(*[observation("logins")] * 150)
        known.wait(MINUTE)
    known.expect("Unusual for monitor: 100 reports of “logins is open” in a minute")


def test_a_condition_that_was_always_busy_does_not_leap(day):
    for size in (50, 50, 50, 300):
        day.send(*[observation("logins")] * size)
        day.wait(HOUR)
    day.expect("logins")


def test_replay_in_batches_pings_as_one_input_at_a_time_does(day):
    plan = [(0, observation("logins")), *((DAY + n * HOUR, observation(f"early{n}")) for n in range(7))]
    start = DAY + 7 * HOUR
    plan += [(start + n * 7, {"source": "monitor", "text": f"line {n}"}) for n in range(200)]
    plan += [(start + 200.5 + n / 4, observation("logins")) for n in range(150)]
    plan += [(start + 700.1 + n, observation(f"scan{n}")) for n in range(12)]
    plan = [(START + timedelta(seconds=at), body) for at, body in sorted(plan, key=lambda each: each[0])]
    for at, body in plan:
        day.simulation.run_until(at)
        day.send(body)
    report = replay(read_lines(json.dumps({"at": at.isoformat(), **body}).encode() for at, body in plan), day.settings)
    live = [(each.at, each.heading) for each in day.messages if not each.silent]
    assert [(each.at, each.text.split("\n")[0]) for each in report.messages if each.ping][: len(live)] == live
    assert sum("Unusual" in heading for _, heading in live) == 2
