"""The machine's clock is set back, or leaps and returns, while the gateway runs or while it is down."""

from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from policy.notices import once_a_day
from protocols.clock import ClockSetBack
from protocols.events import Decision, Draft, Origin
from protocols.inbound import Mutes
from stream.store import Commit, Generation, LostRace, Store
from stream.views.clock import STATES
from tests.support.harness import START, observation

MINUTE, HOUR, DAY = 60, 3600, 86_400


class Machine:
    def __init__(self, start_gateway, clock, restarts):
        self._start_gateway, self._clock, self._restarts = start_gateway, clock, restarts

    def start(self, **config):
        self._config, self.gateway = config, self._start_gateway(**config)
        return self.gateway

    def set_clock(self, seconds):
        if self._restarts:
            self.gateway.stop()
        self._clock.jump(seconds)
        if self._restarts:
            self.start(**self._config)
        self.gateway.advance(10)
        return self.gateway


@pytest.fixture(params=["running", "across a restart"])
def machine(request, start_gateway, clock):
    machine = Machine(start_gateway, clock, request.param != "running")
    yield machine
    assert machine.gateway.audit().problems == []


def heard(telegram, words):
    return any(words in f"{message.text} {message.document}" for message in telegram.messages)


def append(gateway, *drafts, clock_steps=None):
    commit = Commit(drafts, Origin("internal", "test", "host"), Generation("test"))
    (outcome,) = gateway.gateway.services.journal.submit([commit], clock_steps).result(20)
    gateway.settle()
    return outcome


@pytest.mark.parametrize("severity", ["normal", "critical"])
def test_a_burst_goes_out_on_time_though_the_clock_is_set_back(machine, telegram, severity):
    gateway = machine.start()
    for number in range(12):
        gateway.send({"source": "ci", "text": f"failure {number}.", "severity": severity})
    assert not heard(telegram, "failure 11.")

    gateway = machine.set_clock(-2 * HOUR)
    gateway.send({"source": "ci", "text": "after the step", "severity": severity})
    gateway.advance(10 * MINUTE)

    assert heard(telegram, "failure 11.") and heard(telegram, "after the step")


def test_the_digest_comes_within_a_day_after_a_leap_and_return(machine, telegram):
    machine.start()
    machine.set_clock(30 * DAY)
    gateway = machine.set_clock(-30 * DAY)

    gateway.send({"source": "ci", "text": "for the digest", "severity": "low"})
    gateway.advance(DAY)

    assert heard(telegram, "for the digest")


def test_an_incident_from_the_leap_is_still_reminded_of_and_can_resolve(machine, telegram):
    machine.start()
    gateway = machine.set_clock(30 * DAY)
    gateway.send(observation("disk", severity="critical"))
    gateway.request("POST", "/v1/incidents/actions", {"source": "monitor", "anomalyId": "disk", "action": "snooze"})
    gateway.advance(MINUTE)

    gateway = machine.set_clock(-30 * DAY)
    before = len(telegram.pings)
    gateway.advance(55 * MINUTE)
    assert len(telegram.pings) == before
    gateway.advance(10 * MINUTE)
    assert len(telegram.pings) == before + 1

    gateway.send(observation("disk", "resolved"))
    assert gateway.views.count_open_incidents() == 0


def test_a_mute_keeps_its_length_and_a_senders_dates_keep_their_meaning(machine, telegram, clock):
    gateway = machine.start()
    in_an_hour = clock.now() + timedelta(hours=1)
    append(gateway, Draft("hushgate", "mute", Mutes({"ci": in_an_hour})))
    gateway.send({"source": "ci", "text": "behind the mute"})
    gateway.send({"source": "diary", "text": "at its date", "notBefore": in_an_hour.isoformat()})
    question = gateway.send({"source": "bot", "kind": "ask", "text": "Go?", "expiresAt": in_an_hour.isoformat()})

    gateway = machine.set_clock(-2 * HOUR)
    gateway.advance(55 * MINUTE)
    assert not heard(telegram, "behind the mute")
    gateway.advance(10 * MINUTE)
    assert heard(telegram, "behind the mute")
    gateway.advance(110 * MINUTE)
    assert not heard(telegram, "at its date") and "ask.closed" not in gateway.kinds(question)
    gateway.advance(10 * MINUTE)
    assert heard(telegram, "at its date") and "ask.closed" in gateway.kinds(question)


def test_a_dead_job_is_found_after_a_leap_and_a_cron_job_is_not_late_early(machine, telegram):
    machine.start(checks={"sync": {"period_m": 30, "grace_m": 5}, "backup": {"cron": "0 12 * * *", "grace_m": 5}})
    machine.set_clock(30 * DAY)
    gateway = machine.set_clock(-30 * DAY - 2 * HOUR)

    gateway.advance(45 * MINUTE)
    assert heard(telegram, "sync is late")
    gateway.advance(4 * HOUR)
    assert not heard(telegram, "backup is late")
    gateway.advance(30 * MINUTE)
    assert heard(telegram, "backup is late")


def test_an_alert_from_the_leap_runs_out_when_its_sender_falls_silent(machine, clock):
    machine.start()
    gateway = machine.set_clock(30 * DAY)
    alert = {"labels": {"alertname": "Disk"}, "endsAt": (clock.now() + timedelta(minutes=4)).isoformat()}
    assert gateway.request("POST", "/api/v2/alerts", [alert]).status == 200
    gateway.settle()

    gateway = machine.set_clock(-30 * DAY)
    gateway.advance(15 * MINUTE)

    assert gateway.views.value("SELECT silent FROM reporters")


def test_a_refused_delivery_is_tried_again_on_time(machine, telegram):
    gateway = machine.start()
    telegram.inject("400", times=2)
    gateway.send({"source": "ci", "text": "second try"})
    assert gateway.views.next_retry("telegram") > gateway.clock.now() and not heard(telegram, "second try")

    machine.set_clock(-2 * HOUR).advance(10 * MINUTE)

    assert heard(telegram, "second try")


def test_a_notice_from_a_day_that_has_not_come_can_be_told_on_that_day(machine, clock):
    machine.start()
    gateway = machine.set_clock(30 * DAY)
    day = clock.now().date()
    first = append(gateway, once_a_day("trouble", day, "Something is wrong."))

    assert append(machine.set_clock(-30 * DAY), once_a_day("trouble", day, "Something is wrong.")) != first


def test_what_waited_for_a_decision_is_decided_by_the_new_clock(gateway, clock):
    gateway.gateway.suspend("latch")
    gateway.settle()
    gateway.send(observation("disk"))
    (waiting,) = gateway.views.undecided("latch", 1)

    clock.jump(-2 * HOUR)
    begun_before = Draft("monitor", waiting.flow_id, Decision([waiting.sequence], "latch", "observe", "too late"))
    assert isinstance(append(gateway, begun_before, clock_steps=0), LostRace)
    gateway.gateway.resume("latch")
    gateway.settle()

    (row,) = gateway.views.incidents([("monitor", "disk")]).values()
    assert row.incident.opened_at == row.incident.last_observed_at == clock.now()


def test_every_table_with_a_state_follows_the_clock():
    store = Store("")
    sql = "SELECT t.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table' AND c.name = 'state'"
    # A silence's start and end are dates that the owner gave.
    assert {name for (name,) in store.db.execute(sql)} == {*STATES, "silences"}
    store.close()


@given(st.integers(1, 10**7), st.lists(st.integers(-(10**7), 10**7), min_size=2, max_size=2))
def test_no_wait_grows_or_shrinks_and_no_times_swap(back, offsets):
    step = ClockSetBack(START, START - timedelta(seconds=back))
    first, second = (START + timedelta(seconds=offset) for offset in sorted(offsets))

    assert step.moved(first) <= step.moved(second) <= second
    assert max(step.moved(second) - step.now, timedelta()) == max(second - step.was, timedelta())
