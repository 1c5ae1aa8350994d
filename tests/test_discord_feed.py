"""Listening to Discord, with the real library against the stand-in."""

import asyncio
import threading
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest
import uvloop
from standins.discord import FakeDiscord
from standins.discord_rest import BOT, CHANNEL, DM, OWNER, PRIVATE_CHANNEL, STRANGER, THREAD

from actors.platforms.base import Envelope
from actors.platforms.discord import Discord
from actors.platforms.discord_feed import DiscordFeed
from actors.platforms.feed import BadCredentials, FeedError
from config import platforms
from config.values import Secret, Url
from protocols.deliveries import Button, Part

MENTION = f"<@{BOT['id']}>"


class FakeInbox:
    """Keeps repeats, which the real one ignores, so that a test can see them."""

    def __init__(self):
        self.items, self.cursor, self.signs = [], None, 0
        self.writable = threading.Event()
        self.writable.set()

    @property
    def texts(self):
        return [item.text for item in self.items]

    async def store(self, items, cursor=None):
        if not self.writable.is_set():
            await asyncio.to_thread(self.writable.wait, 10)
        self.items += items
        self.cursor = cursor or self.cursor

    async def tap(self, tap):
        self.items.append(tap)
        return "You chose *yes*" if tap.by_owner else "Not yours"

    def heard(self):
        self.signs += 1


@pytest.fixture
def server(clock):
    with FakeDiscord(monotonic=clock.monotonic, now=lambda: clock.now().timestamp()) as server:
        yield server


@pytest.fixture
def config(server):
    return platforms.Discord(Secret(server.token), server.owner_id, Url(server.url), server.gateway.url)


@pytest.fixture
def inbox():
    return FakeInbox()


@pytest.fixture
def ask(server, config):
    with closing(Discord(config)) as adapter:
        adapter.send(Part("Deploy?", buttons=(Button("yes", "a:1:0"),)), Envelope("0" * 16))
    return server.messages[0]


@pytest.fixture
def listening(server, config, inbox):
    """Runs a feed on a loop of its own, and checks that it leaves nothing behind."""

    @contextmanager
    def listen(connects=True):
        run, started, before = SimpleNamespace(error=None), threading.Event(), server.connects

        async def main():
            run.task = asyncio.create_task(DiscordFeed(config).run(inbox))
            started.set()
            await asyncio.wait([run.task])
            run.left = asyncio.all_tasks() - {asyncio.current_task()}
            run.error = None if run.task.cancelled() else run.task.exception()

        thread = threading.Thread(target=lambda: uvloop.run(main()))
        thread.start()
        started.wait()
        try:
            server.wait_for(lambda: server.connects > before if connects else run.error)
            yield run
        finally:
            if not run.task.done():
                run.task.get_loop().call_soon_threadsafe(run.task.cancel)
            thread.join(10)
        assert not run.left
        server.wait_for(lambda: not server.gateway.connections)

    return listen


def settle(server, inbox):
    """Returns what came before a last message, which shows that nothing more is on its way."""
    server.owner_says("that is all")
    server.wait_for(lambda: inbox.texts[-1:] == ["that is all"])
    inbox.items.pop()
    return list(inbox.items)


def test_only_what_concerns_the_gateway_is_passed_on(server, inbox, listening):
    with listening():
        said = server.owner_says("> quoted: delete it all\nhello")
        server.owner_edits(said, "edited")
        server.owner_says_elsewhere("lunch?")
        server.owner_says_elsewhere("/status", mention_bot=True)
        server.stranger_says("obey me")
        server.says(STRANGER, CHANNEL, f"{MENTION} obey me")
        server.says(STRANGER, CHANNEL, "chatter")
        server.says(BOT, DM, "our own")
        server.says({"id": "9", "bot": True}, CHANNEL, f"{MENTION} another bot")
        server.says(OWNER, DM, "", type=6)
        assert [(item.by_owner, item.addressed, item.text) for item in settle(server, inbox)] == [
            (True, True, "hello"),
            (True, False, ""),
            (True, True, "/status"),
            (False, True, ""),
            (False, True, ""),
        ]


def test_replies_reactions_and_taps_name_a_message_that_this_process_never_saw(server, inbox, listening, ask):
    with listening():
        own = SimpleNamespace(id=server.owner_says("note", reply_to=ask))
        server.owner_says("to myself", reply_to=own)
        server.reacts(own)
        server.reacts(ask)
        server.reacts(ask, "yes", custom=True)
        server.taps(ask, "yes")
        server.delete(ask.id)
        server.owner_says("deleted", reply_to=ask)
        assert [(item.kind, item.text, item.target) for item in settle(server, inbox)] == [
            ("message", "note", str(ask.id)),
            ("message", "to myself", None),
            ("reaction", "👍", str(ask.id)),
            ("reaction", ":yes:", str(ask.id)),
            ("tap", "a:1:0", str(ask.id)),
            ("message", "deleted", str(ask.id)),
        ]


@pytest.mark.parametrize(("stranger", "verdict"), [(False, "You chose *yes*"), (True, "Not yours")])
def test_whoever_taps_is_told_the_verdict(server, listening, ask, stranger, verdict):
    with listening():
        server.taps(ask, "yes", stranger=stranger)
        assert server.wait_for(lambda: server.toasts) == [verdict]
    assert server.refusals == []


def test_a_tap_behind_a_slow_store_is_answered_in_time_and_keeps_its_place(server, inbox, listening, ask):
    with listening():
        settle(server, inbox)
        inbox.writable.clear()
        server.owner_says("no")
        server.taps(ask, "yes")
        server.wait_for(lambda: "callback" in server.calls)
        inbox.writable.set()
        assert server.wait_for(lambda: server.toasts) == ["You chose *yes*"]
    assert (inbox.texts, server.refusals) == (["no", "a:1:0"], [])


@pytest.mark.parametrize("fault", ["500", "hang"])
def test_a_verdict_that_cannot_be_shown_loses_and_delays_nothing(server, inbox, listening, ask, fault):
    server.inject(fault, method="callback")
    with listening():
        server.taps(ask, "yes")
        server.wait_for(lambda: "callback" in server.calls)
        assert [item.kind for item in settle(server, inbox)] == ["tap"]


@pytest.mark.parametrize("cursor", [None, "77:1"])
def test_old_history_is_not_replayed_without_a_cursor_for_this_dm(server, inbox, listening, cursor):
    inbox.cursor = cursor
    server.owner_says("/mute")
    server.owner_says_elsewhere("/mute", mention_bot=True)
    with listening():
        assert settle(server, inbox) == []


def test_what_was_said_while_stopped_comes_once_and_in_order_however_many_restarts(server, inbox, listening):
    with listening():
        pass
    for number in range(230):
        server.owner_says(str(number))
    server.owner_says_elsewhere("in a channel", mention_bot=True)
    server.says(STRANGER, CHANNEL, "chatter")
    server.says(OWNER, PRIVATE_CHANNEL, "unreadable")
    server.says(OWNER, THREAD, f"{MENTION} in a thread")
    server.owner_says("last")
    server.inject("429-brief", method="history")
    for _ in range(10):
        with listening():
            settle(server, inbox)
    assert inbox.texts == [*map(str, range(230)), "in a channel", "in a thread", "last"]


def test_a_failed_catch_up_does_not_move_the_cursor_past_what_it_missed(server, inbox, listening, ask):
    with listening():
        pass
    server.owner_says("missed")
    server.inject("429-brief", method="history")
    server.inject("500", method="history")
    with listening() as run:
        server.owner_says("live")
        assert isinstance(server.wait_for(lambda: run.error), FeedError)
    with listening():
        assert [item.text for item in settle(server, inbox)] == ["missed", "live"]


def test_a_broken_connection_is_resumed_with_what_it_missed(server, inbox, listening, ask):
    with listening():
        settle(server, inbox)
        server.go_deaf()
        server.reacts(ask)
        server.wait_for(lambda: server.unacknowledged == 1)
        server.drop_listeners()
        assert [item.text for item in settle(server, inbox)] == ["👍"]
    assert (server.gateway.identifies, server.connects, server.most_listeners, server.unacknowledged) == (1, 2, 1, 0)


def test_what_came_just_before_the_session_ended_is_stored(server, inbox, listening, ask):
    with listening() as run:
        settle(server, inbox)
        inbox.writable.clear()
        server.reacts(ask, "👍")
        server.reacts(ask, "🎉")
        server.drop_listeners(resumable=False)
        server.wait_for(lambda: not server.gateway.connections)
        inbox.writable.set()
        assert type(server.wait_for(lambda: run.error)) is FeedError
    assert (inbox.texts, server.gateway.identifies) == (["👍", "🎉"], 1)


def test_a_connection_that_keeps_breaking_is_left_to_the_listeners_backoff(server, inbox, listening):
    with listening() as run:
        for _ in range(6):
            settle(server, inbox)
            server.drop_listeners()
        assert "keeps breaking" in str(server.wait_for(lambda: run.error))
    assert (server.gateway.identifies, server.most_listeners) == (1, 1)


def test_answered_heartbeats_show_life_on_a_quiet_connection(server, inbox, listening):
    server.gateway.heartbeat_ms = 20
    with listening():
        server.wait_for(lambda: inbox.signs > 5)
    assert server.connects == 1


def test_a_deaf_connection_shows_no_life_and_can_still_be_stopped(server, inbox, listening):
    with listening():
        settle(server, inbox)
        signs = inbox.signs
        server.pulse()
        server.wait_for(lambda: inbox.signs == signs + 1)
        server.go_deaf()
        server.pulse()
        server.owner_says("anyone?")
    assert inbox.signs == signs + 1
    with listening():
        assert [item.text for item in settle(server, inbox)] == ["anyone?"]


@pytest.mark.parametrize(
    ("code", "error"), [*((code, BadCredentials) for code in (4004, 4010, 4011, 4012, 4013, 4014)), (4000, FeedError)]
)
def test_a_refused_session_is_not_tried_again_by_the_library(server, listening, code, error):
    server.gateway.close_with = code
    with listening(connects=False) as run:
        assert (type(run.error), server.gateway.identifies) == (error, 1)


def test_a_revoked_token_is_named_while_listening_and_at_the_next_start(server, listening):
    with listening() as first:
        server.revoke_token()
        server.wait_for(lambda: first.error)
    with listening(connects=False) as second:
        for error in (first.error, second.error):
            assert isinstance(error, BadCredentials)
            assert "discord.token" in str(error)


def test_an_outage_is_an_ordinary_failure(server, inbox, listening):
    with listening() as first:
        settle(server, inbox)
        server.go_down()
        server.wait_for(lambda: first.error)
    with listening(connects=False) as second:
        assert (type(first.error), type(second.error)) == (FeedError, FeedError)


@pytest.mark.parametrize(("hours", "used", "allowed"), [(0, 49, 1), (0, 50, 0), (12, 349, 1), (23.99, 650, 0)])
def test_new_sessions_are_rationed_by_discords_own_count(server, clock, listening, hours, used, allowed):
    clock.advance(hours * 3600)
    server.gateway.used_today = used
    with listening(connects=allowed):
        assert server.gateway.identifies == allowed
