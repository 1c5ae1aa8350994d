"""Resent alerts: the counted path means what the plain one does, and running out is never a recovery."""

from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import asdict, replace

from protocols.prometheus import Resent, expand
from stream.reports import queries
from tests.support.alerting import SOURCE, Watched, alert
from tests.support.harness import DAILY_REMINDERS, configured
from tests.support.timeline import DAY, HOUR, MINUTE


@pytest.fixture
def watched(request):
    with Watched(**configured(request, {})) as timeline:
        yield timeline
        assert timeline.problems() == []


def test_resends_are_counted_and_show_in_the_list_and_in_the_resolution(watched):
    watched.fire("Disk", minutes=30)
    (listed,) = queries.open_incidents(watched.views)
    assert (listed.repeat_count, listed.last_observed_at) == (30, watched.now)
    assert (watched.count("message.requested"), watched.count("alerts.resent")) == (1, 30)
    assert not any(receipt.incidents for receipt in watched.receipts("latch") if receipt.counted)
    watched.fire("Disk", ends_in=0)
    watched.fire("Disk", minutes=15, ends_in=-1)
    watched.wait(DAY)
    assert "31 reports" in watched.expect("open, normal", "resolved")[1].first_text


def test_a_stored_resend_expands_into_the_messages_that_it_stands_for(watched):
    watched.fire("Disk", "Load")
    again = alert("Disk", watched.now, ends_in=HOUR)
    watched.post(again, again, alert("Load", watched.now, summary="Load is 9"), alert("Load", watched.now))
    (resent,) = (event.payload for event in watched.events() if isinstance(event.payload, Resent))
    originals = {flow: event.payload for flow, event in watched.views.originals(resent.alerts).items()}
    meant = [(message.text, message.evidence.ends_at.isoformat(), n) for _, message, n in expand(resent, originals)]
    soon = watched.stamp(4 * MINUTE)
    assert meant == [("Disk is bad", watched.stamp(HOUR), 2), ("Load is 9", soon, 1), ("Load is bad", soon, 1)]


def test_a_resend_of_a_message_that_has_been_pruned_gets_a_receipt_and_changes_nothing(watched):
    watched.append(SOURCE, Resent({"gone": (1, 0)}))
    watched.simulation.settle()
    assert "pruned" in watched.receipts("latch")[-1].reason
    watched.expect()


def test_views_do_not_depend_on_how_an_alerts_events_are_batched(watched):
    # A low alert makes no delivery, so `audit` folds its opening and its end together.
    for ends_in in (4 * MINUTE, -1):
        watched.post(alert("Disk", watched.now, ends_in=ends_in, severity="low"))
        watched.wait(5)
    assert "resolved" in watched.receipts("latch")[-1].reason and watched.problems() == []


def test_live_readings_are_no_change_and_the_next_message_shows_the_newest(watched):
    for used in range(90, 99):
        watched.fire("Disk", summary=f"{used}% full")
        watched.wait(MINUTE)
    assert watched.expect("90% full")[0].edits == 0
    watched.do("ack", "Disk")
    watched.wait(MINUTE)
    assert "98% full" in watched.messages[0].text and queries.open_incidents(watched.views)[0].text == "98% full"
    assert watched.count("message.requested") == 1


def test_a_resend_reopens_what_the_owner_closed(watched):
    watched.fire("Disk", minutes=2)
    watched.do("close", "Disk")
    assert watched.views.count_open_incidents() == 0
    watched.fire("Disk", minutes=12)
    watched.expect("open, normal", "open again")
    assert watched.views.count_open_incidents() == 1


def test_a_rise_that_is_waiting_takes_a_new_days_slot(watched):
    def resend(minutes, severity, ends_in=4 * MINUTE):
        for _ in range(minutes):
            ends_at = watched.stamp(ends_in)
            watched.post({"labels": {"alertname": "Disk"}, "annotations": {"severity": severity}, "endsAt": ends_at})
            watched.wait(MINUTE)

    watched.wait_until("2027-01-04 23:00")
    resend(1, "warning")
    resend(1, "warning", ends_in=0)
    resend(15, "warning")
    resend(23, "warning")
    resend(15, "error")
    watched.expect("open, normal", "resolved", "open again, normal")
    resend(6, "error")
    watched.expect("open again, high")


def test_resends_keep_an_incident_from_going_stale(watched):
    for _ in range(9):
        watched.fire("Disk", minutes=1, ends_in=2 * DAY)
        watched.wait(DAY)
    assert watched.state("Disk").status == "open"
    watched.expect("open, normal")


def test_a_sender_that_dies_makes_one_notice_and_no_recovery_and_its_return_resolves_that(watched):
    watched.fire("Disk", minutes=2)
    watched.wait(30)
    watched.fire("Load")
    watched.expect("Disk", "Load")
    watched.wait(30 * MINUTE)
    (notice,) = watched.expect("prometheus stopped reporting")
    assert "2 alerts firing" in notice.text
    assert [watched.state(name).status for name in ("Disk", "Load")] == ["open", "open"]
    watched.fire("Disk", minutes=20)
    watched.expect("prometheus is reporting again")


def test_more_alerts_than_one_batch_run_out_in_one_notice(watched):
    watched.fire(*(f"A{n}" for n in range(1100)), severity="info")
    watched.wait(HOUR)
    watched.expect("1,100 alerts firing")
    assert watched.state("A1099").watch.lapsed_at


def test_alerts_that_vanish_while_others_go_on_make_one_message(watched):
    watched.fire("Disk", "Deleted")
    watched.fire("Renamed", ends_in=6 * MINUTE)
    assert "Deleted" in watched.expect("Disk", "Renamed")[0].text
    watched.fire("Disk", minutes=30)
    watched.expect("still sends others")


@DAILY_REMINDERS
def test_an_alert_that_comes_back_hours_after_running_out_is_not_taken_for_a_repeat(watched):
    watched.fire("Disk", severity="critical")
    watched.wait(3 * HOUR)
    watched.expect("Disk", "stopped reporting")
    watched.fire("Disk", severity="critical")
    watched.wait(MINUTE)
    watched.expect("open again, critical", "reporting again")


def test_an_alert_with_no_end_never_runs_out(watched):
    for ends in ({}, {"endsAt": "0001-01-01T00:00:00.000Z"}, {"endsAt": None}):
        watched.post({"labels": {"alertname": "Manual"}, **ends})
    watched.wait(2 * DAY)
    watched.expect("Manual")
    assert watched.count("alerts.resent") == 2


def test_a_resolution_from_a_clock_that_is_ahead_is_not_taken_for_silence(watched):
    watched.fire("Disk", minutes=1)
    watched.fire("Disk", ends_in=2)
    watched.wait(MINUTE)
    watched.fire("Disk", ends_in=2 - MINUTE)
    watched.wait(HOUR)
    watched.expect("open, normal", "resolved")


NAMES = st.sampled_from(["Disk"] * 3 + ["Load"])
alerts = st.tuples(
    NAMES,
    st.sampled_from([4 * MINUTE] * 4 + [30 * DAY, 0]),
    st.sampled_from(["warning"] * 4 + ["critical", "critical", "info"]),
    st.sampled_from(["a", "a", "a", "[1]", 'c\0"c']),
)
steps = st.one_of(
    *[st.tuples(st.sampled_from(["post", "post", "post undecided"]), st.lists(alerts, min_size=1, max_size=3))] * 2,
    st.tuples(st.just("resend"), st.integers(1, 12)),
    st.tuples(st.sampled_from(["ack", "snooze", "close"]), NAMES),
)
gaps = st.sampled_from([0, 0, 0, 1, 61, 61, 301, 601, 2 * HOUR, 8 * DAY])


def play(world, history):
    last = []
    for gap, (what, detail) in history:
        if gap:
            world.simulation.settle()
            world.wait(gap)
        if what in ("ack", "snooze", "close"):
            world.simulation.settle()
            world.do(what, detail)
            continue
        last = last if what == "resend" else detail
        for round_ in range(detail if what == "resend" else 1):
            world.wait(MINUTE * bool(round_))
            batch = [alert(name, world.now, ends_in) for name, ends_in, *_ in last]
            for each, (*_, severity, summary) in zip(batch, last, strict=True):
                # In an annotation, so that one incident's severity can move.
                each["annotations"] = {"summary": summary, "severity": severity}
                del each["labels"]["severity"]
            world.post(*batch, settle=what != "post undecided")
    world.simulation.settle()


def outcome(world):
    """All but what depends on the numbering of events."""
    numbered = ("flow_id", "aggregate_id", "follows", "firing", "closing", "anchor", "newest", "told", "reading")
    numbered += ("called_flapping_in", "rose_in")
    states = {}
    for status in ("open", "resolved", "stale", "all-good"):
        for each in world.views.incidents_by_status(status, None, -1):
            states[each.key] = {name: value for name, value in asdict(each).items() if name not in numbered}
            states[each.key]["watch"] = each.watch and (each.watch.ends_at, each.watch.lapsed_at)
            states[each.key]["outage"] = each.outage and replace(each.outage, first_id=0, also_in=())
            states[each.key]["words"] = each.worded(world.views.events([each.firing])[0].payload).text
    return states, [(message.at, message.silent, message.first_text) for message in world.messages]


@settings(max_examples=settings.default.max_examples // 2, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(["09:00", "23:40"]), st.lists(st.tuples(gaps, steps), min_size=8, max_size=30))
def test_counting_resends_gives_the_same_incidents_and_pings_as_storing_each(start, history):
    with ExitStack() as running:
        worlds = [running.enter_context(Watched(f"2027-01-04 {start}", remembers=each)) for each in (True, False)]
        for world in worlds:
            play(world, history)
        assert outcome(worlds[0]) == outcome(worlds[1])
        for world in worlds:
            world.wait(DAY)
        assert outcome(worlds[0]) == outcome(worlds[1])
        assert worlds[0].problems() == []
