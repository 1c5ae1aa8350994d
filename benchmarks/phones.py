"""From a POST to a connected ntfy subscriber, and the memory that ntfy and Web Push each add when idle."""

import json
import statistics
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection

from benchmarks.process import HOST, Failed, Gateway, wait_until
from benchmarks.report import Figure, percentile
from tests.support.standins.phone_apps import PushBrowser

_SAMPLES = 40
_PACE_SECONDS = 0.3
"""The sender paces itself to four messages a second. Any faster and that would be what is measured."""
_UNGATHERED = {"free": 1000}


def measure(options: Namespace) -> Iterator[Figure]:
    with Gateway() as gateway:
        gateway.post({"source": "idle", "text": "Hello"})
        plain = _idle_memory(gateway)
    with (
        Gateway(platforms={"ntfy": {"topic": "alerts", "token": "phone"}}, burst=_UNGATHERED) as gateway,
        closing(HTTPConnection(HOST, gateway.port, timeout=30)) as phone,
    ):
        phone.request("GET", "/alerts/json", headers={"Authorization": "Bearer phone"})
        stream, samples = phone.getresponse(), []
        for number in range(_SAMPLES):
            time.sleep(_PACE_SECONDS)
            started = time.perf_counter()
            gateway.post({"source": f"probe-{number}", "text": f"Backup {number} failed"})
            while (message := json.loads(stream.readline()))["event"] != "message":
                pass
            samples.append((time.perf_counter() - started) * 1000)
            if f"Backup {number} failed" not in message["message"]:
                raise Failed("the subscriber got another message than was posted")
        yield Figure(f"post to subscriber: median of {_SAMPLES}", statistics.median(samples), "ms", at_most=10)
        yield Figure(f"post to subscriber: p99 of {_SAMPLES}", percentile(samples, 99), "ms")
        yield Figure("idle memory added by ntfy", _idle_memory(gateway) - plain, "MB", at_most=15)
    with PushBrowser() as browser, Gateway(platforms={"push": browser.settings}) as gateway:
        gateway.call("POST", "/phones", {"name": "probe", "subscription": browser.subscription}, expect=201)
        # So that whatever loads on first use is counted.
        gateway.post({"source": "idle", "text": "Hello"})
        wait_until(lambda: browser.received, "a push")
        yield Figure("idle memory added by push", _idle_memory(gateway) - plain, "MB", at_most=15)


def _idle_memory(gateway: Gateway) -> float:
    gateway.wait_until_decided()
    time.sleep(1)
    return gateway.memory_mb()
