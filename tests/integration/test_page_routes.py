"""Who may see the page, what its buttons do, and what its screens say, with no browser."""

import html
import re
from urllib.parse import quote

import pytest

from actors.web.rendering import link_host
from actors.web.screens import SCREENS
from protocols import story
from protocols.events import KINDS
from tests.support.harness import observation, request
from tests.support.judging import LONG_LEASE
from tests.support.screens import read, tap
from tests.support.triaging import hear, said

DAY = 86400


@pytest.fixture
def gateway(start_gateway):
    return start_gateway(platforms={}, sources={"ci": {"token": "ci-token"}}, heartbeat=LONG_LEASE)


def new_code(gateway):
    return gateway.request("POST", "/v1/page/codes").body["code"]


def sign_in(gateway, code):
    return request(gateway.url, "POST", "/session", headers={"X-Hushgate-Code": code}).body.get("session")


def visit(gateway, session, method="GET", path="/"):
    return request(gateway.url, method, path, headers={"X-Hushgate-Session": session}).status


def ask(gateway, **fields):
    flow = gateway.send({"source": "ci", "kind": "ask", "text": "Ship it?", **fields})
    return flow, gateway.trace(flow)[0]["sequence"]


@pytest.mark.parametrize("token", [None, "ci-token", "wrong"])
def test_nobody_but_the_owner_sees_or_does_anything(gateway, token):
    flow = gateway.send(observation("disk", source="ci", text="a private matter"))

    frames = {request(gateway.url, "GET", f"/{name}?flow={flow}", token=token) for name in SCREENS}
    assert len(frames) == 1 and all(status == 401 and b"private" not in body for status, body in frames)
    assert request(gateway.url, "POST", "/tap", {"subject": ["ci", "disk"], "said": "close"}, token).status == 401
    for method, path in [("POST", "/v1/page/codes"), ("GET", "/metrics"), ("GET", "/v1/diagnosis")]:
        assert request(gateway.url, method, path, token=token).status in (401, 403)
    assert sign_in(gateway, token or "") is None


def test_a_code_works_once_and_for_five_minutes_and_is_no_session(gateway):
    first, second = new_code(gateway), new_code(gateway)
    assert visit(gateway, first.replace("-", "")) == 401
    assert sign_in(gateway, first) and not sign_in(gateway, first)
    gateway.advance(301)
    assert not sign_in(gateway, second)


def test_a_session_opens_only_the_page_and_ends_on_sign_out_with_the_token_or_in_thirty_days(start_gateway, clock):
    gateway = start_gateway(platforms={})
    kept, dropped = sign_in(gateway, gateway.token), sign_in(gateway, new_code(gateway))
    assert gateway.request("GET", "/v1/status", token=kept).status == visit(gateway, kept, path="/v1/status") == 401
    visit(gateway, dropped, "DELETE", "/session")
    assert kept not in str(list(gateway.gateway.services.folder.path.rglob("*")))

    for config, days, status in [({}, 29, 200), ({"token": "new"}, 0, 401), ({}, 2, 401)]:
        gateway.stop()
        clock.advance(days * DAY)
        gateway = start_gateway(platforms={}, http={"listen": "127.0.0.1:0", **config})
        assert (visit(gateway, kept), visit(gateway, dropped)) == (status, 401)


def test_the_first_answer_wins_and_only_a_choice_is_one(gateway):
    flow, question = ask(gateway, choices=["yes", "no"])

    assert tap(gateway, question, "maybe").body == {
        "told": "That is not an answer to it. Choose one of: yes / no",
        "done": False,
    }
    assert tap(gateway, question, "no").body["done"]
    assert "Too late" in tap(gateway, question, "yes").body["told"]
    assert gateway.request("GET", f"/v1/flows/{flow}/answer").body["answer"] == "no"
    assert "Answered: no" in read(gateway, "/") and gateway.audit().ok


def test_an_answer_on_the_page_edits_the_question_in_the_chat(start_gateway, telegram):
    gateway = start_gateway()
    tap(gateway, ask(gateway)[1], "/status")
    gateway.advance(5)
    assert [("Answered: /status" in message.text) for message in telegram.messages] == [True]


def test_a_tap_on_an_incident_touches_no_other_in_its_message_and_goes_home(start_gateway):
    gateway = start_gateway(platforms={}, burst={"free": 0, "hold_s": 5})
    flows = gateway.send([observation("disk"), observation("load")])
    gateway.advance(10)

    assert tap(gateway, ["monitor", "disk"], "ack").body["done"]

    listed = gateway.request("GET", "/v1/incidents").body
    assert {each["anomalyId"]: each["acknowledged"] for each in listed} == {"disk": True, "load": False}
    assert [gateway.request("GET", f"/v1/flows/{flow}/answer").status for flow in flows] == [200, 204]
    assert tap(gateway, ["monitor", "disk"], "ack").body == {"told": "Already acknowledged.", "done": False}


def test_bad_input_is_refused_and_harms_nothing(gateway):
    _, question = ask(gateway)
    bad = [(question, " "), (10**30, "x"), (-1, "x"), (["a", "b"], "explode"), (["a"], "ack"), (None, "x")]
    assert {tap(gateway, *each).status for each in bad} == {400}
    assert tap(gateway, question, "x" * 300_000).status == 413
    for subject in (1, 999, ["no", "such"]):
        assert tap(gateway, subject, "ack").body == {"told": "That button no longer works.", "done": False}
    paths = ["/history?before=x", "/incidents?skip=-1", "/trace?flow=%00", "/trace"]
    assert [gateway.request("GET", path).status for path in paths] == [400, 400, 404, 404]
    assert gateway.request("GET", "/v1/status").body["healthy"] and "Ship it?" in read(gateway, "/")


@pytest.mark.parametrize(
    "url",
    ["javascript:alert(1)", "JaVaScRiPt://a.test/%0aalert(1)", " https://a.test", "java\nscript:1", "data:text/html,x",
     "//a.test", "/tap", "https://a.test\\@b.test", "https://[", "https:///", "http\u017f://a.test"],
)  # fmt: skip
def test_only_a_plain_web_address_becomes_a_link(url):
    assert link_host(url) is None
    assert link_host("HTTPS://bank.test@evil.test/x") == "evil.test"


def test_history_says_what_became_of_each_message_and_folds_repeats(gateway):
    later = "2027-01-04T09:10:00Z"
    gateway.send([observation("disk", text="full")] * 30)
    gateway.send({"source": "cron", "text": "minor", "severity": "low"})
    gateway.send({"source": "calendar", "text": "stand up", "notBefore": later})
    gateway.send({"source": "ci", "text": "halfway", "kind": "progress"})

    history = read(gateway, "/history")
    assert "30 reports full" in history and history.count("full") == 1
    assert "minor Waiting Not told yet" in history and "stand up Waiting Not told yet" in history
    assert "halfway Told Told at 09:00 on the console, without sound" in history
    gateway.advance(DAY - 3600)
    history = read(gateway, "/history")
    assert "minor In the digest" in history and "stand up Told" in history


@pytest.mark.parametrize("query", ["", "q=job&"])
def test_paging_through_history_shows_each_message_once(gateway, query):
    gateway.send([{"source": "ci", "text": f"job {n} done", "severity": "low"} for n in range(120)])
    seen, path = [], f"/history?{query}"
    while path:
        body = gateway.request("GET", path).body.decode()
        seen += map(int, re.findall(r"job (\d+) done", body))
        older = re.search(r'href="([^"]+)">Older', body)
        path = older and "/history" + html.unescape(older[1])
    assert seen == list(range(119, -1, -1))


def test_a_late_check_and_talk_in_a_channel_are_in_the_history_with_their_traces(start_gateway):
    gateway = start_gateway(platforms={}, checks={"backup": {"period_m": 1, "grace_m": 1}}, heartbeat=LONG_LEASE)
    gateway.advance(200)
    hear(gateway, said("can you review this?", mentions_owner=True))

    for words, step in (("backup", "The job is due"), ("ana review", "ana in #dev 09:03")):
        (flow,) = re.findall(r"trace\?flow=(\w+)", gateway.request("GET", f"/history?q={quote(words)}").body.decode())
        trace = read(gateway, f"/trace?flow={flow}")
        assert "Told at" in trace and step in trace and "Delivered on console" in trace


def test_a_flow_id_finds_its_message(gateway):
    flow, _ = gateway.send([{"source": "ci", "text": text} for text in ("wanted", "other")])
    found = read(gateway, f"/history?q={flow}")
    assert "wanted" in found and "other" not in found


def test_the_inbox_shows_an_incident_as_it_now_stands_and_a_gathered_message_as_it_was_sent(gateway):
    gateway.send(observation("disk", text="97% full"))
    gateway.send([{"source": "ci", "text": f"job {n} failed"} for n in range(6)])
    tap(gateway, ["monitor", "disk"], "close")
    gateway.advance(301)

    inbox = read(gateway, "/")
    assert "this is your inbox" in inbox and "Closed by you: disk Was: 97% full" in inbox
    assert all(f"job {n} failed" in inbox for n in range(6))


def test_the_chart_counts_by_the_owners_day_and_by_source(start_gateway):
    gateway = start_gateway(platforms={}, timezone="America/Los_Angeles", heartbeat=LONG_LEASE)
    gateway.send([observation("disk")] * 5)
    gateway.stop()
    gateway.clock.advance(22 * 3600)  # Tuesday in UTC, and still Monday there.
    gateway = start_gateway(platforms={}, timezone="America/Los_Angeles", heartbeat=LONG_LEASE)
    gateway.send({"source": "ci", "text": "failed"})
    gateway.advance(10)

    assert "Monday 4 January: 6 inputs" in read(gateway, "/activity")
    only = read(gateway, "/activity?source=monitor")
    assert "Monday 4 January: 5 inputs, 1 ping " in only and "Tuesday" not in only.partition("Monday 4")[2]
    assert "monitor 5 1" in only and "ci 1 1" in only


def test_every_kind_of_event_has_words():
    assert set(story.TITLES) == set(KINDS.values())


def test_the_inbox_counts_what_is_held_and_does_not_understate_what_waits(gateway):
    gateway.send({"source": "news", "text": "This week", "severity": "low"})
    assert "1 message held for later" in read(gateway, "/")
    gateway.send([observation(f"disk/{n}") for n in range(150)])
    assert b"<title>(99+) Inbox" in gateway.request("GET", "/").body


def test_the_page_is_not_healthy_while_status_is_not(start_gateway, telegram):
    telegram.go_down()
    before = start_gateway()
    before.send({"source": "ci", "text": "It failed"})
    before.stop()
    gateway = start_gateway(platforms={})
    assert not gateway.request("GET", "/v1/status").body["healthy"]
    assert b">1 problem</a>" in gateway.request("GET", "/").body


def test_a_browser_that_signs_in_again_leaves_no_session_behind(gateway):
    first = sign_in(gateway, new_code(gateway))
    headers = {"X-Hushgate-Code": new_code(gateway), "X-Hushgate-Session": first}
    second = request(gateway.url, "POST", "/session", headers=headers).body["session"]
    assert (visit(gateway, first), visit(gateway, second)) == (401, 200)
