from contextlib import closing
from datetime import timedelta
from operator import attrgetter

import pytest
from ruamel.yaml import YAML

from hushgate.advice import report
from hushgate.advice.advisor import advise
from hushgate.advice.thinning import thinned
from hushgate.replay.from_history import compare, pings_since
from policy.rules import rules_of
from protocols.incidents import IncidentAction
from protocols.messages import Evidence, Message, Severity
from replay.simulation import Simulation
from tests.support.fortnight import Fortnight
from tests.support.harness import START
from tests.support.timeline import settings_for


def advice_on(simulation, settings=None):
    return advise(simulation.views, START, simulation.clock.now(), settings or settings_for(), lambda _: None)


def pasted(proposal):
    return settings_for(**YAML(typ="safe").load(report.as_yaml(proposal)))


def replayed(simulation, settings):
    return compare(simulation.views, START, simulation.clock.now(), settings, None, lambda _: None)


@pytest.fixture(scope="module")
def fortnight():
    with closing(Fortnight(START).with_nuisances().with_real_trouble().lived(settings_for())) as simulation:
        yield simulation, advice_on(simulation)


def of_kind(found, kind):
    (advice,) = (each for each in found.advice if each.proposal.kind == kind)
    return advice


def test_it_finds_the_three_nuisances_and_nothing_else(fortnight):
    _, found = fortnight
    assert len(found.advice) == 3
    assert of_kind(found, "for").text == (
        "CPUThrottling pinged 26 times in 14 days and mended itself within 4 minutes in 13 of 14 cases. "
        "`for: 5m` saves 23 pings, and delays 1 by 5 min. 13 incidents would not have pinged."
    )
    follower = of_kind(found, "inhibit")
    assert "QueueBacklog pinged" in follower.text
    assert "always began within 7 minutes of ReplicaDown on the same instance" in follower.text
    assert "from backup pinged 14 times in 14 days only to report success" in of_kind(found, "digest").text


def test_its_figures_are_those_of_a_replay_with_the_rule_pasted_in(fortnight):
    simulation, found = fortnight
    assert found.pings == replayed(simulation, settings_for()).pings
    for advice in found.advice:
        with_rule = replayed(simulation, pasted(advice.proposal))
        assert (advice.effect.pings, advice.effect.saved) == (with_rule.pings, with_rule.sent_pings - with_rule.pings)


@pytest.mark.parametrize(
    ("said", "quiet"),
    [
        (Message("Backup finished: 1,204.5 GB in 9 s, 0 errors"), True),
        (Message("Backup finished: 2.0 GB in 31 s, 3 errors"), False),
        (Message("Backup finished: 0.0 GB in 31 s, 0 errors"), False),
        (Message("Backup finished: 2.0 GB in 31 s, 0 errors\nbut the upload failed"), False),
        (Message("Backup finished: 2.0 GB in 31 s, 0 errors", title="Verification failed"), False),
        (Message("Backup finished: 2.0 GB in 31 s, 0 errors", severity=Severity.HIGH), False),
    ],
)
def test_a_rule_for_a_success_takes_no_failure(fortnight, said, quiet):
    rules = rules_of(pasted(of_kind(fortnight[1], "digest").proposal))
    assert (rules.outcome("backup", said, START).action == "digest") == quiet


def test_a_wait_lets_go_of_an_alert_that_turns_critical(fortnight):
    rules = rules_of(pasted(of_kind(fortnight[1], "for").proposal))
    for severity, waits in ((Severity.NORMAL, True), (Severity.CRITICAL, False)):
        alert = Message("Slow", severity=severity, labels={"alertname": "CPUThrottling"}, evidence=Evidence("a"))
        assert bool(rules.outcome("monitor", alert, START).open_for) == waits


def test_what_is_applied_is_not_proposed_again(fortnight):
    simulation, found = fortnight
    assert not advice_on(simulation, settings_for().with_advice([each.proposal for each in found.advice])).advice


def test_only_the_owners_acts_spared_the_lookalikes():
    history = Fortnight(START).with_real_trouble()
    history.arrivals = [each for each in history.arrivals if type(each.draft.payload) is Message]
    with closing(history.lived(settings_for())) as simulation:
        names = {each.proposal.name.split("-")[1] for each in advice_on(simulation).advice}
    assert names == {"LoginErrors", "deploy"}


def test_two_days_are_too_little():
    with closing(Fortnight(START, days=2).with_nuisances().lived(settings_for())) as simulation:
        assert advice_on(simulation)[1:] == (None, [])


def test_senders_words_stay_text():
    name, said = 'a", severity=~".*\n- ${HOME} \\', "Done: (a|b).* '${HOME}' #x \"q\" \\ {{ 7 }}\n  action: drop"
    history = Fortnight(START, days=6)
    for day in range(6):
        history.outage(history.at(day, 1), 1, name, f"pod{day}")
        history.add(history.at(day, 3), "cron", Message(said))
    with closing(history.lived(settings_for())) as simulation:
        found = advice_on(simulation)
    for kind in ("for", "digest"):
        proposal = of_kind(found, kind).proposal
        assert pasted(proposal).rules == settings_for().with_advice([proposal]).rules
    rules = rules_of(pasted(of_kind(found, "digest").proposal))
    assert rules.outcome("cron", Message(said), START).matched
    assert not rules.outcome("cron", Message(said.replace("(a|b).*", "a")), START).matched


@pytest.mark.parametrize("seed", range(4))
def test_leaving_out_repeats_changes_no_ping(seed):
    history = Fortnight(START, seed, days=3)
    chance = history.chance
    for name in "ABCD":
        at = history.at(0, 0)
        while at < START + timedelta(days=2):
            minutes, severity = chance.choice((2, 9, 70, 400, 1500)), chance.choice(list(Severity))
            history.outage(at, minutes, name, chance.choice(("x", "y")), severity, every=1 + minutes // 40)
            if chance.random() < 0.3:
                action = IncidentAction(f"{name}/x", chance.choice(("ack", "snooze", "close")))
                history.add(at + timedelta(minutes=minutes / 3), "monitor", action)
            at += timedelta(minutes=minutes + chance.choice((1, 20, 200)), seconds=7)
    flood = Message("Probe", evidence=Evidence("probe"))
    for seconds in (*range(0, 9000, 300), *(9000 + n / 5 for n in range(150))):
        history.add(START + timedelta(seconds=seconds), "firewall", flood)
    rules = [{"match": 'alertname="A"', "for": "5m"}]
    inhibit = [{"source_matchers": 'alertname="B"', "target_matchers": 'alertname="C"', "equal": ["instance"]}]
    settings = settings_for(rules=rules, inhibit_rules=inhibit) if seed % 2 else settings_for()

    def pings():
        with closing(Simulation(settings, START, edits=False)) as simulation:
            simulation.feed(history.arrivals)
            simulation.run_until(START + timedelta(days=4))
            return [(ping.sent_at, len(ping.members)) for ping in pings_since(simulation.views, START)]

    whole = history.arrivals = sorted(history.arrivals, key=attrgetter("at"))
    of_whole = pings()
    history.arrivals = thinned(lambda: whole, settings, {})
    assert len(history.arrivals) < len(whole) * 0.7
    assert pings() == of_whole


@pytest.mark.parametrize("seed", range(3))
def test_a_replay_that_batches_under_rules_pings_as_a_gateway_would(seed):
    history = Fortnight(START, seed, days=1)
    chance = history.chance
    for name in "ABCD" * 8:
        minutes, severity = chance.choice((2, 9, 40)), chance.choice(list(Severity))
        history.outage(history.at(0, chance.randrange(6)), minutes, name, chance.choice("xyz"), severity, every=2)
    settings = settings_for(
        rules=[{"match": 'alertname="A"', "for": "5m"}, {"match": 'alertname="D", instance="x"', "action": "digest"}],
        inhibit_rules=[{"source_matchers": 'alertname="B"', "target_matchers": 'alertname="C"', "equal": ["instance"]}],
    )
    with closing(history.lived(settings)) as simulation:
        comparison = replayed(simulation, settings)
    assert comparison.pings > 10 and not comparison.added and not comparison.removed
