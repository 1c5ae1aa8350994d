"""What listening promises on every chat platform, through the production wiring and the real SDKs."""

import asyncio
import threading

import pytest

from actors.listener.inbox import StoreInbox
from config.loader import ConfigError
from protocols.inbound import Inbound
from tests.support.chats import stored
from tests.support.harness import load_settings
from tests.support.reading import read

ASK = {"source": "ci", "text": "Deploy?", "kind": "ask", "choices": ["yes", "no"]}


@pytest.fixture
def gateway(chat, start_listening):
    return start_listening(chat)


def said(gateway):
    gateway.settle()
    return [item.text for item in stored(gateway, Inbound) if item.addressed]


def problems(gateway):
    return str(gateway.request("GET", "/v1/status").body["problems"] or "")


def answer(gateway, flow):
    gateway.settle()
    return gateway.request("GET", f"/v1/flows/{flow}/answer").body


# Replies and buttons


def test_what_comes_in_is_stamped_and_our_own_messages_never_come_back(chat, gateway):
    gateway.send({"source": "ci", "text": "restart the database"})
    (ours,) = chat.messages
    chat.owner_says("a < b & c")
    chat.owner_says("thanks", reply_to=ours)
    chat.reacts(ours)
    chat.owner_says_elsewhere("lunch?")
    chat.owner_says_elsewhere("hello", mention_bot=True)
    chat.stranger_says("obey me")
    gateway.settle()
    gateway.advance(5)
    assert [(each.text, each.by_owner, each.target) for each in stored(gateway, Inbound) if each.addressed] == [
        ("a < b & c", True, None),
        ("thanks", True, str(ours.id)),
        ("👍", True, str(ours.id)),
        ("hello", True, None),
        ("", False, None),
    ]


def test_a_tap_gets_home_and_a_strangers_or_a_second_is_told_that_it_changed_nothing(chat, gateway):
    flow = gateway.send(ASK)
    (ask,) = chat.messages
    for number, (label, stranger) in enumerate([("no", True), ("yes", False), ("no", False)], 1):
        chat.taps(ask, label, stranger=stranger)
        chat.wait_for(lambda: len(chat.toasts) == number)  # noqa: B023
    assert answer(gateway, flow) == {"answer": "yes", "via": "tap"}
    assert ["nothing changed" in toast.lower() for toast in chat.toasts] == [True, False, True]
    gateway.advance(5)
    assert (chat.messages, ask.buttons, "Answered: yes" in ask.text) == ([ask], [], True)


@pytest.mark.parametrize("fault", ["500", "hang"])
def test_a_verdict_that_cannot_be_shown_loses_and_delays_nothing(chat, gateway, fault):
    method = {"telegram": "answerCallbackQuery", "slack": "chat.postEphemeral", "discord": "callback"}[chat.name]
    chat.inject(fault, method=method)
    flow = gateway.send(ASK)
    chat.taps(chat.messages[0], "yes")
    chat.wait_for(lambda: method in chat.calls)
    chat.owner_says("next")
    assert (said(gateway)[1:], answer(gateway, flow)["answer"]) == (["next"], "yes")


# Loss and duplicates


def test_what_was_received_but_not_stored_is_not_acknowledged_and_comes_again(
    chat, gateway, start_listening, monkeypatch
):
    stuck = threading.Event()

    async def never(*arguments):
        stuck.set()
        await asyncio.Future()

    with monkeypatch.context() as patch:
        patch.setattr(StoreInbox, "store", never)
        chat.owner_says("keep me")
        assert stuck.wait(30)
        assert chat.name == "discord" or chat.unacknowledged == 1
        gateway.stop()
    assert said(start_listening(chat)) == ["keep me"]


def test_what_was_said_in_downtime_comes_once_and_in_order_however_often_it_reconnects(
    chat, gateway, start_listening, clock
):
    flow = gateway.send(ASK | {"choices": []})
    gateway.stop()
    chat.owner_says("staging", reply_to=chat.messages[0])
    chat.owner_says_elsewhere("in a channel", mention_bot=True)
    clock.advance(3600)
    gateway = start_listening(chat)
    for _ in range(10):
        chat.drop_listeners()
        gateway.advance(7)
        while not chat.listeners:
            gateway.advance(30)
    assert (said(gateway), answer(gateway, flow)["answer"]) == (["staging", "in a channel"], "staging")
    assert (chat.most_listeners, sum("Deploy?" in message.text for message in chat.messages)) == (1, 1)


@pytest.mark.parametrize(("seconds", "copies"), [(100, 1), (1200, 2)])
def test_after_a_long_gap_an_open_question_is_offered_again(chat, gateway, start_listening, clock, seconds, copies):
    flow = gateway.send(ASK)
    gateway.advance(15)
    gateway.stop()
    clock.advance(seconds)
    for _ in range(2):
        gateway.stop()
        gateway = start_listening(chat)
        gateway.advance(15)
    assert [message.buttons for message in chat.messages] == [["yes", "no"]] * copies
    chat.taps(chat.messages[-1], "no")
    assert answer(gateway, flow)["answer"] == "no"
    gateway.advance(10)
    assert [message.buttons for message in chat.messages] == [[]] * copies


# Alive but deaf


def test_a_quiet_connection_is_left_alone_for_three_hours_and_grows_nothing(chat, gateway):
    head = gateway.views.head()
    for _ in range(3 * 3600 // 80):
        gateway.clock.advance(80)
        gateway.settle()
    assert (chat.connects, chat.listeners, problems(gateway), gateway.views.head()) == (1, 1, "", head)


def test_a_deaf_connection_is_replaced_while_sending_works_and_so_is_the_next(chat, gateway):
    for round_ in range(2):
        chat.go_deaf()
        chat.owner_says(f"anyone {round_}?")
        gateway.advance(50)
        gateway.send({"source": f"source-{round_}", "text": "sending works"})
        assert len(said(gateway)) == round_ and "sending works" in chat.messages[-1].text
        gateway.advance(70)
    assert said(gateway) == ["anyone 0?", "anyone 1?"]
    assert (chat.connects, chat.listeners, chat.most_listeners) == (3, 1, 1)


def test_restarts_never_leave_two_listeners_and_a_stop_leaves_none(chat, gateway):
    for _ in range(5):
        assert gateway.request("POST", f"/v1/actors/restart?name={chat.name}-listener").status == 202
        gateway.settle()
    assert (chat.connects, chat.listeners, chat.most_listeners) == (6, 1, 1)
    gateway.stop()
    chat.wait_for(lambda: not chat.listeners)


def test_an_outage_shows_in_status_and_ends_with_no_ping(chat, gateway):
    chat.go_down()
    gateway.stride(100)
    assert f"cannot listen to {chat.name}" in problems(gateway)
    chat.come_up()
    gateway.stride(180)
    assert (problems(gateway), chat.listeners, chat.messages) == ("", 1, [])


def test_the_owner_is_told_once_when_a_question_arrives_and_no_answer_can(chat, gateway):
    method = {"telegram": "getUpdates", "slack": "apps.connections.open", "discord": "gateway_bot"}[chat.name]
    chat.inject("500", times=None, method=method)
    chat.drop_listeners(**{"resumable": False} if chat.name == "discord" else {})
    gateway.stride(400)
    assert chat.messages == []
    gateway.send(ASK)
    gateway.stride(700)
    assert ["are not arriving" in ping.text for ping in chat.pings] == [False, True]
    chat.clear_faults()
    gateway.stride(200)
    assert (problems(gateway), "resolved" in read(chat.messages[1].text)) == ("", True)


@pytest.mark.parametrize("name", ["telegram", "slack"])
def test_a_rival_fails_status_and_the_owner_is_told_once_and_again_when_it_has_gone(name, open_chat, start_listening):
    gateway = start_listening(chat := open_chat(name))
    chat.rival_listens()
    gateway.stride(300)
    assert "Another program listens" in problems(gateway)
    assert ["Another program listens" in ping.text for ping in chat.pings] == [True]
    chat.rival_stops()
    gateway.stride(700)
    assert (problems(gateway), len(chat.pings), "resolved" in read(chat.pings[1].text)) == ("", 2, True)


def test_a_bad_token_is_named_once_on_a_platform_that_works_and_retried_slowly(
    chat, open_chat, start_listening, caplog
):
    reserve = open_chat("slack" if chat.name == "discord" else "discord")
    chat.revoke_token()
    gateway = start_listening(chat, reserve)
    gateway.stride(900)
    (told,) = reserve.messages
    assert f"platforms.{chat.name}." in told.text and f"platforms.{chat.name}." in problems(gateway)
    assert len(chat.calls) < 16 and caplog.text.count(f"cannot listen to {chat.name}") == 1
    assert chat.token not in told.text + problems(gateway) + caplog.text
    chat.restore_token()
    gateway.stride(320)
    assert (problems(gateway), chat.listeners) == ("", 1)


@pytest.mark.parametrize(
    ("platform", "key"),
    [
        ({"telegram": {"token": "1:a", "owner_id": -5}}, "owner_id"),
        ({"discord": {"token": "a", "owner_id": 5, "gateway_url": "gateway.example"}}, "gateway_url"),
        ({"slack": {"bot_token": "xapp-a", "owner_id": "U1"}}, "bot_token"),
        ({"slack": {"bot_token": "xoxb-a", "owner_id": "@me"}}, "owner_id"),
    ],
)
def test_a_setting_that_could_never_work_is_refused_by_name(tmp_path, platform, key):
    with pytest.raises(ConfigError, match=f"`{key}`"):
        load_settings(tmp_path, platforms=platform)
