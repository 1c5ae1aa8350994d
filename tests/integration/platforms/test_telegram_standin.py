"""The stand-in must refuse what Telegram refuses, or the tests that rely on it prove nothing."""

import asyncio
import socket
import threading
import time
from contextlib import contextmanager

import pytest
from aiogram import Bot, exceptions
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.client.telegram import TelegramAPIServer
from aiogram.methods import EditMessageMedia, EditMessageText, GetMe, SendDocument, SendMessage
from aiogram.types import BufferedInputFile, InputMediaDocument

from tests.support.standins.telegram import MAX_FILE, FakeTelegram

OWNER = FakeTelegram.owner_id


@contextmanager
def client(telegram, token=None):
    session = AiohttpSession(api=TelegramAPIServer.from_base(telegram.url))
    bot = Bot(token or telegram.token, session)
    with asyncio.Runner() as runner:
        try:
            yield lambda method, timeout=10: runner.run(bot(method, request_timeout=timeout))
        finally:
            # session.close() would add a 250 ms sleep meant for TLS.
            runner.run(runner.run(session.create_session()).close())


@pytest.fixture
def telegram():
    with FakeTelegram(rate=None) as telegram:
        yield telegram


@pytest.fixture
def call(telegram):
    with client(telegram) as call:
        yield call


def send(text="hello", **options):
    return SendMessage(**{"chat_id": OWNER, "text": text} | options)


def edit(message_id, text):
    return EditMessageText(chat_id=OWNER, message_id=message_id, text=text)


def upload(content=b"body", **options):
    return SendDocument(chat_id=OWNER, document=BufferedInputFile(content, "a.txt"), **options)


def bold(offset, length):
    return [{"type": "bold", "offset": offset, "length": length}]


def button(data):
    return {"inline_keyboard": [[{"text": "ok", "callback_data": data}]]}


def test_requests_exactly_at_the_limits_are_accepted(telegram, call):
    call(send("😀" * 4096, entities=bold(8190, 2) * 100, reply_markup=button("é" * 32)))
    call(upload(b"x" * MAX_FILE, caption="😀" * 1024, disable_notification=True))
    assert len(telegram.messages) == 2
    assert telegram.pings == telegram.messages[:1]


@pytest.mark.parametrize(
    ("method", "complaint"),
    [
        (send(chat_id=7), "chat not found"),
        (send(""), "text is empty"),
        (send(" \n"), "must be non-empty"),
        (send("x" * 4097), "message is too long"),
        (send("x" * 32769), "text is too long"),
        (send(parse_mode="HTML"), "parse_mode"),
        (send("😀", entities=bold(0, 3)), "after the end"),
        (send("😀", entities=bold(0, 1)), "ends in a middle"),
        (send("😀", entities=bold(1, 1)), "begins in a middle"),
        (send(entities=bold(0, 1) * 101), "ENTITIES_TOO_LONG"),
        (send(reply_markup=button("é" * 33)), "BUTTON_DATA_INVALID"),
        (send(reply_parameters={"message_id": 9}), "to be replied not found"),
        (upload(caption="x" * 1025), "caption is too long"),
        (edit(9, "new"), "to edit not found"),
    ],
)
def test_a_request_that_breaks_a_rule_is_refused_and_recorded(telegram, call, method, complaint):
    with pytest.raises(exceptions.TelegramBadRequest, match=complaint) as caught:
        call(method)
    assert telegram.refusals == [(method.__api_method__, 400, caught.value.message)]
    assert not telegram.messages


def test_a_file_over_50_mb_is_refused(call):
    with pytest.raises(exceptions.TelegramEntityTooLarge):
        call(upload(b"x" * (MAX_FILE + 1)))


def test_a_wrong_token_is_unauthorized(telegram):
    with client(telegram, "1:wrong") as call, pytest.raises(exceptions.TelegramUnauthorizedError):
        call(GetMe())


def test_an_edit_must_change_something_and_can_replace_the_file(telegram, call):
    sent = call(send("one")).message_id
    with pytest.raises(exceptions.TelegramBadRequest, match="not modified"):
        call(edit(sent, "one"))
    call(edit(sent, "two"))
    media = InputMediaDocument(media=BufferedInputFile(b"body", "a.txt"), caption="three")
    call(EditMessageMedia(chat_id=OWNER, message_id=sent, media=media))
    with pytest.raises(exceptions.TelegramBadRequest, match="no text in the message"):
        call(edit(sent, "four"))
    [message] = telegram.messages
    assert (message.first_text, message.whole, message.edits) == ("one", "three\nbody", 2)


def test_an_optional_reply_outlives_its_target(telegram, call):
    target = call(send()).message_id
    reply = send(reply_parameters={"message_id": target, "allow_sending_without_reply": True})
    call(reply)
    telegram.delete(target)
    call(reply)
    assert [message.reply_to for message in telegram.messages] == [target, None]


def test_sends_and_edits_share_a_bucket_that_refills_on_the_injected_clock():
    clock = 0.0
    with FakeTelegram(monotonic=lambda: clock, rate=0.5, burst=2) as telegram, client(telegram) as call:
        call(edit(call(send()).message_id, "new"))
        with pytest.raises(exceptions.TelegramRetryAfter) as caught:
            call(send())
        assert caught.value.retry_after == 2
        clock += 2
        call(send())


@pytest.mark.parametrize(
    ("fault", "error", "stored"),
    [
        ("502-html", exceptions.ClientDecodeError, 0),
        ("500", exceptions.TelegramServerError, 0),
        ("429", exceptions.TelegramRetryAfter, 0),
        ("403", exceptions.TelegramForbiddenError, 0),
        ("400", exceptions.TelegramBadRequest, 0),
        ("drop", exceptions.TelegramNetworkError, 0),
        ("accept-then-drop", exceptions.TelegramNetworkError, 1),
        ("hang", exceptions.TelegramNetworkError, 0),
        ("accept-then-hang", exceptions.TelegramNetworkError, 1),
    ],
)
def test_an_injected_fault_strikes_once_and_is_not_a_refusal(telegram, call, fault, error, stored):
    telegram.inject(fault)
    call(GetMe())
    with pytest.raises(error):
        call(send(), timeout=0.3 if "hang" in fault else 10)
    call(send())
    assert len(telegram.messages) == stored + 1
    assert not telegram.refusals


def test_a_fault_picks_its_requests_and_lasts_until_cleared(telegram, call):
    telegram.inject("500", times=None, method="sendMessage", containing="bad", skip=1)
    for method in (send("good"), upload(caption="bad"), send("bad")):
        call(method)
    for _ in range(2):
        with pytest.raises(exceptions.TelegramServerError):
            call(send("bad"))
    telegram.clear_faults()
    call(send("bad"))


def test_an_outage_refuses_connections_and_keeps_the_port(telegram, call):
    address = ("127.0.0.1", int(telegram.url.rpartition(":")[2]))
    call(send())
    telegram.go_down()
    with pytest.raises(exceptions.TelegramNetworkError):
        call(send())
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(address, timeout=5)
    with socket.socket() as rival, pytest.raises(OSError, match="in use"):
        rival.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        rival.bind(address)
    telegram.come_up()
    call(send())
    assert len(telegram.messages) == 2


def test_a_hung_request_does_not_delay_shutdown(monkeypatch):
    monkeypatch.setattr(FakeTelegram, "shutdown_seconds", 60)

    def hang():
        with client(telegram) as call, pytest.raises(exceptions.TelegramNetworkError):
            call(send(), timeout=60)

    sender = threading.Thread(target=hang)
    with FakeTelegram() as telegram:
        telegram.inject("hang")
        sender.start()
        telegram.wait_for(lambda: telegram.calls)
        started = time.monotonic()
    sender.join()
    assert time.monotonic() - started < 30


def test_a_wait_that_times_out_shows_the_messages(telegram, call):
    call(send("evidence"))
    with pytest.raises(AssertionError, match="evidence"):
        telegram.wait_for(lambda: False, timeout=0)
