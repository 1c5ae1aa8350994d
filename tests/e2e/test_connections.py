"""A real process with few file descriptors, and what an idle one holds."""

import http.client
import json
import resource
import socket
import sys
from contextlib import ExitStack, closing

import psutil
import pytest

from actors.ingress.connections import raise_descriptor_limit
from tests.support.process import wait_until

CROWD = 1100


def start_with_descriptors(hushgate, soft, hard):
    limit = f"resource.setrlimit({resource.RLIMIT_NOFILE}, ({soft}, {hard}))"
    return hushgate.start([sys.executable, "-c", f"import resource, hushgate.cli; {limit}; hushgate.cli.main()", "run"])


@pytest.fixture
def connect():
    raise_descriptor_limit()
    with ExitStack() as connections:

        def connect(gateway):
            host, port = gateway.url.removeprefix("http://").split(":")
            return connections.enter_context(socket.create_connection((host, int(port)), 30))

        yield connect


def ask(gateway, connection, method, path, body=None):
    connection.request(method, path, body and json.dumps(body), {"Authorization": f"Bearer {gateway.token}"})


def answer(connection):
    response = connection.getresponse()
    return response.status, response.read()


@pytest.mark.parametrize("habit", ["silent", "half a header", "half a body", "idle after a request"])
def test_a_crowd_of_connections_keeps_out_no_post_and_ends_no_long_poll(hushgate, connect, habit):
    gateway = start_with_descriptors(hushgate, 1024, 1024)
    head = f"POST /v1/messages HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {gateway.token}\r\n"
    said = {
        "silent": "",
        "half a header": head,
        "half a body": head + "Content-Length: 50\r\n\r\n{",
        "idle after a request": "GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n",
    }[habit]
    question = gateway.post("Ship it?", kind="ask")
    address = gateway.url.removeprefix("http://")
    with closing(http.client.HTTPConnection(address)) as poll, closing(http.client.HTTPConnection(address)) as sender:
        ask(gateway, poll, "GET", f"/v1/flows/{question}/answer?wait=50")
        ask(gateway, sender, "POST", "/v1/messages", {"source": "ci", "text": "before the crowd"})
        assert answer(sender)[0] == 202

        for _ in range(CROWD):
            connect(gateway).sendall(said.encode())

        gateway.wait_for_receipt(gateway.post("through the crowd", severity="critical"))
        assert gateway.log.count("connections are open") == 1 and "Traceback" not in gateway.log
        assert psutil.Process(gateway.process.pid).num_fds() < 600
        if habit in ("silent", "half a header"):
            ask(gateway, sender, "POST", "/v1/messages", {"source": "ci", "text": "on the same connection"})
            assert answer(sender)[0] == 202
        assert gateway.request("DELETE", f"/v1/flows/{question}").status == 202
        assert b"withdrawn" in answer(poll)[1]


def test_a_low_soft_limit_is_raised_so_that_no_connection_need_be_closed(hushgate, connect):
    gateway = start_with_descriptors(hushgate, 1024, 4096)

    for _ in range(CROWD):
        connect(gateway)

    gateway.wait_for_receipt(gateway.post("with room to spare"))
    assert psutil.Process(gateway.process.pid).num_fds() > CROWD and "connections are open" not in gateway.log


def test_an_idle_gateway_on_telegram_has_at_most_36_threads(hushgate, live_telegram):
    hushgate.configure(platforms={"telegram": live_telegram.settings})
    gateway = hushgate.start()
    gateway.post("hello")
    # Not through the API, whose reads start a pool of their own.
    wait_until(lambda: live_telegram.pings)

    threads = psutil.Process(gateway.process.pid).num_threads
    wait_until(lambda: threads() <= 36, threads)
