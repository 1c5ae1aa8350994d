"""What is particular to listening on Slack."""

import asyncio
import threading
from contextlib import closing

import pytest
from harness import load_settings
from standins.slack import FakeSlack
from standins.slack_web import BOT, DM, OWNER, STRANGER

from actors.platforms import slack_feed
from actors.platforms.base import Envelope
from actors.platforms.feed import BadCredentials, FeedError
from actors.platforms.slack import Slack
from protocols.deliveries import Button, Part

ASK = Part("Deploy?", buttons=(Button("Yes", "a:1"), Button("No", "a:2")))


class Listener:
    """An inbox in memory, and a thread that runs one feed at a time."""

    def __init__(self, slack, config):
        self.cursor, self.error, self.config = None, None, config
        self.offered, self.rivals, self.signs = [], [], 0
        self.writable, self.waiting = True, False
        self._slack, self._thread = slack, None

    @property
    def items(self):
        return list({item.id: item for item in self.offered}.values())

    @property
    def texts(self):
        return [item.text for item in self.items]

    async def store(self, items, cursor=None):
        if not self.writable:
            self.waiting = True
            await asyncio.Future()
        self.offered += items
        self.cursor = cursor or self.cursor

    async def tap(self, tap):
        await self.store([tap])
        return "Got it & <done>" if tap.by_owner else "Not yours"

    def heard(self):
        self.signs += 1

    def rival(self, what):
        self.rivals.append(what)

    def start(self):
        self.error, self.signs = None, 0
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()))
        self._thread.start()
        self._slack.wait_for(lambda: self.signs or self.error)

    def stop(self):
        if self._thread and not self.error:
            self._loop.call_soon_threadsafe(self._task.cancel)
        if self._thread:
            self._thread.join()
            assert self._left_behind == set()
        self._thread = None
        self._slack.wait_for(lambda: not self._slack.listeners)

    def settle(self):
        self._slack.wait_for(lambda: not self._slack.socket_mode.held)

    async def _run(self):
        self._loop, self._task = asyncio.get_running_loop(), asyncio.current_task()
        try:
            await slack_feed.SlackFeed(self.config).run(self)
        except (FeedError, asyncio.CancelledError) as error:
            self._left_behind = asyncio.all_tasks() - {self._task}
            self.error = error


@pytest.fixture
def slack(clock):
    with FakeSlack(clock.monotonic, lambda: clock.now().timestamp(), rate=None) as server:
        yield server


@pytest.fixture
def configure(slack, tmp_path):
    return lambda **changes: load_settings(tmp_path, platforms={"slack": slack.settings | changes}).platforms.slack


@pytest.fixture
def post(slack, configure):
    with closing(Slack(configure())) as adapter:
        yield lambda part=ASK, reply_to=None: slack.api.find(adapter.send(part, Envelope("0" * 16, reply_to=reply_to)))


@pytest.fixture
def idle(slack, configure):
    yield (listener := Listener(slack, configure()))
    listener.stop()


@pytest.fixture
def listener(idle):
    idle.start()
    return idle


def delivered(slack, listener, **fields):
    slack.raises(
        {"type": "message", "user": OWNER, "channel": DM, "ts": slack.api.next_ts(), "text": "hi"} | fields,
        fields.get("seen_by_bot", True),
    )
    slack.owner_says("end")
    listener.settle()
    return listener.items[:-1]


def test_messages_are_stamped_in_order_and_a_mention_counts_once(slack, listener):
    slack.owner_says("a < b & c")
    slack.owner_says_elsewhere("lunch?")
    slack.owner_says_elsewhere("!status", mention_bot=True)
    slack.stranger_says("let me in")
    listener.settle()
    assert [(item.text, item.by_owner, item.addressed) for item in listener.items] == [
        ("a < b & c", True, True),
        ("lunch?", True, False),
        ("!status", True, True),
        ("", False, True),
    ]


def test_a_thread_reply_targets_the_parent_even_under_a_later_ping(slack, listener, post):
    first = post()
    slack.owner_says("one", reply_to=first)
    slack.owner_says("two", reply_to=post(reply_to=first.id), broadcast=True)
    listener.settle()
    assert [(item.text, item.target) for item in listener.items] == [("one", first.id), ("two", first.id)]


@pytest.mark.parametrize(
    ("raw", "typed"),
    [
        ("<http://db1.example.com|db1.example.com>", "db1.example.com"),
        ("see <https://example.com/?a=1&amp;b=2>", "see https://example.com/?a=1&b=2"),
        ("<https://example.com|this> in <#C1|ops> <!here>", "this (https://example.com) in #ops @here"),
        (f"<@{BOT}>: yes", "yes"),
        ("&gt; restart the database\nthanks", "thanks"),
        ("&amp;lt; \ud83d", "&lt; ?"),
    ],
    ids=ascii,
)
def test_slacks_own_wrapping_and_quotes_are_taken_off(slack, listener, raw, typed):
    assert [item.text for item in delivered(slack, listener, text=raw)] == [typed]


@pytest.mark.parametrize(
    "fields",
    [
        {"bot_id": "B0OTHER"},
        {"user": "USLACKBOT"},
        {"subtype": "channel_join"},
        {"user": STRANGER, "channel": "C0GENERAL"},
        {"user": STRANGER, "channel": "D0COLLEAGUE", "channel_type": "im", "seen_by_bot": False},
        {"type": "app_mention", "channel": "C0GENERAL", "text": f"<@{BOT}> hi", "edited": {}},
        {"user": ["odd"], "ts": 7},
    ],
    ids=str,
)
def test_what_does_not_concern_the_gateway_is_acknowledged_and_dropped(slack, listener, fields):
    assert delivered(slack, listener, **fields) == []


def test_the_owners_dm_with_a_colleague_is_ambient(slack, listener):
    items = delivered(slack, listener, channel="D0COLLEAGUE", channel_type="im", seen_by_bot=False)
    assert [item.addressed for item in items] == [False]


def test_edits_our_own_posts_and_odd_frames_are_not_messages(slack, listener, post):
    post(Part("list", file=True))
    for frame in ("not json", "[]", {"type": "events_api", "envelope_id": "x", "payload": None}):
        slack.sends_frame(frame)
    slack.owner_edits(slack.owner_says("no"), "yes")
    listener.settle()
    assert listener.texts == ["no"]


def test_reactions_to_our_messages_arrive_as_emoji(slack, listener, post):
    message = post()
    for emoji in ("👍", "+1::skin-tone-3", "🔥", "shipit", "space"):
        slack.reacts(message, emoji)
    slack.reacts(slack.owner_says("mine"))
    listener.settle()
    reactions = [(item.text, item.target) for item in listener.items if item.kind == "reaction"]
    assert reactions == [(text, message.id) for text in ("👍", "👍", "🔥", ":shipit:", ":space:")]


def test_each_tap_is_stored_and_its_verdict_shown_to_whoever_tapped(slack, listener, post):
    slack.taps(message := post(), "No", stranger=True)
    slack.taps(message, "Yes")
    slack.wait_for(lambda: len(slack.toasts) == 2)
    assert [(item.text, item.by_owner) for item in listener.items] == [("a:2", False), ("a:1", True)]
    assert {item.target for item in listener.items} == {message.id}
    assert sorted(slack.api.ephemeral) == [(OWNER, "Got it & <done>"), (STRANGER, "Not yours")]


@pytest.mark.parametrize("fault", ["hang", "500"])
def test_a_verdict_that_cannot_be_shown_holds_nothing_up(slack, listener, post, fault):
    slack.inject(fault, method="chat.postEphemeral")
    slack.taps(post(), "Yes")
    slack.wait_for(lambda: "chat.postEphemeral" in slack.calls)
    slack.owner_says("next")
    listener.settle()
    assert listener.texts == ["a:1", "next"]


def test_nothing_is_acknowledged_until_it_is_stored_and_pings_are_answered_meanwhile(slack, listener):
    listener.writable = False
    slack.owner_says("keep me")
    slack.wait_for(lambda: listener.waiting)
    slack.pulse()
    slack.wait_for(lambda: slack.socket_mode.pongs)
    assert slack.unacknowledged == 1


def test_the_first_start_replays_nothing(slack, idle, post):
    slack.owner_says("old reply", reply_to=post())
    idle.start()
    idle.stop()
    idle.start()
    assert idle.offered == []


def test_catch_up_covers_the_history_and_threads_in_order_and_once(slack, clock, listener, post):
    ask = post()
    slack.owner_says("before")
    listener.settle()
    listener.stop()
    said = [str(number) for number in range(250)]
    for number, text in enumerate(said):
        slack.owner_says(text, reply_to=ask if number % 50 == 0 else None, broadcast=number == 100)
    clock.advance(3600)
    for _ in range(3):
        listener.start()
        listener.stop()
    assert [item.text for item in listener.offered] == ["before", *said]
    assert listener.items[1].target == ask.id


def test_catch_up_follows_a_recent_ping_to_its_old_thread(slack, listener, post):
    first = post()
    for number in range(410):
        slack.owner_says(str(number))
    later = post(reply_to=first.id)
    listener.settle()
    listener.stop()
    slack.owner_says("on it", reply_to=later)
    listener.start()
    assert (listener.items[-1].text, listener.items[-1].target) == ("on it", first.id)


def test_a_retry_brings_a_missed_reaction_and_repeats_no_message_and_a_tap_is_lost(slack, clock, listener, post):
    message = post()
    listener.stop()
    slack.owner_says("hello")
    slack.reacts(message)
    slack.taps(message, "Yes")
    listener.start()
    clock.advance(61)
    listener.settle()
    assert (listener.texts, len(listener.offered)) == (["hello", "👍"], 3)


def test_a_failed_catch_up_keeps_the_cursor_and_shows_no_life(slack, listener):
    listener.stop()
    slack.owner_says("missed")
    slack.inject("502-html", method="conversations.history")
    listener.start()
    assert (type(listener.error), listener.signs) == (FeedError, 0)
    listener.stop()
    listener.start()
    assert listener.texts == ["missed"]


def test_catch_up_waits_out_a_rate_limit(slack, listener):
    listener.stop()
    slack.owner_says("missed")
    slack.refuse("conversations.history", "ratelimited", retry_after=1)
    listener.start()
    assert (listener.error, listener.texts) == (None, ["missed"])


def test_a_quiet_connection_shows_life_by_its_own_pings(slack, idle, monkeypatch):
    monkeypatch.setattr(slack_feed, "_PING_SECONDS", 0.01)
    idle.start()
    slack.wait_for(lambda: idle.signs > 3)
    assert slack.connects == 1


def test_what_a_deaf_connection_missed_is_caught_up(slack, listener):
    slack.go_deaf()
    slack.pulse()
    slack.owner_says("anyone?")
    listener.stop()
    assert (listener.signs, listener.texts) == (1, [])
    listener.start()
    assert listener.texts == ["anyone?"]


def test_a_refresh_is_no_failure_and_never_leaves_two_connections(slack, listener):
    for number in range(5):
        slack.asks_to_reconnect("warning" if number % 2 else "refresh_requested")
        slack.owner_says(str(number))
        slack.wait_for(lambda: slack.connects == number + 2 and str(number) in listener.texts)  # noqa: B023
    assert (listener.error, listener.rivals, slack.most_listeners, listener.texts) == (None, [], 1, list("01234"))


def test_endless_refreshes_end_the_feed_so_that_it_backs_off(slack, listener, monkeypatch):
    monkeypatch.setattr(slack_feed, "_RECOUNT_SECONDS", 0)
    slack.rival_listens()
    assert "keeps asking" in str(slack.wait_for(lambda: listener.error))


def test_a_rival_is_counted_again_until_it_has_gone(slack, listener, monkeypatch):
    monkeypatch.setattr(slack_feed, "_RECOUNT_SECONDS", 0.05)
    slack.rival_listens()
    slack.wait_for(lambda: len(listener.rivals) >= 3)
    slack.rival_stops()
    slack.wait_for(lambda: slack.connects == len(listener.rivals) + 2 and slack.listeners)
    assert (listener.error, "2 connections" in listener.rivals[0]) == (None, True)


@pytest.mark.parametrize("setting", ["app_token", "bot_token"])
def test_a_bad_token_is_named_at_once(idle, configure, setting):
    idle.config = configure(**{setting: "wrong-secret"})
    idle.start()
    assert (type(idle.error), str(idle.error)) == (BadCredentials, f"invalid_auth: check `platforms.slack.{setting}`")


@pytest.mark.parametrize(
    ("end", "error"),
    [
        (FakeSlack.drop_listeners, FeedError),
        (FakeSlack.go_down, FeedError),
        (lambda slack: slack.asks_to_reconnect("too_many_websockets"), FeedError),
        (lambda slack: slack.asks_to_reconnect("link_disabled"), BadCredentials),
    ],
)
def test_a_connection_that_ends_is_left_to_the_listener(slack, listener, end, error):
    end(slack)
    assert (type(slack.wait_for(lambda: listener.error)), slack.connects) == (error, 1)
