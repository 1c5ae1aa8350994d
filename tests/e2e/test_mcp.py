"""`hushgate mcp`, through the official SDK's client."""

import os
import sys
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, MCPError, StdioServerParameters

from actors.runtime.clock import SimulatedClock
from config import loader
from hushgate.client import Target
from hushgate.mcp import server
from tests.support.chats import platforms
from tests.support.process import wait_until


@pytest.fixture
def clock():
    """A tool dates its question's end by the real one."""
    return SimulatedClock(datetime.now(UTC))


class Agent:
    def __init__(self, portal, client):
        self._portal, self._client = portal, client

    def start(self, tool, timeout=None, **arguments):
        return self._portal.start_task_soon(partial(self._client.call_tool, tool, arguments, timeout))

    def __call__(self, tool, timeout=None, **arguments):
        result = self.start(tool, timeout, **arguments).result(60)
        assert not result.is_error, result
        return result.structured_content

    def complaint(self, tool, **arguments):
        result = self.start(tool, **arguments).result(60)
        assert result.is_error, result
        return result.content[0].text

    def tools(self):
        return {tool.name: tool for tool in self._portal.call(self._client.list_tools).tools}


@contextmanager
def connected(served, **options):
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(served, **options)) as client:
        yield Agent(portal, client)


@pytest.fixture
def agent(hushgate):
    """With the server in this process."""
    with connected(server(Target(hushgate.config), "coder")) as agent:
        yield agent


def over_stdio(hushgate, **options):
    program, *arguments = [*hushgate.command, "mcp", "--config", str(hushgate.config)]
    return connected(StdioServerParameters(command=program, args=arguments, env=dict(os.environ)), **options)


def questions(chat, count=1):
    def found():
        return [message for message in chat.messages if "Ship it?" in message.text]

    wait_until(lambda: len(found()) >= count)
    return found()


@pytest.mark.parametrize("live_chat", ["slack"], indirect=True)
def test_a_tap_reaches_a_waiting_client_after_the_gateway_was_killed(live_chat, hushgate):
    hushgate.configure(**platforms(live_chat))
    gateway = hushgate.start()
    with over_stdio(hushgate) as agent:
        waiting = agent.start("ask", question="Ship it?", choices=["yes", "no"], wait_seconds=100)
        (question, *_) = questions(live_chat)
        gateway.kill()
        wait_until(lambda: not live_chat.listeners)
        hushgate.start()
        wait_until(lambda: live_chat.listeners)
        live_chat.taps(question, "yes")

        result = waiting.result(100).structured_content
    assert (result["status"], result["answer"], result["via"]) == ("answered", "yes", "tap")


def test_an_ask_that_outlasts_the_client_s_timeout_is_resumed_with_get_answer(phone, hushgate):
    with over_stdio(hushgate, mode="legacy") as agent:
        agent.tools()
        with pytest.raises(MCPError):
            agent("ask", timeout=1, question="Ship it?", choices=["yes", "no"], wait_seconds=3600)
        (question,) = questions(phone.chat)
        waiting = agent("get_answer", wait_seconds=0)
        assert (waiting["status"], waiting["question"]) == ("waiting", "Ship it?")

        phone.taps(question, "no")
        assert agent("get_answer")["answer"] == "no"


def test_a_later_session_gets_the_answer_by_the_question_s_id(phone, hushgate):
    with connected(server(Target(hushgate.config), "coder")) as agent:
        asked = agent("ask", question="Ship it?", wait_seconds=0)
    assert (asked["status"], asked["answer"]) == ("waiting", None) and "get_answer" in asked["next_step"]
    phone.says("after lunch", *questions(phone.chat))

    with connected(server(Target(hushgate.config), "coder")) as later:
        assert "nothing has been asked" in later.complaint("get_answer")
        assert later("get_answer", question_id=asked["question_id"])["answer"] == "after lunch"


def test_asking_again_joins_an_open_question_but_never_reuses_an_answer(phone, agent):
    ask = partial(agent, "ask", question="Ship it?", choices=["yes"], wait_seconds=0)
    first = ask()
    assert ask() == first
    phone.taps(*questions(phone.chat), "yes")

    again = ask()
    assert again["status"] == "waiting" and again["question_id"] != first["question_id"]


def test_an_expired_question_is_said_not_to_be_a_yes(phone, agent):
    agent("ask", question="Ship it?", expires_in_minutes=2, wait_seconds=0)
    phone.wait(130 + (datetime.now(UTC) - phone.clock.now()).total_seconds())

    result = agent("get_answer")
    assert (result["status"], result["answer"]) == ("expired", None) and "not a yes" in result["next_step"]


def test_notify_delivers_and_an_incident_pings_once_however_often_it_is_reported(phone, agent):
    assert "flow " in agent("notify", text="The migration is done", title="Migration")["result"]
    for state in ("open", "open", "open", "resolved"):
        agent("report_incident", condition="db-down", text="No connection", state=state, evidence={"tries": 3})
        phone.wait()
    agent("notify", text="3 of 9", progress_topic="migration")
    phone.wait()

    headings = [ping.first_text.partition("\n")[0] for ping in phone.chat.pings if "Digest" not in ping.text]
    assert headings[:2] == ["coder: Migration", "🟡 No connection"]
    assert [heading.partition(" after")[0] for heading in headings[2:]] == ["✅ Recovered"]
    assert "3 of 9" in phone.last.text


def test_a_no_s_comment_reaches_the_agent(phone, agent):
    agent("ask", question="Ship it?", choices=["yes", "no"], wait_seconds=0)
    phone.says("No, do staging first", *questions(phone.chat))

    result = agent("get_answer")
    assert (result["answer"], result["comment"], result["replies"]) == ("no", "do staging first", [])


def test_each_reply_to_a_notice_is_in_that_agent_s_next_result_once_across_a_restart(phone, agent, hushgate):
    agent("notify", text="Tests pass")
    phone.wait()
    notice = phone.last
    phone.says("now tag it", notice)
    phone.says("and push", notice)
    phone.restart()

    with connected(server(Target(hushgate.config), "coder")) as other:
        assert "owner's" not in other("notify", text="Another session")["result"]
    assert agent("ask", question="Ship it?", wait_seconds=0)["replies"] == [
        "The owner's reply to “Tests pass”: now tag it",
        "The owner's reply to “Tests pass”: and push",
    ]
    phone.restart()
    assert agent("get_answer", wait_seconds=0)["replies"] == []
    phone.says("stop", notice)
    assert agent.complaint("notify", text=" ").endswith("is empty\nThe owner's reply to “Tests pass”: stop")
    assert "owner's" not in agent("notify", text="Stopped")["result"]


def test_one_reply_to_many_progress_updates_is_given_once(phone, agent):
    for step in range(3):
        agent("notify", text=f"Step {step}", progress_topic="import")
        phone.wait()
    phone.says("skip the rest", phone.last)
    assert agent("notify", text="Done")["result"].count("skip the rest") == 1


def test_a_reply_to_a_notice_that_was_spooled_arrives_too(agent, start_phone):
    assert agent("notify", text="Tests pass")["result"].startswith("spooled")
    phone = start_phone()
    phone.wait()
    phone.says("now tag it", phone.last)
    assert agent.complaint("get_answer").endswith("“Tests pass”: now tag it")


def test_with_the_gateway_down_a_notice_is_spooled_and_trouble_is_named(agent, hushgate):
    assert agent("notify", text="Done")["result"].startswith("spooled")
    assert len(list(hushgate.data.glob("spool/*.json"))) == 1
    assert "call get_answer later" in agent.complaint("get_answer", question_id="abc", wait_seconds=0)
    assert "`$.text` is empty" in agent.complaint("ask", question=" ")


def test_it_serves_four_described_tools(agent):
    tools = agent.tools()
    assert {name: tool.input_schema.get("required", []) for name, tool in tools.items()} == {
        "notify": ["text"],
        "ask": ["question"],
        "report_incident": ["condition", "text"],
        "get_answer": [],
    }
    assert "get_answer" in tools["ask"].description and tools["get_answer"].annotations.read_only_hint


@pytest.fixture
def moved(hushgate, monkeypatch, tmp_path):
    """A gateway that is found only through the XDG variables, which the SDK's client strips."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    hushgate.config = None
    loader.usual_path().parent.mkdir(parents=True)
    loader.usual_path().write_text("http: {listen: '127.0.0.1:0'}")
    return hushgate.start()


def test_the_printed_entry_finds_the_gateway_from_a_stripped_environment(hushgate, moved):
    entry = hushgate.ok("mcp", "--print").json["mcpServers"]["hushgate"]

    with connected(StdioServerParameters(**entry)) as agent:
        assert agent("notify", text="The import is done")["result"].startswith("flow")

    moved.wait_for_console("The import is done")


@pytest.mark.skipif(sys.platform == "darwin", reason="its folders do not depend on the XDG variables")
def test_a_notice_that_no_gateway_will_read_is_an_error_that_says_so(hushgate, moved):
    program, *arguments = hushgate.command

    with connected(StdioServerParameters(command=program, args=[*arguments, "mcp"])) as agent:
        complaint = agent.complaint("notify", text="The import is done")

    assert "nothing will read the message" in complaint and "hushgate mcp --print" in complaint


def test_each_tool_that_sends_takes_labels(agent, hushgate):
    hushgate.start()
    labels = {"host": "db1"}
    flows = [
        agent("notify", text="Done", labels=labels)["result"].split()[1],
        agent("report_incident", condition="disk", text="Full", labels=labels)["result"].split()[1],
        agent("ask", question="Ship it?", wait_seconds=0, labels=labels)["question_id"],
    ]
    assert all('"labels":{"host":"db1"}' in "".join(hushgate.ok("trace", each, "--json").out.split()) for each in flows)
