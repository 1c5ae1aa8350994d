"""Holding is judged for each member at release and at sending, and nobody starves behind a flood."""

import random
import string
from datetime import timedelta
from itertools import pairwise

import pytest

from policy import pipeline
from policy.decisions import DecisionBuilder
from protocols.events import HOST, Draft, Origin, new_flow_id
from protocols.inbound import Inbound
from protocols.intake import Submission
from protocols.messages import Message, Severity
from replay.batching import Arrival
from stream.store import Commit, Generation
from tests.support.harness import DAILY_REMINDERS
from tests.support.timeline import DAY, HOUR, MINUTE

NIGHT = "22:00-07:00"


def write(timeline, text):
    said = Inbound(
        platform="console", id=new_flow_id(), kind="message", author="1", by_owner=True, addressed=True, text=text
    )
    timeline.append("console", said)
    timeline.simulation.settle()


def pings(timeline):
    return [message for message in timeline.messages if not message.silent and not message.is_digest]


def words(chance):
    return " ".join("".join(chance.choices(string.ascii_lowercase[6:], k=6)) for _ in range(3))


def publish(timeline, topic, text, severity=Severity.NORMAL):
    timeline.simulation.receive([Submission("ntfy", Message(text, severity=severity, labels={"topic": topic}))])


# Asked again


def test_a_message_that_waits_out_an_outage_is_held_until_morning(begin):
    night = begin("2027-01-04 21:00", quiet_hours=NIGHT)
    night.go_down(6 * HOUR)
    night.say("build failed")
    night.wait(2 * HOUR)
    night.say("disk is filling", source="nas")
    night.wait(DAY)
    (ping,) = night.messages
    assert night.local(ping.at) == "2027-01-05 07:00" and not ping.silent
    assert "build failed" in ping.text and "disk is filling" in ping.text


@DAILY_REMINDERS
def test_a_catch_up_rings_for_its_critical_and_the_rest_waits(begin):
    night = begin("2027-01-04 21:00", quiet_hours=NIGHT)
    night.go_down(6 * HOUR)
    night.say("build failed")
    night.observe("db", severity="critical")
    night.observe("disk")
    night.wait(11 * HOUR)
    first, second = night.expect("db", "build failed")
    assert night.local(first.at) == "2027-01-05 03:00" and "build failed" not in first.text
    assert night.local(second.at) == "2027-01-05 07:00" and "disk" in second.text


@pytest.mark.parametrize(("fields", "fault"), [({"kind": "ask"}, "unreachable"), ({}, "unknown")])
def test_what_cannot_be_held_again_arrives_at_night_without_sound(begin, fields, fault):
    night = begin("2027-01-04 21:00", quiet_hours=NIGHT)
    night.go_down(6 * HOUR, fault)
    night.say("deploy", **fields)
    night.wait(8 * HOUR)
    assert night.messages and all(message.silent for message in night.messages)


def test_a_source_that_is_muted_while_held_waits_and_the_others_go(begin):
    night = begin("2027-01-04 23:30", quiet_hours=NIGHT)
    for source in ("ci", "nas", "cron"):
        night.say(f"{source} failed", source=source)
    write(night, "/mute ci 1d")
    write(night, "/mute cron 12h")
    night.wait(2 * DAY)
    told = night.expect("nas failed", "cron failed", "ci failed")
    assert [night.local(ping.at) for ping in told] == ["2027-01-05 07:00", "2027-01-05 11:30", "2027-01-06 07:00"]
    assert all(ping.text.count("failed") == 1 for ping in told)


@DAILY_REMINDERS
def test_a_new_stage_holds_criticals_at_every_step_with_no_other_change(day, monkeypatch):
    end = day.now + timedelta(hours=2)

    def maintenance(now, subject):
        covered = subject.labels.get("host") == "db1" and now.now < end
        return pipeline.held(subject, "maintenance", end, "held for maintenance") if covered else None

    def report(text, host):
        day.simulation.receive([Submission("ops", Message(text, severity=Severity.CRITICAL, labels={"host": host}))])

    day.go_down(MINUTE)
    report("queued before", "db1")
    monkeypatch.setattr(pipeline, "STAGES", (maintenance, *pipeline.STAGES))
    report("sent during", "db1")
    report("elsewhere", "db2")
    day.wait(2 * HOUR - 1)
    day.expect("elsewhere")
    day.wait(1)
    assert "sent during" in day.expect("queued before")[0].text


@pytest.mark.parametrize("seed", range(6))
@DAILY_REMINDERS
def test_each_message_arrives_once_and_none_sounds_while_hushed(begin, seed):
    chance, day = random.Random(seed), begin("2027-01-04 19:00", quiet_hours=NIGHT)
    sent, mutes = {}, []
    for n in range(80):
        source, roll = f"s{chance.randrange(8)}", chance.random()
        if roll < 0.08:
            day.go_down(chance.randrange(5 * HOUR))
        elif roll < 0.16 and not any(name == source for name, *_ in mutes):
            write(day, f"/mute {source} 5h")
            mutes.append((source, day.now, day.now + timedelta(hours=5)))
        else:
            sent[f"<{n}>"] = source, chance.choice(["normal", "normal", "high", "critical"])
            day.say(f"<{n}>", source=source, severity=sent[f"<{n}>"][1])
        day.wait(chance.choice([1, 1, 10, MINUTE, HOUR]))
    day.wait(2 * DAY)
    for text, (source, severity) in sent.items():
        # A file belongs to the message before it.
        (index,) = {n - message.file for n, message in enumerate(day.messages) if text in message.text}
        ping = day.messages[index]
        muted = any(name == source and start < ping.at < end for name, start, end in mutes)
        assert not ping.silent and (severity == "critical" or (7 <= ping.at.hour < 22 and not muted))


# Allowances


def test_high_has_an_allowance_of_its_own_with_holds_from_one_minute_to_five(day):
    for n in range(9):
        day.say(f"job {n}")
    for n in range(20 * 6):
        day.say(f"error {n}", severity="high")
        day.wait(10)
    times = [ping.at for ping in pings(day) if "error" in ping.text]
    gaps = [(later - earlier).total_seconds() for earlier, later in pairwise(times)]
    assert gaps == [10, 10, 70, 120, 240, 300, 300]


@pytest.mark.parametrize("severity", [Severity.NORMAL, Severity.HIGH])
def test_topics_that_chatter_do_not_delay_another(day, severity):
    for n in range(10):
        for topic in ("builds", "doors", "prices"):
            publish(day, topic, f"{topic} {n}", severity)
    assert len(pings(day)) == 9
    publish(day, "leak", "water under the sink", severity)
    assert "water under the sink" in pings(day)[-1].text


def test_endless_topics_are_gathered_and_take_bounded_memory(day):
    for n in range(100):
        publish(day, f"topic-{n}", f"slow {n}")
        day.wait(100)
    assert len(day.views.memory("ntfy").others) <= 32
    before = len(pings(day))
    for n in range(300):
        publish(day, f"quick-{n}", f"quick {n}")
    day.wait(HOUR)
    assert len(pings(day)) - before <= 6


# Storms


@pytest.mark.parametrize("alike", [True, False])
@pytest.mark.parametrize("incidents", [True, False])
@pytest.mark.parametrize("seconds_apart", [0, 0.2])
def test_five_hundred_sources_are_a_few_pings_and_an_unrelated_critical_is_prompt(day, alike, incidents, seconds_apart):
    chance = random.Random(1)
    for n in range(500):
        text = f"host{n} lost its uplink" if alike else words(chance)
        day.say(text, f"host{n}", severity="critical", **({"evidence": {"anomalyId": "uplink"}} if incidents else {}))
        day.wait(seconds_apart)
    day.wait(35)
    day.say("smoke in the kitchen", source="alarm", severity="critical")
    day.wait(30)
    assert "smoke in the kitchen" in day.messages[-1].text or "smoke in the kitchen" in day.messages[-2].text
    day.wait(10 * MINUTE)
    assert len(pings(day)) <= 12
    assert not [held for held in day.views.open_aggregates() if held.size]


@pytest.mark.parametrize("sources", [1, 200])
def test_a_critical_unlike_a_long_storm_waits_thirty_seconds_at_most_and_leads(day, sources):
    for n in range(200):
        day.say(f"host{n} lost its uplink", f"host{n % sources}", severity="critical")
        day.wait(3)
    day.expect(*["uplink"] * len(pings(day)))
    day.say("smoke in the kitchen", source="host0", severity="critical")
    day.wait(30)
    assert "smoke in the kitchen" in day.expect("uplink")[0].text.splitlines()[1]


def test_an_ordinary_day_of_unrelated_sources_pings_at_once(day):
    for n in range(12):
        for source in "abc":
            day.say("look", source=f"{source}{n}")
            assert day.messages[-1].at == day.now and f"{source}{n}" in day.messages[-1].text
        day.wait(10 * MINUTE)


def test_a_storm_ends_soon_after_its_sources_stop_and_spares_other_destinations(begin):
    day = begin(platforms={"telegram": {"token": "1:a", "owner_id": 1}}, sources={"cron": {"platforms": ["console"]}})
    day.send(*({"source": f"host{n}", "text": "lost its uplink"} for n in range(50)))
    day.say("rotated")
    day.expect(*["uplink"] * 5, "rotated")
    day.wait(5 * MINUTE)
    day.expect("Several sources at once: 45 messages")
    day.say("build failed", source="ci")
    day.expect("build failed")


def test_a_clock_that_is_set_back_does_not_prolong_a_burst(day):
    for n in range(3):
        day.say(f"job {n}")
    earlier = DecisionBuilder(day.views, day.settings, day.now - timedelta(hours=2))
    (last,) = day.views.members(day.views.last_pings(1)[0].aggregate)
    assert pipeline.hold_for(earlier, earlier.subject(last.event)._replace(due_since=earlier.now)) is None


# Questions


@pytest.mark.parametrize("mute", [False, True])
def test_ten_thousand_questions_starve_nothing(day, mute):
    if mute:
        write(day, "/mute agent 2h")
    asks = [Submission("agent", Message(f"Delete file {n}?", kind="ask", choices=("yes", "no"))) for n in range(10_000)]
    day.simulation.receive(asks)
    day.observe("disk", severity="high")
    day.say("Ship it?", source="ci", kind="ask")
    day.say("Fail over?", source="agent", kind="ask", severity="critical")
    day.wait(HOUR)
    flood = [] if mute else [*["Delete file"] * 5, "/questions"]
    day.expect(*flood, "disk", "Ship it?", "Fail over?")
    assert len(day.messages) <= 9
    assert {"Ship it?", "Fail over?"} <= {ask.payload.text for ask in day.views.open_asks(5)}


def test_questions_from_hundreds_of_sources_are_a_few_pings(day):
    day.send(*({"source": f"agent{n}", "text": "Go on?", "kind": "ask"} for n in range(300)))
    day.wait(HOUR)
    assert len(pings(day)) <= 12 and len(day.views.open_asks(1000)) == 300


# What a lasting outage must not hide behind


@DAILY_REMINDERS
def test_a_critical_that_keeps_repeating_pings_again_but_three_times_a_day_at_most(day):
    start = day.now
    for _ in range(2 * 24 * 6):
        day.say("backup failed", severity="critical")
        day.wait(10 * MINUTE)
    assert [(ping.at - start).total_seconds() / HOUR for ping in pings(day)] == [0, 1, 8, 24, 40]


def test_progress_that_turns_high_pings_once(day):
    for n, severity in enumerate(["normal", "high", "high", "high"]):
        day.say(f"step {n}", kind="progress", topic="deploy", severity=severity)
        day.wait(40 * MINUTE)
    day.expect("step 1")


# Overrides


def test_an_override_is_stored_with_the_message_and_a_replay_starts_from_the_senders_word(begin):
    day, other = begin(sources={"smoke": {"severity": "critical"}}), begin()
    day.say("alarm", source="smoke", severity="low")
    (event,) = (event for event in day.events() if type(event.payload) is Message)
    assert (event.payload.severity, event.payload.stated_severity) == (Severity.CRITICAL, Severity.LOW)
    other.simulation.feed([Arrival(other.now, Draft(event.source, event.flow_id, event.payload))])
    other.wait(DAY)
    other.expect()
    assert "alarm" in other.digests[0].text


def test_a_message_stored_with_no_override_applied_still_gets_it(begin):
    night = begin("2027-01-04 23:00", quiet_hours=NIGHT, sources={"smoke": {"severity": "critical"}})
    draft = Draft("smoke", new_flow_id(), Message("alarm", severity=Severity.LOW))
    night.simulation._commit([Commit([draft], Origin("test", "owner", HOST), Generation("test"))])
    night.simulation.settle()
    night.expect("🔴 smoke: alarm")
