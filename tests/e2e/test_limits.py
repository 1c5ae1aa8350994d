"""Input past each limit, against a real process that may not use much memory."""

import gzip
import json
import resource
import sys

from protocols.intake import MAX_REQUEST_BYTES, MAX_TEXT_BYTES
from tests.support.harness import request

CAP_BYTES = 512 * 1024 * 1024
BOMB = gzip.compress(b" " * (4 * MAX_REQUEST_BYTES), 9) * 10
ROUTES = ("/v1/messages", "/api/v2/alerts", "/hooks/alertmanager", "/hooks/slack", "/hooks/kuma", "/gotify/message")


def test_input_past_each_limit_is_refused_under_a_memory_cap(hushgate):
    cap = f"resource.setrlimit({resource.RLIMIT_DATA}, ({CAP_BYTES}, {CAP_BYTES}))"
    # Each thread's stack counts towards the cap, though almost none of it is ever used.
    program = f"import resource, threading, hushgate.cli; {cap}; threading.stack_size(2 << 20); hushgate.cli.main()"
    gateway = hushgate.start([sys.executable, "-c", program, "run"])

    def status(route, body, **headers):
        return request(
            gateway.url, "POST", route, body, gateway.token, {"Content-Type": "application/json", **headers}
        )[0]

    for route in ROUTES:
        assert status(route, b" " * (MAX_REQUEST_BYTES + 1)) == 413, route
        assert status(route, BOMB, **{"Content-Encoding": "gzip"}) == 413, route
        assert status(route, b"[" * MAX_REQUEST_BYTES) in (400, 413), route
        assert status(route, b'{"a":' * (MAX_REQUEST_BYTES // 5)) in (400, 413), route
    too_long = {"source": "ci", "text": "x" * (MAX_TEXT_BYTES + 1)}
    assert status("/v1/messages", json.dumps([too_long] * 90).encode()) == 413
    assert status("/v1/messages", b'{"source":"ci","text":"x","evidence":{"a":[%s[]]}}' % (b"[]," * 8_000_000)) == 413

    gateway.wait_for_receipt(gateway.post("still here"))
    assert gateway.request("GET", "/v1/status").body["problems"] == []
