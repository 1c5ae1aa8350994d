"""Past the daily cap an outage earns its ping by lasting, and a flapping condition stays quiet."""

from datetime import timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from policy.incidents.latch import reviews_after_upgrade
from protocols.events import Decision
from protocols.incidents import IncidentDeadline, Pinged
from tests.support.harness import DAILY_REMINDERS, observation
from tests.support.reading import read
from tests.support.timeline import DAY, HOUR, MINUTE, Timeline

WAITS = {"critical": (5 * MINUTE, HOUR), "high": (30 * MINUTE, 4 * HOUR), "normal": (2 * HOUR, 8 * HOUR)}


def flap(day, severity, down, up, times=1):
    for _ in range(times):
        day.observe("db", severity=severity)
        day.wait(down)
        day.observe("db", "resolved")
        day.wait(up)


@pytest.fixture
def capped(begin):
    """At 00:40, with the day's three pings spent and no burst gate."""
    day = begin("2027-01-04 00:00", burst={"free": 1000, "daily": 0})
    flap(day, "normal", 11 * MINUTE, 9 * MINUTE, 2)
    day.expect("open", "resolved", "open again")
    return day


@DAILY_REMINDERS
def test_a_long_outage_after_two_blips_is_heard_and_its_recovery_is_silent(day):
    flap(day, "critical", 5 * MINUTE, 55 * MINUTE, 2)
    day.wait_until("2027-01-04 14:00")
    day.expect("open", "resolved", "open again")
    flap(day, "critical", 9 * HOUR + 20 * MINUTE, HOUR)
    (ping,) = day.expect("open again, critical")
    assert day.local(ping.at) == "2027-01-04 14:05"
    assert day.messages[-1].silent and "Recovered after 9 h 20 min" in day.messages[-1].first_text


@pytest.mark.parametrize(
    ("severity", "minutes"),
    [("critical", [5, 10, 20, 40, 60, 60]), ("high", [30, 60, 120, 240, 240]), ("normal", [120, 240, 480])],
)
@DAILY_REMINDERS
def test_each_ping_that_is_earned_by_waiting_doubles_the_wait_until_the_next_day(capped, severity, minutes):
    for wait in minutes:
        capped.observe("db", severity=severity)
        capped.wait(wait * MINUTE - 1)
        capped.expect()
        capped.wait(1)
        capped.expect(f"open again, {severity}")
        flap(capped, severity, 0, 6 * MINUTE)
    capped.wait_until("2027-01-05 00:00")
    flap(capped, "normal", 11 * MINUTE, 9 * MINUTE, 2)
    flap(capped, severity, minutes[0] * MINUTE, 0)
    capped.expect("open", "resolved", "open", severity)


@pytest.mark.parametrize("severity", WAITS)
@DAILY_REMINDERS
def test_a_crash_loop_past_the_cap_is_one_outage(capped, severity):
    start = capped.now
    flap(capped, severity, 20, 100, 90)
    (ping,) = capped.expect(severity)
    assert 0 <= (ping.at - start).total_seconds() - WAITS[severity][0] <= 2 * MINUTE


@pytest.mark.parametrize("severity", WAITS)
@DAILY_REMINDERS
def test_a_crash_loop_below_the_cap_is_heard_though_no_run_outlasts_a_reopenings_wait(day, severity):
    flap(day, severity, 10, 50, 60)
    assert "open again" in read(day.expect("open", "resolved", severity)[-1].first_text)


def test_a_ping_that_is_held_until_a_gap_in_a_crash_loop_does_not_call_it_resolved(capped):
    capped.go_down(9 * MINUTE)
    flap(capped, "critical", 5, 235, 5)
    (ping,) = capped.expect("keeps failing, critical, up for now")
    capped.wait(HOUR)
    assert ping.text.startswith("⚪ Earlier news") and capped.last_word("db") == "resolved"
    assert capped.messages[-1].silent


def test_a_critical_crash_loop_rings_in_quiet_hours_though_it_is_up_when_the_ping_goes(begin):
    night = begin("2027-01-04 00:00", quiet_hours="00:35-07:00", burst={"free": 1000})
    flap(night, "normal", 11 * MINUTE, 9 * MINUTE, 2)
    night.expect("open", "resolved", "open again")
    night.go_down(9 * MINUTE)
    flap(night, "critical", 5, 235, 5)
    night.expect("keeps failing, critical")


@pytest.mark.parametrize("while_up", [False, True])
def test_an_ack_outlives_a_flicker_but_not_a_recovery(capped, while_up):
    capped.observe("db", severity="critical")
    capped.wait(5 * MINUTE)
    capped.observe("db", "resolved" if while_up else "open", "critical")
    capped.act("ack", "db")
    flap(capped, "critical", MINUTE, 5 * MINUTE - 1, 3)
    assert capped.incident("db").acknowledged
    capped.expect("critical")
    capped.wait(1)
    flap(capped, "critical", 10 * MINUTE, 0)
    capped.expect("critical")


@DAILY_REMINDERS
def test_a_severity_that_keeps_dipping_is_heard(capped):
    for _ in range(10):
        for severity in ("critical", "normal"):
            capped.observe("db", severity=severity)
            capped.wait(2 * MINUTE)
    capped.expect("critical")


def test_a_rise_keeps_the_time_already_waited(capped):
    capped.observe("db")
    capped.wait(110 * MINUTE)
    capped.observe("db", severity="high")
    capped.wait(10 * MINUTE)
    capped.expect("high")


def test_what_grew_mild_and_is_bad_again_days_later_is_heard_again(day):
    day.observe("db", severity="high")
    day.observe("db", severity="low")
    day.wait(3 * DAY)
    day.observe("db", severity="high")
    day.wait(30 * MINUTE)
    day.expect("high", "high")


def test_what_the_owner_closed_past_the_cap_is_heard_if_it_goes_on(capped):
    capped.observe("db", severity="critical")
    capped.act("close", "db")
    capped.observe("db", severity="critical")
    capped.wait(5 * MINUTE)
    capped.expect("critical")


@DAILY_REMINDERS
def test_a_ping_that_was_lost_is_asked_for_again(day):
    day.observe("db", severity="low")
    owed = replace(day.incident("db"), severity=day.incident("db").severity.CRITICAL)
    plant(day, replace(owed, notice_severity=owed.severity, ask_again_at=day.now + timedelta(hours=1)))
    day.observe("db", severity="critical")
    day.expect()
    day.wait(HOUR)
    day.expect("critical")
    day.wait(23 * HOUR)
    day.expect()


def plant(day, incident):
    """Stores this state, as the receipt of an input."""
    day.append("monitor", IncidentDeadline("db"))
    day.append("monitor", Decision([day.views.head()], "latch", "observe", "planted", incident=incident))


@pytest.mark.parametrize("overdue", [True, False])
def test_an_outage_that_format_1_left_unheard_pings_after_the_upgrade(capped, overdue):
    capped.observe("db", severity="critical")
    tomorrow = capped.now + timedelta(days=1)
    old = replace(capped.incident("db"), outage=None, reopening=False, check_at=tomorrow)
    told_of_an_earlier_run = replace(old.displayed, aggregate_id=1)
    plant(capped, replace(old, overdue_at=tomorrow) if overdue else replace(old, told=told_of_an_earlier_run))
    capped.wait(HOUR)
    capped.expect()
    capped.simulation.append(reviews_after_upgrade(capped.views, capped.now))
    capped.wait(0)
    capped.simulation.settle()
    capped.expect("critical")
    assert reviews_after_upgrade(capped.views, capped.now) == []


@pytest.mark.parametrize("severity", WAITS)
@pytest.mark.parametrize(("start", "down", "up"), [("09:00", 2, 8), ("19:00", 2, 8), ("19:00", 8, 2), ("09:00", 2, 2)])
def test_sixty_flaps_make_seven_pings_at_most_and_are_called_flapping_once(begin, severity, start, down, up):
    day = begin(f"2027-01-04 {start}")
    flap(day, severity, down * MINUTE, up * MINUTE, 60)
    day.wait(HOUR)
    assert sum(not message.silent for message in day.messages) <= 7
    assert sum("lapping" in message.text for message in day.messages) == 1
    assert len(day.messages) <= 10


def test_the_digest_says_how_often_and_how_long_and_only_once(capped):
    flap(capped, "critical", 2 * MINUTE, 8 * MINUTE, 12)
    capped.wait(3 * DAY)
    capped.expect()
    (digest,) = capped.digests
    assert digest.text.splitlines()[1:] == [
        "Outages that made no ping:",
        "✅ Recovered after 2 min: db · ended at 02:32 · from monitor · down 12 times with no ping, 24 min in all",
    ]


def test_the_digest_gives_the_earlier_outages_of_what_is_open_again(capped):
    flap(capped, "high", 20 * MINUTE, HOUR)
    capped.observe("db", severity="critical")
    capped.wait(2 * DAY)
    assert ["down once with no ping, for 20 min" in digest.text for digest in capped.digests] == [True, False]


def test_the_digest_lists_a_crash_loop_as_open_though_it_is_up_just_then(capped):
    capped.wait_until("2027-01-04 07:01")
    flap(capped, "critical", 10, 230, 10)
    assert "Still open (1):\n🔴 db is open · critical · keeps failing" in capped.digests[0].first_text


def test_the_digest_never_calls_a_low_outage_handled(day):
    flap(day, "low", HOUR, DAY)
    assert "Handled" not in day.digests[0].text and "for 1 h" in day.digests[0].text


def test_an_incidents_state_does_not_grow_with_its_history(day):
    flap(day, "normal", MINUTE, 5 * HOUR, 100)
    assert len(day.incident("db").unheard) <= 7


lengths = st.sampled_from([5, 40, 2 * MINUTE, 290, 310, 11 * MINUTE, 35 * MINUTE, 130 * MINUTE, 9 * HOUR])
runs = st.tuples(st.sampled_from(list(WAITS)), lengths, lengths, st.just(1))
loops = st.tuples(st.sampled_from(list(WAITS)), st.sampled_from([5, 100]), st.sampled_from([20, 290]), st.just(30))
upsets = st.sampled_from([None] * 6 + ["restart", "storm"])


@pytest.mark.timeout(1800)
@settings(max_examples=settings.default.max_examples // 2, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(["00:10", "21:00"]), st.lists(st.tuples(upsets, runs | runs | loops), min_size=4, max_size=10))
def test_an_outage_that_outlasts_its_wait_is_in_a_ping_and_no_shorter_one_pings_past_the_cap(start, history):
    with Timeline(f"2027-01-04 {start}") as day:
        spans = []
        for index, (upset, (severity, down, up, times)) in enumerate(history):
            if upset == "storm":
                day.send(*(observation(f"host{index}-{n}", severity=severity) for n in range(12)))
            elif upset == "restart":
                # Nothing is kept in memory, so a restart is a time in which no timer fires.
                day.simulation.clock.advance(45)
            for _ in range(times):
                spans.append((severity, day.now, day.now + timedelta(seconds=down)))
                flap(day, severity, down, up)
        day.wait(HOUR)
        assert day.problems() == []
        rang = {message.at for message in day.messages if not message.silent and not message.is_digest}
        pings = [e for e in day.events() if type(e.payload) is Pinged and e.payload.anomaly_id == "db"]
        pings = [ping for ping in pings if ping.payload.slot != "recovery" and ping.recorded_at in rang]

        for severity, (first, longest) in WAITS.items():
            as_bad = list(WAITS)[: list(WAITS).index(severity) + 1]
            for began, ended in joined([span[1:] for span in spans if span[0] in as_bad]):
                waited = sum(ping.payload.slot == "waited" and ping.recorded_at < ended for ping in pings)
                due = began + timedelta(seconds=min(first * 2**waited, longest))
                # It may fall due in a flicker, and the burst gate may then hold it.
                latest = due + timedelta(minutes=11 if severity == "critical" else 36)
                assert ended <= due or any(began <= ping.recorded_at <= latest for ping in pings), (severity, began)
        for date in {ping.recorded_at.date() for ping in pings}:
            assert (
                sum(p.recorded_at.date() == date and p.payload.slot not in ("waited", "reminder") for p in pings) <= 3
            )
        lasting = [began for began, ended in joined([s[1:] for s in spans]) if ended - began >= timedelta(minutes=5)]
        assert sum(ping.payload.slot == "waited" for ping in pings) <= len(WAITS) * len(lasting)


def joined(spans):
    outages = []
    for began, ended in spans:
        flicker = outages and began - outages[-1][1] < timedelta(minutes=5)
        outages.append((outages.pop()[0] if flicker else began, ended))
    return outages
