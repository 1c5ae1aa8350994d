"""The Redis backend beside the embedded one, and how long a standby takes to take over."""

import shutil
import statistics
import subprocess
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks import load
from benchmarks.load import Load
from benchmarks.process import Gateway
from benchmarks.report import Figure, skipped
from tests.support.process import Failed, wait_until
from tests.support.standins.telegram import FakeTelegram

_LOADS = {"singly": Load(load.MESSAGE, 3), "in 64s": Load(load.MESSAGE, 3, batch=64)}
_SAMPLES = 100


class _Standby(Gateway):
    ready_path = "/v1/status"


def measure(options: Namespace) -> Iterator[Figure]:
    if not shutil.which("redis-server"):
        skipped("the Redis backend; Debian's package is redis-server")
        return
    for name, work in _LOADS.items():
        yield from _figures("embedded", name, work, {})
        with _redis() as config:
            yield from _figures("Redis", name, work, config)
    with _redis() as config:
        yield Figure("from killing the owner to the standby's first ping", _takeover(config), "s", at_most=15)


@contextmanager
def _redis() -> Iterator[dict[str, object]]:
    """Set as the docs ask, on the same disk as the gateway."""
    with tempfile.TemporaryDirectory(prefix="hushgate-benchmark-") as folder:
        socket = Path(folder, "socket")
        options = ["--port", "0", "--unixsocket", str(socket), "--save", "", "--appendonly", "yes"]
        command = ["redis-server", "--dir", folder, *options, "--appendfsync", "always"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
            try:
                wait_until(socket.exists, "Redis to start")
                yield {"redis": {"url": f"unix://{socket}"}, "stream": {"backend": "redis"}}
            finally:
                server.kill()


def _figures(backend: str, name: str, work: Load, config: dict[str, object]) -> Iterator[Figure]:
    with Gateway(**config) as gateway:
        if not work.batch:
            samples = [_milliseconds(gateway, number) for number in range(_SAMPLES)]
            yield Figure(f"{backend}: a lone post, median of {_SAMPLES}", statistics.median(samples), "ms")
        outcome = load.run(gateway, work)
        gateway.wait_until_decided()
        if not outcome.accepted:
            raise Failed(f"the {backend} backend refused every post")
        rate = outcome.accepted / (time.monotonic() - outcome.started_at)
        yield Figure(f"{backend}: stored and decided, {name}", rate, "/s")


def _milliseconds(gateway: Gateway, number: int) -> float:
    started = time.perf_counter()
    gateway.post({"source": "benchmark", "text": f"Message {number}"})
    return (time.perf_counter() - started) * 1000


def _takeover(config: dict[str, object]) -> float:
    with FakeTelegram() as telegram:
        config = {**config, "platforms": {"telegram": telegram.settings}}
        with Gateway(**config) as owner, _Standby(**config) as standby:
            wait_until(lambda: telegram.calls, "the owner to connect")
            owner.process.kill()
            killed_at = time.perf_counter()

            def accepted() -> object:
                with suppress(Failed):
                    return standby.post({"source": "benchmark", "text": "Still here", "id": "once"})
                return None

            wait_until(accepted, "the standby to accept", every=0.05)
            return wait_until(lambda: telegram.pings, "a ping")[0].arrived - killed_at
