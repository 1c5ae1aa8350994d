"""The daily digest: when it comes, and what it says."""

import pytest

from protocols import aggregates
from tests.support.reading import read
from tests.support.timeline import DAY, HOUR, MINUTE


def test_with_nothing_to_say_there_is_no_digest(day):
    day.say("failed")
    day.observe("disk")
    day.observe("disk", "resolved")
    day.wait(3 * DAY)
    assert len(day.messages) == 3 and not day.digests


def test_it_says_what_waits_then_what_is_open_worst_first_then_what_was_handled(day):
    day.say("pruned", kind="receipt")
    day.observe("db", severity="high")
    day.wait(MINUTE)
    day.observe("disk")
    day.say("deploy?", kind="ask")
    day.say("lunch?", kind="ask", expiresAt=day.stamp(HOUR))
    day.wait(DAY)
    (digest,) = day.digests
    assert digest.text.splitlines() == [
        "Digest, Tue 5 Jan 07:30 · 2 still open · 1 question for you",
        "Waiting on you:",
        "• ❓ cron: deploy?",
        "",
        "Still open (2):",
        "🟠 db is open · high · since Mon 4 Jan 09:00 · from monitor",
        "🟡 disk is open · since Mon 4 Jan 09:01 · from monitor",
        "",
        "Handled quietly:",
        "• cron: pruned",
    ]


def test_what_was_handled_is_said_once_and_what_is_open_every_day(day):
    day.say("pruned", kind="receipt")
    day.observe("disk")
    day.wait(3 * DAY)
    assert [("pruned" in d.text, "disk" in d.text) for d in day.digests] == [(True, True), (False, True), (False, True)]


def test_a_low_incident_is_named_once_in_the_state_that_it_has_by_then(day):
    day.observe("cert", severity="low")
    day.observe("swap", severity="low")
    day.observe("swap", "resolved")
    day.wait(DAY)
    (digest,) = day.messages
    assert digest.text.count("cert") == digest.text.count(": swap ·") == 1
    assert (day.last_word("cert"), day.last_word("swap")) == ("open, low", "resolved")


@pytest.mark.parametrize(
    ("zone", "month", "first", "at", "times"),
    [
        ("America/Los_Angeles", "03", 13, "07:30", ["07:30"] * 3),
        ("America/Los_Angeles", "03", 13, "02:30", ["02:30", "03:30", "02:30"]),
        ("America/Los_Angeles", "11", 6, "01:30", ["01:30"] * 3),
        ("America/Santiago", "09", 4, "00:30", ["00:30", "01:30", "00:30"]),
        ("America/Santiago", "04", 2, "23:30", ["23:30"] * 3),
    ],
)
def test_it_comes_once_a_day_across_skipped_and_repeated_hours(begin, zone, month, first, at, times):
    week = begin(f"2027-{month}-{first:02} 00:00", timezone=zone, digest={"at": at})
    week.observe("disk")
    week.wait_until(f"2027-{month}-{first + 2:02} 23:59")
    expected = [f"2027-{month}-{first + n:02} {time}" for n, time in enumerate(times)]
    assert [week.local(digest.at) for digest in week.digests] == expected


def test_a_digest_set_for_quiet_hours_comes_at_their_end(begin):
    week = begin(quiet_hours="22:00-08:00", digest={"at": "23:00"})
    week.observe("disk")
    week.wait(2 * DAY)
    assert [week.local(digest.at) for digest in week.digests] == ["2027-01-05 08:00", "2027-01-06 08:00"]


def test_days_of_downtime_make_one_digest(day):
    day.observe("disk")
    day.simulation.clock.advance(3 * DAY)
    day.wait(HOUR)
    assert len(day.digests) == 1
    day.wait(DAY)
    assert day.local(day.digests[1].at) == "2027-01-08 07:30"


@pytest.mark.parametrize("pings", [24, 25])
def test_a_day_of_more_than_24_pings_is_reported_with_its_loudest_sources(begin, pings):
    day = begin(burst={"free": 100})
    for n in range(pings):
        day.say(f"job {n}", source="ci" if n < 20 else "cron")
    day.say("50%", kind="progress")
    day.wait(3 * DAY)
    report = "Digest, Tue 5 Jan 07:30\n25 pings in the past day. Loudest:\n• ci: 20\n• cron: 5"
    assert [digest.text for digest in day.digests] == [report] * (pings > 24)


def test_the_newest_digest_is_kept_true_through_flaps_but_takes_in_nothing_new(day):
    day.observe("disk")
    day.wait(2 * DAY)
    day.observe("db")
    day.act("close", "disk")
    for state, shown in (("open", "open again, normal"), ("resolved", "resolved")):
        day.observe("disk", state)
        day.wait(MINUTE)
        assert f"disk — {shown}" in read(day.digests[-1].text)
    assert "db" not in day.digests[-1].text


def test_a_long_digest_is_one_ping_with_the_whole_list_attached(day):
    day.send(*({"source": "cron", "text": f"pruned shard-{n}.", "kind": "receipt"} for n in range(1000)))
    day.wait(DAY)
    summary, attachment = day.messages
    assert (summary.silent, attachment.silent) == (False, True)
    assert "1,000 similar" in summary.text and "in the attached file" in summary.text
    assert all(f"shard-{n}." in attachment.text for n in range(1000))


@pytest.mark.parametrize(("limit", "value"), [("MAX_MEMBERS", 3), ("MAX_CHARACTERS", 100)])
def test_a_full_digest_rolls_over_with_nothing_lost_and_the_next_day_has_one_again(day, monkeypatch, limit, value):
    monkeypatch.setattr(aggregates, limit, value)
    for n in range(7):
        day.say(f"item {n}", kind="receipt")
    day.wait(DAY)
    day.say("item 7", kind="receipt")
    day.wait(3 * DAY)
    items = [[n for n in range(8) if f"item {n}" in digest.text] for digest in day.digests]
    assert items == [[0, 1, 2], [3, 4, 5], [6], [7]]
    assert len(day.views.open_aggregates()) == 1


def test_a_full_burst_rolls_over_and_keeps_its_deadline(begin, monkeypatch):
    monkeypatch.setattr(aggregates, "MAX_MEMBERS", 2)
    day = begin(burst={"free": 0})
    for n in range(3):
        day.say(f"job {n}")
        day.wait(MINUTE)
    day.wait(2 * MINUTE)
    day.expect("job 0\n• job 1", "job 2")
