"""The guided set-up, in a real terminal and against the loopback Telegram."""

import io
import re
import socket
import sys
from contextlib import closing

import pexpect
import pytest

from config import loader
from config.state.folder import DataFolder, RunningGateway
from hushgate.cli import main
from tests.support.chats import STAND_INS
from tests.support.harness import eventually, request
from tests.support.standins.phone_apps import basic
from tests.support.standins.telegram import GROUP, OWNER


@pytest.fixture
def init(live_telegram, capsys, monkeypatch):
    """Runs it here, with flags. Returns its complaint, if it has one."""
    monkeypatch.setattr("gc.freeze", lambda: None)
    monkeypatch.setattr("gc.set_threshold", lambda _: None)

    def run(*flags, token=live_telegram.token, owner=live_telegram.owner_id):
        given = [*(["--bot-token", token] if token else []), *(["--owner-id", str(owner)] if owner else [])]
        with pytest.raises(SystemExit) as ended:
            main(["init", "--api-url", live_telegram.url, *given, *flags])
        assert live_telegram.token not in f"{capsys.readouterr()} {ended.value.code}"
        return ended.value.code or None

    return run


def terminal(*arguments):
    child = pexpect.spawn(sys.executable, ["-m", "hushgate", *map(str, arguments)], encoding="utf-8", timeout=90)
    child.logfile_read = io.StringIO()
    return closing(child)


def answer(child, question, text):
    child.expect(question + "[^\n]*: $")
    child.sendline(text)


def test_a_stranger_gets_from_a_token_to_a_ping_through_the_gateway(live_telegram, hushgate):
    with terminal("init", "--api-url", live_telegram.url) as child:
        answer(child, "Bot token", "not a token")
        answer(child, "(?s)looks like.*Bot token", "4242:wrong")
        answer(child, "(?s)does not know that token.*Bot token", f" {live_telegram.token} ")
        child.expect(r"start=(\d{8}) ")
        code = child.match[1]
        live_telegram.stranger_says("/start 00000000")
        live_telegram.says(OWNER, GROUP, text=code)
        live_telegram.owner_says(f"/start {code}")
        answer(child, "Time zone", "Mars/Olympus")
        answer(child, "(?s)unknown time zone.*Time zone", "Europe/Berlin")
        answer(child, "Quiet hours", "")
        answer(child, "Remind you of a critical", "45m")
        answer(child, "An outside URL", "no")
        child.expect(pexpect.EOF)
    shown = child.logfile_read.getvalue()
    assert child.exitstatus == 0 and "hushgate run" in shown and "stand-in-token" not in shown

    path = loader.usual_path()
    settings = loader.load(path)
    assert path.stat().st_mode & 0o777 == 0o600 and settings.platforms.telegram.owner_id == live_telegram.owner_id
    assert [str(each) for each in (settings.timezone, settings.latch.remind_after)] == ["Europe/Berlin", "45m"]
    assert settings.quiet_hours is settings.watchdog_url is None
    assert len(live_telegram.pings) == 1 and not live_telegram.unacknowledged
    live_telegram.raises("callback_query", {})
    assert live_telegram.updates.queue.pop(), "a tap that comes before the gateway's first poll is kept"

    path.write_text(path.read_text() + "http: {listen: '127.0.0.1:0'}\n")
    hushgate.config = None
    hushgate.start()
    hushgate.ok("send", "Hello")
    eventually(lambda: len(live_telegram.pings) == 2, 60)
    assert live_telegram.pings[1].text.endswith("Hello")


def accept_the_defaults(child):
    for question in ("Time zone", "Quiet hours", "Remind you of a critical", "An outside URL"):
        answer(child, question, "")
    child.expect(pexpect.EOF)
    return child.logfile_read.getvalue()


def test_ntfy_is_offered_with_a_qr_code_and_the_password_that_is_shown_works(hushgate):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with terminal("init") as child:
        answer(child, "(?s)telegram.*ntfy.*push.*slack.*discord.*Which", "ntfy")
        answer(child, "Its address", f"http://{address}")
        answer(child, "iPhone", "")
        shown = accept_the_defaults(child)
    assert "█" in shown and f"ntfy://{address}/hushgate?secure=false" in shown
    assert not loader.load(loader.usual_path()).platforms.ntfy.wake_iphone
    hushgate.config, user = None, basic(re.search(r"password +(\w+)", shown)[1])
    hushgate.start()
    hushgate.ok("send", "Hello")
    eventually(lambda: b"Hello" in request(f"http://{address}", "GET", "/hushgate/json?poll=1", headers=user).body, 60)


def test_push_is_set_up_by_flags_and_needs_https(init):
    flags, bare = ("--platform", "push", "--public-url"), {"token": None, "owner": None}
    assert "needs an https" in init(*flags, "http://gate.example", **bare)
    assert init(*flags, "https://gate.example", **bare) is None
    settings = loader.load(loader.usual_path())
    assert (settings.deliver_to, str(settings.http.listen)) == (("push",), "127.0.0.1:8470")


@pytest.mark.parametrize("name", ["slack", "discord"])
def test_a_chat_is_guided_to_a_test_message(name):
    with (
        STAND_INS[name]() as chat,
        terminal("init", "--platform", name, "--api-url", chat.settings["api_url"]) as child,
    ):
        answer(child, "Bot token", token := chat.settings.get("bot_token") or chat.settings["token"])
        if name == "slack":
            answer(child, "App-level token", chat.settings["app_token"])
        answer(child, "Your (member|user) ID", str(chat.settings["owner_id"]))
        assert token not in accept_the_defaults(child) and "This is a test" in chat.messages[0].text


def test_an_existing_config_stays_unless_the_owner_agrees(tmp_path, live_telegram):
    (path := tmp_path / "config.yaml").write_text("timezone: UTC\n")
    with terminal("init", "--config", path, "--api-url", live_telegram.url) as child:
        answer(child, "Replace it", "")
        child.expect(pexpect.EOF)
    assert child.exitstatus == 1 and path.read_text() == "timezone: UTC\n"


def test_flags_do_it_all_with_no_question(init, live_telegram, tmp_path):
    folder, watchdog = tmp_path / 'my "data": #1', "https://watchdog.example/ping/a?b=c#d"
    assert init("--quiet-hours", "22:00-07:00", "--watchdog-url", watchdog, "--data-dir", str(folder)) is None
    settings = loader.load(loader.usual_path())
    assert (str(settings.quiet_hours), settings.watchdog_url.reveal()) == ("22:00-07:00", watchdog)
    assert settings.data_dir == str(folder) and len(live_telegram.pings) == 1


def test_a_token_that_was_read_from_a_file_is_taken(init, live_telegram):
    assert init(token=live_telegram.token + "\n") is None


def test_force_keeps_each_old_config_and_the_data_folder(init, tmp_path):
    (path := tmp_path / "config.yaml").write_text("data_dir: kept\n")
    assert "--force" in init("--config", str(path))
    assert [init("--config", str(path), "--force") for _ in range(2)] == [None, None]
    assert (tmp_path / "config.yaml.old").read_text() == "data_dir: kept\n"
    assert (tmp_path / "config.yaml.old1").stat().st_mode & 0o777 == 0o600
    assert loader.load(path).data_dir == str(tmp_path / "kept")


@pytest.mark.parametrize(
    ("flags", "options", "cause"),
    [
        (["--timezone", "Mars"], {}, "--timezone: unknown time zone"),
        (["--quiet-hours", "10pm"], {}, "--quiet-hours"),
        ([], {"token": "4242:wrong"}, "does not know that token"),
        ([], {"token": None}, "no terminal"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(init, flags, options, cause):
    assert cause in init(*flags, **options) and not loader.usual_path().exists()


def test_a_bot_that_another_program_polls_is_named(init, live_telegram):
    live_telegram.updates.conflict = "Conflict: terminated by other getUpdates request"
    assert "another program" in init(owner=None)


def test_it_does_not_poll_beside_a_running_gateway(init, live_telegram, tmp_path):
    folder = DataFolder(tmp_path / "data")
    with folder.locked():
        folder.announce(RunningGateway(1, "", ""))
        assert "a gateway is running" in init("--data-dir", str(folder.path), owner=None)
    assert not live_telegram.calls


def test_an_owner_who_never_wrote_to_the_bot_is_told_what_to_do(init):
    assert "write to the bot once" in init(owner=77)
