"""What senders' own conventions mean to the latch: episodes, and alerts that must keep firing."""

import json
from datetime import timedelta

import pytest

from policy.incidents import expected
from policy.incidents.latch import reviews_after_upgrade
from protocols.formats import alertmanager, kuma
from protocols.formats.wire import Fields, Post
from protocols.intake import Submission
from stream.reports import queries
from tests.support.alerting import SOURCE, Watched, alert
from tests.support.harness import DAILY_REMINDERS, configured
from tests.support.timeline import DAY, HOUR, MINUTE


class Senders(Watched):
    def hook(self, translate, body):
        post = Post(json.dumps(body).encode(), Fields({}), Fields({}), Fields({}), self.now, "nonce")
        self.simulation.receive([Submission(SOURCE, message) for message in translate(post)])

    def webhook(self, name, start, end=None, severity="critical", translate=alertmanager.translate):
        one = {
            "status": "resolved" if end else "firing",
            "labels": {"alertname": name, "severity": severity},
            "startsAt": start,
            "endsAt": end or "0001-01-01T00:00:00Z",
        }
        self.hook(translate, {"alerts": [one]})

    def down(self, cause, important=True):
        beat = {"status": 0, "time": f"{self.now:%Y-%m-%d %H:%M:%S}", "msg": cause, "important": important}
        self.hook(kuma.translate, {"heartbeat": beat, "monitor": {"id": 3, "name": "Wiki"}})

    def resend(self, start, minutes):
        for _ in range(minutes):
            self.post({**alert("Disk", self.now, severity="critical"), "startsAt": start})
            self.wait(MINUTE)

    def listed(self):
        return [incident.anomaly_id for incident in queries.open_incidents(self.views)]


@pytest.fixture
def senders(request):
    with Senders(**configured(request, {"burst": {"free": 1000}})) as timeline:
        yield timeline
        assert timeline.problems() == []


# Episodes


@pytest.mark.parametrize("translate", [alertmanager.translate, alertmanager.translate_grafana])
def test_a_later_start_is_a_new_outage_that_no_earlier_ack_covers(senders, translate):
    senders.webhook("Disk", senders.stamp(0), translate=translate)
    senders.do("ack", "Disk")
    senders.webhook("Disk", senders.stamp(30), translate=translate)
    senders.wait(3 * HOUR)
    senders.expect("open, critical")
    senders.webhook("Disk", senders.stamp(0), translate=translate)
    senders.wait(MINUTE)
    assert "since 12:00" in senders.expect("open again, critical")[0].text


@pytest.mark.parametrize("apart", [20, HOUR])
def test_an_older_episodes_resolution_never_closes_a_newer_one(senders, apart):
    first, ended = senders.stamp(0), senders.stamp(10)
    senders.webhook("Disk", first)
    senders.wait(10)
    senders.webhook("Disk", first, ended)
    senders.wait(apart)
    second = senders.stamp(0)
    senders.webhook("Disk", second)
    senders.wait(2 * MINUTE)
    senders.webhook("Disk", first, ended)
    assert senders.state("Disk").status == "open"
    senders.webhook("Disk", second, senders.stamp(0))
    assert senders.state("Disk").status == "resolved"


@DAILY_REMINDERS
def test_a_resolution_with_an_earlier_start_closes_what_it_covers(senders):
    senders.webhook("Disk", senders.stamp(0))
    senders.wait(HOUR)
    senders.webhook("Disk", senders.stamp(-2 * HOUR), senders.stamp(0))
    senders.expect("open", "resolved")


def test_episodes_that_come_faster_than_the_wait_are_heard_and_do_not_nag(senders):
    for _ in range(100):
        senders.webhook("Disk", senders.stamp(0), severity="warning")
        senders.wait(4 * MINUTE)
    senders.expect("open, normal", "open again", "open again")


@pytest.mark.parametrize(
    ("later", "cause", "important", "is_new"),
    [
        (2 * DAY, "bad certificate", True, True),
        (2 * DAY, "refused", True, True),
        (20 * MINUTE, "bad certificate", True, True),
        (20 * MINUTE, "refused", True, False),
        (2 * DAY, "bad certificate", False, False),
    ],
)
def test_a_fresh_down_from_kuma_is_a_new_outage_unless_it_repeats_its_cause_within_the_hour(
    senders, later, cause, important, is_new
):
    senders.down("refused")
    senders.do("ack", "Wiki")
    senders.expect("refused")
    senders.wait(later)
    senders.down(cause, important)
    senders.wait(MINUTE)
    senders.expect(*[cause] * is_new)
    assert senders.state("Wiki").acknowledged != is_new


def test_a_restarted_prometheus_and_the_halves_of_a_pair_are_one_episode(senders):
    first = senders.stamp(0)
    senders.resend(first, 10)
    senders.do("ack", "Disk")
    second = senders.stamp(0)
    for _ in range(10):
        senders.resend(second, 1)
        senders.resend(first, 1)
    senders.expect("open, critical")
    assert senders.state("Disk").acknowledged and senders.count("message.requested") == 1


@pytest.mark.parametrize("start", ["later", "the same", "omitted"])
def test_after_a_lapse_only_a_later_start_begins_an_episode(senders, start):
    first = senders.stamp(0)
    senders.resend(first, 2)
    senders.do("ack", "Disk")
    senders.wait(15 * MINUTE)
    senders.expect("open, critical", "stopped reporting")
    senders.resend({"later": senders.stamp(0), "the same": first, "omitted": None}[start], 3)
    senders.expect("reporting again", *["open again, critical"] * (start == "later"))


@pytest.mark.parametrize("firing", [True, False])
def test_an_alert_from_a_clock_that_is_far_behind_is_told_from_a_resolution_that_is_resent(senders, firing):
    start, end = senders.stamp(-HOUR), senders.stamp(-20 * MINUTE)
    for _ in range(15):
        late = alert("Disk", senders.now, ends_in=-20 * MINUTE, severity="critical")
        senders.post({**late, "startsAt": start, "endsAt": late["endsAt"] if firing else end})
        senders.wait(MINUTE)
    senders.expect(*["Disk is bad\nThis is firing"] * firing)


# Alerts that must keep firing


@pytest.mark.parametrize("name", ["Watchdog", "DeadMansSwitch"])
def test_its_end_is_a_critical_and_its_return_a_recovery_and_it_is_never_listed(senders, name):
    start = senders.stamp(0)
    senders.webhook(name, start, severity="none")
    senders.wait(DAY)
    assert (senders.listed(), senders.messages, senders.views.count_open_incidents()) == ([], [], 0)
    for _ in range(2):
        senders.webhook(name, start, senders.stamp(0), severity="none")
    senders.expect(f"🔴 Monitoring has stopped: {name} from prometheus")
    assert name not in senders.listed()[0]
    senders.webhook(name, senders.stamp(0), severity="none")
    senders.expect("Monitoring works again")
    assert senders.listed() == []


@pytest.mark.parametrize("usual", [MINUTE, 4 * HOUR])
@DAILY_REMINDERS
def test_three_missed_repeats_are_a_critical_whatever_retries_came_before(senders, usual):
    start = senders.stamp(0)
    for gap in (0, usual, 2, usual, 3, usual, 2):
        senders.wait(gap)
        senders.webhook("Watchdog", start, severity="none")
    senders.wait(3 * usual)
    senders.expect()
    senders.wait(usual / 4)
    senders.expect("has not come for")


def test_straight_from_prometheus_it_is_missed_when_it_runs_out(senders):
    senders.fire("Watchdog", severity="none")
    senders.wait(4 * MINUTE)
    senders.expect("Monitoring has stopped")
    senders.fire("Watchdog", severity="none", minutes=30)
    senders.expect("Monitoring works again")


def test_time_in_which_the_gateway_could_not_listen_does_not_count(senders):
    senders.fire("Watchdog", severity="none", minutes=5)
    senders.simulation._restart(senders.now, senders.now + timedelta(hours=5))
    senders.wait(3 * MINUTE)
    senders.expect()
    senders.wait(MINUTE)
    senders.expect("Monitoring has stopped")


@DAILY_REMINDERS
def test_one_that_was_stored_as_open_leaves_the_list_and_is_still_missed(senders, monkeypatch):
    with monkeypatch.context() as before:
        before.setattr(expected, "is_expected", lambda *_: False)
        before.setattr("policy.incidents.outages.begin", lambda *_: None)
        senders.fire("Watchdog", severity="none")
    assert len(senders.listed()) == 1
    senders.simulation.append(reviews_after_upgrade(senders.views, senders.now))
    senders.simulation.settle()
    assert (senders.listed(), senders.views.count_open_incidents()) == ([], 0)
    senders.wait(DAY - HOUR)
    senders.expect("Monitoring has stopped")


def test_a_scripts_own_fault_that_is_called_watchdog_pings(senders):
    senders.observe("Watchdog", severity="critical")
    senders.expect("Watchdog — open, critical")
