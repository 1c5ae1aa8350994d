"""`inhibit_rules`, and each way in which an outage could hide behind one."""

import pytest

from tests.support.alerting import Watched, alert
from tests.support.harness import observation
from tests.support.restarting import restart
from tests.support.timeline import DAY, HOUR, MINUTE


def inhibits(source, target, equal=("host",)):
    return {"source_matchers": [f"alertname={source}"], "target_matchers": [f"alertname=~{target}"], "equal": equal}


RULES = [inhibits("down", "slow.*")]


def on(name, state="open", severity="normal", host="db1", source="monitor"):
    return observation(name, state, severity, source=source) | {"labels": {"host": host}}


@pytest.fixture
def down(begin):
    """The owner has heard that db1 is down, and `slow` is inhibited."""
    day = begin(inhibit_rules=RULES)
    day.send(on("down"), on("slow"))
    day.wait(HOUR)
    day.expect("down")
    return day


def test_what_outlasts_its_inhibitor_pings_after_a_grace(down):
    down.send(on("slow-too"))
    down.wait(MINUTE)
    assert "holds back 1 other alert" in down.messages[0].first_text
    assert "holds back 2 other alerts" in down.messages[0].text
    down.send(on("down", "resolved"))
    down.wait(2 * MINUTE - 1)
    down.send(on("slow-too", "resolved"))
    down.expect("✅")
    down.wait(1)
    down.expect("slow")


def test_a_second_inhibitor_takes_over_and_a_restart_changes_nothing(down):
    down.send(on("down", source="kuma"))
    down.act("close", "down")
    restart(down, inhibit_rules=[inhibits("a", "b"), *RULES])
    down.wait(12 * HOUR)
    down.expect("down")
    assert down.incident("slow").inhibitor == ("kuma", "down")


def test_removing_the_rule_frees_its_targets(down):
    restart(down)
    down.wait(2 * MINUTE)
    down.expect("slow")


@pytest.mark.parametrize(("severity", "wait"), [("normal", 30), ("critical", 10)])
def test_a_target_waits_a_moment_for_its_inhibitor(begin, severity, wait):
    day = begin(inhibit_rules=RULES)
    day.send(on("slow", severity=severity), on("slow-elsewhere", severity=severity, host="db2"))
    day.wait(wait - 1)
    day.send(on("down"))
    day.expect("down")
    day.wait(1)
    day.expect("slow-elsewhere")


def test_an_announced_target_gets_its_resolution(begin):
    day = begin(inhibit_rules=RULES)
    day.send(on("slow"))
    day.wait(MINUTE)
    day.send(on("down"))
    assert day.incident("slow").inhibitor
    day.send(on("slow", "resolved"))
    day.expect("slow", "down", "✅")


@pytest.mark.parametrize(("equal", "crosses"), [(["host"], True), (["host", "typo"], False), ([], False)])
def test_it_crosses_sources_only_with_every_equal_label(begin, equal, crosses):
    day = begin(inhibit_rules=[inhibits("down", "slow", equal)])
    day.send(on("down", source="kuma"), on("slow", source="kuma"), on("slow"))
    assert day.incident("slow", "kuma").inhibitor and bool(day.incident("slow").inhibitor) == crosses


def test_an_inhibitor_with_no_end_counts_for_a_day_after_its_last_report(down):
    down.send(on("down"))
    down.wait(DAY)
    down.expect()
    down.wait(2 * MINUTE)
    down.expect("slow")


def test_a_lapsed_inhibitor_inhibits_nothing_until_it_is_back():
    with Watched(inhibit_rules=[inhibits("Down", "Slow", ())]) as day:
        day.fire("Down", "Slow", minutes=10)
        day.expect("Down")
        day.fire("Slow", minutes=7)
        day.expect("stopped reporting", "Slow")
        day.post(alert("Down", day.now))
        assert day.state("Slow").inhibitor and not day.problems()


@pytest.mark.parametrize(
    "config",
    [
        {"rules": [{"match": "alertname=down", "action": "drop"}]},
        {"rules": [{"match": "alertname=down", "severity": "low"}]},
        {"quiet_hours": "08:00-20:00"},
    ],
)
def test_an_inhibitor_that_the_owner_has_not_heard_of_only_puts_a_ping_off(begin, config):
    day = begin(inhibit_rules=RULES, **config)
    day.send(on("down"), on("slow", severity="critical"))
    day.wait(5 * MINUTE - 1)
    day.expect()
    day.wait(1)
    day.expect("slow")


@pytest.mark.parametrize("names", ["ab", "abc", "abcdefghijkl"])
def test_alerts_that_inhibit_each_other_are_heard(begin, names):
    day = begin(inhibit_rules=[inhibits(names[n - 1], name) for n, name in enumerate(names)])
    day.send(*(on(name, severity="critical") for name in names))
    day.wait(5 * MINUTE)
    assert any(day.incident(name).told for name in names)


def test_an_inhibited_inhibitor_still_inhibits(begin):
    day = begin(inhibit_rules=[inhibits("power", "down"), *RULES])
    day.send(on("slow"), on("down"), on("power"))
    day.wait(12 * HOUR)
    day.expect("power")


def test_a_ping_rule_is_not_inhibited(begin):
    day = begin(inhibit_rules=RULES, rules=[{"match": "alertname=slow", "action": "ping"}])
    day.send(on("down"), on("slow"))
    assert "slow is open" in day.expect("down")[0].text
