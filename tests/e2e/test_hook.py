"""`hushgate hook claude-code` as a real process, given what Claude Code's reference says that it sends."""

import io
import json
import signal
import subprocess
import threading
from datetime import UTC, datetime

import pytest

from actors.runtime.clock import SimulatedClock
from hushgate.claude_code import read_prompt
from hushgate.commands.hook import hook_claude_code
from tests.support.process import PATIENCE_SECONDS, wait_until


@pytest.fixture
def clock():
    """The command dates its question's end by the real one."""
    return SimulatedClock(datetime.now(UTC))


def request(tool="Bash", event="PermissionRequest", **arguments):
    arguments = arguments or {"description": "Tidy up", "command": "rm -r build"}
    return json.dumps({"cwd": "/srv/shop", "hook_event_name": event, "tool_name": tool, "tool_input": arguments})


@pytest.fixture
def hook(hushgate, tmp_path):
    """Runs the command that `--print` gives, through a shell as Claude Code does."""
    started = []

    def start(text, *options):
        (entry,) = hushgate.ok("hook", "claude-code", "--print", *options).json["hooks"]["PermissionRequest"]
        (given := tmp_path / "request").write_text(text)
        with given.open() as stdin:
            command = f"exec {entry['hooks'][0]['command']}"
            started.append(subprocess.Popen(command, shell=True, stdin=stdin, stdout=subprocess.PIPE))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def output(process):
    out, _ = process.communicate(timeout=PATIENCE_SECONDS)
    assert process.returncode == 0
    return json.loads(out or "{}")


def question_on(phone):
    return wait_until(lambda: next((message for message in phone.chat.messages if message.buttons), None))


def decided(**decision):
    return {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}}


def test_a_tap_allows_and_a_yes_with_a_condition_does_not(phone, hook):
    process, question = hook(request()), question_on(phone)
    assert question.text.splitlines()[:4] == [
        "❓ claude-code: Allow Bash?",
        "command: rm -r build",
        "description: Tidy up",
        "Working folder: /srv/shop",
    ]
    assert phone.says("yes, but keep the cache", question) and phone.events("answer.recorded") == []
    phone.taps(question, "allow")
    assert output(process) == decided(behavior="allow")


def test_a_no_s_comment_reaches_the_agent_after_a_restart(phone, hook):
    process, question = hook(request()), question_on(phone)
    phone.wait()
    phone.restart()
    phone.says("No, use make clean", question)
    message = "The user denied this from their phone, and said: use make clean"
    assert output(process) == decided(behavior="deny", message=message)


def test_a_long_file_arrives_whole_and_an_interrupted_hook_withdraws_it(phone, hook):
    lines = [f"line {number} of the file" for number in range(5000)]
    process = hook(request("Write", content="\n".join(lines), file_path="/srv/shop/notes"))
    question = question_on(phone)
    phone.wait()
    assert "Read it all first: 5,003 lines" in question.text and "file_path: /srv/shop/notes" in question.text
    assert "".join(f"\n│ {line}" for line in lines) in phone.last.document

    process.send_signal(signal.SIGTERM)
    assert process.communicate(timeout=PATIENCE_SECONDS)[0] == b""
    wait_until(lambda: [event.payload.why for event in phone.events("ask.closed")] == ["withdrawn"])


def test_with_no_answer_it_decides_nothing_and_closes_its_question(phone, hook):
    assert output(hook(request(), "--timeout", "1s")) == {}
    wait_until(lambda: phone.events("ask.closed"))


def test_with_no_gateway_it_decides_nothing_and_leaves_no_question_for_later(hook, hushgate):
    assert list(output(hook(request()))) == ["systemMessage"]
    assert list(hushgate.data.glob("spool/*")) == []


def test_when_the_gateway_dies_it_decides_nothing_and_the_question_is_withdrawn_later(
    phone, hushgate, monkeypatch, capsys
):
    monkeypatch.setattr("hushgate.commands.hook._PATIENCE_SECONDS", 0.2)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(request().encode())))
    asking = threading.Thread(target=hook_claude_code, kwargs={"config": hushgate.config}, daemon=True)
    asking.start()
    question_on(phone)
    phone.gateway.stop()
    asking.join(PATIENCE_SECONDS)
    assert list(json.loads(capsys.readouterr().out)) == ["systemMessage"]

    phone.restart()
    phone.wait()
    assert [event.payload.why for event in phone.events("ask.closed")] == ["withdrawn"]


@pytest.mark.parametrize(
    "text",
    ["", "[]", request()[:-9], request(event="PreToolUse"), request("Write", content="x" * 300_000)],
    ids=["empty", "a list", "cut short", "another event", "too long to show"],
)
def test_input_that_cannot_be_shown_decides_nothing(hushgate, text):
    told = hushgate.ok("hook", "claude-code", stdin=text).json
    assert list(told) == ["systemMessage"] and "gateway" not in told["systemMessage"]


def test_a_prompt_that_collects_a_choice_stays_in_the_terminal():
    assert read_prompt(request("AskUserQuestion", questions=[]).encode()) is None


def test_no_argument_can_hide_a_part_of_itself_or_pass_for_another():
    command = "ls\u202e\r\x1b\u200b\u3164\ud800 é\nWorking folder: /tmp"
    assert read_prompt(request(command=command, unsandboxed=True).encode()).text.splitlines() == [
        "command:",
        "│ ls⟨U+202E⟩⟨U+000D⟩⟨U+001B⟩⟨U+200B⟩⟨U+3164⟩⟨U+D800⟩ é",
        "│ Working folder: /tmp",
        "unsandboxed: true",
        "Working folder: /srv/shop",
    ]
