"""From the start of a POST to the call that Telegram receives, when quiet and during a flood."""

import re
import statistics
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks import load
from benchmarks.process import Gateway
from benchmarks.report import Figure, percentile
from tests.support.process import Failed, wait_until
from tests.support.standins.telegram import FakeTelegram

_SAMPLES = 20
_FLOOD_SAMPLES = 100
# The sender paces itself to one call a second. Any faster and that would be what is measured.
_PACE_SECONDS = 1.05
# So many sources in a row would be gathered as a storm. The flood gets as many free pings, so they go elsewhere.
_NO_STORM = {"burst": {"free": _SAMPLES + _FLOOD_SAMPLES}, "sources": {"load": {"platforms": ["console"]}}}


class _Probe:
    def __init__(self, gateway: Gateway, telegram: FakeTelegram) -> None:
        self.gateway, self._telegram, self._sent = gateway, telegram, 0

    def milliseconds(self, **fields: object) -> float:
        """Each comes from a new source, so that the burst gate lets it through."""
        self._sent += 1
        source = f"probe-{self._sent}"
        named = re.compile(rf"{source}\b").search
        started = time.perf_counter()
        self.gateway.post({"source": source, "text": "The nightly backup failed", **fields})
        # The stand-in stamps the arrival, so polling slowly costs no accuracy and takes no CPU from the gateway.
        found = wait_until(lambda: [m for m in self._telegram.pings if named(m.first_text)], "a ping", every=0.1)
        return (found[0].arrived - started) * 1000


@contextmanager
def _probe() -> Iterator[_Probe]:
    with FakeTelegram() as telegram, Gateway(platforms={"telegram": telegram.settings}, **_NO_STORM) as gateway:
        wait_until(lambda: telegram.calls, "the sender to connect")
        yield _Probe(gateway, telegram)


def measure(options: Namespace) -> Iterator[Figure]:
    # A gateway for each kind, taking turns, gives twice the samples in the time that pacing allows.
    with _probe() as first, _probe() as second:
        plain, incident = [], []
        for _ in range(_SAMPLES):
            for probe, samples, fields in ((first, plain, {}), (second, incident, {"evidence": {"anomalyId": "disk"}})):
                time.sleep(_PACE_SECONDS / 2 - 0.1)
                samples.append(probe.milliseconds(**fields))
        yield from _figures("message", plain, median=10)
        yield from _figures("incident", incident, median=10)
        yield from _figures("critical in a flood", _during_flood(first), p99=50)


def _during_flood(probe: _Probe) -> list[float]:
    samples = []
    with load.running(probe.gateway, load.Load(load.MESSAGE, seconds=2 * _FLOOD_SAMPLES)) as flood:
        # By then the flood has had its free pings, and gathers.
        time.sleep(2)
        while len(samples) < _FLOOD_SAMPLES and flood.poll() is None:
            time.sleep(_PACE_SECONDS - 0.1)
            samples.append(probe.milliseconds(severity="critical"))
        if flood.poll() is not None:
            raise Failed("the flood ended before the criticals did")
    return samples


def _figures(
    name: str, samples: list[float], median: float | None = None, p99: float | None = None
) -> Iterator[Figure]:
    yield Figure(f"{name}: median of {len(samples)}", statistics.median(samples), "ms", at_most=median)
    yield Figure(f"{name}: p99 of {len(samples)}", percentile(samples, 99), "ms", at_most=p99)
