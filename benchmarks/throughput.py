"""Messages a second over 64 connections, until each is stored and decided, beside Alertmanager."""

import time
from argparse import Namespace
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks import alertmanager, load
from benchmarks.load import Load
from benchmarks.process import Failed, Gateway, Server
from benchmarks.report import Figure, skipped

_SECONDS = 4
_ALERT = {
    "labels": {"alertname": "disk", "instance": "host-#", "severity": "warning"},
    "annotations": {"summary": "The disk of host-# is 91% full"},
}
_LOADS = {
    "distinct messages, singly": Load(load.MESSAGE, _SECONDS),
    "1,000 conditions, singly": Load(load.OBSERVATION, _SECONDS, distinct=1000),
    "distinct messages, in 64s": Load(load.MESSAGE, _SECONDS, batch=64),
    "1,000 conditions, in 64s": Load(load.OBSERVATION, _SECONDS, distinct=1000, batch=64),
}


class _Result(NamedTuple):
    rate: float
    cpu_microseconds: float


def measure(options: Namespace) -> Iterator[Figure]:
    if not alertmanager.PROGRAM:
        skipped("the comparison with Alertmanager; Debian's package is prometheus-alertmanager")
    for name, work in _LOADS.items():
        with Gateway() as gateway:
            ours = _run(gateway, work)
        yield Figure(name, ours.rate, "/s", at_least=None if work.batch else 5000)
        yield Figure(f"{name}: CPU for each", ours.cpu_microseconds, "us")
        if alertmanager.PROGRAM:
            with alertmanager.Alertmanager() as rival:
                # It takes only arrays.
                theirs = _run(rival, work._replace(item=_ALERT, batch=work.batch or 1))
            yield Figure(f"{name}: Alertmanager, in memory", theirs.rate, "/s")
            yield Figure(f"{name}: hushgate / Alertmanager", ours.rate / theirs.rate, "x")


def _run(server: Server, work: Load) -> _Result:
    cpu_before = server.cpu_seconds()
    outcome = load.run(server, work)
    server.wait_until_decided()
    seconds = time.monotonic() - outcome.started_at
    if not outcome.accepted:
        raise Failed(f"{type(server).__name__} refused every post")
    return _Result(outcome.accepted / seconds, (server.cpu_seconds() - cpu_before) / outcome.accepted * 1e6)
