"""What is particular to listening on Slack."""

import pytest

from platforms.slack import feed
from protocols.inbound import Inbound
from tests.support.chats import stored
from tests.support.standins.slack_workspace import BOT, DM, OWNER, STRANGER


@pytest.fixture
def slack(open_chat):
    return open_chat("slack", rate=None)


@pytest.fixture
def gateway(slack, start_listening):
    return start_listening(slack)


@pytest.fixture
def ours(slack, gateway):
    gateway.send({"source": "ci", "text": "Deployed"})
    return slack.messages[0]


def heard(gateway):
    gateway.settle()
    return [item.text for item in stored(gateway, Inbound)]


def raises(slack, **fields):
    slack.raises({"type": "message", "user": OWNER, "channel": DM, "ts": slack.api.next_ts(), "text": "hi"} | fields)


def test_slacks_own_wrapping_and_quotes_are_taken_off(slack, gateway):
    typed = {
        "<http://db1.example.com|db1.example.com>": "db1.example.com",
        "see <https://example.com/?a=1&amp;b=2>": "see https://example.com/?a=1&b=2",
        "<https://example.com|this> in <#C1|ops> <!here>": "this (https://example.com) in #ops @here",
        f"<@{BOT}>: yes": "yes",
        "&gt; restart the database\nthanks": "thanks",
        "&amp;lt; \ud83d": "&lt; ?",
    }
    for raw in typed:
        raises(slack, text=raw)
    assert heard(gateway) == list(typed.values())


def test_what_is_not_the_owners_word_is_acknowledged_and_dropped(slack, gateway):
    for frame in ("not json", "[]", {"type": "events_api", "envelope_id": "x", "payload": None}):
        slack.sends_frame(frame)
    raises(slack, bot_id="B0OTHER")
    raises(slack, user="USLACKBOT")
    raises(slack, subtype="channel_join")
    raises(slack, user=["odd"], ts=7)
    raises(slack, type="app_mention", channel="C0GENERAL", text=f"<@{BOT}> hi", edited={})
    slack.edits(slack.owner_says("no"), "yes")
    assert (heard(gateway), slack.unacknowledged, slack.connects) == (["no"], 0, 1)


def test_reactions_to_our_messages_arrive_as_emoji(slack, gateway, ours):
    for emoji in ("👍", "+1::skin-tone-3", "🔥", "shipit", "space"):
        slack.reacts(ours, emoji)
    slack.reacts(slack.owner_says("mine"))
    assert heard(gateway) == ["👍", "👍", "🔥", ":shipit:", ":space:", "mine"]


def test_a_verdict_is_shown_only_to_whoever_tapped(slack, gateway):
    gateway.send({"source": "ci", "text": "Deploy?", "kind": "ask", "choices": ["<yes>"]})
    slack.taps(slack.messages[0], "<yes>", stranger=True)
    slack.taps(slack.messages[0], "<yes>")
    slack.wait_for(lambda: len(slack.toasts) == 2)
    assert {user: "<yes>" in text for user, text in slack.api.ephemeral} == {OWNER: True, STRANGER: False}


def test_an_event_is_acknowledged_while_the_model_hangs(slack, start_listening, model):
    model.hang()
    gateway = start_listening(slack, agent=model.settings)
    slack.owner_says_elsewhere("what is open?", mention_bot=True)
    slack.wait_for(lambda: model.hanging and not slack.unacknowledged)
    assert heard(gateway) == ["what is open?"]


def test_a_retry_may_be_the_only_copy_and_repeats_nothing(slack, gateway, ours, start_listening):
    gateway.stop()
    slack.owner_says("hello")
    slack.reacts(ours)
    gateway = start_listening(slack)
    assert heard(gateway) == ["hello"]
    gateway.stride(320)
    assert (heard(gateway), slack.unacknowledged) == (["hello", "👍"], 0)


def test_the_first_start_obeys_nothing_old(slack, start_listening, clock):
    slack.owner_says("!mute", reply_to=slack.owner_says("!mute"))
    clock.advance(3600)
    start_listening(slack).stop()
    assert heard(start_listening(slack)) == []


def test_catch_up_covers_pages_of_history_and_threads_in_order(slack, gateway, ours, start_listening, clock):
    gateway.stop()
    for _ in range(3):
        for _ in range(100):
            slack.api.record({"user": BOT, "text": "filler"})
        slack.owner_says("in the DM")
        slack.owner_says("in a thread", reply_to=ours)
    slack.owner_says("broadcast", reply_to=ours, broadcast=True)
    clock.advance(3600)
    slack.refuse("conversations.history", "ratelimited", retry_after=1)
    gateway = start_listening(slack)
    assert heard(gateway) == [*["in the DM", "in a thread"] * 3, "broadcast"]
    assert [item.target for item in stored(gateway, Inbound)] == [*[None, ours.id] * 3, ours.id]


def test_catch_up_follows_a_recent_ping_to_its_old_thread(slack, gateway, ours, start_listening, clock):
    gateway.stop()
    for _ in range(410):
        slack.api.record({"user": BOT, "text": "filler"})
    slack.api.record({"user": BOT, "text": "a later ping"}, ours.id, broadcast=True)
    clock.advance(3600)
    start_listening(slack).stop()
    slack.owner_says("on it", reply_to=ours)
    clock.advance(3600)
    assert heard(start_listening(slack)) == ["on it"]


def test_a_failed_catch_up_keeps_its_place(slack, gateway, start_listening, clock):
    gateway.stop()
    slack.owner_says("missed")
    clock.advance(3600)
    slack.inject("502-html", method="conversations.history")
    gateway = start_listening(slack)
    assert heard(gateway) == []
    gateway.advance(1)
    assert heard(gateway) == ["missed"]


def test_a_quiet_connection_shows_life_by_its_own_pings(slack, start_listening, clock, monkeypatch):
    monkeypatch.setattr(feed, "_PING_SECONDS", 0.01)
    gateway = start_listening(slack)
    clock.advance(5)
    slack.wait_for(lambda: gateway.listener(slack).describe()["lastHeard"] == clock.now())


def test_a_refresh_is_no_failure_and_never_leaves_two_connections(slack, gateway):
    for number in range(5):
        slack.asks_to_reconnect("warning" if number % 2 else "refresh_requested")
        slack.owner_says(str(number))
        slack.wait_for(lambda: slack.connects == number + 2)  # noqa: B023
        gateway.settle()
    assert (heard(gateway), slack.most_listeners, slack.calls.count("auth.test")) == (list("01234"), 1, 2)


def test_a_rival_that_connects_later_is_noticed_by_what_it_takes_and_that_is_recovered(slack, gateway):
    slack.rival_takes_events()
    slack.owner_says("taken")
    gateway.settle()
    slack.socket_mode.rival_takes_all = False
    slack.owner_says("not taken")
    gateway.stride(140)
    slack.wait_for(lambda: slack.connects > 1)
    gateway.stride(120)
    assert heard(gateway) == ["not taken", "taken"]
    assert "Another program listens" in str(gateway.gateway.problems())


def test_a_connection_that_brings_everything_is_not_renewed(slack, gateway, ours):
    slack.owner_says("thanks", reply_to=ours, broadcast=True)
    gateway.send({"source": "ci", "text": "long " * 5000})
    gateway.stride(30)
    reads = slack.calls.count("conversations.history")
    gateway.stride(400)
    assert slack.calls.count("conversations.history") > reads and slack.connects == 1


def test_a_rival_is_counted_again_unasked_but_never_in_a_tight_loop(slack, gateway, monkeypatch):
    monkeypatch.setattr(feed, "_RECOUNT_SECONDS", 0)
    slack.rival_listens()
    slack.wait_for(lambda: gateway.listener(slack).describe()["state"] == "waiting")
    assert slack.connects == 20 and "2 connections" in str(gateway.gateway.problems())


@pytest.mark.parametrize("setting", ["app_token", "bot_token"])
def test_the_token_that_is_bad_is_the_one_named(slack, start_listening, setting):
    gateway = start_listening(slack, platforms={"slack": slack.settings | {setting: "wrong-secret"}})
    assert f"invalid_auth: check `platforms.slack.{setting}`" in gateway.listener(slack).problems()[0].what


def test_socket_mode_that_is_turned_off_is_named(slack, gateway):
    slack.asks_to_reconnect("link_disabled")
    assert "Socket Mode is off" in slack.wait_for(lambda: slack.messages)[0].text


def test_a_first_thread_in_an_empty_dm_is_read_after_downtime(slack, gateway, ours, start_listening):
    gateway.stop()
    slack.owner_says("on it", reply_to=ours)
    gateway = start_listening(slack)
    assert (heard(gateway), slack.refusals) == (["on it"], [])
