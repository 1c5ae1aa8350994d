"""Events a second from Redis, until each is stored and decided: from a list as work, and from the channel observed."""

import json
import shutil
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from benchmarks.process import Gateway
from benchmarks.report import Figure, skipped
from tests.support.process import wait_until
from tests.support.redis_server import RedisServer

_EVENTS = 40_000
_CHANNEL, _WORK, _RESULTS = "test:gateway:events", "test:koko:events", "test:koko:results"


def measure(options: Namespace) -> Iterator[Figure]:
    if not (program := shutil.which("redis-server")):
        skipped("the bridge; Debian's package is redis-server")
        return
    with tempfile.TemporaryDirectory(prefix="hushgate-benchmark-") as folder:
        server = RedisServer(program, Path(folder, "redis"), ())
        try:
            for mode in ("claim", "observe"):
                with Gateway(redis={"url": server.url}, bridge={"mode": mode, "prefix": "test"}) as gateway:
                    yield from _run(mode, gateway, server.client)
        finally:
            server.kill()


def _run(mode: str, gateway: Gateway, redis) -> Iterator[Figure]:
    wait_until(lambda: redis.pubsub_numsub(_CHANNEL)[0][1], "the bridge to subscribe")
    sending = redis.pipeline(transaction=False)
    for start in range(0, _EVENTS, 1000):
        events = [_event(n) for n in range(start, start + 1000)]
        if mode == "claim":
            sending.lpush(_WORK, *events)
        else:
            for event in events:
                sending.publish(_CHANNEL, event)
    started, cpu_before = time.monotonic(), gateway.cpu_seconds()
    sending.execute()
    if mode == "claim":
        name = "pushed: stored, decided, result pushed"
        wait_until(lambda: redis.llen(_RESULTS) >= _EVENTS and not redis.exists(_WORK), "every result", 120)
    else:
        name = "published: stored and rehearsed"
        redis.publish(_CHANNEL, "the end")
        wait_until(lambda: "badEvents" in json.dumps(gateway.call("GET", "/v1/actors")), "the last", 120, every=0.1)
        gateway.wait_until_decided()
    yield Figure(name, _EVENTS / (time.monotonic() - started), "/s", at_least=5000)
    yield Figure(f"{name}: CPU for each", (gateway.cpu_seconds() - cpu_before) / _EVENTS * 1e6, "us")


def _event(n: int) -> str:
    data = {"text": f"The disk of host-{n % 1000} is 91% full", "anomalyId": f"disk-{n % 1000}"}
    return json.dumps({"id": f"event-{n}", "type": "disk.filling", "source": "monitor", "payload": data, "ts": n})
