"""What the owner hears about an incident, for each thing that its sender or the owner can do."""

import pytest
from msgspec.structs import replace

from tests.support.harness import DAILY_REMINDERS, observation
from tests.support.reading import read
from tests.support.timeline import DAY, HOUR, MINUTE

UNGATED = {"free": 1000}


@pytest.fixture
def latch(begin):
    """With the burst gate out of the way, so that only the latch decides when a ping goes."""
    return begin(burst=UNGATED)


def spend_the_slots(latch):
    latch.observe("disk")
    latch.observe("disk", severity="high")
    latch.observe("disk", "resolved")
    latch.expect("open, normal", "open, high", "resolved")


# The table


@pytest.mark.parametrize(("newer", "older"), [("open", "resolved"), ("resolved", "open")])
def test_a_late_observation_is_recorded_and_changes_nothing(latch, newer, older):
    latch.observe("disk")
    latch.observe("disk", newer)
    before, sent = latch.incident("disk"), len(latch.messages)
    latch.observe("disk", older, "critical", observedAt=latch.stamp(-1))
    assert latch.receipts("latch")[-1].verb == "observe"
    latch.wait(HOUR)
    assert (replace(latch.incident("disk"), late_since=None), len(latch.messages)) == (before, sent)


def test_a_sender_whose_clock_went_back_is_heard_once_it_has_kept_firing_for_five_minutes(latch):
    latch.observe("disk")
    latch.observe("disk", "resolved")
    latch.expect("open", "resolved")
    for _ in range(7):
        latch.observe("disk", severity="critical", observedAt=latch.stamp(-30 * DAY))
        latch.wait(MINUTE)
    latch.expect("open again, critical")


def test_an_observation_from_the_future_does_not_shut_out_the_next(latch):
    latch.observe("disk", observedAt=latch.stamp(DAY))
    latch.wait(1)
    latch.observe("disk", "resolved")
    latch.expect("open", "resolved")


def test_what_was_only_ever_good_is_one_dated_line_in_the_digest(latch):
    for _ in range(3):
        latch.observe("backup", "resolved")
    latch.wait(3 * DAY)
    latch.expect()
    (digest,) = latch.digests
    assert digest.text.count("backup") == 1 and "All good: backup · reported at Mon 4 Jan 09:00" in digest.text


@pytest.mark.parametrize("state", ["open", "changed"])
@pytest.mark.parametrize("good_before", [False, True])
def test_a_new_incident_pings_at_once_on_the_open_slot(latch, state, good_before):
    if good_before:
        latch.observe("disk", "resolved")
    latch.observe("disk", state, text="97% full")
    assert latch.expect("monitor: disk — open, normal")[0].heading == "🟡 97% full"
    assert (latch.incident("disk").slots_spent, latch.incident("disk").follows) == (("open",), None)


def test_a_second_resolution_is_dropped(latch):
    for state in ("open", "resolved", "resolved"):
        latch.observe("disk", state)
    latch.expect("open", "resolved")
    assert latch.receipts("latch")[-1].verb == "drop"
    assert latch.incident("disk").slots_spent == ("open", "resolution")


def test_a_hundred_repeats_only_move_the_count_and_the_last_seen(latch):
    for reading in range(101):
        latch.wait(MINUTE)
        latch.observe("disk", observedAt=latch.stamp(0), evidence={"used": reading})
    (ping,) = latch.expect("open")
    assert (latch.incident("disk").repeat_count, latch.incident("disk").last_observed_at) == (100, latch.now)
    assert ping.edits == 0


def test_one_name_from_two_sources_is_two_incidents(latch):
    latch.observe("disk", source="east")
    latch.observe("disk", source="west")
    latch.observe("disk", "resolved", source="east")
    latch.expect("east: disk — open", "west: disk — open", "east: disk — resolved")


def test_a_rise_pings_once_and_a_fall_is_an_edit(latch):
    latch.observe("disk")
    latch.observe("disk", severity="high")
    latch.observe("disk")
    latch.wait(MINUTE)
    assert latch.last_word("disk") == "open, normal"
    latch.observe("disk", severity="high")
    latch.wait(2 * DAY)
    latch.expect("open, normal", "open, high")


def test_a_change_pings_only_if_it_is_unlike_the_last_ping(latch):
    latch.observe("disk", evidence={"used": 91})
    latch.observe("disk", "changed", evidence={"used": 91})
    latch.expect("used: 91")
    latch.observe("disk", "changed", evidence={"used": 99})
    latch.expect("used: 99")
    assert latch.incident("disk").slots_spent == ("open", "change")


def test_a_change_that_was_no_news_does_not_make_a_later_repeat_ping(latch):
    latch.observe("disk", evidence={"used": 91})
    latch.observe("disk", "changed", evidence={"used": 91})
    latch.observe("disk", evidence={"used": 92})
    latch.expect("used: 91")


def test_a_second_change_in_a_day_is_an_edit(latch):
    for used in (91, 95, 99):
        latch.observe("disk", "changed", evidence={"used": used})
    latch.wait(2 * DAY)
    assert "used: 99" in latch.expect("used: 91", "used: 95")[-1].text


# Slots and held pings


def test_slots_come_back_at_midnight_in_the_owners_zone(begin):
    night = begin("2027-01-04 15:00", timezone="America/Los_Angeles", burst=UNGATED)
    for local, used in (("04 15:00", 1), ("04 15:30", 2), ("04 23:59:59", 3), ("05 00:00", 4)):
        night.wait_until(f"2027-01-{local}")
        night.observe("disk", "changed", evidence={"used": used})
    night.expect("used: 1", "used: 2", "used: 4")


def test_a_senders_clock_earns_no_slots(latch):
    for days in (5, 4, 3, 2, 1):
        latch.observe("disk", "changed", observedAt=latch.stamp(-days * DAY), evidence={"age": days})
    latch.expect("age: 5", "age: 4")


def test_a_held_open_that_resolves_arrives_as_one_resolution_charged_on_the_day_it_is_sent(begin):
    night = begin("2027-01-04 23:00", quiet_hours="22:00-07:00")
    night.observe("disk")
    night.observe("disk", "resolved")
    night.wait(DAY)
    night.expect("disk — resolved")
    assert (str(night.incident("disk").day), len(night.incident("disk").slots_spent)) == ("2027-01-05", 1)


def test_an_open_that_waited_for_the_platform_never_follows_its_resolution(latch):
    latch.go_down(2 * MINUTE)
    latch.observe("disk")
    latch.wait(MINUTE)
    latch.observe("disk", "resolved")
    latch.wait(HOUR)
    latch.expect("disk — resolved")


def test_a_held_rise_that_falls_back_is_withdrawn_whatever_the_readings(begin):
    night = begin("2027-01-04 21:00", quiet_hours="22:00-07:00")
    night.observe("disk", evidence={"used": 91})
    night.wait(2 * HOUR)
    night.observe("disk", severity="high", evidence={"used": 97})
    night.observe("disk", evidence={"used": 92})
    night.wait(DAY)
    night.expect("open, normal")


@DAILY_REMINDERS
def test_a_held_ping_is_hurried_when_it_turns_critical_and_is_not_sent_twice(begin):
    night = begin("2027-01-04 23:00", quiet_hours="22:00-07:00")
    night.observe("disk")
    night.observe("disk", severity="critical")
    night.expect("open, critical")
    night.wait(12 * HOUR)
    night.expect()


@pytest.mark.parametrize(("severity", "seconds"), [("normal", 10 * MINUTE), ("critical", MINUTE)])
def test_a_reopening_is_an_edit_at_once_and_a_ping_once_it_has_lasted(latch, severity, seconds):
    latch.observe("disk")
    latch.observe("disk", "resolved")
    first = latch.incident("disk").aggregate_id
    latch.observe("disk", severity=severity)
    latch.wait(seconds - 1)
    opened, _ = latch.expect("open", "resolved")
    assert latch.last_word("disk") == f"open again, {severity}"
    latch.wait(1)
    (again,) = latch.expect(f"open again, {severity}")
    assert (again.reply_to, latch.incident("disk").follows) == (opened.id, first)


def test_short_flaps_are_edits(latch):
    for _ in range(20):
        latch.observe("disk")
        latch.wait(9 * MINUTE)
        assert latch.last_word("disk").startswith("open")
        latch.observe("disk", "resolved")
        latch.wait(5 * MINUTE)
        assert latch.last_word("disk") == "resolved"
    latch.expect("open", "resolved")


def test_a_rise_to_critical_may_take_any_slot(latch):
    for severity in ("normal", "high", "critical"):
        latch.observe("disk", severity=severity)
    latch.expect("normal", "high", "critical")
    assert latch.incident("disk").slots_spent == ("open", "change", "resolution")


def test_an_attempt_that_may_have_arrived_is_corrected_and_the_critical_is_still_heard(latch):
    spend_the_slots(latch)
    latch.observe("disk", severity="critical")
    latch.wait(5 * MINUTE - 1)
    latch.go_down(2 * MINUTE, "unknown")
    latch.wait(90)
    latch.observe("disk", severity="high")
    latch.wait(HOUR)
    latch.expect("open again, high")
    latch.observe("disk", severity="critical")
    latch.wait(10 * MINUTE)
    latch.expect("open again, critical")


def test_a_recurrence_of_a_stale_incident_is_heard_past_the_cap(latch):
    latch.observe("disk")
    latch.wait(7 * DAY - HOUR)
    for _ in range(3):
        latch.act("snooze", "disk", MINUTE)
        latch.wait(MINUTE)
    latch.wait(HOUR)
    latch.observe("disk", severity="critical")
    latch.wait(5 * MINUTE)
    latch.expect(*["open, normal"] * 4, "critical")


def test_what_the_cap_refused_and_then_ended_is_only_in_the_digest(latch):
    spend_the_slots(latch)
    latch.observe("disk")
    latch.wait(HOUR)
    latch.observe("disk", "resolved")
    latch.wait(DAY)
    latch.expect()
    assert "Recovered after 1 h: disk · ended at Mon 4 Jan 10:00" in latch.digests[0].text


def test_a_low_incident_waits_for_the_digest_even_if_an_earlier_one_pinged(latch):
    latch.observe("disk")
    latch.observe("disk", "resolved")
    latch.observe("disk", severity="low")
    latch.wait(DAY)
    latch.expect("open, normal", "resolved")
    assert "disk — open again, low" in read(latch.digests[0].text)


def test_what_pinged_and_then_grew_mild_still_pings_its_resolution(latch):
    latch.observe("disk", severity="high")
    latch.observe("disk", severity="low")
    latch.observe("disk", "resolved")
    latch.expect("open, high", "resolved")


# What the messages say


def test_each_resolution_replies_to_its_own_first_message_and_keeps_what_fired(latch):
    for name in "abc":
        latch.observe(name, evidence={"host": name})
    firsts = dict(zip("abc", latch.expect("a — open", "b — open", "c — open"), strict=True))
    for name in "cab":
        latch.observe(name, "resolved", text="fine")
        latch.wait(MINUTE)
        assert latch.expect(f"{name} — resolved")[0].reply_to == firsts[name].id
        assert f"{name} — resolved" in read(firsts[name].text) and f"host: {name}" in firsts[name].text


def test_repeated_resolutions_do_not_lengthen_an_incident(begin):
    night = begin("2027-01-04 23:00", quiet_hours="22:00-07:00")
    night.observe("disk")
    night.wait(5 * MINUTE)
    for _ in range(9):
        night.observe("disk", "resolved")
        night.wait(HOUR)
    night.expect("Recovered after 5 min")


def test_a_mass_outage_is_a_few_messages_that_name_every_condition(day):
    for second in range(56):
        day.send(*(observation(f"host-{second * 50 + n}-down") for n in range(50)))
        day.wait(1)
    day.wait(HOUR)
    day.expect("host-0-", "host-50-", "host-100-", "2,650 like")
    named = set(" ".join(message.text for message in day.messages).split())
    assert {f"host-{n}-down" for n in range(2800)} <= named


@pytest.mark.parametrize("recovers", [True, False])
def test_an_opening_that_is_held_by_not_before_pings_only_if_nothing_resolved_it_meanwhile(day, recovers):
    day.send({**observation("site", severity="critical"), "notBefore": day.stamp(300)})
    day.wait(60)
    if recovers:
        day.observe("site", "resolved")
    day.wait(300)
    day.expect(*[] if recovers else ["site — open, critical"])
