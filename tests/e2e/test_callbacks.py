"""Signed callbacks, to a receiver on loopback."""

import hashlib
import hmac
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from typing import NamedTuple

import pytest

from tests.support.harness import eventually, observation
from tests.support.process import CHECKOUT

SECRET = "the-callback-secret"


class Received(NamedTuple):
    path: str
    headers: object
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status = 500 if b"poison" in body else self.server.statuses.get(self.path, 204)
        self.server.received.append(Received(self.path, self.headers, body))
        if status:  # Or it hangs up without a word.
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    def do_GET(self):
        self.do_POST()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def receiver():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.received, server.statuses = [], {}
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def calling(start_phone, receiver):
    url = f"http://127.0.0.1:{receiver.server_port}"
    sources = {name: {"callback_url": f"{url}/{name}", "callback_secret": SECRET} for name in ("deploy", "monitor")}
    return start_phone(sources=sources)


def answered(phone, text="Ship it?", **fields):
    flow, question = phone.ask(text, "yes", "no", **fields)
    phone.taps(question, "yes")
    return flow


def finished(phone, count=1):
    eventually(lambda: len(phone.events("job.finished")) >= count)
    return [event.payload.error for event in phone.events("job.finished")]


def test_an_answer_is_posted_with_a_signature_of_its_time_and_body(calling, receiver):
    flow = answered(calling, id="release-42")
    assert finished(calling) == [None]

    (call,) = receiver.received
    signed = call.headers["X-Hushgate-Timestamp"].encode() + b"." + call.body
    assert (
        call.headers["X-Hushgate-Signature"]
        == "sha256=" + hmac.new(SECRET.encode(), signed, hashlib.sha256).hexdigest()
    )
    assert 0 <= calling.clock.now().timestamp() - int(call.headers["X-Hushgate-Timestamp"]) < 60
    assert call.json | {"callbackId": 0} == {
        "callbackId": 0,
        "flowId": flow,
        "source": "deploy",
        "id": "release-42",
        "anomalyId": None,
        "answer": "yes",
        "via": "tap",
        "platform": "telegram",
    }
    assert SECRET not in str(calling.gateway.trace(flow))


def test_a_no_s_comment_is_posted_with_it(calling, receiver):
    calling.says("No, do staging first", calling.ask("Ship it?", "yes", "no")[1])
    finished(calling)
    assert [(call.json["answer"], call.json["comment"]) for call in receiver.received] == [("no", "do staging first")]


def test_the_manual_s_check_takes_a_callback_and_refuses_a_changed_or_old_one(calling, receiver):
    answered(calling)
    finished(calling)
    (call,), names = receiver.received, {}
    exec(re.search(r"(?s)```python\n(.*?)```", (CHECKOUT / "docs/asking.md").read_text())[1], names)
    names["time"] = SimpleNamespace(time=lambda: calling.clock.now().timestamp())

    assert names["is_genuine"](SECRET, call.headers, call.body)
    assert not names["is_genuine"](SECRET, call.headers, call.body.replace(b"yes", b"no"))
    assert not names["is_genuine"](SECRET, {}, call.body)
    calling.wait(300)
    assert not names["is_genuine"](SECRET, call.headers, call.body)


def test_an_acknowledgement_names_its_incident(calling, receiver):
    calling.post(observation("disk"))
    calling.taps(calling.last, "Ack")
    finished(calling)
    assert [(call.json["anomalyId"], call.json["answer"]) for call in receiver.received] == [("disk", "ack")]


@pytest.mark.parametrize("status", [503, None])
def test_callbacks_are_tried_again_across_a_restart_and_arrive_in_order(calling, receiver, status):
    receiver.statuses["/deploy"] = status
    flows = [answered(calling, "Ship it?"), answered(calling, "Tag it?")]
    eventually(lambda: calling.events("job.tried"))
    calling.gateway.stop()
    assert len({call.body for call in receiver.received}) == 1

    receiver.statuses.clear()
    calling.restart(down_for=120)
    assert finished(calling, 2) == [None, None]
    assert [call.json["flowId"] for call in receiver.received[-2:]] == flows
    assert len({call.body for call in receiver.received}) == 2


@pytest.mark.parametrize("outage_tries", [0, 14])
def test_one_that_always_fails_steps_aside_for_its_source_s_later_ones(calling, receiver, outage_tries):
    receiver.statuses["/deploy"] = 503
    answered(calling, id="poison")
    flow = answered(calling, "Tag it?")
    eventually(lambda: calling.wait() or len(calling.events("job.tried")) >= outage_tries)
    receiver.statuses.clear()

    (done,) = eventually(lambda: calling.wait() or calling.events("job.finished"))
    assert (done.flow_id, done.payload.error) == (flow, None)


def test_a_failing_receiver_shows_in_status_and_holds_up_no_other_source(calling, receiver):
    receiver.statuses["/deploy"] = 500
    answered(calling)
    answered(calling, source="monitor")
    assert finished(calling) == [None]

    (problem,) = eventually(lambda: calling.wait() or calling.gateway.gateway.problems())
    assert problem.what.startswith("callbacks to deploy are failing")
    assert calling.gateway.request("GET", "/healthz").status == 200


@pytest.mark.parametrize(("status", "seconds"), [(302, 900), (307, 900), (400, 900), (500, 86400)])
def test_in_the_end_the_owner_is_told_and_no_redirect_was_followed(calling, receiver, status, seconds):
    receiver.statuses["/deploy"] = status
    flow = answered(calling)
    eventually(lambda: calling.events("job.tried"))
    calling.restart(down_for=seconds)

    assert finished(calling) == [f"it answered {status}"]
    calling.wait()
    assert any("Your answer did not reach deploy" in ping.text for ping in calling.chat.pings)
    assert {call.path for call in receiver.received} == {"/deploy"}
    assert calling.answer(flow)["answer"] == "yes"
