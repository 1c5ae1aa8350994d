"""One cause, one ping; and the ways in which an outage could hide behind that."""

import json
from datetime import timedelta

import pytest

from policy import causes
from protocols import intake
from protocols.events import Draft, new_flow_id
from protocols.messages import Severity
from tests.support.answering import APPRISE, TELEGRAM, on_host, reply, tap
from tests.support.timeline import DAY, HOUR, MINUTE, Timeline

SERVICES = [f"Service{letter}" for letter in "ABCDEFGHIJKLMNO"]


@pytest.fixture
def down(begin):
    """host07 has just pinged as a critical."""
    day = begin(platforms=TELEGRAM, latch={"remind_after": "off"})
    day.send(on_host("host07", "HostDown", severity="critical"))
    day.expect("HostDown")
    return day


def follow(day, *names, state="open", severity="normal"):
    for name in names:
        day.send(on_host("host07", name, state, severity))
        day.wait(5)


@pytest.mark.parametrize(("hosts", "pings"), [(1, 1), (3, 3), (4, 1)])
def test_one_request_is_a_message_for_each_host_or_one_for_many(day, hosts, pings):
    day.send(*(on_host(f"host{n}", name) for name in SERVICES for n in range(hosts)))
    day.wait(DAY / 2)
    day.expect(*["host"] * pings)


def test_a_dead_host_is_one_ping_and_its_return_is_one(down):
    follow(down, *SERVICES)
    down.send(on_host("host08", "DiskFull"))
    down.expect("DiskFull")
    assert "Also on host07: ServiceA, ServiceB, ServiceC and 12 more" in down.messages[0].text
    down.wait(20 * MINUTE)
    follow(down, "HostDown", *SERVICES, state="resolved")
    down.wait(DAY)
    down.expect("Recovered")
    assert "Also on" not in down.messages[0].text


def test_recoveries_gather_and_no_bad_news_folds_into_them(day):
    day.send(*(on_host("host07", name) for name in SERVICES))
    day.wait(MINUTE)
    follow(day, *SERVICES, state="resolved")
    follow(day, "DiskFull")
    day.wait(HOUR)
    day.expect("ServiceA", "Recovered", "DiskFull")


def test_what_outlasts_its_lead_pings_two_minutes_later_together(down):
    follow(down, "Nginx", "Redis", "Cron")
    follow(down, "Cron", "HostDown", state="resolved")
    down.wait(2 * MINUTE - 10)
    down.expect("Recovered")
    down.wait(10)
    (ping,) = down.expect("Nginx")
    assert "Redis" in ping.text and "Cron" not in ping.text


@pytest.mark.parametrize(("severity", "wait"), [("critical", 5 * MINUTE), ("high", 30 * MINUTE), ("normal", 2 * HOUR)])
def test_what_is_folded_pings_after_its_wait_even_in_a_crash_loop(down, severity, wait):
    follow(down, "Nginx", "Redis", severity=severity)
    follow(down, "Nginx", state="resolved")
    follow(down, "Nginx", severity=severity)
    down.wait(wait - 30)
    down.expect()
    down.wait(MINUTE)
    assert "Redis" in down.expect("Nginx")[0].text


def test_what_is_worse_or_later_is_not_folded(day):
    follow(day, "Load")
    follow(day, "Nginx", severity="high")
    day.wait(10 * MINUTE)
    follow(day, "Redis")
    follow(day, "Disk", severity="critical")
    day.wait(2 * MINUTE)
    follow(day, "Raid", severity="critical")
    day.expect("Load", "Nginx", "Redis", "Disk", "Raid")


def test_what_was_folded_pings_when_it_turns_critical(down):
    follow(down, "Disk")
    down.wait(3 * MINUTE)
    follow(down, "Disk", severity="critical")
    down.expect("Disk")


def test_nothing_folds_where_edits_cannot_be_seen(begin):
    follow(day := begin(platforms=APPRISE), "Nginx", "Redis")
    day.expect("Nginx", "Redis")


def test_an_ack_covers_what_the_message_showed(down):
    follow(down, "Nginx")
    buttons = down.messages[0].buttons
    follow(down, "Redis")
    tap(down, down.messages[0], buttons=buttons)
    down.wait(3 * HOUR)
    assert "Nginx" not in down.expect("Redis")[0].text


def test_an_ack_does_not_cover_what_has_turned_critical_since(begin):
    follow(day := begin(platforms=TELEGRAM), "Disk")
    buttons = day.messages[0].buttons
    follow(day, "Disk", severity="critical")
    tap(day, day.messages[0], buttons=buttons)
    assert not day.incident("Disk-host07").acknowledged
    reply(day, day.messages[0], "ack")
    assert day.incident("Disk-host07").acknowledged


def test_the_audit_names_a_folded_outage_that_never_pings(monkeypatch):
    monkeypatch.setitem(causes.WAITS, Severity.HIGH, (timedelta(days=9), timedelta(days=9)))
    with Timeline(platforms=TELEGRAM) as day:
        follow(day, "HostDown", "Nginx", severity="high")
        day.wait(5 * HOUR)
        (problem,) = day.problems()
    assert "Nginx-host07 was open and high" in problem


def test_a_flood_does_not_keep_its_first_message_growing(day, monkeypatch):
    monkeypatch.setattr(causes, "_FLOOD", 10)
    for request in range(3):
        bodies = [on_host(f"host{request}-{n}", "DiskFull") for n in range(15)]
        submissions = intake.read_request(json.dumps(bodies).encode())
        day.simulation.append([Draft(source, new_flow_id(), message) for source, message in submissions])
        day.simulation.clock.advance(0.1)
    day.simulation.settle()
    day.expect("host0")
    day.wait(10 * MINUTE)
    day.expect("host1")
    sizes = day.views.db.execute("SELECT count(*) FROM members GROUP BY aggregate ORDER BY aggregate")
    # The first request whole, and the two that used up the source's free pings.
    assert [size for (size,) in sizes] == [17, 28]
