"""The production wiring in this process, on a clock that the test moves."""

import http.client
import json
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import pytest

from actors import disk
from actors.ingress.actor import Ingress
from config import loader
from stream.reports.audit import audit
from stream.views.files import UPLOADING
from supervisors.gateway import Gateway

# Each gateway writes its reserve at its first start, and only those in processes of their own ever fill a disk.
disk._RESERVE_BYTES = 4096

START = datetime(2027, 1, 4, 9, tzinfo=UTC)


DAILY_REMINDERS = pytest.mark.config(latch={"remind_after": "off"})
"""For a test that counts a critical's other pings."""


def configured(request, config):
    """With the keys of the test's `config` mark."""
    mark = request.node.get_closest_marker("config")
    return {**(mark.kwargs if mark else {}), **config}


def write_config(folder, **config):
    config = {"data_dir": str(folder / "data"), "timezone": "UTC", "http": {"listen": "127.0.0.1:0"}, **config}
    path = folder / "config.yaml"
    path.write_text(json.dumps(config))
    return path


def load_settings(folder, **config):
    return loader.load(write_config(folder, **config))


def observation(anomaly_id, state="open", severity="normal", *, source="monitor", text=None, **evidence):
    evidence = {"anomalyId": anomaly_id, "state": state, "severity": severity, **evidence}
    return {"source": source, "text": text or f"{anomaly_id} is {state}", "evidence": evidence}


def eventually(condition, seconds=20):
    """Waits for another thread or process. Simulated time is moved with `advance`, never by waiting."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.001)
    return result


class Answer(NamedTuple):
    status: int
    body: object


def request(url, method, path, body=None, token=None, headers=()):
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    with closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=30)) as connection:
        authorization = {"Authorization": f"Bearer {token}"} if token else {}
        connection.request(method, path, data, {**authorization, **dict(headers)})
        response = connection.getresponse()
        text = response.read()
        is_json = response.getheader("Content-Type", "").startswith("application/json")
        return Answer(response.status, json.loads(text) if is_json else text)


class InProcess:
    def __init__(self, settings, clock):
        self.clock = clock
        self.gave_up = []
        self.gateway = Gateway(settings, clock, self.gave_up.append)
        self._running = ExitStack()

    def __enter__(self):
        with ExitStack() as starting:
            starting.enter_context(self.gateway)
            self.url, self.token = self.gateway.url, self.gateway.services.folder.token()
            self.views = starting.enter_context(closing(self.gateway.services.open_views()))
            self.settle()
            self._running = starting.pop_all()
        return self

    def __exit__(self, *exception):
        self.stop()

    def stop(self):
        self._running.close()

    def node(self, name):
        return next(node for node in self.gateway.root.walk() if node.name == name)

    def request(self, method, path, body=None, token=None):
        return request(self.url, method, path, body, token or self.token)

    def post(self, body):
        """Returns the flow id, or a list of them, as soon as the body is accepted."""
        status, answer = self.request("POST", "/v1/messages", body)
        assert status == 202, answer
        return answer["flowId"] if isinstance(answer, dict) else [each["flowId"] for each in answer]

    def send(self, body):
        """Posts, and waits for all that follows at this instant."""
        flow = self.post(body)
        self.settle()
        return flow

    def trace(self, flow):
        return self.request("GET", f"/v1/flows/{flow}").body["events"]

    def kinds(self, flow):
        return [event["kind"] for event in self.trace(flow)]

    def audit(self):
        return audit(self.views, self.clock.now())

    def settle(self, *, ignoring=()):
        """Waits until no actor, apart from those named, has anything to do."""

        def idle():
            nodes = [node for node in self.gateway.root.walk() if node.name not in ignoring]
            if self.node("journal").actor is None:
                # Whoever writes is waiting for it, and it is waiting for the clock.
                nodes = [node for node in nodes if node.children]
            elif self.gateway.services.journal.waiting and "journal" not in ignoring:
                return False
            return not any(_working(actor) for node in nodes if (actor := node.actor))

        def steady():
            # Work may move to an actor that was already looked at, so look until nothing has moved.
            head = self.views.head()
            return all(idle() and not time.sleep(0) for _ in range(4)) and head == self.views.head()

        eventually(steady)

    def advance(self, seconds, *, ignoring=()):
        """Lets time pass with the gateway running. For downtime, move the clock itself."""
        end = self.clock.now() + timedelta(seconds=seconds)
        while (left := (end - self.clock.now()).total_seconds()) > 0:
            self.settle(ignoring=ignoring)
            self.clock.advance(min(left, max(self._quiet_seconds(ignoring), self.clock.next_alarm() or 0, 0.001)))
        self.settle(ignoring=ignoring)

    def _quiet_seconds(self, ignoring):
        """How far the clock may leap, so that an idle day does not take a step for each routine check."""
        sending = f"""SELECT count(*) FROM deliveries
                      WHERE status = 'queued' OR (status = 'sent' AND changed > as_of) OR {UPLOADING}"""
        disturbed = ignoring or self.gateway.problems() or self.gateway.services.journal.backlog
        if disturbed or self.views.value(sending) or (timer := self.views.next_timer()) is None:
            return 0
        return (timer - self.clock.now()).total_seconds()


def _working(actor):
    if isinstance(actor, Ingress):
        return actor.probed or actor.stopping
    return actor.busy or actor.stopping or actor.probed or actor.mailbox_depth() or getattr(actor, "_woken", False)
