"""A critical that nobody acknowledges: its reminders, its escalation, and what stops them."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from platforms.base import PlatformError
from policy.incidents import reminders
from protocols.clock import ClockSetBack
from protocols.messages import Severity
from protocols.record import GATEWAY
from protocols.triage import Relayed
from tests.support.answering import APPRISE, TELEGRAM, platform_of, reply, tap
from tests.support.timeline import DAY, HOUR, MINUTE, settings_for

ESCALATION = [{"after": "10m", "platforms": ["apprise"]}]


@pytest.fixture
def night(begin):
    return lambda **config: begin("2027-01-04 03:00", platforms=TELEGRAM | APPRISE, **config)


@pytest.fixture(params=["incident", "plain"])
def page(request):
    if request.param == "plain":
        return lambda day, name="db": day.say(f"{name} is down", severity="critical")
    return lambda day, name="db": day.observe(name, severity="critical")


def rang(day, digests=False):
    heard = (each for each in day.messages if not each.silent and (digests or not each.is_digest))
    return [day.local(each.at)[-5:] for each in heard]


def test_it_pings_again_after_a_quarter_of_an_hour_and_after_an_hour(night, page):
    page(day := night(quiet_hours="22:00-07:00"))
    day.wait(20 * HOUR)
    assert rang(day) == ["03:00", "03:15", "04:00"]
    assert "after 15 min" in day.messages[1].heading and "after 1 h" in day.messages[2].heading


def test_left_for_a_week_it_makes_twenty_pings_at_most(night):
    (day := night(escalation=ESCALATION)).observe("db", severity="critical")
    day.wait(7 * DAY)
    assert 9 <= len(rang(day)) < len(rang(day, digests=True)) <= 20


def test_it_escalates_on_time_across_a_restart_and_one_ack_stops_it_everywhere(night, page):
    page(day := night(escalation=[*ESCALATION, {"after": "30m", "platforms": ["apprise"]}]))
    day.wait(2 * MINUTE)
    day.simulation.clock.advance(5 * MINUTE)
    day.wait(9 * MINUTE)
    assert rang(day) == ["03:00", "03:10", "03:15"]
    assert [platform_of(day, each) for each in day.messages] == ["telegram", "apprise", "telegram"]
    tap(day, day.messages[2])
    day.wait(3 * DAY)
    assert rang(day) == ["03:00", "03:10", "03:15"]
    assert all(" acknowledged" in each.text and "ot acknowledged" not in each.text for each in day.messages[:3])


def test_after_a_long_stop_each_destination_hears_once(night, page):
    page(day := night(escalation=[*ESCALATION, {"after": "30m", "platforms": ["apprise"]}]))
    day.simulation.clock.advance(2 * HOUR)
    day.wait(10 * MINUTE)
    assert sorted(platform_of(day, each) for each in day.messages[1:]) == ["apprise", "telegram"]


def test_a_rule_has_its_own_escalation(night, page):
    own = [{"after": "3m", "platforms": ["apprise"]}]
    page(day := night(escalation=ESCALATION, rules=[{"match": 'text=~"db.*"', "escalation": own}]))
    day.wait(12 * MINUTE)
    assert rang(day) == ["03:00", "03:03"]


def test_a_recovery_stops_the_escalation(night):
    (day := night(escalation=ESCALATION)).observe("db", severity="critical")
    day.wait(MINUTE)
    day.observe("db", "resolved")
    day.wait(DAY)
    assert rang(day) == ["03:00", "03:01"]


def test_a_reply_acknowledges(night, page):
    page(day := night())
    reply(day, day.messages[0], "looking")
    day.wait(2 * HOUR)
    assert rang(day) == ["03:00"]


def test_criticals_that_are_due_together_share_a_reminder(night, page):
    day = night()
    for name in ("db", "web", "mail"):
        page(day, name)
        day.wait(20)
    day.wait(2 * HOUR)
    assert rang(day) == ["03:00"] * 3 + ["03:15", "04:00"]
    assert all(name in day.messages[3].text or "3 similar" in day.messages[3].text for name in ("db", "web", "mail"))


def test_remind_after_is_the_first_wait_and_doubles_up_to_four_hours(night, page):
    page(day := night(latch={"remind_after": "30m"}))
    day.wait(13 * HOUR)
    assert rang(day) == ["03:00", "03:30", "04:30", "06:30", "10:30", "14:30"]


@pytest.mark.parametrize("off", ["off", False])
def test_off_leaves_the_daily_one(night, off):
    (day := night(latch={"remind_after": off})).observe("db", severity="critical")
    day.wait(DAY + HOUR)
    assert rang(day) == ["03:00", "03:00"]


def test_a_run_of_repeats_does_not_double_its_reminders(night):
    day = night()
    for _ in range(12 * 12):
        day.say("db is down", severity="critical")
        day.wait(5 * MINUTE)
    assert rang(day) == ["03:00", "03:15", "04:00", "11:00"]


def test_a_storm_of_plain_criticals_has_one_reminder_which_one_ack_ends(night):
    day = night()
    day.send(*({"source": "cron", "text": f"job {n} failed", "severity": "critical"} for n in range(500)))
    day.wait(20 * MINUTE)
    (reminder,) = (each for each in day.messages if not each.silent and "Not acknowledged" in each.text)
    assert "477 more critical messages" in reminder.text
    tap(day, next(each for each in day.messages if each.at == reminder.at and each.buttons))
    day.wait(2 * HOUR)
    assert rang(day)[-1] == "03:15"


def test_a_critical_of_format_1_goes_on_at_the_longest_wait(night):
    (day := night()).observe("db", severity="critical")
    old = replace(day.incident("db"), outage=None).upgraded()
    assert [slot for slot, _ in reminders.times(old, day.settings)] == ["open"]
    _, (_, at) = reminders.times(old, settings_for(latch={"remind_after": "5m"}))
    assert (at - old.told_at).total_seconds() == 4 * HOUR - MINUTE


def test_an_escalation_is_on_time_while_the_first_platform_is_down(night, page):
    day = night(escalation=ESCALATION)
    send = day.phone.send

    def only_escalations(part, envelope):
        if "ot acknowledged" not in part.text and day.local(day.now) < "2027-01-04 03:30":
            raise PlatformError("unreachable", "the platform is down", MINUTE)
        return send(part, envelope)

    day.phone.send = only_escalations
    page(day)
    day.wait(40 * MINUTE)
    assert [platform_of(day, each) for each in day.messages] == ["apprise", "telegram"]
    assert rang(day)[0] == "03:10"


def test_a_clock_that_is_set_back_delays_no_reminder_or_escalation(night, page):
    page(day := night(escalation=ESCALATION))
    day.wait(5 * MINUTE)
    day.simulation.clock.jump(-HOUR)
    day.append(GATEWAY, ClockSetBack(day.now + timedelta(hours=1), day.now))
    day.say("wakes the timers", severity="low")
    day.wait(HOUR)
    assert rang(day) == ["03:00", "02:10", "02:15", "03:00"]


def test_a_mention_has_no_reminders_whatever_its_severity(night):
    day = night(escalation=ESCALATION)
    day.append("slack", Relayed("are you there?", severity=Severity.CRITICAL, about=1))
    day.simulation.settle()
    day.wait(2 * HOUR)
    assert rang(day) == ["03:00"]
