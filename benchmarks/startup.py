"""From launch, on a new data folder, to the first 202."""

import statistics
import time
from argparse import Namespace
from collections.abc import Iterator

from benchmarks.process import Gateway
from benchmarks.report import Figure
from tests.support.process import wait_until
from tests.support.standins.telegram import FakeTelegram

_RUNS = 3
_HELLO = {"source": "startup", "text": "Hello"}


def measure(options: Namespace) -> Iterator[Figure]:
    console = statistics.median(_on_console() for _ in range(_RUNS))
    yield Figure(f"console: first 202, median of {_RUNS}", console, "ms", at_most=1000)
    accepted, delivered = map(statistics.median, zip(*(_on_telegram() for _ in range(_RUNS)), strict=True))
    yield Figure(f"Telegram: first 202, median of {_RUNS}", accepted, "ms", at_most=1000)
    yield Figure(f"Telegram: first delivery, median of {_RUNS}", delivered, "ms")


def _first_202(gateway: Gateway) -> float:
    gateway.post(_HELLO)
    return (time.perf_counter() - gateway.launched_at) * 1000


def _on_console() -> float:
    with Gateway() as gateway:
        return _first_202(gateway)


def _on_telegram() -> tuple[float, float]:
    with FakeTelegram() as telegram, Gateway(platforms={"telegram": telegram.settings}) as gateway:
        accepted = _first_202(gateway)
        first, *_ = wait_until(lambda: telegram.pings, "the first delivery")
        return accepted, (first.arrived - gateway.launched_at) * 1000
