"""The owner's `rules`, from a message's arrival to the phone."""

import json

import pytest

from policy.decisions import DecisionBuilder
from policy.judges import judge_for
from protocols.intake import read_request
from stream.reports.kept_quiet import kept_quiet
from tests.support.harness import START, observation
from tests.support.restarting import restart
from tests.support.timeline import DAY, HOUR, MINUTE

MORNING = [{"name": "morning", "time_intervals": [{"times": [{"start_time": "09:00", "end_time": "12:00"}]}]}]
UTC_MORNING = {"start": "2027-01-04 09:00", "timezone": "UTC", "time_intervals": MORNING}


def noisy(**effects):
    return [{"name": "noisy", "match": 'alertname="disk"', **effects}]


def test_plain_messages_are_dropped_or_digested_and_counted(begin):
    day = begin(
        rules=[{"name": action, "match": f'source="{action}"', "action": action} for action in ("drop", "digest")]
    )
    for number in range(3):
        day.say(f"Unwanted {number}", source="drop", severity="critical")
    day.say("Can wait", source="digest", severity="critical")
    day.say("Wanted")
    day.wait(DAY)

    day.expect("Wanted")
    (digest,) = day.digests
    assert "Can wait" in digest.text and "Unwanted" not in digest.text
    assert "Kept quiet by the rule drop: 3" in digest.text
    assert kept_quiet(day.views, START, day.now) == [("rule", "drop", 3), ("rule", "digest", 1)]
    assert any("rule drop" in receipt.reason for receipt in day.receipts("agent"))


@pytest.mark.parametrize("action", ["drop", "digest"])
def test_a_quietened_outage_asks_for_no_ping_until_its_rule_is_removed(begin, action):
    day = begin(rules=noisy(action=action))
    for _ in range(3):
        day.observe("disk", severity="critical")
        day.wait(DAY)
    day.expect()
    assert not day.problems() and "incident.notice" not in {event.kind for event in day.events()}
    assert kept_quiet(day.views, START, day.now) == [("rule", "noisy", 1)]
    assert any("disk" in digest.text for digest in day.digests) == (action == "digest")

    restart(day)
    day.expect("disk")


@pytest.mark.parametrize("effect", [{"action": "drop"}, {"action": "digest"}, {"severity": "low"}])
def test_what_is_still_open_pings_when_its_rules_hours_end(begin, effect):
    day = begin(**UTC_MORNING, rules=noisy(**effect, during="morning"))
    day.observe("disk")
    day.wait(3 * HOUR - 1)
    day.expect()
    day.wait(1)
    day.expect("disk")


def test_what_was_announced_gets_its_resolution_but_no_reminder(day):
    day.observe("disk", severity="critical")
    day.expect("disk")
    restart(day, rules=noisy(action="drop"))
    day.wait(2 * DAY)
    day.expect()
    day.observe("disk", "resolved")
    day.expect("✅")


def test_a_new_rule_withdraws_a_ping_that_quiet_hours_hold(begin):
    night = begin("2027-01-04 23:00", quiet_hours="22:00-07:00")
    night.observe("disk")
    restart(night, quiet_hours="22:00-07:00", rules=noisy(action="drop"))
    night.wait(DAY)
    night.expect()


def test_a_reload_that_changes_nothing_judges_no_incident_again(begin):
    day = begin(rules=noisy(action="drop"))
    day.send(observation("disk"), observation("cpu"))
    before = len(day.receipts("latch"))
    restart(day, rules=noisy(action="drop"))
    assert len(day.receipts("latch")) == before


def test_ping_goes_through_quiet_hours_but_a_flood_still_gathers(begin):
    night = begin("2027-01-04 23:00", quiet_hours="22:00-07:00", rules=[{"match": 'room="cellar"', "action": "ping"}])
    night.say("Can wait")
    night.say("Water", severity="low", labels={"room": "cellar"})
    night.send(observation("pump", severity="low") | {"labels": {"room": "cellar"}})
    night.expect("Water", "pump")

    night.send(*(observation(f"sensor{n}") | {"labels": {"room": "cellar"}} for n in range(500)))
    night.wait(MINUTE)
    assert len(night.messages) < 10 and all(night.incident(f"sensor{n}").told for n in range(500))


def test_for_spares_a_blip_and_not_a_crash_loop(begin):
    day = begin(rules=noisy(**{"for": "5m"}))
    day.observe("disk")
    day.wait(4 * MINUTE)
    day.observe("disk", "resolved")
    day.wait(HOUR)
    for _ in range(2):
        day.observe("disk")
        day.wait(2 * MINUTE)
        day.observe("disk", "resolved")
        day.wait(MINUTE)
    day.observe("disk")
    day.expect()
    day.wait(MINUTE)
    day.expect("disk")


def test_an_expected_alert_is_heard_only_when_it_stops(begin):
    day = begin(rules=noisy(action="expect"))
    for _ in range(5):
        day.observe("disk")
        day.wait(MINUTE)
    day.expect()
    day.wait(3 * MINUTE)
    day.expect("Monitoring has stopped")


def test_a_rule_sets_severity_and_platforms(begin):
    rules = [{"match": 'team="dba"', "severity": "critical", "platforms": ["apprise"]}]
    day = begin(
        rules=rules,
        platforms={"telegram": {"token": "1:a", "owner_id": 1}, "apprise": {"urls": ["json://localhost"]}},
        deliver_to=["telegram"],
    )
    day.say("Slow", labels={"team": "dba"})
    day.send(observation("disk") | {"labels": {"team": "dba"}})

    assert day.views.db.execute("SELECT platform, critical FROM deliveries").fetchall() == [("apprise", 1)] * 2


def test_a_template_gives_the_words_unless_it_fails(begin):
    day = begin(rules=[{"match": 'source=~"cron|monitor"', "title": "Trouble on {{ labels.host }}"}])
    day.say("Full", labels={"host": "db1"})
    day.say("Slow", title="Own words")
    day.send(observation("disk") | {"labels": {"host": "db2"}})
    day.expect("Trouble on db1", "Own words", "Trouble on db2")


def test_a_quietened_question_can_still_be_answered(begin):
    day = begin(rules=[{"match": 'source="bot"', "action": "drop"}])
    day.say("Deploy?", source="bot", kind="ask")
    day.expect()
    assert [ask.payload.text for ask in day.views.open_asks(9)] == ["Deploy?"]


def test_no_model_is_asked_about_what_a_rule_has_settled(begin):
    day = begin(rules=[{"match": 'source="ci"', "action": "ping"}, {"match": 'source="cron"'}])
    for source, message in read_request(json.dumps([{"source": s, "text": "Done"} for s in ("ci", "cron")]).encode()):
        day.append(source, message)
    builder = DecisionBuilder(day.views, day.settings, day.now)

    judges = [judge_for(builder, event, heartbeat=True, model=True) for event in day.views.undecided("agent", 9)]
    assert judges == ["rules", "model"]


def test_an_incident_gains_labels_with_no_new_ping(begin):
    day = begin(rules=[{"match": 'host="db1"', "action": "ping"}])
    day.observe("disk")
    day.expect("disk")
    day.send(observation("disk") | {"labels": {"host": "db1"}})
    day.wait(HOUR)
    day.expect()
    assert day.incident("disk").ruling.action == "ping"


def test_each_digest_counts_what_was_kept_quiet_up_to_its_own_minute(begin):
    day = begin("2027-01-04 06:50", rules=[{"name": "noise", "match": 'source="cron"', "action": "drop"}])
    for number in range(5):
        day.say(f"Unwanted {number}")
        day.wait(15 * MINUTE)
    day.wait(2 * DAY)

    assert [digest.text.partition("Kept quiet by the rule noise: ")[2][:1] for digest in day.digests] == ["3", "2"]


def test_a_critical_does_not_escalate_while_a_rule_holds_it_and_reminds_after(begin):
    hours = [{"times": [{"start_time": "09:02", "end_time": "12:00"}]}]
    day = begin(
        rules=[{"match": "{}", "action": "digest", "during": "works"}],
        time_intervals=[{"name": "works", "time_intervals": hours}],
        escalation=[{"after": "5m", "platforms": ["console"]}],
    )
    day.observe("disk", "open", "critical")
    day.wait(3 * HOUR - 1)
    day.expect("disk")
    day.wait(5 * MINUTE)
    day.expect("Still down")
