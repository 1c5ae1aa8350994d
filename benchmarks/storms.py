"""Memory across many huge gathered messages of one size, which tells a high-water mark from a leak."""

from argparse import Namespace
from collections.abc import Iterator
from statistics import median

from benchmarks.process import Gateway
from benchmarks.report import Figure
from tests.support.process import wait_until

_STORMS, _REQUESTS, _BATCH = 50, 360, 100
_HOLD_SECONDS = 4
"""Long enough for a whole storm to be posted, so that it goes as one message."""


def _sent(gateway: Gateway) -> bool:
    counts = gateway.counts()
    return not (counts["undecided"] or counts["held"] or counts["queued"])


def measure(options: Namespace) -> Iterator[Figure]:
    memory = []
    # With fewer free pings, the sources would be gathered together, under a hold that keeps doubling.
    with Gateway(burst={"hold_s": _HOLD_SECONDS, "free": _STORMS}) as gateway:
        for storm in range(_STORMS):
            for request in range(_REQUESTS):
                gateway.post([{"source": f"storm-{storm}", "text": f"{request}.{n} timed out"} for n in range(_BATCH)])
            wait_until(lambda: _sent(gateway), "the storm's message", every=0.2)
            memory.append(gateway.memory_mb())
        yield Figure("inputs", _STORMS * _REQUESTS * _BATCH)
        yield Figure("pings", gateway.counts()["pingsLastDay"])
    half, tenth = _STORMS // 2, _STORMS // 10
    yield Figure("memory at its highest", max(memory), "MB")
    yield Figure("memory at the end", end := median(memory[-tenth:]), "MB")
    yield Figure("memory gained in the second half", end - median(memory[half : half + tenth]), "MB", at_most=5)
