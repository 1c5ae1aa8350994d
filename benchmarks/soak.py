"""Memory, threads and open files under steady mixed traffic. It runs only with `--soak MINUTES`."""

import random
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from itertools import count
from statistics import median

from benchmarks.process import Gateway
from benchmarks.report import Figure, skipped

_REQUESTS_A_SECOND = 20
_GROWTH = {"memory": ("MB", 5), "threads": ("", 2), "open files": ("", 2)}


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--soak", type=float, metavar="MINUTES", help="how long the soak runs")


def _traffic(gateway: Gateway, chance: random.Random, number: int) -> None:
    """Ten inputs, with names that never repeat among them, and the reads that a person or a script would make."""
    state, severity = chance.choice(("open", "open", "resolved")), chance.choice(("low", "normal", "high", "critical"))
    seen = {"source": "monitor", "text": f"reading {number}", "severity": severity}
    flow, *_ = gateway.post(
        [
            {"source": f"job-{number}", "text": "failed", "id": str(number)},
            {"source": "storm", "text": f"request {number} timed out"},
            {"source": "build", "text": f"step {number}", "kind": "progress", "topic": str(number // 100)},
            {**seen, "evidence": {"anomalyId": f"run-{number}", "state": state}},
            *({**seen, "evidence": {"anomalyId": f"disk-{chance.randrange(500)}", "state": state}} for _ in range(6)),
        ]
    )
    if number % 20 == 0:
        gateway.call("GET", f"/v1/flows/{flow['flowId']}")
        gateway.counts()


def measure(options: Namespace) -> Iterator[Figure]:
    if not options.soak:
        skipped("the soak, which needs --soak MINUTES")
        return
    chance, samples = random.Random(0), []
    with Gateway() as gateway:
        started = time.monotonic()
        for number in count():
            if (now := time.monotonic()) > started + options.soak * 60:
                break
            time.sleep(max(0, started + number / _REQUESTS_A_SECOND - now))
            _traffic(gateway, chance, number)
            if number % _REQUESTS_A_SECOND == 0:
                samples.append((gateway.memory_mb(), gateway.process.num_threads(), gateway.process.num_fds()))
        gateway.wait_until_decided()
    yield Figure("inputs", 10 * number)
    # Caches fill in the first half.
    half, tenth = len(samples) // 2, max(1, len(samples) // 10)
    for (name, (unit, allowed)), series in zip(_GROWTH.items(), zip(*samples, strict=True), strict=True):
        yield Figure(f"{name} at the end", end := median(series[-tenth:]), unit)
        yield Figure(f"{name} gained in the second half", end - median(series[half : half + tenth]), unit, allowed)
