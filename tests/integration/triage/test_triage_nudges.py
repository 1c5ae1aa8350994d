"""Nudges, and other people's talk in the digest."""

from datetime import timedelta

import pytest

from tests.support.triaging import MINUTE, hear, said


def nudges(telegram):
    return [ping.text for ping in telegram.pings if "No reply for" in ping.text and not is_digest(ping)]


def is_digest(message):
    return message.text.startswith("Digest, ")


def test_a_mention_pings_at_once_and_earns_one_nudge(by_rules, telegram):
    mention = by_rules.mention("can you review the trim?")
    assert [ping.text for ping in telegram.pings] == [
        f"slack-mentions: ana mentioned you in #dev\ncan you review the trim?\n{mention.link}"
    ]
    by_rules.advance(29 * MINUTE)
    assert not nudges(telegram)

    by_rules.advance(180 * MINUTE)
    assert nudges(telegram) == [
        f"slack-nudges: No reply for 30 min: ana mentioned you in #dev\ncan you review the trim?\n{mention.link}"
    ]


@pytest.mark.parametrize(
    ("mention", "act", "settles"),
    [
        ({}, {"thread": "asked"}, True),
        ({"thread": "root"}, {"thread": "root"}, True),
        ({}, {"kind": "reaction", "message_id": "asked"}, True),
        ({"thread": "root"}, {"kind": "reaction", "message_id": "asked"}, True),
        ({"direct": True}, {"direct": True}, True),
        ({"platform": "discord"}, {"platform": "discord"}, True),
        ({"platform": "discord", "thread": "root"}, {"platform": "discord", "reply_to": "asked"}, True),
        ({"platform": "discord", "thread": "root"}, {"platform": "discord"}, False),
        ({}, {}, False),
        ({"thread": "root"}, {"thread": "other"}, False),
        ({}, {"thread": "asked", "channel": "ops"}, False),
        ({}, {"kind": "reaction", "message_id": "other"}, False),
        ({"thread": "root"}, {"thread": "root", "kind": "edit"}, False),
        ({}, {"thread": "asked", "by": "bo"}, False),
    ],
)
def test_only_the_owners_answer_in_that_conversation_settles_a_nudge(by_rules, telegram, clock, mention, act, settles):
    by_rules.mention(message_id="asked", **mention)
    clock.advance(MINUTE)
    by_rules.say(**{"by": "owner", **act})
    by_rules.advance(30 * MINUTE)
    assert len(nudges(telegram)) == (0 if settles else 1)


def test_several_dms_earn_one_nudge_and_a_reaction_to_the_last_settles_all(by_rules, telegram):
    for text in ("one", "two"):
        by_rules.dm(text)
    by_rules.advance(31 * MINUTE)
    assert len(nudges(telegram)) == 1 and "ana in a DM\nana: one\nana: two" in nudges(telegram)[0]

    *_, last = [by_rules.dm(text) for text in ("three", "four")]
    by_rules.say("", "owner", kind="reaction", channel_id=last.channel_id, message_id=last.message_id)
    by_rules.advance(31 * MINUTE)
    assert len(nudges(telegram)) == 1


def test_a_mention_after_the_owners_answer_gets_its_own_half_hour(by_rules, telegram):
    by_rules.mention("first", thread="root")
    by_rules.advance(5 * MINUTE)
    by_rules.say("done", "owner", thread="root")
    by_rules.advance(20 * MINUTE)
    by_rules.mention("second", thread="root")
    by_rules.advance(29 * MINUTE)
    assert not nudges(telegram)

    by_rules.advance(2 * MINUTE)
    (nudge,) = nudges(telegram)
    assert "second" in nudge and "first" not in nudge


def test_a_mention_added_by_an_edit_is_not_answered_by_what_the_owner_wrote_before(by_rules, telegram):
    root = by_rules.say("a subject")
    by_rules.say("interesting", "owner", thread=root.message_id)
    by_rules.advance(5 * MINUTE)
    by_rules.mention(kind="edit", message_id=root.message_id)
    by_rules.advance(31 * MINUTE)
    assert len(nudges(telegram)) == 1


def test_a_mention_that_a_catch_up_brings_says_how_old_it_is(by_rules, telegram, clock):
    by_rules.mention(sent_at=clock.now() - timedelta(hours=2))
    assert "mentioned you in #dev, 2 h ago" in telegram.pings[0].text


def test_a_reply_that_is_delivered_before_its_mention_still_settles_it(by_rules, telegram, clock):
    by_rules.say("done", "owner", thread="root")
    by_rules.mention(thread="root", sent_at=clock.now() - timedelta(minutes=5))
    by_rules.advance(31 * MINUTE)
    assert not nudges(telegram)


def test_a_nudge_that_quiet_hours_held_is_not_sent_once_the_owner_has_answered(start_triage, telegram):
    gateway = start_triage(quiet_hours="09:10-11:00")
    gateway.mention(thread="root")
    gateway.advance(45 * MINUTE)
    gateway.say("done", "owner", thread="root")
    gateway.advance(90 * MINUTE)
    assert len(telegram.pings) == 1


def test_a_mention_that_quiet_hours_held_is_not_followed_by_its_own_nudge(start_triage, telegram):
    gateway = start_triage(quiet_hours="08:00-11:00")
    gateway.mention("sign this?")
    gateway.advance(180 * MINUTE)
    (ping,) = telegram.pings
    assert ping.text.count("sign this?") == 1


def test_later_dms_that_are_held_do_not_cancel_the_nudge_of_an_earlier_one(by_rules, telegram):
    by_rules.dm("sign this")
    by_rules.advance(29 * MINUTE)
    for number in range(4):
        by_rules.dm(f"more {number}")
    by_rules.advance(60 * MINUTE)
    (nudge,) = nudges(telegram)
    assert "sign this" in nudge


def test_nudges_hold_up_no_mention(by_rules, telegram):
    for number in range(5):
        by_rules.mention(f"question {number}")
        assert f"question {number}" in telegram.pings[-1].text
        by_rules.advance(35 * MINUTE)
    assert len(nudges(telegram)) == 5


def test_a_lively_dm_holds_up_no_mention_and_what_the_owner_answered_meanwhile_is_not_sent(by_rules, telegram):
    for number in range(8):
        by_rules.dm(f"line {number}")
        by_rules.advance(10)
        by_rules.dm("yes", "owner")
        by_rules.advance(10)
    by_rules.mention("the release?")
    assert len(telegram.pings) == 4 and "the release?" in telegram.pings[-1].text

    by_rules.dm("one more thing")
    by_rules.advance(10 * MINUTE)
    (last,) = telegram.pings[4:]
    assert "one more thing" in last.text and "line" not in last.text


@pytest.mark.parametrize(("nudge", "pings"), [({"only": True}, [0, 1]), ({"enabled": False}, [1, 1])])
def test_the_owner_may_have_only_the_nudge_or_none(start_triage, telegram, nudge, pings):
    gateway = start_triage(nudge={"mention_timeout_m": 5, **nudge})
    gateway.dm()
    at_once = len(telegram.pings)
    gateway.advance(6 * MINUTE)
    assert [at_once, len(telegram.pings)] == pings


def test_the_digest_leads_with_what_is_unanswered_then_groups_fyi_and_counts_noise(by_rules, telegram):
    waiting = by_rules.mention("sign this?")
    by_rules.dm("answered")
    by_rules.dm("yes", "owner")
    *_, in_thread = [by_rules.say(f"step {number}", "bo", thread="root") for number in range(3)]
    alone = by_rules.say("new logo\nis up", channel="design")
    hear(by_rules, *(said(by_bot=True, channel="ci") for _ in range(5)))
    by_rules.until_the_digest()

    assert telegram.messages[-1].text.splitlines()[1:] == [
        "Mentions and DMs with no reply:",
        f"• ana in #dev: sign this? {waiting.link}",
        "",
        "From your channels:",
        "#design: 1 message",
        f"• ana: new logo is up {alone.link}",
        "#dev: 3 messages",
        f"• bo (3 in a thread): step 2 {in_thread.link}",
        "",
        "Handled quietly:",
        "Noise: 5 messages (#ci 5)",
    ]


def test_what_a_bot_wrote_to_the_owner_is_not_buried_by_later_talk(by_rules, telegram):
    paged = by_rules.mention("you are on call", "pager", by_bot=True)
    by_rules.say("lunch?")
    hear(by_rules, *(said(by_bot=True, mentions_owner=True) for _ in range(99)))
    by_rules.until_the_digest()
    (digest,) = telegram.messages
    assert f"From bots, to you:\n• pager in #dev: you are on call {paged.link}\n" in digest.text
    assert "… and 90 more conversations" in digest.text


def test_a_digest_says_each_thing_once_and_noise_alone_makes_none(by_rules, telegram):
    by_rules.mention()
    by_rules.say()
    by_rules.until_the_digest()
    by_rules.say(by_bot=True)
    by_rules.until_the_digest()
    assert sum(map(is_digest, telegram.messages)) == 1


def test_a_flood_of_fyi_makes_one_short_digest(by_rules, telegram):
    hear(by_rules, *(said("x" * 500, channel=f"c{n % 100}", thread=f"t{n}") for n in range(3000)))
    by_rules.until_the_digest()
    (digest,) = [message for message in telegram.messages if message.text]
    assert len(digest.whole) < 8000 and "and 92 more channels" in digest.whole


def test_other_peoples_talk_has_verdicts_too(by_rules):
    flows = hear(by_rules, said(mentions_owner=True), said("lunch?", channel="food"), said(by="owner", channel="ops"))

    def sentences():
        return [by_rules.request("GET", f"/v1/flows/{flow}").body["verdict"]["sentence"] for flow in flows]

    assert sentences() == [
        "Told at 09:00 on Telegram.",
        "Not told yet: it waits for the digest at 5 Jan, 07:30.",
        "Not told: you wrote it yourself.",
    ]
    by_rules.advance(23 * 60 * MINUTE)
    assert sentences()[:2] == ["Told at 4 Jan, 09:00 on Telegram.", "In the digest sent at 07:30 on Telegram."]
