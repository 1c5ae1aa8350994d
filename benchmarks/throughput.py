"""Messages a second over 64 connections, until each is stored and decided, beside Alertmanager.

"Alerts" are posted to /api/v2/alerts in batches of 64, the same bytes to both. The rest go to /v1/messages.
"""

import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks import alertmanager, load
from benchmarks.load import Load
from benchmarks.process import Gateway, Server
from benchmarks.report import Figure, skipped
from tests.support.process import Failed

_SECONDS = 3
_ALERTS = Load(load.ALERT, _SECONDS, items=10_000_000, distinct=1000, batch=64, path="/api/v2/alerts")
_READINGS = {**load.ALERT, "annotations": {"summary": "The disk of host-# has ^ bytes free"}}
# Alertmanager's nearest to a message of our own API. It takes only arrays.
_PLAIN_ALERT = {
    "labels": {"alertname": "disk", "instance": "host-#", "severity": "warning"},
    "annotations": {"summary": "The disk of host-# is 91% full"},
}
LOADS = {
    # Each with the least that hushgate's rate may be, as a multiple of Alertmanager's.
    "distinct messages, singly": (Load(load.MESSAGE, _SECONDS), 0.5),
    "1,000 conditions, singly": (Load(load.OBSERVATION, _SECONDS, distinct=1000), 0.5),
    "distinct messages, in 64s": (Load(load.MESSAGE, _SECONDS, batch=64), None),
    "1,000 conditions, in 64s": (Load(load.OBSERVATION, _SECONDS, distinct=1000, batch=64), None),
    "1,000 alerts resent": (_ALERTS, 2),
    "10,000 alerts resent": (_ALERTS._replace(distinct=10_000), None),
    "1,000 alerts, new readings": (_ALERTS._replace(item=_READINGS), None),
    "first-seen alerts": (_ALERTS._replace(distinct=None, items=20_000), None),
}


class _Result(NamedTuple):
    rate: float
    cpu_microseconds: float


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--load", default="", metavar="WORDS", help="for throughput: only the loads with these words")


def measure(options: Namespace) -> Iterator[Figure]:
    if not alertmanager.PROGRAM:
        skipped("the comparison with Alertmanager; Debian's package is prometheus-alertmanager")
    for name, (work, target) in LOADS.items():
        if options.load not in name:
            continue
        with Gateway() as gateway:
            ours = run(gateway, work)
        yield Figure(name, ours.rate, "/s")
        yield Figure(f"{name}: CPU for each", ours.cpu_microseconds, "us")
        if alertmanager.PROGRAM:
            with alertmanager.Alertmanager() as rival:
                theirs = run(rival, work if work.path else work._replace(item=_PLAIN_ALERT, batch=work.batch or 1))
            yield Figure(f"{name}: Alertmanager, in memory", theirs.rate, "/s")
            yield Figure(f"{name}: Alertmanager, CPU for each", theirs.cpu_microseconds, "us")
            yield Figure(f"{name}: hushgate / Alertmanager", ours.rate / theirs.rate, "x", at_least=target)


def run(server: Server, work: Load) -> _Result:
    if work.path and work.distinct:
        # Both have met each alert before the clock starts: first sight is a load of its own.
        load.run(server, work._replace(items=work.distinct))
        server.wait_until_decided()
    cpu_before = server.cpu_seconds()
    outcome = load.run(server, work)
    server.wait_until_decided()
    seconds = time.monotonic() - outcome.started_at
    if not outcome.accepted:
        raise Failed(f"{type(server).__name__} refused every post")
    return _Result(outcome.accepted / seconds, (server.cpu_seconds() - cpu_before) / outcome.accepted * 1e6)
