"""Triage from end to end, through the real Slack and Discord SDKs."""

import pytest

from protocols.triage import ChannelMessage
from tests.support.triaging import MINUTE, SOON, cheap, nudges


def test_eight_messages_in_a_thread_make_one_call(team_chat, start_triage, classifier):
    gateway = start_triage(
        team_chat, **cheap(classifier, overrides=[{"match": {"author": "BOB"}, "default_category": "fyi"}])
    )
    root = team_chat.posts("a subject", by="bob")
    for number in range(8):
        team_chat.posts(f"{'actionable' if number == 4 else 'noise'} {number}", thread=root)
        gateway.advance(5)
    gateway.advance(25)

    assert list(map(len, gateway.batches)) == [8] and gateway.categories.count("noise") == 7
    (ping,) = team_chat.pings
    assert "in #general" in ping.text and "actionable 4" in ping.text


def test_a_thread_that_never_pauses_is_classified_on_time_and_a_restart_in_mid_window_loses_nothing(
    team_chat, start_triage, classifier
):
    gateway = start_triage(team_chat, **cheap(classifier))
    root = team_chat.posts("a subject", by="owner")
    for number in range(7):
        if number == 2:
            gateway.stop()
        team_chat.posts(f"fyi {number}", thread=root)
        if number == 2:
            gateway = start_triage(team_chat, **cheap(classifier))
        gateway.advance(13)
    assert gateway.batches == [[f"fyi {number}" for number in range(5)]]


@pytest.mark.parametrize("answer", ["nothing", "a reply", "a reaction"])
def test_a_nudge_fires_once_and_never_after_the_owner_replied_or_reacted(team_chat, start_triage, answer):
    gateway = start_triage(team_chat, nudge=SOON)
    asked = team_chat.posts(f"{team_chat.mention('owner')} can you look?")
    gateway.advance(MINUTE)
    assert len(team_chat.pings) == 1

    if answer == "a reply":
        team_chat.posts("looking", by="owner", thread=asked)
    elif answer == "a reaction":
        team_chat.reacts(asked)
    gateway.advance(7 * MINUTE)
    assert len(nudges(team_chat)) == (answer == "nothing")


def test_the_owners_slack_dms_are_delivered_and_settled_by_their_reply(open_chat, start_triage, classifier):
    slack = open_chat("slack")
    gateway = start_triage(slack, **cheap(classifier), nudge=SOON)
    slack.posts("got a minute?", channel="@alice")
    slack.posts("and you?", by="bob", channel="@bob")
    gateway.advance(MINUTE)
    slack.posts("sure", by="owner", channel="@alice")
    gateway.advance(3 * MINUTE)

    (nudge,) = nudges(slack)
    assert "and you?" in nudge and len(slack.pings) == 3 and not classifier.calls


def test_with_triage_off_only_mentions_and_the_owners_acts_are_kept(team_chat, start_triage):
    gateway = start_triage(team_chat, triage={"channels": {team_chat.name: {"enabled": False}}})
    team_chat.posts("chatter")
    asked = team_chat.posts(f"{team_chat.mention('owner')} look")
    team_chat.posts("the owner's own words", by="owner", thread=asked)
    gateway.advance(5)
    kept = [event.payload for event in gateway.events(ChannelMessage)]
    assert [(each.mentions_owner, each.by_owner, bool(each.text)) for each in kept] == [
        (True, False, True),
        (False, True, False),
    ]
    assert len(team_chat.pings) == 1


def test_a_tap_on_the_platform_mutes_the_channel(team_chat, start_triage):
    gateway = start_triage(team_chat, triage={"channels": {team_chat.name: {"always_deliver": ["#General"]}}})
    team_chat.posts("one")
    gateway.advance(5)
    team_chat.taps(team_chat.pings[0], "Mute #general")
    gateway.advance(5)
    team_chat.posts("two")
    gateway.advance(5)
    assert gateway.categories == ["actionable", "noise"] and "Unmute #general" in team_chat.pings[0].buttons
