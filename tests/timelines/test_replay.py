"""Replaying a file of messages."""

import json
from contextlib import closing
from datetime import timedelta
from itertools import accumulate

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hushgate.replay.from_file import read_lines, replay
from protocols.intake import BadInput
from replay.simulation import Simulation
from stream.store import Store
from tests.support.harness import START, observation
from tests.support.timeline import DAY, HOUR, settings_for


def stamp(seconds):
    return (START + timedelta(seconds=seconds)).isoformat()


def line(seconds, body):
    return json.dumps({"at": stamp(seconds), **body}).encode() + b"\n"


def note(text, **fields):
    return {"source": "cron", "text": text, **fields}


def run(*lines, **config):
    return replay(read_lines(lines), settings_for(**config))


def test_the_report_has_each_ping_and_edit_with_its_time_and_conditions():
    report = run(
        line(0, observation("disk")), line(60, observation("disk")), line(HOUR, observation("disk", "resolved"))
    )
    printed = json.loads(msgspec.json.encode(report))
    messages = printed.pop("messages")
    assert printed == {"inputs": 3, "pings": 2, "days": 1}
    assert [(m["at"], m["ping"], m["anomalyIds"], m["text"].splitlines()[0]) for m in messages] == [
        ("2027-01-04T09:00:00Z", True, ["disk"], "🟡 disk is open"),
        ("2027-01-04T10:00:00Z", True, ["disk"], "✅ Recovered after 1 h: disk"),
        ("2027-01-04T10:00:00Z", False, ["disk"], "✅ Recovered after 1 h: disk"),
    ]


def test_lines_are_taken_in_order_of_time_and_ties_in_order_of_the_file():
    later = json.dumps({**note("third"), "at": "2027-01-04T02:00:00-08:00"}).encode()
    report = run(later, line(0, note("first")), line(0, note("second")))
    assert [message.text for message in report.messages] == ["cron\nfirst", "cron\nsecond", "cron\nthird"]


def test_blank_lines_and_a_byte_order_mark_are_skipped():
    assert run(b"\xef\xbb\xbf" + line(0, note("first")), b"\r\n", line(3 * DAY, note("second"))).days == 3


def test_an_empty_file_sends_nothing():
    assert msgspec.structs.astuple(run(b"\n")) == (0, 0, 0, [])


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b"{", "JSON"),
        (b"\xff\xfe", "JSON"),
        (b"[]", "object"),
        (json.dumps(note("x")).encode(), "`at`"),
        (line(0, note("x", at="2027-01-04T09:00:00")), "timezone"),
        (line(0, note("x", at="9999-12-31T23:59:59Z")), r"\$\.at"),
        (line(0, {"text": "x"}), "source"),
        (line(0, note("x", severty="low")), "did you mean `severity`"),
    ],
)
def test_a_bad_line_is_named_with_its_cause(bad, cause):
    with pytest.raises(BadInput, match=f"^line 3: .*{cause}"):
        read_lines([line(0, note("fine")), b"\n", bad])


def test_another_config_gives_another_answer():
    lines = [line(n, note(f"job {n}")) for n in range(10)]
    assert [run(*lines, burst={"free": free}).pings for free in (0, 3, 10)] == [1, 4, 10]


def test_a_repeated_id_is_taken_once():
    assert run(line(0, note("first", id="1")), line(5, note("second", id="1"))).pings == 1


def test_a_gathered_ping_lists_every_condition_in_it():
    report = run(*(line(at, observation(name)) for at, name in enumerate("abcde")))
    assert [message.anomaly_ids for message in report.messages] == [["a"], ["b"], ["c"], ["d", "e"]]


@pytest.mark.parametrize(
    "body",
    [
        note("last", severity="low"),
        note("last", notBefore=stamp(30 * DAY)),
        note("last", severity="low", notBefore=stamp(30 * DAY)),
        observation("last", "resolved"),
        {**observation("last", "resolved"), "notBefore": stamp(30 * DAY)},
    ],
)
def test_what_is_still_held_when_the_file_ends_is_sent(body):
    (message,) = run(line(0, body)).messages
    assert message.ping and "last" in message.text


@pytest.mark.parametrize("states", [["open", "resolved", "open"], ["open", "changed", "resolved", "open"]])
def test_a_reopening_at_the_end_of_the_file_gets_its_ping_even_if_the_cap_delays_it(states):
    report = run(*(line(n * HOUR, observation("disk", state)) for n, state in enumerate(states)))
    assert [message.anomaly_ids for message in report.messages if message.ping].count(["disk"]) == len(states)


@pytest.mark.timeout(10)
def test_it_ends_although_reminders_never_do():
    lines = [line(n * 100, observation("db", severity="critical", source=f"site-{n}")) for n in range(3)]
    report = run(*lines, latch={"remind_after": "1s"})
    assert report.messages[-1].at < START + timedelta(hours=1)


@pytest.mark.timeout(10)
def test_it_does_not_wait_centuries_for_a_scheduled_message():
    assert run(line(0, note("hello", notBefore="2999-01-01T00:00:00Z"))).messages == []


_IDS = st.sampled_from([None] * 6 + list("123"))
_BODIES = st.one_of(
    st.builds(observation, st.sampled_from("ab"), st.sampled_from(["open", "open", "changed", "resolved"])),
    st.builds(observation, st.just("a"), severity=st.sampled_from(["low", "high", "critical"])),
    st.builds(note, st.uuids().map(str), severity=st.sampled_from(["low", "normal", "normal", "critical"])),
)
_PAUSES = st.sampled_from([1, 1, 7, 40, 200, 900, 6 * HOUR])


@given(st.lists(st.tuples(_PAUSES, _BODIES, _IDS), min_size=20, max_size=60))
@settings(max_examples=20)
def test_batches_and_leaving_edits_out_change_nothing_of_what_the_lanes_send_one_input_at_a_time(steps):
    times = accumulate(pause for pause, *_ in steps)
    arrivals = read_lines(line(at, {**body, "id": id_}) for at, (_, body, id_) in zip(times, steps, strict=True))
    config = settings_for(quiet_hours="15:02-21:00")
    with closing(Simulation(config, arrivals[0].at)) as singly:
        for at, draft, _ in arrivals:
            singly.run_until(at)
            singly.receive([(draft.source, draft.payload)])
        singly.run_out()
    sent = singly.recorder.messages
    assert replay(arrivals, config).messages == sent
    unedited = replay(arrivals, config, edits=False).messages
    assert [each for each in unedited if each.ping] == [each for each in sent if each.ping]


def test_a_condition_that_flaps_is_stored_in_batches_when_edits_are_left_out(monkeypatch):
    appends, append = [], Store.append
    monkeypatch.setattr(Store, "append", lambda *arguments: appends.append(1) or append(*arguments))
    arrivals = read_lines(line(n, observation("disk", ("open", "resolved")[n % 2])) for n in range(1000))
    messages = replay(arrivals, settings_for(), edits=False).messages
    assert [message.text[0] for message in messages] == ["🟡", "✅", "🟡", "✅"] and len(appends) < 50


def test_a_flood_of_one_message_is_one_ping_whose_count_ends_right():
    report = run(*(line(n * 4, note("again")) for n in range(500)))
    assert report.pings == 1 and "\N{MULTIPLICATION SIGN}500" in report.messages[-1].text and len(report.messages) < 100
