"""The rules judge, the burst gate and quiet hours."""

from itertools import pairwise

import pytest

from actors import scheduler
from protocols.aggregates import AggregateCancel
from protocols.events import Draft
from protocols.inbound import AskClosed, AskWithdrawal
from stream.reports.queries import outcome_of_flow
from tests.support.harness import DAILY_REMINDERS
from tests.support.reading import read
from tests.support.timeline import DAY, HOUR, MINUTE

NIGHT = "22:00-07:00"
TIMES = "\N{MULTIPLICATION SIGN}"


def storm(timeline, seconds, every, **fields):
    """Returns the seconds between its pings."""
    sent = len(timeline.messages)
    for n in range(seconds // every):
        timeline.say(f"job {n}", **fields)
        timeline.wait(every)
    return [
        (later.at - earlier.at).total_seconds()
        for earlier, later in pairwise(m for m in timeline.messages[sent:] if not m.file)
    ]


def test_a_message_goes_at_once_in_its_producers_words(day):
    day.say("build *42* failed", source="ci", title="main", url="https://ci.example/42")
    day.expect("ci: main\nbuild *42* failed\nhttps://ci.example/42")
    assert day.receipts("agent")[-1].verb == "deliver"


@pytest.mark.parametrize("fields", [{"severity": "INFO"}, {"kind": "receipt"}, {"kind": "digest", "severity": "high"}])
def test_minor_things_wait_for_the_digest(day, fields):
    day.say("backup done", **fields)
    day.wait(DAY)
    day.expect()
    assert "backup done" in day.digests[0].text


@pytest.mark.parametrize("kind", ["receipt", "digest", "progress"])
def test_a_critical_pings_whatever_its_kind(day, kind):
    day.say("backup failed", kind=kind, severity="fatal")
    day.expect("backup failed")


# Repeats


def test_an_identical_message_becomes_a_count_until_an_hour_passes_without_it(day):
    for n in range(3):
        day.say("queue is long", id=str(n))
        day.wait(50 * MINUTE)
    (ping,) = day.expect("queue is long")
    assert f"({TIMES}3)" in ping.text
    day.wait(11 * MINUTE)
    day.say("queue is long")
    day.expect("queue is long")


def test_an_endless_repeat_is_heard_again_each_day(day):
    for _ in range(72):
        day.say("queue is long")
        day.wait(30 * MINUTE)
    day.expect("queue is long", "queue is long")


@pytest.mark.parametrize(
    "difference",
    [{"title": "x"}, {"url": "https://x.example"}, {"severity": "high"}, {"evidence": {"n": 1}}, {"source": "ci"}],
)
def test_a_difference_in_any_field_makes_it_a_new_message(day, difference):
    day.say("failed")
    day.say("failed", **difference)
    day.expect("failed", "failed")


@pytest.mark.parametrize("kind", ["alert", "receipt", "ask", "progress"])
def test_only_the_previous_message_can_be_repeated(day, kind):
    day.say("failed")
    day.say("trying again", kind=kind)
    day.say("failed")
    assert sum("failed" in message.text for message in day.messages) == 2


def test_a_repeat_of_a_held_message_is_counted_however_it_is_batched(day):
    minor = {"source": "cron", "severity": "low", "text": "pruned"}
    day.send(minor, minor, {"source": "ci", "text": "failed"}, {**minor, "text": "rotated"})
    day.wait(DAY)
    assert f"pruned ({TIMES}2)" in day.digests[0].text


# Progress and asks


def test_progress_edits_one_silent_message_for_each_topic_of_each_source(day):
    for percent in (10, 50, 90):
        for source, topic in (("ci", "build"), ("ci", "deploy"), ("cron", "build")):
            day.say(f"{topic} {percent}%", source=source, kind="progress", topic=topic)
        day.wait(MINUTE)
    day.expect()
    assert [message.text for message in day.messages] == ["⏳ ci\nbuild 90%", "⏳ ci\ndeploy 90%", "⏳ cron\nbuild 90%"]


def test_progress_starts_a_new_message_after_a_day(day):
    for text in ("first run", "second run"):
        day.say(text, kind="progress")
        day.wait(DAY)
    assert [message.text for message in day.messages] == ["⏳ cron\nfirst run", "⏳ cron\nsecond run"]


def test_an_ask_is_never_a_repeat_never_gathers_and_never_waits_for_the_digest(day):
    for _ in range(5):
        day.say("deploy?", kind="ask", choices=["yes", "no"], severity="low")
    day.expect(*["deploy?\nChoices: yes / no"] * 5)


# Times that the sender sets


def test_an_expired_message_is_dropped_with_a_receipt(day):
    day.say("lunch is here", expiresAt=day.stamp(0))
    day.expect()
    assert day.receipts("agent")[-1].verb == "drop"


def test_a_message_that_expires_while_held_is_left_out(begin):
    night = begin("2027-01-04 23:00", quiet_hours=NIGHT)
    night.say("taxi is here", expiresAt=night.stamp(HOUR))
    night.say("invoice is due", expiresAt=night.stamp(DAY))
    night.say("pruned", severity="low", expiresAt=night.stamp(HOUR))
    night.wait(DAY)
    (digest,) = night.messages
    assert digest.text == "Digest, Tue 5 Jan 07:30\nDuring quiet hours:\n• cron: invoice is due"


@pytest.mark.parametrize("fields", [{}, {"severity": "critical"}, {"kind": "ask"}, {"evidence": {"anomalyId": "cert"}}])
def test_nothing_goes_before_its_not_before(day, fields):
    day.say("renew it", notBefore=day.stamp(2 * DAY), **fields)
    day.wait(2 * DAY - 1)
    assert not day.messages
    day.wait(1)
    day.expect("renew it")


def test_a_scheduled_message_can_be_cancelled_but_the_digest_cannot(day):
    day.say("renew it", notBefore=day.stamp(HOUR))
    day.say("pruned", severity="low")
    for aggregate in day.views.open_aggregates():
        day.append(aggregate.source, AggregateCancel(aggregate.id))
    day.simulation.settle()
    day.wait(DAY)
    (digest,) = day.messages
    assert "pruned" in digest.text and "renew it" not in digest.text


def test_a_message_that_comes_due_in_quiet_hours_waits_for_their_end(begin):
    night = begin("2027-01-04 21:00", quiet_hours=NIGHT)
    night.say("renew it", notBefore=night.stamp(2 * HOUR))
    night.wait(DAY)
    assert night.local(night.expect("renew it")[0].at) == "2027-01-05 07:00"


# Overrides


@DAILY_REMINDERS
def test_a_sources_severity_overrides_what_it_says(begin):
    sources = {"chatty": {"severity": "low"}, "smoke": {"severity": "critical"}}
    night = begin("2027-01-04 23:00", quiet_hours=NIGHT, sources=sources)
    for source, stated in (("chatty", "critical"), ("smoke", "low")):
        night.say("look", source=source, severity=stated)
        night.observe("alarm", severity=stated, source=source)
    night.expect("🔴 smoke: look", "smoke: alarm — open, critical")
    night.wait(9 * HOUR)
    night.expect()
    assert "chatty: look" in night.digests[0].text and "chatty: alarm — open, low" in read(night.digests[0].text)


@pytest.mark.parametrize("quiet_hours", [None, NIGHT])
def test_a_sources_platforms_override_deliver_to_even_when_held(begin, quiet_hours):
    platforms, sources = {"telegram": {"token": "1:a", "owner_id": 1}}, {"cron": {"platforms": ["console"]}}
    night = begin("2027-01-04 23:00", quiet_hours=quiet_hours, platforms=platforms, sources=sources)
    night.say("rotated")
    night.say("failed", source="ci")
    night.wait(DAY)
    confirmed = {(e.payload.platform, e.payload.text) for e in night.events() if e.kind == "delivery.confirmed"}
    assert confirmed == {("console", "cron\nrotated"), ("telegram", "ci\nfailed")}


# Bursts


def test_three_pings_go_at_once_and_the_rest_gather_for_five_minutes(day):
    for n in range(6):
        day.say(f"job {n}")
    day.say("failed", source="ci")
    day.wait(5 * MINUTE - 1)
    day.expect("job 0", "job 1", "job 2", "failed")
    day.wait(1)
    day.expect("cron: 3 messages\n• job 3\n• job 4\n• job 5")


def test_a_slow_source_never_gathers(day):
    assert set(storm(day, 6 * HOUR, 20 * MINUTE)) == {20 * MINUTE}


def test_each_gathered_message_doubles_the_hold_up_to_half_an_hour(day):
    assert storm(day, 100 * MINUTE, MINUTE) == [60, 60, 60 + 300, 600, 1200, 1800, 1800]


def test_criticals_have_an_allowance_and_shorter_holds_of_their_own(day):
    storm(day, 5, 1)
    gaps = storm(day, 250, 10, severity="critical")
    assert gaps == [10, 10, 10 + 30, 60, 120]
    day.wait(2 * HOUR)
    assert storm(day, 20 * MINUTE, 10, severity="critical")[-3:] == [240, 300, 300]


@pytest.mark.parametrize("free", [0, 3])
def test_an_hour_with_no_ping_ends_the_storm(begin, free):
    day = begin(burst={"free": free})
    first = storm(day, HOUR, MINUTE)
    day.wait(2 * HOUR)
    assert storm(day, HOUR, MINUTE) == first


def test_a_shorter_lull_does_not(day):
    storm(day, 10 * MINUTE, MINUTE)
    day.wait(55 * MINUTE)
    day.say("one more")
    day.wait(20 * MINUTE - 1)
    assert "one more" not in day.messages[-1].text
    day.wait(1)
    assert "one more" in day.messages[-1].text


def test_a_gathered_message_names_each_condition_and_is_kept_true(day):
    for name in "abcde":
        day.observe(name)
    day.wait(5 * MINUTE)
    gathered = day.expect("a —", "b —", "c —", "From monitor")[-1]
    day.observe("d", "resolved")
    day.wait(MINUTE)
    assert "d — resolved" in read(gathered.text) and "e — open, normal" in read(gathered.text)


# Quiet hours


@pytest.mark.parametrize(
    ("sent", "arrives"),
    [
        ("01-04 21:59:59", "01-04 21:59"),
        ("01-04 22:00", "01-05 07:00"),
        ("01-04 23:59:30", "01-05 07:00"),
        ("01-05 00:00", "01-05 07:00"),
        ("01-05 06:59:59", "01-05 07:00"),
        ("01-05 07:00", "01-05 07:00"),
        ("03-13 23:00", "03-14 07:00"),
        ("03-14 22:00", "03-15 07:00"),
        ("11-06 23:00", "11-07 07:00"),
        ("11-07 21:30", "11-07 21:30"),
    ],
)
def test_quiet_hours_follow_the_owners_clock_across_midnight_and_clock_changes(begin, sent, arrives):
    night = begin(f"2027-{sent}", timezone="America/Los_Angeles", quiet_hours=NIGHT)
    night.say("failed", severity="high")
    night.wait(DAY)
    assert night.local(night.expect("failed")[0].at) == f"2027-{arrives}"


@DAILY_REMINDERS
def test_at_night_criticals_ring_asks_are_silent_and_the_rest_is_one_morning_message(begin):
    night = begin("2027-01-05 03:00", quiet_hours=NIGHT)
    night.say("failed", source="ci")
    night.observe("disk")
    night.say("deploy?", kind="ask")
    night.say("fail over?", kind="ask", severity="critical")
    night.say("on fire", severity="critical")
    night.expect("fail over?", "on fire")
    assert [message.text for message in night.messages if message.silent] == ["❓ cron: deploy?"]
    night.wait(4 * HOUR)
    night.expect("During quiet hours: 1 alert and 1 message")


def test_the_end_of_a_critical_does_not_wake_the_owner_again(begin):
    night = begin("2027-01-05 03:00", quiet_hours=NIGHT)
    night.observe("db", severity="critical")
    night.observe("db", "resolved")
    night.expect("open, critical")
    assert night.messages[-1].silent and "db — resolved" in read(night.messages[-1].first_text)


@DAILY_REMINDERS
def test_a_silent_resolution_rings_if_the_critical_is_back_by_the_time_it_is_sent(begin):
    night = begin("2027-01-05 03:00", quiet_hours=NIGHT)
    night.observe("db", severity="critical")
    night.go_down(2 * MINUTE)
    night.observe("db", "resolved")
    night.observe("db", severity="critical")
    night.wait(HOUR)
    night.expect("open, critical", "open again, critical")


def test_a_burst_that_runs_into_quiet_hours_waits_for_their_end(begin):
    night = begin("2027-01-04 21:58", quiet_hours=NIGHT)
    storm(night, 4, 1)
    night.wait(DAY)
    assert night.local(night.expect("job 0", "job 1", "job 2", "job 3")[-1].at) == "2027-01-05 07:00"


def test_a_question_that_is_withdrawn_as_it_comes_due_is_not_asked(day):
    day.say("Ship it?", kind="ask", notBefore=day.stamp(MINUTE))
    (held,) = (each for each in day.views.open_aggregates() if each.reason == "not-before")
    day.simulation.clock.advance(MINUTE)
    day.simulation.append([*scheduler.due(day.views, day.now), Draft("cron", held.flow_id, AskWithdrawal())])
    day.wait(MINUTE)
    assert not day.messages and outcome_of_flow(day.views, held.flow_id)[1] == AskClosed("withdrawn")


def test_the_burst_gate_cannot_hold_a_critical_until_it_has_expired(day):
    for n in range(4):
        day.say(f"fire {n}", severity="critical", expiresAt=day.stamp(20))
    day.wait(60)
    day.expect("fire 0", "fire 1", "fire 2", "fire 3")
