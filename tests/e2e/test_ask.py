"""`hushgate ask` as a real process. Where the platform or a crash is not the point, the gateway is in this one."""

import json
import signal
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from actors.runtime.clock import SimulatedClock
from tests.support.chats import platforms
from tests.support.harness import eventually
from tests.support.process import PATIENCE_SECONDS, Running, wait_until


@pytest.fixture
def clock():
    """The command dates its question's end by the real one."""
    return SimulatedClock(datetime.now(UTC))


class Asking(Running):
    def ended(self):
        """Its exit status and output."""
        status = self.process.wait(PATIENCE_SECONDS)
        assert "Traceback" not in self.log
        return status, self.console


@pytest.fixture
def ask(hushgate):
    started = []

    def start(*arguments):
        argv = [*hushgate.command, "ask", "Ship it?", *arguments, "--config", str(hushgate.config)]
        started.append(Asking(argv, hushgate, f"ask-{len(started)}"))
        return started[-1]

    yield start
    for asking in started:
        asking.kill()


def question_on(platform):
    return wait_until(lambda: next((message for message in platform.messages if "Ship it?" in message.text), None))


def outcomes(phone):
    return [event.payload.why for event in phone.events("ask.closed")]


def test_a_tap_reaches_a_waiting_ask_after_the_gateway_was_killed(live_chat, hushgate, ask):
    hushgate.configure(**platforms(live_chat))
    gateway, asking = hushgate.start(), ask("--choice", "now", "--choice", "later")
    question = question_on(live_chat)
    wait_until(lambda: not gateway.request("GET", "/v1/status").body["counts"]["queued"])

    gateway.kill()
    asking.wait_for_log("waiting for it")
    wait_until(lambda: not live_chat.listeners)
    gateway = hushgate.start()
    wait_until(lambda: live_chat.listeners)
    live_chat.taps(question, "later")

    assert asking.ended() == (0, "later\n")
    wait_until(lambda: "Answered: later" in question.text)
    assert live_chat.pings == [question]
    assert gateway.stop() == 0


@pytest.mark.parametrize(("label", "status"), [("yes", 0), ("no", 3)])
def test_confirm_succeeds_only_on_yes_whatever_was_said_before(phone, ask, label, status):
    asking = ask("--confirm")
    question = question_on(phone.chat)
    phone.says("yes I guess, unless it is Friday", question)
    phone.reacts(question)

    phone.taps(question, label)
    assert asking.ended() == (status, f"{label}\n")


def test_a_no_s_comment_is_on_standard_error_and_in_the_json(phone, ask):
    asking = ask("--confirm", "--id", "once")
    phone.says("No, do staging first", question_on(phone.chat))

    assert (asking.ended(), asking.log) == ((3, "no\n"), "comment: do staging first\n")
    assert json.loads(ask("--confirm", "--id", "once", "--json").ended()[1])["comment"] == "do staging first"


def test_json_names_the_flow_and_how_the_answer_came_and_the_same_id_gives_it_again(phone, ask):
    asking = ask("--json", "--id", "release-42", "--source", "deploy")
    phone.says("after lunch", question_on(phone.chat))

    (asked,) = phone.events("message.requested")
    status, output = asking.ended()
    expected = {"flowId": asked.flow_id, "status": "answered", "answer": "after lunch", "via": "reply"}
    assert (status, json.loads(output), asked.source) == (0, expected, "deploy")
    assert ask("--id", "release-42", "--source", "deploy").ended() == (0, "after lunch\n")
    assert ask("--id", "release-42", "--source", "deploy", "--confirm").ended() == (1, "")


def test_an_expired_question_has_its_own_status_and_prints_no_answer(phone, ask):
    asking = ask("--confirm", "--timeout", "3m")
    question_on(phone.chat)
    phone.wait(240 + (datetime.now(UTC) - phone.clock.now()).total_seconds())

    assert asking.ended() == (4, "") and "expired" in asking.log


def test_it_keeps_its_own_time_when_the_gateway_s_clock_is_behind(phone, ask):
    assert ask("--timeout", "2s").ended() == (4, "")
    assert eventually(lambda: outcomes(phone)) == ["withdrawn"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_ask_withdraws_its_question(phone, ask, number):
    asking = ask("--confirm")
    question = question_on(phone.chat)

    asking.stop(number)
    assert asking.ended() == (128 + number, "")
    phone.wait()
    assert phone.taps(question, "yes") == "Too late, so nothing changed. ⌛ Withdrawn"


def test_it_waits_for_a_gateway_that_is_down_and_withdraws_through_the_spool(phone, ask):
    phone.gateway.stop()
    asking = ask("--confirm")
    asking.wait_for_log("no gateway is running .* waiting for it")
    phone.restart()
    phone.wait()
    question_on(phone.chat)

    phone.gateway.stop()
    asking.wait_for_log(r"waiting for it\n.*waiting for it")
    assert asking.stop() == 128 + signal.SIGTERM and "the question is withdrawn" in asking.log
    phone.restart()
    assert eventually(lambda: outcomes(phone)) == ["withdrawn"]


def test_a_gateway_that_never_comes_is_trouble_and_leaves_nothing_to_be_asked_later(hushgate):
    result = hushgate("ask", "Ship it?", "--confirm", "--timeout", "1s")
    assert (result.status, result.out) == (1, "") and "no gateway is running" in result.err
    assert not list(hushgate.data.glob("spool/*"))


def test_with_a_url_and_a_source_s_token_it_asks_as_that_source(start_phone, ask):
    phone = start_phone(sources={"ci": {"token": "ci-token"}})
    refused = ask("--url", phone.gateway.url, "--token", "wrong")
    assert refused.ended() == (1, "") and "valid token" in refused.log

    asking = ask("--url", phone.gateway.url, "--token", "ci-token", "--confirm")
    phone.taps(question := question_on(phone.chat), "yes")
    assert asking.ended() == (0, "yes\n") and question.text.startswith("❓ ci")


def test_bad_options_are_refused_before_anything_is_asked(hushgate):
    assert hushgate("ask", "Ship it?", "--timeout", "10").status == 2
    assert hushgate("ask", "Ship it?", "--confirm", "--choice", "maybe").status == 2
    assert "`$.text` is empty" in hushgate("ask", stdin=" ").complaint


def test_only_the_mcp_command_loads_its_sdk():
    script = "import sys, hushgate.cli; print({'mcp', 'pydantic', 'anyio'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"
