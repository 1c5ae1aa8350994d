"""Replaying stored history, against what a live gateway sent."""

import json
import sys
from contextlib import closing
from datetime import timedelta

import pexpect
import pytest

from hushgate.replay.from_history import compare
from protocols.events import HOST, Draft, Origin, new_flow_id
from protocols.inbound import Inbound
from protocols.upkeep import Snapshot
from stream.store import Commit, Generation
from tests.support.harness import START, load_settings, observation
from tests.support.judging import LONG_LEASE, message
from tests.support.reading import read
from tests.support.standins.model import Raw, decide_each
from tests.support.timeline import DAY, HOUR, MINUTE
from tests.support.triaging import cheap

CONFIG = {"heartbeat": LONG_LEASE, "quiet_hours": "22:00-07:00", "latch": {"remind_after": "3h"}}


@pytest.fixture
def start(start_judged):
    """The rules judge, on the console."""
    return lambda **config: start_judged(agent={"model": None}, platforms={}, **CONFIG | config)


@pytest.fixture
def replayed(tmp_path, clock):
    def run(gateway, since=START, **changes):
        settings = gateway.gateway.services.settings.current
        if changes:
            settings = load_settings(tmp_path, **CONFIG | changes)
        return compare(gateway.views, since, clock.now(), settings, None, lambda _: None)

    return run


def assert_reproduced(report, at_least):
    assert (report.added, report.removed) == ([], [])
    assert report.pings == report.sent_pings >= at_least


def act(gateway, action, name, **fields):
    body = {"source": "monitor", "anomalyId": name, "action": action, **fields}
    assert gateway.request("POST", "/v1/incidents/actions", body).status == 202
    gateway.settle()


def owner_says(gateway, text, target=None):
    fields = {"platform": "console", "kind": "message", "author": "1", "by_owner": True, "addressed": True}
    said = Draft("console", new_flow_id(), Inbound(id=new_flow_id(), text=text, target=target, **fields))
    gateway.gateway.services.journal.submit([Commit([said], Origin("console", "", HOST), Generation("test"))]).result()
    gateway.settle()


def last_message_id(gateway):
    return gateway.views.last_pings(1)[0].posted[0].message_id


def test_a_plain_critical_that_was_acknowledged_gets_no_reminder_in_a_replay(start, replayed):
    live = start()
    live.send({"source": "alarm", "text": "Smoke in the kitchen", "severity": "critical"})
    live.advance(MINUTE)
    owner_says(live, "on my way", last_message_id(live))
    live.advance(4 * HOUR)
    assert_reproduced(replayed(live), at_least=1)


def test_an_unchanged_config_reproduces_a_live_run_from_any_point(start, replayed, clock):
    live, marks = start(), []

    def later(seconds):
        live.advance(seconds)
        marks.append(clock.now())

    for name in ("acked", "snoozed", "nagging", "closed"):
        live.send(observation(name, severity="critical"))
        later(MINUTE)
    act(live, "ack", "acked")
    act(live, "snooze", "snoozed", seconds=5 * HOUR)
    later(HOUR)
    act(live, "close", "closed")
    live.send(message("Deploy?", "agent", kind="ask", choices=["yes", "no"]))
    owner_says(live, "yes", last_message_id(live))
    cancelled = live.send(message("never", notBefore=(clock.now() + timedelta(hours=2)).isoformat()))
    (scheduled,) = live.views.aggregates_on_flow(cancelled)
    assert live.request("DELETE", f"/v1/schedule/{scheduled}").status < 300
    for n in range(8):
        live.send([message(f"job {n} failed"), observation("acked", severity="critical")])
        later(20)
    owner_says(live, "/mute cron 4h")
    live.send(message("muted"))
    later(HOUR)
    owner_says(live, "/unmute")
    live.send(message("for the digest", severity="low"))
    later(MINUTE)
    owner_says(live, "/digest")
    later(11 * HOUR)
    live.send([message("in the night"), observation("closed", severity="critical"), observation("acked", "resolved")])
    later(10 * HOUR)
    live.send(observation("nagging", "resolved"))
    live.advance(MINUTE)

    assert_reproduced(replayed(live), at_least=25)
    for since in marks:
        assert_reproduced(replayed(live, since), at_least=1)


def test_another_config_shows_what_it_adds_and_removes(start, replayed):
    live = start()
    for text in ("backup failed", "backup failed again"):
        live.send(message(text))
        live.advance(MINUTE)
    live.send(message("disk is filling", "monitor", severity="low"))
    live.advance(MINUTE)
    report = replayed(live, sources={"cron": {"severity": "low"}, "monitor": {"severity": "normal"}})
    assert [each.text for each in report.removed] == ["cron\nbackup failed", "cron\nbackup failed again"]
    assert [each.text for each in report.added] == ["monitor\ndisk is filling"]
    assert (report.inputs, report.sent_pings, report.pings, report.still_held) == (3, 2, 1, 2)


def test_checks_resent_alerts_and_downtime_are_reproduced(start, replayed, clock):
    checks = {"backup": {"period_m": 60, "grace_m": 10}}
    live = start(checks=checks)
    for _ in range(5):
        alert = {"labels": {"alertname": "Disk"}, "endsAt": (clock.now() + timedelta(minutes=4)).isoformat()}
        assert live.request("POST", "/api/v2/alerts", [alert]).status == 200
        assert live.request("GET", f"/ping/{live.token}/backup").status == 200
        live.advance(MINUTE)
    live.advance(2 * HOUR)
    live.send([message(f"job {n} failed") for n in range(5)])
    live.stop()
    clock.advance(3 * HOUR)
    live = start(checks=checks)
    live.advance(MINUTE)

    report = replayed(live)
    assert_reproduced(report, at_least=7)
    assert any("stopped reporting" in each.text for each in report.messages) and report.inputs == 15
    (late,) = replayed(live, checks={"backup": {"period_m": 600}}).removed
    assert late.anomaly_ids == ["backup"]


def test_triage_is_replayed_with_its_models_recorded_verdicts(start_triage, classifier, replayed):
    live = start_triage(**cheap(classifier))
    for text in ("actionable the build is red", "noise lunch?"):
        live.say(text)
    live.mention()
    live.advance(HOUR)
    calls, report = len(classifier.calls), replayed(live)
    assert_reproduced(report, at_least=3)
    assert len(classifier.calls) == calls and any("build is red" in each.text for each in report.messages)


def test_a_pruned_store_is_replayed_from_where_it_is_whole(start, replayed, clock):
    live = start(retention_days=1, latch={}, quiet_hours=None)
    for day in range(3):
        live.send([observation("db", severity="critical" if day else "high"), message(f"day {day}")])
        live.advance(DAY)
    assert live.events(Snapshot) and replayed(live).since > START
    assert_reproduced(replayed(live, clock.now() - timedelta(hours=23)), at_least=1)


def test_the_command_works_with_the_gateway_running_or_not(hushgate):
    assert "there is no store" in hushgate("replay", "--since", "7d").complaint
    gateway = hushgate.start()
    gateway.wait_for_receipt(gateway.post("the backup failed"))
    assert hushgate.ok("replay", "--since", "7d").out.endswith("this config: 1 ping (1.0 a day)\nNothing changes.\n")
    gateway.stop()
    hushgate.configure(sources={"test": {"severity": "low"}})
    arguments = ["-m", "hushgate", "replay", "--since", "7d", "--config", str(hushgate.config)]
    with closing(pexpect.spawn(sys.executable, arguments, encoding="utf-8", timeout=90)) as terminal:
        shown = terminal.read()
    assert "100%" in shown and "the backup failed" in shown and "It adds 0 and removes 1" in shown


def test_the_model_judges_only_when_asked_and_behind_the_guard(hushgate, model):
    hushgate.configure(agent=model.settings)
    bodies = [message("chatter"), message("fire", severity="critical"), observation("disk")]
    lines = "\n".join(json.dumps({**body, "at": f"2027-01-04T09:0{n}:00Z"}) for n, body in enumerate(bodies))
    model.policy = decide_each("drop")
    by_rules = hushgate.ok("replay", "--file", "-", "--json", stdin=lines)
    assert by_rules.json["pings"] == 3 and "--spend-tokens" in by_rules.err and not model.calls

    by_model = hushgate.ok("replay", "--file", "-", "--json", "--spend-tokens", stdin=lines)
    said = "\n".join(each["text"] for each in by_model.json["messages"])
    before_digest, _, digest = said.partition("Digest, ")
    assert "chatter" not in before_digest and "chatter" in digest
    assert "fire" in said and "disk — open" in read(said) and "tokens spent" in by_model.err
    assert not any("fire" in json.dumps(call.turn["inputs"]) for call in model.calls)

    model.policy = lambda turn: Raw(401, "{}")
    refused = hushgate("replay", "--file", "-", "--spend-tokens", stdin=lines)
    assert refused.status == 1 and "agent.api_key" in refused.err


def test_the_made_up_day_turns_hundreds_of_events_into_a_handful(hushgate):
    report = hushgate.ok("replay", "--demo", "--json").json
    reminders = [each for each in report["messages"] if each["ping"] and "Still down" in each["text"]]
    assert len(reminders) == 2 and report["inputs"] > 500 and report["pings"] - len(reminders) < 15
    assert "one of" in hushgate("replay").complaint


def test_silences_from_chat_are_replayed_once_from_any_point(start, replayed, clock):
    live, marks = start(), [START]
    for words, host in (("host:db1 2h", "db1"), ("host:db2 for good", "db2")):
        owner_says(live, f"/silence {words}")
        live.send(observation(f"disk-{host}") | {"labels": {"host": host}})
        live.advance(HOUR + MINUTE)
        marks.append(clock.now())
    (for_good,) = live.request("GET", "/api/v2/silences?expired=false").body
    owner_says(live, f"/unsilence {for_good['id']}")
    live.advance(MINUTE)

    for since, pings in zip(marks, (2, 2, 1), strict=True):
        assert_reproduced(replayed(live, since), pings)
