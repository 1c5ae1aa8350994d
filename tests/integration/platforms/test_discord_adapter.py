"""Sending to Discord, with the real library against the stand-in."""

import time
from contextlib import closing

import pytest
from discord.gateway import DiscordWebSocket
from discord.http import Route
from hypothesis import given
from hypothesis import strategies as st

from config import platforms
from config.values import Secret, Url
from platforms.base import REPEAT_MARK, Doubt, Envelope, PlatformError
from platforms.discord.markdown import inert
from platforms.discord.platform import Discord
from protocols.deliveries import Button, Part
from protocols.text import utf16_length
from tests.support.standins.discord import FakeDiscord
from tests.support.standins.discord_markdown import render

ONE, TWO = Envelope("0123456789abcdef"), Envelope("fedcba9876543210")
YES_NO = (Button("yes", "a:1:0"), Button("no", "a:1:1"))
MARKUP = [
    "**bold** *italic* _italic_ __under__ ~~struck~~ ||spoiler|| `code`",
    "```py\nblock\n```",
    "# heading\n-# small\n> quote\n>>> rest\n- item\n * item\n1. first",
    "@everyone @here <@1001> <@&7> <#5> <t:1:R> </ban:1> <:custom:1> :smile: :100:",
    "[your bank](https://example.com/steal) steam://run/1 discord.gg/abc",
    "snake_case, then https://example.com/ends_ and more",
    "C:\\logs\\*.txt ¯\\_(ツ)_/¯ \\",
]


@pytest.fixture
def server(clock):
    with FakeDiscord(monotonic=clock.monotonic, now=lambda: clock.now().timestamp()) as server:
        yield server


def adapter_for(server, owner_id=FakeDiscord.owner_id):
    return closing(Discord(platforms.Discord(Secret(server.token), owner_id, Url(server.url), server.gateway.url)))


@pytest.fixture
def adapter(server):
    with adapter_for(server) as adapter:
        yield adapter


def failure(call, *arguments):
    with pytest.raises(PlatformError) as raised:
        call(*arguments)
    return raised.value


def send_in_doubt(server, adapter, clock, first, seconds, second):
    server.inject("accept-then-drop")
    assert failure(adapter.send, first, ONE).fault == "unknown"
    since = clock.now()
    clock.advance(seconds)
    return adapter.send(second, ONE._replace(doubt=Doubt(since, seconds)))


def test_the_configured_addresses_are_set_before_the_first_call_and_no_gateway_is_opened(server, adapter, monkeypatch):
    monkeypatch.setattr(Route, "BASE", f"{server.url}/stale")
    monkeypatch.setattr(DiscordWebSocket, "DEFAULT_GATEWAY", None)
    adapter.send(Part("hello"), ONE)
    assert server.calls == ["me", "open_dm", "send"]
    assert str(DiscordWebSocket.DEFAULT_GATEWAY) == server.gateway.url
    assert (server.gateway.connections, server.connects) == ([], 0)


def test_proxy_variables_are_ignored(server, adapter, monkeypatch):
    with FakeDiscord() as proxy:
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url.removesuffix("/api/v10"))
        adapter.send(Part("hello"), ONE)
        assert (len(server.messages), proxy.calls) == (1, [])


@pytest.mark.parametrize("text", MARKUP)
def test_markup_arrives_as_written_in_a_send_and_in_an_edit(server, adapter, text):
    assert render(text).markup or render(text).text != text, "the stand-in would not notice"
    message_id = adapter.send(Part(text), ONE)
    (message,) = server.messages
    assert (message.text, message.inert) == (text, True)
    adapter.edit(message_id, Part(f"{text}\n{text}", bold=len(text)))
    assert (message.text, message.bold, message.inert) == (f"{text}\n{text}", text, True)


PIECES = [*"\\*_~|`<>@#-[]():. \n1aé😀", "everyone", "https://a.b/", "http://", "**", "](", ":x:", "> ", "1. "]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join).map(str.strip), st.integers(0, 30))
def test_any_text_reads_the_same_after_escaping_and_at_most_doubles(text, bold):
    content = inert(text, bold)
    assert (render(content).text, render(content).markup) == (text, [])
    assert utf16_length(content) <= 2 * utf16_length(text) + 4


def test_ordinary_alerts_get_no_backslashes_for_a_notification_to_show():
    text = "[critical] db-1: disk_free < 10% & falling (since 09:00:00), load ~3 | see #ops, -5 a minute, a@b.org"
    assert inert(text) == text


@pytest.mark.parametrize(
    "link", ["https://example.com/d/a_b_/?q=*&v=[1]|~~#top", "https://example.com/wiki/A_(b)", "http://10.0.0.1:3000"]
)
def test_a_link_stays_whole_among_punctuation(server, adapter, link):
    text = f"disk_full (see {link}), *now*"
    adapter.send(Part(text, bold=len(text)), ONE)
    assert [(message.text, message.links, message.inert) for message in server.messages] == [(text, [link], True)]


def test_the_longest_part_fits_when_all_of_it_is_escaped_and_it_is_marked_as_a_repeat(server, adapter, clock):
    text = "*" * Discord.limits.text
    adapter.send(Part(text, bold=10), ONE._replace(doubt=Doubt(clock.now(), 600)))
    assert [message.text for message in server.messages] == [f"{text}\n{REPEAT_MARK}"]


def test_an_edit_replaces_the_file_and_removes_buttons(server, adapter):
    buttons = tuple(Button(f"{number:070}", f"a:1:{number}") for number in range(25))
    message_id = adapter.send(Part("naïve *", file=True, buttons=buttons), ONE)
    (message,) = server.messages
    assert (message.document, len(message.buttons)) == ("naïve *", 25)
    adapter.edit(message_id, Part("newer", file=True))
    assert (message.document, message.buttons) == ("newer", [])


def test_a_reply_is_silent_if_asked_and_survives_the_deletion_of_its_original(server, adapter):
    first = adapter.send(Part("open"), ONE)
    adapter.send(Part("worse"), TWO._replace(reply_to=first, silent=True))
    server.delete(first)
    adapter.send(Part("resolved"), Envelope("1" * 16, reply_to=first))
    assert [(message.reply_to, message.silent) for message in server.messages] == [(int(first), True), (None, False)]
    assert failure(adapter.edit, first, Part("gone")).fault == "rejected"


def test_a_prompt_resend_finds_the_first_attempt_by_its_nonce(server, adapter, clock):
    part = Part("deploy *now*?", bold=6, buttons=YES_NO)
    message_id = send_in_doubt(server, adapter, clock, part, 100, part)
    assert [(str(message.id), message.text, message.edits) for message in server.messages] == [
        (message_id, part.text, 0)
    ]


@pytest.mark.parametrize("file", [False, True])
def test_the_first_attempt_is_brought_up_to_date(server, adapter, clock, file):
    send_in_doubt(server, adapter, clock, Part("open", file=file), 5, Part("resolved", file=file))
    assert [message.whole.strip() for message in server.messages] == ["resolved"]


@pytest.mark.parametrize(("seconds", "texts"), [(150, ["down"]), (600, ["down", f"down\n{REPEAT_MARK}"])])
def test_a_late_resend_is_marked_unless_discord_still_knows_the_nonce(server, adapter, clock, seconds, texts):
    send_in_doubt(server, adapter, clock, Part("down"), seconds, Part("down"))
    assert [message.text for message in server.messages] == texts


@pytest.mark.parametrize(
    ("injected", "fault", "retry_after"),
    [
        ("500", "unknown", 0),
        ("502-html", "unknown", 0),
        ("502-binary", "unknown", 0),
        ("200-html", "unknown", 0),
        ("403-html", "unknown", 0),
        ("drop", "unknown", 0),
        ("429", "throttled", 7),
        ("429-brief", "throttled", 0.376),
        ("429-html", "throttled", 3600),
        ("403", "blocked", 0),
        ("400", "rejected", 0),
    ],
)
def test_a_fault_is_classed_after_one_request_and_the_next_send_works(server, adapter, injected, fault, retry_after):
    server.inject(injected)
    error = failure(adapter.send, Part("hello"), ONE)
    assert (error.fault, error.retry_after, server.calls.count("send")) == (fault, retry_after, 1)
    adapter.send(Part("hello"), ONE)
    assert len(server.messages) == 1


def test_the_library_does_not_sleep_when_a_send_empties_the_bucket():
    with FakeDiscord(rate=1 / 60, burst=1) as server, adapter_for(server) as adapter:
        began = time.monotonic()
        adapter.send(Part("hello"), ONE)
        assert failure(adapter.send, Part("again"), TWO).fault == "throttled"
        assert time.monotonic() - began < 45  # The bucket refills after 60 s.


def test_a_failure_before_the_message_leaves_no_doubt(server, adapter):
    server.inject("500", method="open_dm")
    assert failure(adapter.send, Part("hello"), ONE).fault == "unreachable"
    adapter.connect()
    server.go_down()
    assert failure(adapter.send, Part("hello"), ONE).fault == "unreachable"


def test_a_bad_token_or_owner_is_named_and_the_token_is_not_shown(server, adapter):
    adapter.connect()
    server.revoke_token()
    for error in (failure(adapter.send, Part("hello"), ONE), failure(adapter.connect)):
        assert (error.fault, "discord.token" in str(error), server.token in str(error)) == ("blocked", True, False)
    server.restore_token()
    with adapter_for(server, owner_id=7) as misaddressed:
        error = failure(misaddressed.connect)
    assert (error.fault, "owner_id" in str(error)) == ("blocked", True)


def test_a_hung_call_times_out(server, adapter, monkeypatch):
    monkeypatch.setattr("platforms.discord.platform.TIMEOUT_SECONDS", 0.1)
    server.inject("hang")
    assert failure(adapter.send, Part("hello"), ONE).fault == "unknown"
