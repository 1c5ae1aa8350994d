"""The gateway as an ntfy server: the official apps' requests, streams, and a third party's client."""

import asyncio
import hashlib
import json
import socket
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection, HTTPException

import aiohttp
import aiontfy
import pytest

from actors.ingress import ntfy
from config.loader import ConfigError
from tests.support.harness import eventually, load_settings, observation, request
from tests.support.standins.phone_apps import NtfyApp, basic

TOKEN = NtfyApp.token
ASK = {"source": "ci", "text": "Deploy?", "kind": "ask", "choices": ["yes", "no"]}
each_base = pytest.mark.parametrize("base", ["", "/ntfy"])


@pytest.fixture
def app(open_chat):
    """It fetches nothing, so that each test's own requests are the only ones."""
    app = open_chat("ntfy")
    app.online = False
    return app


@pytest.fixture
def gateway(app, start_listening):
    return start_listening(app)


def say(gateway, text, **fields):
    return gateway.send({"source": text[:20], "text": text, **fields})


def get(gateway, path, token=TOKEN):
    return request(gateway.url, "GET", path, headers=basic(token) if token else {})


def poll(gateway, query="", base=""):
    # The iPhone app splits at every Unicode line break, as `splitlines` does.
    return [json.loads(line) for line in get(gateway, f"{base}/alerts/json?poll=1{query}").body.decode().splitlines()]


@contextmanager
def stream(gateway, path="/alerts/json", token=TOKEN):
    with closing(HTTPConnection(gateway.url.removeprefix("http://"), timeout=30)) as connection:
        connection.request("GET", path, headers=basic(token))
        with connection.getresponse() as response:
            yield response


def read(response):
    return json.loads(response.readline())


def awaited(gateway):
    return gateway.node("ntfy").actor._platform.store.awaited("ntfy", 1)


# The official apps


@each_base
def test_both_apps_check_a_user_first(gateway, base):
    assert get(gateway, f"{base}/alerts/auth") == (200, {"success": True})
    # Android takes a 404 to mean that no user is needed.
    assert [get(gateway, f"{base}/alerts/auth", token).status for token in (None, "wrong")] == [401, 401]
    assert get(gateway, f"{base}/other/auth").body["http"] == 403


@each_base
def test_android_polls_all_and_then_streams_from_its_last_id(gateway, base):
    assert poll(gateway, "&since=all", base) == []
    say(gateway, "old")
    (old,) = poll(gateway, "&since=all", base)
    assert (len(old["id"]), old["event"], old["topic"], old["message"]) == (12, "message", "alerts", "old")
    assert old["time"] == gateway.clock.now().timestamp() < old["expires"]
    say(gateway, "between")
    with stream(gateway, f"{base}/alerts/json?since={old['id']}") as response:
        assert (response.getheader("Content-Type"), read(response)["event"]) == ("application/x-ndjson", "open")
        say(gateway, "new")
        assert [read(response)["message"] for _ in range(2)] == ["between", "new"]


def test_androids_websocket_has_its_pings_answered_and_is_never_closed_in_order(gateway):
    """After an orderly close, the app does not connect again."""
    say(gateway, "old")

    async def listen():
        url = f"{gateway.url}/alerts/ws?since=all"
        async with (
            aiohttp.ClientSession(headers=basic(TOKEN)) as session,
            session.ws_connect(url, autoping=False) as ws,
        ):
            await ws.ping(b"there?")
            events = []
            while len(events) < 3:
                if (frame := await ws.receive()).type is not aiohttp.WSMsgType.PING:
                    events.append(frame.data if frame.type is aiohttp.WSMsgType.PONG else frame.json()["event"])
            assert set(events) == {"open", "message", b"there?"}
            assert awaited(gateway), "a phone that answers no ping may have received nothing"
            gateway.stop()
            while (frame := await ws.receive()).type is aiohttp.WSMsgType.PING:
                pass
            assert frame.type is not aiohttp.WSMsgType.CLOSE

    asyncio.run(listen())


@each_base
def test_a_button_works_with_no_credentials_at_the_address_that_the_app_used(gateway, base):
    flow = gateway.send(ASK)
    _, no = poll(gateway, base=base)[0]["actions"]
    assert (no["action"], no["label"], no["url"], bool(no["id"])) == (
        "http",
        "no",
        f"{gateway.url}{base}/v1/buttons",
        True,
    )
    assert request(gateway.url, no["method"], no["url"].removeprefix(gateway.url), no["body"].encode()).status == 200
    assert gateway.request("GET", f"/v1/flows/{flow}/answer").body["answer"] == "no"


def test_an_iphone_is_woken_with_only_an_id_and_fetches_exactly_that_message(app, start_listening):
    app.settings["wake_iphone"] = True
    gateway = start_listening(app, public_url="https://gate.example/")
    say(gateway, "first")
    gateway.send({"source": "ci", "text": "one\N{LINE SEPARATOR}two"})
    topic, id_, body = app.wakes[1]
    assert (topic, body) == (hashlib.sha256(b"https://gate.example/alerts").hexdigest(), b"")
    (message,) = poll(gateway, f"&id={id_}")
    assert message["id"] == id_ and message["message"].startswith("one") and poll(gateway)[1] == message
    assert get(gateway, "/alerts/json?poll=1&id=unknown").status == 404


def test_nobody_is_woken_unless_the_owner_asks(app, gateway):
    say(gateway, "quiet")
    assert (len(poll(gateway)), app.wakes) == (1, [])


def test_a_wake_up_that_fails_loses_nothing_and_is_reported_elsewhere(app, open_chat, start_listening):
    app.settings["wake_iphone"] = True
    app.inject("429", times=None)
    gateway = start_listening(app, reserve := open_chat("telegram"), public_url="https://gate.example")
    say(gateway, "kept")
    gateway.advance(2)
    assert [each["message"] for each in poll(gateway)] == ["kept"] and "Cannot wake an iPhone" in reserve.pings[0].text


# Messages


def test_aiontfy_receives_a_question_and_that_counts_as_fetched(gateway):
    async def listen():
        received = asyncio.Queue()
        async with aiohttp.ClientSession() as session:
            client = aiontfy.Ntfy(f"{gateway.url}/ntfy", session, token=TOKEN)
            task = asyncio.create_task(client.subscribe(["alerts"], received.put_nowait))
            assert (await received.get()).event == "open"
            gateway.send(ASK | {"severity": "critical"})
            message = await received.get()
            await asyncio.to_thread(eventually, lambda: not awaited(gateway))
            task.cancel()
            return message

    message = asyncio.run(asyncio.wait_for(listen(), 60))
    assert "Deploy?" in message.title and message.priority == 5
    assert [action.label for action in message.actions] == ["yes", "no"]


def test_priority_follows_severity_and_an_edit_is_silent_and_names_its_message(gateway):
    for severity in ("normal", "high"):
        say(gateway, severity, severity=severity)
    gateway.send(ASK | {"severity": "critical"})
    request(gateway.url, "POST", "/v1/buttons", poll(gateway)[2]["actions"][0]["body"].encode())
    gateway.advance(5)
    *_, ask, edit = messages = poll(gateway)
    assert [each["priority"] for each in messages] == [3, 4, 5, 2]
    assert edit["sequence_id"] == ask["id"] != edit["id"] and "actions" not in edit


@pytest.mark.parametrize(("choices", "labels"), [([], ["Answer"]), (list("abcd"), ["a", "b", "More…"])])
def test_what_no_button_can_say_leads_to_the_page(app, start_listening, choices, labels):
    gateway = start_listening(app, public_url="https://gate.example/hush")
    gateway.send(ASK | {"choices": choices})
    actions = poll(gateway)[0]["actions"]
    assert [action["label"] for action in actions] == labels
    assert (actions[-1]["action"], actions[-1]["url"]) == ("view", "https://gate.example/hush/")


def test_since_takes_every_form_of_ntfys(gateway):
    for text in "abc":
        gateway.advance(100)
        say(gateway, text)
    first = poll(gateway)[0]
    forms = {
        "none": "",
        "latest": "c",
        "150s": "bc",
        first["id"]: "bc",
        first["time"] + 200: "c",
        "AAAAAAAAAAAA": "abc",
    }
    assert {since: "".join(each["message"] for each in poll(gateway, f"&since={since}")) for since in forms} == forms
    assert get(gateway, "/alerts/json?since=whenever").status == 400


def test_server_sent_events_carry_the_same_messages(gateway):
    with stream(gateway, "/alerts/sse") as response:
        assert [response.readline()[:11] for _ in range(3)] == [b"event: open", b'data: {"id"', b"\n"]
        say(gateway, "hello")
        assert json.loads(response.readline().removeprefix(b"data: ")) == poll(gateway)[0]


# Streams


def test_a_client_that_reconnects_misses_nothing_and_gets_nothing_twice(app, gateway, start_listening):
    heard, since = [], "all"
    for round_ in range(3):
        say(gateway, f"away {round_}")
        gateway.stop()
        gateway = start_listening(app, burst={"free": 100})
        with stream(gateway, f"/alerts/json?since={since}") as response:
            say(gateway, f"here {round_}")
            heard += [read(response) for _ in range(3)][1:]
            since = heard[-1]["id"]
    assert [each["message"] for each in heard] == [f"{when} {n}" for n in range(3) for when in ("away", "here")]


def test_a_quiet_stream_gets_keepalives(gateway, monkeypatch):
    monkeypatch.setattr(ntfy, "KEEPALIVE_SECONDS", 0.01)
    with stream(gateway) as response:
        assert [read(response)["event"] for _ in range(3)] == ["open", "keepalive", "keepalive"]


def test_a_subscriber_that_reads_nothing_holds_up_nobody_and_has_fetched_nothing(gateway):
    with socket.socket() as deaf:
        deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
        deaf.connect(("127.0.0.1", int(gateway.url.rpartition(":")[2])))
        deaf.sendall(f"GET /alerts/json?token={TOKEN} HTTP/1.1\r\nHost: a\r\n\r\n".encode())
        deaf.recv(1)
        flow = gateway.send({"source": "big", "text": "é" * 3000})
        gateway.advance(61)
        assert "delivery.unfetched" in gateway.kinds(flow)
        with stream(gateway) as response:
            say(gateway, "next")
            assert [read(response).get("message") for _ in range(2)] == [None, "next"]
            eventually(lambda: not awaited(gateway))


def test_subscribers_are_limited_and_one_that_leaves_makes_room(gateway):
    with ExitStack() as connected:
        streams = [connected.enter_context(stream(gateway)) for _ in range(ntfy.MAX_STREAMS_OF_A_PHONE + 1)]
        assert [each.status for each in streams[-2:]] == [200, 429]
    eventually(lambda: get(gateway, "/alerts/json?poll=1").status == 200)


def test_idle_connections_do_not_push_a_stream_out(gateway):
    gateway.node("ingress").actor._connections._limit = 8
    with stream(gateway) as response, ExitStack() as idle:
        for _ in range(20):
            connection = idle.enter_context(closing(HTTPConnection(gateway.url.removeprefix("http://"))))
            connection.request("GET", "/healthz")
            connection.getresponse().read()
        say(gateway, "still here")
        assert [read(response).get("message") for _ in range(2)] == [None, "still here"]


# Tokens


def test_a_phones_token_reads_its_topic_and_nothing_else(app, start_listening):
    gateway = start_listening(app, sources={"ci": {"token": "ci-token"}})
    assert [get(gateway, f"/{topics}/json?poll=1").status for topics in ("other", "alerts,other")] == [403, 403]
    assert get(gateway, "/alerts/json?poll=1", "ci-token").status == 401
    for method, path in (("POST", "/ntfy/alerts"), ("GET", "/v1/status"), ("GET", "/v1/phones"), ("GET", "/history")):
        assert gateway.request(method, path, token=TOKEN).status == 401


def test_revoking_one_phone_ends_its_stream_and_leaves_the_other(gateway):
    added = gateway.request("POST", "/v1/phones", {"name": "Tablet"}).body
    with stream(gateway, token=added["token"]) as lost, stream(gateway) as kept:
        assert read(lost)["event"] == read(kept)["event"] == "open"
        gateway.request("DELETE", f"/v1/phones/{added['phone']['id']}")
        gateway.send(observation("disk"))
        assert "disk" in read(kept)["title"]
        with pytest.raises((HTTPException, ConnectionError)):
            lost.read()
    assert get(gateway, "/alerts/auth", added["token"]).status == 401


def test_a_new_token_in_the_config_ends_the_old_one(app, gateway, start_listening):
    assert get(gateway, "/alerts/auth").status == 200
    gateway.stop()
    app.settings["token"] = "another"
    gateway = start_listening(app)
    assert [get(gateway, "/alerts/auth", token).status for token in (TOKEN, "another")] == [401, 200]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"topic": "a b"}, "`topic`"),
        ({"topic": "ping"}, "`topic`"),
        ({"wake_iphone": True}, "public_url"),
        ({"token": "owner"}, "differ"),
    ],
)
def test_a_setting_that_could_never_work_is_refused(tmp_path, keys, cause):
    with pytest.raises(ConfigError, match=cause):
        load_settings(tmp_path, http={"token": "owner"}, platforms={"ntfy": {"topic": "a", "token": "b", **keys}})
