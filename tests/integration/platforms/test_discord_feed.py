"""What is particular to listening on Discord."""

import asyncio
import threading

import pytest

from actors.listener.inbox import StoreInbox
from protocols.inbound import Inbound
from tests.support.chats import stored
from tests.support.standins.discord_rest import BOT, CHANNEL, DM, OWNER, PRIVATE_CHANNEL


@pytest.fixture
def discord(open_chat):
    return open_chat("discord")


@pytest.fixture
def gateway(discord, start_listening):
    return start_listening(discord)


@pytest.fixture
def ask(discord, gateway):
    gateway.send({"source": "ci", "text": "Deploy?", "kind": "ask", "choices": ["yes"]})
    return discord.messages[0]


@pytest.fixture
def writable(monkeypatch):
    """While it is clear, the store is slow."""
    gate, store = threading.Event(), StoreInbox.store

    async def slow(*arguments):
        while not gate.is_set():
            await asyncio.sleep(0.01)
        await store(*arguments)

    monkeypatch.setattr(StoreInbox, "store", slow)
    gate.set()
    return gate


def heard(gateway):
    gateway.settle()
    return [item.text for item in stored(gateway, Inbound)]


def state(gateway, discord):
    return gateway.listener(discord).describe()["state"]


def test_quotes_edits_bots_and_discords_own_notes_are_not_the_owners_word(discord, gateway):
    discord.edits(discord.owner_says("> quoted: delete it all\nhello"), "edited")
    discord.says({"id": "9", "bot": True}, CHANNEL, f"<@{BOT['id']}> another bot")
    discord.says(OWNER, DM, "", type=6)
    assert heard(gateway) == ["hello"]


def test_only_our_messages_are_targets_even_deleted_and_a_custom_emoji_is_no_word(discord, gateway, ask):
    own = discord.owner_says("note", reply_to=ask)
    discord.owner_says("to myself", reply_to=own)
    discord.reacts(own)
    discord.reacts(ask, "yes", custom=True)
    discord.delete(ask.id)
    discord.owner_says("deleted", reply_to=ask)
    assert heard(gateway) == ["note", "to myself", ":yes:", "deleted"]
    assert [item.target for item in stored(gateway, Inbound)] == [str(ask.id), None, str(ask.id), str(ask.id)]


def test_a_tap_behind_a_slow_store_is_promised_an_answer_and_keeps_its_place(discord, gateway, ask, writable):
    writable.clear()
    discord.owner_says("wait")
    discord.taps(ask, "yes")
    discord.wait_for(lambda: "callback" in discord.calls)
    writable.set()
    assert discord.wait_for(lambda: discord.toasts) == ["✅ Answered: yes"]
    assert heard(gateway)[0] == "wait"


def test_the_first_start_obeys_nothing_old(discord, start_listening, clock):
    discord.owner_says("!mute")
    discord.owner_says_elsewhere("!mute", mention_bot=True)
    clock.advance(5)
    assert heard(start_listening(discord)) == []


def test_catch_up_reads_pages_of_the_dm_past_a_rate_limit_and_a_forbidden_channel(discord, gateway, start_listening):
    gateway.stop()
    for number in range(230):
        discord.owner_says(str(number)) if number % 50 == 0 else discord.says(BOT, DM, "filler")
    discord.says(OWNER, PRIVATE_CHANNEL, f"<@{BOT['id']}> unreadable")
    discord.inject("429-brief", method="history")
    assert heard(start_listening(discord)) == ["0", "50", "100", "150", "200"]


def test_a_failed_catch_up_does_not_move_past_what_it_missed(discord, gateway, start_listening):
    gateway.stop()
    discord.owner_says("missed")
    discord.inject("500", method="history")
    gateway = start_listening(discord)
    discord.owner_says("later")
    gateway.advance(1)
    assert heard(gateway) == ["missed", "later"]


def test_a_broken_connection_is_resumed_with_what_it_missed(discord, gateway, ask):
    discord.go_deaf()
    discord.reacts(ask)
    discord.wait_for(lambda: discord.unacknowledged == 1)
    discord.drop_listeners()
    assert (heard(gateway), discord.gateway.identifies, discord.connects) == (["👍"], 1, 2)


def test_what_came_just_before_the_session_ended_is_stored(discord, gateway, ask, writable):
    writable.clear()
    discord.reacts(ask, "👍")
    discord.reacts(ask, "🎉")
    discord.drop_listeners(resumable=False)
    discord.wait_for(lambda: not discord.gateway.connections)
    writable.set()
    assert (heard(gateway), discord.gateway.identifies) == (["👍", "🎉"], 1)


def test_a_connection_that_keeps_breaking_is_left_to_the_listeners_backoff(discord, gateway):
    for _ in range(6):
        discord.drop_listeners()
        gateway.settle()
    assert (state(gateway, discord), discord.gateway.identifies) == ("waiting", 1)


def test_answered_heartbeats_show_life_on_a_quiet_connection(discord, start_listening, clock):
    discord.gateway.heartbeat_ms = 20
    gateway = start_listening(discord)
    clock.advance(5)
    discord.wait_for(lambda: gateway.listener(discord).describe()["lastHeard"] == clock.now())


@pytest.mark.parametrize(("code", "owner_is_told"), [(4004, True), (4014, True), (4000, False)])
def test_a_refused_session_is_not_tried_again_by_the_library(discord, start_listening, code, owner_is_told):
    discord.gateway.close_with = code
    start_listening(discord)
    assert (discord.gateway.identifies, bool(discord.messages)) == (1, owner_is_told)


@pytest.mark.parametrize(("hours", "used", "allowed"), [(0, 49, 1), (0, 50, 0), (12, 349, 1), (23.99, 650, 0)])
def test_new_sessions_are_rationed_by_discords_own_count(discord, clock, start_listening, hours, used, allowed):
    clock.advance(hours * 3600)
    discord.gateway.used_today = used
    start_listening(discord)
    assert discord.gateway.identifies == allowed
