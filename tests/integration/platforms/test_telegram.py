import logging
import re

import pytest

from platforms.base import REPEAT_MARK
from tests.support.harness import observation
from tests.support.reading import read

# Four parts, each with words that no other has.
FOUR_PARTS = "\n".join(f"part{n} " + f"{n}" * 3500 for n in range(1, 5))


def say(text, source="ci", **fields):
    return {"source": source, "text": text, **fields}


def from_many(*texts, **fields):
    """Each from a source of its own, so that none is in its source's burst."""
    return [say(text, f"source-{text}", **fields) for text in texts]


def bodies(telegram):
    return [re.split(r"\n|: ", message.text, maxsplit=1)[-1] for message in telegram.messages]


def styled(message, style):
    units = message.text.encode("utf-16-le")
    spans = [(2 * e["offset"], 2 * (e["offset"] + e["length"])) for e in message.entities if e["type"] == style]
    return [units[start:end].decode("utf-16-le") for start, end in spans]


def health(gateway):
    return gateway.request("GET", "/healthz").status


def assert_all_is_delivered(gateway):
    report = gateway.audit()
    assert (report.problems, report.pending) == ([], 0)
    assert [node.last_error for node in gateway.gateway.root.walk() if node.last_error] == []


# Formatting and limits


def test_a_senders_mentions_and_commands_are_inert_and_its_links_are_whole(gateway, telegram):
    gateway.send(say("😀 @everyone /mute cc:@admin run:/close me@example.com https://example.com/@a?next=/b"))
    (message,) = telegram.messages
    assert styled(message, "code") == ["@everyone", "/mute", "@admin", "/close"]
    assert styled(message, "bold") == ["ci"]


def test_a_mass_outage_is_a_few_messages_that_name_every_condition(gateway, telegram):
    for second in range(0, 60, 3):
        gateway.send([observation(f"host-{second * 140 // 3 + n}", text="no answer") for n in range(140)])
        gateway.advance(3)
    gateway.advance(330)

    assert len(telegram.pings) <= 4 and len(telegram.messages) == 2 * len(telegram.pings)  # And a file each.
    named = re.findall(r"host-(\d+)", "\n".join(message.whole for message in telegram.messages))
    assert set(map(int, named)) == set(range(2800))
    assert_all_is_delivered(gateway)


# Order and pace


def test_pacing_never_trips_the_rate_limit(start_gateway, telegram):
    gateway = start_gateway(burst={"free": 20})
    gateway.send([*from_many(*"abcdefghij"), say(FOUR_PARTS), *from_many(*"klmnop", severity="critical")])
    for step in range(20):
        gateway.send(say(f"step {step}", "job", kind="progress"))
        gateway.advance(1.5)
    gateway.advance(10)

    assert (len(telegram.messages), telegram.refusals) == (21, [])
    assert_all_is_delivered(gateway)


def test_a_critical_goes_at_once_and_ahead_of_a_queue(start_gateway, telegram):
    gateway = start_gateway(burst={"free": 20})
    gateway.send(from_many(*"abcdefgh"))
    gateway.send(say("fire", severity="critical"))
    assert bodies(telegram) == [*"abc", "fire"]
    gateway.advance(10)
    assert bodies(telegram) == [*"abc", "fire", *"defgh"]


# Loss and duplicates


@pytest.mark.parametrize("fault", ["500", "502-binary", "drop"])
def test_after_an_unknown_outcome_it_is_sent_again_and_marked(fault, gateway, telegram):
    telegram.inject(fault)
    flow, _ = gateway.send(from_many(*"ab"))
    assert "delivery.failed" in gateway.kinds(flow) and "delivery.confirmed" not in gateway.kinds(flow)
    gateway.advance(5)
    assert bodies(telegram) == [f"a\n{REPEAT_MARK}", "b"]
    assert_all_is_delivered(gateway)


def test_a_call_that_times_out_is_sent_again_and_marked(start_gateway, telegram, monkeypatch):
    monkeypatch.setattr("platforms.telegram.platform._TEXT_TIMEOUT_SECONDS", 0.5)
    gateway = start_gateway()
    telegram.inject("hang")
    gateway.send(say("a"))
    gateway.advance(5)
    assert bodies(telegram) == [f"a\n{REPEAT_MARK}"]


def test_a_restart_in_mid_message_costs_no_part_and_repeats_no_other(start_gateway, telegram):
    gateway = start_gateway()
    telegram.inject("drop", containing="part2")
    flow = gateway.send(say(FOUR_PARTS))
    assert "delivery.confirmed" not in gateway.kinds(flow)
    gateway.stop()
    gateway = start_gateway()
    gateway.advance(10)

    assert [REPEAT_MARK in message.text for message in telegram.messages] == [False, True, False, False]
    assert "".join(m.text.removesuffix(f"\n{REPEAT_MARK}") for m in telegram.messages) == f"ci\n{FOUR_PARTS}"
    assert len(telegram.pings) == 1


@pytest.mark.parametrize("text", ["cursed", FOUR_PARTS.replace("part3", "cursed")], ids=["whole", "one part"])
def test_text_that_is_refused_goes_as_a_file_and_blocks_no_other(text, gateway, telegram):
    telegram.inject("400", times=None, containing="cursed")
    gateway.send([say(text), say("fine", "other")])
    gateway.advance(10)

    assert "fine" in bodies(telegram)
    assert ["cursed" in message.document for message in telegram.messages if message.document] == [True]
    assert len(telegram.pings) == 2
    assert_all_is_delivered(gateway)


def test_a_message_that_always_gets_500_blocks_no_other_and_is_not_given_up(gateway, telegram):
    telegram.inject("500", times=None, containing="cursed")
    gateway.send(from_many("cursed", "a"))
    gateway.advance(15)
    assert bodies(telegram) == ["a"]
    gateway.advance(320)
    gateway.send(say("b"))
    assert (bodies(telegram)[-1], health(gateway)) == ("b", 200)

    telegram.clear_faults()
    gateway.advance(70)
    assert sum("cursed" in message.whole for message in telegram.messages) == 1
    assert_all_is_delivered(gateway)


def test_a_catch_up_is_not_lost_to_one_member_that_always_gets_500(start_gateway, telegram, clock):
    gateway = start_gateway()
    telegram.go_down()
    gateway.send(from_many("cursed", "innocent"))
    gateway.stop()
    clock.advance(600)
    telegram.come_up()
    telegram.inject("500", times=None, containing="cursed")
    gateway = start_gateway()
    gateway.advance(30)
    # Only another message getting through shows that the platform is not at fault.
    gateway.send(say("later"))
    gateway.advance(120)
    assert any("innocent" in message.whole for message in telegram.messages)


@pytest.mark.parametrize(("status", "advice"), [(401, "platforms.telegram.token"), (403, "press Start")])
def test_a_bad_token_or_a_blocked_bot_fails_health_until_it_is_put_right(status, advice, gateway, telegram):
    if status == 401:
        telegram.token = "4242:another"
    else:
        telegram.inject("403", times=None)
    gateway.send(say("a"))
    for _ in range(5):
        assert health(gateway) == 503
        gateway.advance(9)
    assert advice in str(gateway.request("GET", "/v1/status").body["problems"])

    vars(telegram).pop("token", None)
    telegram.clear_faults()
    gateway.advance(120 if status == 401 else 20)
    assert ([body[0] for body in bodies(telegram)], health(gateway)) == (["a"], 200)
    assert REPEAT_MARK not in telegram.messages[0].text


def test_a_lasting_outage_fails_health_and_the_late_message_says_how_late(gateway, telegram):
    telegram.inject("502-html", times=None)
    flow = gateway.send(say("a"))
    gateway.advance(120)
    assert health(gateway) == 503
    assert "delivery.confirmed" not in gateway.kinds(flow)
    telegram.clear_faults()
    gateway.advance(20)
    assert (bodies(telegram), health(gateway)) == ([f"a\n(sent 2 min late)\n{REPEAT_MARK}"], 200)


# After a gap


def test_a_long_outage_ends_in_one_catch_up_built_from_live_state(gateway, telegram):
    telegram.go_down()
    flows = gateway.send([*from_many("first", "second"), observation("disk"), observation("cpu")])
    gateway.advance(240)
    gateway.send([observation("disk", "resolved"), say("third")])
    gateway.advance(120)
    telegram.come_up()
    gateway.advance(30)

    (message,) = telegram.messages
    assert message.text.startswith("Catch-up after a gap of 6 min from Mon 4 Jan 09:00") and not message.silent
    assert all(words in read(message.text) for words in ("first", "second", "third", "cpu — open", "disk — resolved"))
    assert all("delivery.confirmed" in gateway.kinds(flow) for flow in flows)
    assert_all_is_delivered(gateway)


def test_downtime_ends_in_one_catch_up_of_all_that_was_queued_or_held(start_gateway, telegram, clock):
    gateway = start_gateway()
    telegram.go_down()
    gateway.send([*(say(f"burst-{n}") for n in range(6)), say("timed", "cron", notBefore="2027-01-04T09:30:00Z")])
    gateway.stop()
    clock.advance(7200)
    telegram.come_up()
    gateway = start_gateway()
    gateway.advance(30)

    (message,) = telegram.messages
    assert message.text.startswith("Catch-up after a gap of 2 h from Mon 4 Jan 09:00")
    assert all(words in message.text for words in ("timed", *(f"burst-{n}" for n in range(6))))
    assert_all_is_delivered(gateway)


# Edits


def test_edits_are_throttled_and_end_on_the_newest_words(gateway, telegram):
    for step in range(40):
        gateway.send(say(f"step {step}", kind="progress", topic="build"))
        gateway.advance(0.25)
    gateway.advance(4)
    (message,) = telegram.messages
    assert message.silent and message.text.endswith("step 39")
    assert 2 <= message.edits <= 4


@pytest.mark.parametrize("fault", [None, "500", "429", "403", "accept-then-drop"])
def test_an_edit_that_is_owed_survives_a_fault_and_a_restart(fault, start_gateway, telegram):
    gateway = start_gateway()
    gateway.send([say("same")])
    gateway.send([say("same")])
    if fault:
        telegram.inject(fault, method="editMessageText")
        gateway.advance(3)
        assert "editMessageText" in telegram.calls
    gateway.stop()
    gateway = start_gateway()
    gateway.advance(40)

    (message,) = telegram.messages
    assert (message.text, message.edits) == ("ci (\N{MULTIPLICATION SIGN}2)\nsame", 1)
    assert_all_is_delivered(gateway)


def test_a_deleted_message_is_not_edited_for_ever_and_its_resolution_still_arrives(gateway, telegram):
    gateway.send([observation("disk"), say("same")])
    for message in list(telegram.messages):
        telegram.delete(message.id)
    gateway.send([observation("disk", "resolved"), say("same")])
    gateway.advance(600)

    (resolved,) = telegram.pings
    assert "disk — resolved" in read(resolved.text)
    assert 1 <= telegram.calls.count("editMessageText") <= 2
    assert health(gateway) == 200
    assert_all_is_delivered(gateway)


def test_the_token_is_in_no_trace_dump_status_or_log(start_gateway, telegram, caplog, monkeypatch):
    caplog.set_level(logging.INFO)
    gateway, shown = start_gateway(), []

    def look():
        shown.extend(gateway.request("GET", path).body for path in (f"/v1/flows/{flow}", "/v1/actors", "/v1/status"))

    for fault in ("500", "502-html", "drop", "403", "400"):
        telegram.inject(fault)
        flow = gateway.send(say(fault, fault))
        look()
        gateway.advance(10)
    telegram.go_down()
    flow = gateway.send(say("down"))
    look()
    logged = caplog.text

    def crash():
        raise OSError(f"cannot open {telegram.url}/bot{telegram.token}/getMe")

    monkeypatch.setattr(gateway.node("telegram").actor, "work", crash)
    gateway.node("telegram").actor.wake()
    gateway.settle()
    look()
    assert "/bot(hidden)/getMe" in str(shown) and "cannot deliver to telegram" in logged
    assert telegram.token.partition(":")[2] not in f"{shown}{logged}"
