"""What Slack's and Discord's listeners hand to triage."""

from datetime import timedelta

import pytest

from protocols.inbound import Inbound
from protocols.triage import ChannelMessage
from tests.support.chats import stored
from tests.support.harness import START
from tests.support.standins import discord_rest
from tests.support.standins.slack_workspace import BOT


def heard(gateway, *fields):
    gateway.settle()
    return [tuple(getattr(each, field) for field in fields) for each in stored(gateway, ChannelMessage)]


def texts(gateway):
    return [text for (text,) in heard(gateway, "text")]


def test_a_channel_message_comes_with_names_in_place_of_ids_and_a_link(team_chat, start_listening):
    chat, gateway = team_chat, start_listening(team_chat)
    said = chat.posts(f"{chat.mention('bob')} see <#{chat.channel_id('ops')}>, {chat.other_group}", channel="dev")
    ((text,),) = heard(gateway, "text")
    (message,) = stored(gateway, ChannelMessage)
    assert text.replace("Bob Example", "bob") == "@bob see #ops, @design"
    assert (message.channel, message.channel_id, message.message_id) == ("dev", chat.channel_id("dev"), said.id)
    assert (message.author_id, set(message.author_names)) == (chat.user_id("alice"), {"alice", "Alice Example"})
    assert not (message.direct or message.by_bot or message.by_owner or message.mentions_owner or message.thread)
    assert abs(message.sent_at - START) < timedelta(seconds=1)
    assert message.link.startswith("https://") and message.link.endswith(said.id.replace(".", ""))
    assert stored(gateway, Inbound) == []


def test_the_owner_is_mentioned_by_name_or_group_and_never_by_a_mass_mention(team_chat, start_listening):
    chat, gateway = team_chat, start_listening(team_chat)
    mentions = {chat.mention("owner"): True, chat.owners_group: True, chat.other_group: False, chat.everyone: False}
    mentions |= {"@here": False, "<!here>": False, "<!everyone>": False, "@owner": False, chat.mention("bob"): False}
    mentions[f"{chat.mention('hushgate')} {chat.mention('owner')}"] = True
    for text in mentions:
        chat.posts(text)
    assert [found for (found,) in heard(gateway, "mentions_owner")] == list(mentions.values())


def test_threads_files_edits_bots_and_the_owners_own_doings_are_told_apart(team_chat, start_listening):
    chat, gateway = team_chat, start_listening(team_chat)
    first = chat.posts("first")
    reply = chat.posts("reply", by="bob", thread=first)
    chat.posts("look", file="plan.pdf")
    chat.edits(reply, "reworded")
    chat.posts("build passed", by="ci", bot=True)
    chat.posts("mine", by="owner", thread=first)
    chat.reacts(first, stranger=True)
    chat.reacts(first)
    assert heard(gateway, "kind", "text", "thread", "by_bot", "by_owner") == [
        ("message", "first", None, False, False),
        ("message", "reply", first.id, False, False),
        ("message", "look\n[file: plan.pdf]", None, False, False),
        ("edit", "reworded", first.id, False, False),
        ("message", "build passed", None, True, False),
        ("message", "", first.id, False, True),
        ("reaction", "", None, False, True),
    ]
    assert set(heard(gateway, "channel", "channel_id")) == {("general", chat.channel_id("general"))}
    assert [id_ for kind, id_ in heard(gateway, "kind", "message_id") if kind != "message"] == [reply.id, first.id]


def test_what_is_addressed_to_the_gateway_and_what_it_says_itself_is_not_chatter(team_chat, start_listening):
    chat, gateway = team_chat, start_listening(team_chat)
    gateway.send([{"source": "ci", "text": "same"}] * 2)
    gateway.advance(5)
    chat.reacts(chat.messages[0])
    chat.edits(chat.owner_commands("status"), "reworded")
    chat.owner_says_elsewhere("!status", mention_bot=True)
    chat.stranger_says("hello")
    chat.posts("our own", by="hushgate")
    assert texts(gateway) == []
    assert [item.kind for item in stored(gateway, Inbound)] == ["reaction", "message", "message", "message"]


def test_a_name_is_looked_up_once_and_again_when_it_is_old(team_chat, start_listening):
    chat, gateway = team_chat, start_listening(team_chat)
    method = {"slack": "conversations.info", "discord": "channel"}[chat.name]
    for wait in (0, 60, 600):
        gateway.advance(wait)
        chat.posts("one")
        chat.posts("two")
    assert (len(texts(gateway)), chat.calls.count(method)) == (6, 2)


def test_a_failing_look_up_costs_a_name_and_never_a_message_or_a_mention(team_chat, start_listening):
    chat, gateway = team_chat, start_listening(team_chat)
    for method in {"slack": ("conversations.info", "usergroups.list"), "discord": ("channel", "member")}[chat.name]:
        chat.inject("500", times=None, method=method)
    chat.posts(f"{chat.owners_group} help")
    gateway.settle()
    chat.clear_faults()
    gateway.advance(40)
    chat.posts(f"{chat.other_group} lunch")
    assert heard(gateway, "channel", "mentions_owner") == [("", True), ("general", False)]


def test_a_look_up_that_hangs_does_not_hold_up_the_owner(team_chat, start_listening, monkeypatch):
    monkeypatch.setattr("platforms.chatter._NAME_SECONDS", 600)
    chat, gateway = team_chat, start_listening(team_chat)
    chat.inject("hang", method={"slack": "conversations.info", "discord": "channel"}[chat.name])
    chat.posts("slow")
    chat.owner_commands("status")
    assert chat.wait_for(lambda: chat.messages) and stored(gateway, ChannelMessage) == []


def test_what_was_said_during_downtime_comes_once_and_older_talk_never(team_chat, start_listening, clock):
    chat = team_chat
    old = chat.posts("before the first start")
    clock.advance(3600)
    start_listening(chat).stop()
    clock.advance(3600)
    said = [f"{chat.mention('owner')} {number}" if number == 3 else str(number) for number in range(230)]
    for text in said:
        chat.posts(text)
    chat.posts("under an old message", thread=old)
    chat.owner_says_elsewhere("!status", mention_bot=True)
    chat.inject("500", method={"slack": "users.conversations", "discord": "servers"}[chat.name])
    clock.advance(3600)
    for _ in range(3):
        gateway = start_listening(chat)
        found, addressed = texts(gateway), stored(gateway, Inbound)
        gateway.stop()
    assert found == [*said[:3], "@owner 3", *said[4:], "under an old message"]
    assert [item.text for item in addressed] == ["!status"]


def test_a_history_that_cannot_be_read_is_tried_again_by_the_next_connection(
    team_chat, start_listening, clock, monkeypatch
):
    monkeypatch.setattr("platforms.chatter._HISTORY_TRIES", 1)
    chat = team_chat
    start_listening(chat).stop()
    chat.posts("missed")
    clock.advance(3600)
    chat.inject("500", method={"slack": "users.conversations", "discord": "servers"}[chat.name])
    gateway = start_listening(chat)
    chat.posts("live")
    assert texts(gateway) == ["live"]
    gateway.stop()
    assert texts(start_listening(chat)) == ["live", "missed"]


# Slack


@pytest.fixture
def slack(open_chat):
    return open_chat("slack")


@pytest.mark.parametrize("live", [True, False])
def test_the_owners_dms_with_other_people_are_direct_and_never_commands(slack, start_listening, clock, live):
    gateway = start_listening(slack)
    if not live:
        gateway.stop()
    question = slack.posts("got a minute?", channel="@alice")
    slack.reacts(question)
    slack.posts(f"<@{BOT}> !mute", by="owner", channel="@alice")
    slack.posts("both of you", channel="@alice,bob")
    if not live:
        clock.advance(3600)
        gateway = start_listening(slack)
    assert heard(gateway, "kind", "by_owner") == [
        ("message", False),
        ("reaction", True),
        ("message", True),
        ("message", False),
    ]
    assert (set(heard(gateway, "direct", "channel")), stored(gateway, Inbound)) == ({(True, "")}, [])


def test_an_event_through_both_tokens_counts_once_and_a_broadcast_is_a_reply(slack, start_listening):
    gateway = start_listening(slack)
    first = slack.posts("first", both_tokens=True)
    slack.posts("also here", thread=first, broadcast=True, both_tokens=True)
    slack.api.change(first.id, first.channel, attachments=[{"text": "a link's preview"}])
    assert heard(gateway, "text", "thread") == [("first", None), ("also here", first.id)]
    assert slack.unacknowledged == 0


def test_a_bots_attachments_are_read_and_an_odd_event_stops_nothing(slack, start_listening):
    gateway = start_listening(slack)
    slack.raises({"type": "message", "subtype": "message_changed", "channel": "C0GENERAL"})
    attached = {"bot_id": "B0CI", "text": "", "attachments": [{"text": f"{slack.mention('owner')} it broke"}]}
    slack.api.record(attached, channel=slack.channel_id("ci"))
    assert heard(gateway, "text", "by_bot", "mentions_owner") == [("@owner it broke", True, True)]


def test_a_forward_with_no_words_of_its_own_is_read_from_its_attachment(slack, start_listening):
    gateway = start_listening(slack)
    forward = {"user": slack.user_id("alice"), "text": "", "attachments": [{"is_share": True, "text": "it broke"}]}
    slack.api.record(forward, channel=slack.channel_id("ci"))
    assert heard(gateway, "text", "by_bot") == [("it broke", False)]


@pytest.mark.parametrize("token", ["xoxp-wrong", "xoxb-stand-in-token"])
def test_a_bad_user_token_is_named_and_the_owner_is_still_heard(slack, start_listening, token):
    gateway = start_listening(slack, platforms={"slack": slack.settings | {"user_token": token}})
    gateway.advance(15)
    (told,) = slack.messages
    assert "platforms.slack.user_token" in told.text and token not in told.text
    slack.owner_commands("status")
    slack.wait_for(lambda: len(slack.messages) == 2)


# Discord


def test_without_leave_to_read_text_discord_still_brings_mentions(open_chat, start_listening):
    discord = open_chat("discord")
    discord.gateway.allowed_intents = 0
    gateway = start_listening(discord)
    discord.posts("chatter")
    discord.posts(f"{discord.mention('owner')} look")
    ((text, mentioned),) = heard(gateway, "text", "mentions_owner")
    assert mentioned and "Message Content Intent" in text


def test_a_discord_reply_names_its_original_and_a_bots_embed_is_read(open_chat, start_listening):
    discord = open_chat("discord")
    gateway = start_listening(discord)
    first = discord.posts("<:party:77> first")
    discord.posts("second", reply_to=first)
    discord.says({"id": "9", "bot": True}, discord_rest.CHANNEL, "", embeds=[{"title": "CI", "description": "red"}])
    discord.says(discord_rest.STRANGER, discord_rest.CHANNEL, "", type=7)
    assert heard(gateway, "text", "reply_to") == [(":party: first", None), ("second", first.id), ("CI\nred", None)]
