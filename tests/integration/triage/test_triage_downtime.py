"""What the owner answered while hushgate could not hear, through the real Slack and Discord SDKs."""

from contextlib import contextmanager
from unittest.mock import patch

import pytest

from tests.support.chats import platforms
from tests.support.triaging import MINUTE, SOON, nudges


@contextmanager
def only_in_history(chat):
    """Slack's retries have run out. Discord has none."""
    with patch.object(chat, "raises", lambda *arguments, **options: None, create=True):
        yield


@pytest.mark.parametrize("in_thread", [False, True])
@pytest.mark.parametrize("answer", ["a stranger's reaction", "a reply", "a reaction"])
def test_an_answer_during_downtime_settles_the_nudge(team_chat, start_triage, clock, answer, in_thread):
    gateway = start_triage(team_chat, nudge=SOON)
    root = team_chat.posts("a subject", by="bob") if in_thread else None
    asked = team_chat.posts(f"{team_chat.mention('owner')} can you look?", thread=root)
    gateway.advance(90)
    team_chat.posts("talk that moves the bookmark past it", by="bob", channel="dev")
    gateway.advance(5)
    gateway.stop()

    with only_in_history(team_chat):
        if answer == "a reply":
            team_chat.posts("looking", by="owner", thread=root or asked)
        else:
            team_chat.reacts(asked, "👀", stranger=True)
            team_chat.reacts(asked, stranger=answer != "a reaction")
    clock.advance(90)
    start_triage(team_chat, nudge=SOON).advance(2 * MINUTE)
    assert len(nudges(team_chat)) == (answer == "a stranger's reaction")


def test_a_mention_that_came_and_got_its_reaction_during_downtime_earns_no_nudge(team_chat, start_triage, clock):
    gateway = start_triage(team_chat, nudge=SOON)
    gateway.advance(5)
    gateway.stop()
    with only_in_history(team_chat):
        team_chat.reacts(team_chat.posts(f"{team_chat.mention('owner')} can you look?"))
    start_triage(team_chat, nudge=SOON).advance(5 * MINUTE)
    assert len(team_chat.pings) == 1 and not nudges(team_chat)


def test_a_reaction_during_downtime_does_not_answer_a_later_mention_in_its_thread(team_chat, start_triage, clock):
    gateway = start_triage(team_chat, nudge=SOON | {"only": True})
    root = team_chat.posts("a subject", by="bob")
    first = team_chat.posts(f"{team_chat.mention('owner')} first", thread=root)
    gateway.advance(5)
    gateway.stop()
    with only_in_history(team_chat):
        team_chat.reacts(first)
        clock.advance(2 * MINUTE)
        team_chat.posts(f"{team_chat.mention('owner')} second", thread=root)
    start_triage(team_chat, nudge=SOON | {"only": True}).advance(5 * MINUTE)
    (nudge,) = nudges(team_chat)
    assert "second" in nudge and "first" not in nudge


def test_a_reaction_during_downtime_stops_a_nudge_that_quiet_hours_hold(team_chat, start_triage):
    config = {"nudge": SOON, "quiet_hours": "09:02-09:08"}
    gateway = start_triage(team_chat, **config)
    asked = team_chat.posts(f"{team_chat.mention('owner')} can you look?")
    gateway.advance(90)
    team_chat.posts("talk that moves the bookmark past it", by="bob", channel="dev")
    gateway.advance(3 * MINUTE)
    gateway.stop()
    with only_in_history(team_chat):
        team_chat.reacts(asked)
    start_triage(team_chat, **config).advance(6 * MINUTE)
    assert len(team_chat.pings) == 1


def test_a_dm_that_was_answered_during_downtime_is_not_sent(open_chat, start_triage, clock):
    slack = open_chat("slack")
    gateway = start_triage(slack)
    gateway.advance(5)
    gateway.stop()
    with only_in_history(slack):
        slack.posts("got a minute?", channel="@alice")
        slack.posts("and for me?", by="bob", channel="@bob")
        clock.advance(MINUTE)
        slack.posts("sure", by="owner", channel="@alice")
    start_triage(slack).advance(MINUTE)
    (ping,) = slack.pings
    assert "and for me?" in ping.text


@pytest.mark.parametrize("returns", [True, False])
def test_a_nudge_waits_for_a_platform_that_is_down_but_only_an_hour(open_chat, start_triage, telegram, returns):
    slack = open_chat("slack")
    both = platforms(telegram, slack)
    both["platforms"]["telegram"] = {**telegram.settings, "listen": False}
    gateway = start_triage(slack, **both | {"deliver_to": ["telegram"]}, nudge=SOON)
    answered = slack.posts(f"{slack.mention('owner')} answered")
    slack.posts(f"{slack.mention('owner')} ignored")
    gateway.advance(5)
    slack.go_down()
    gateway.stride(40)
    with only_in_history(slack):
        slack.posts("done", by="owner", thread=answered)
    gateway.stride((10 if returns else 60) * MINUTE)
    assert not nudges(telegram)

    if returns:
        slack.come_up()
    gateway.stride(5 * MINUTE)
    assert ["ignored" in nudge for nudge in nudges(telegram)] == ([True] if returns else [False, True])
