"""The page's screens and the inspecting commands on a huge store, beside a small one."""

import os
import random
import sqlite3
import statistics
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from benchmarks.process import Gateway
from benchmarks.report import Figure
from config import loader
from config.settings import Burst
from config.state.folder import DataFolder
from protocols.intake import Submission
from protocols.messages import Evidence, Message, Severity
from replay.simulation import Simulation
from stream.reports import search
from tests.support.process import Failed, wait_until

_DAYS, _ROUNDS_A_DAY = 14, 12
_SOURCES, _CONDITIONS = 20, 200
_SMALL = 2000, 10
_REQUESTS, _RUNS = 15, 5
_NEEDLE = "zanzibar"
_WORDS = "backup build cache deploy disk export import index invoice queue replica report upload worker".split()  # noqa: SIM905
_SCREENS = {
    "inbox": "/",
    "incidents": "/incidents",
    "incidents filtered by a label": "/incidents?match=env%3Dprod",
    "incidents of one host": "/incidents?match=__host__%3Dhost-1",
    "one incident": "/incident?of={report}",
    "questions": "/questions",
    "silences": "/silences",
    "a silence's preview": "/silence?match=env%3Dprod",
    "rules": "/rules",
    "history": "/history",
    "one incident's reports": "/history?like={report}",
    "search for a common word": "/history?q=failed",
    "search for the oldest message": f"/history?q={_NEEDLE}",
    "search for two words that never meet": "/history?q=failed+threshold",
    "search for the start of a word": "/history?q=thresh",
    "trace": "/trace?flow={flow}",
    "activity": "/activity",
    "system": "/system",
}


def add_options(parser: ArgumentParser) -> None:
    help_text = "events in the `large` measure's store, with an open incident for each 100 (default: a million)"
    parser.add_argument("--events", type=int, default=1_000_000, metavar="N", help=help_text)


class _Filled(Gateway):
    """Its store is what the production deciders made of two weeks, on a simulated clock."""

    def __init__(self, events: int, incidents: int) -> None:
        # `decide` times one ping after another, which the default would gather as a storm.
        super().__init__(burst={"free": 100})
        self._events, self._incidents = events, incidents

    def prepare(self) -> list[str]:
        command, folder = super().prepare(), DataFolder(self.folder / "data")
        folder.create()
        self.flow, self.report = _fill(self.folder / "config.yaml", folder.store, self._events, self._incidents)
        started = time.process_time()
        with closing(search.Index(folder.store)) as index:
            while index.unread():
                index.read_on()
        self.indexing_seconds = time.process_time() - started
        os.sync()  # Or the gateway's first flush would wait for all of this.
        return command

    def __enter__(self) -> _Filled:
        super().__enter__()
        self.start_seconds = time.perf_counter() - self.launched_at
        self.call("POST", "/silences", {"match": "env=qa", "start": "", "end": "1d", "comment": ""})
        return self

    def get(self, path: str) -> float:
        started = time.perf_counter()
        status, body = self._exchange("GET", path.format(flow=self.flow, report=self.report), None)
        seconds = time.perf_counter() - started
        if status != 200 or (_NEEDLE in path and b"The first of all" not in body):
            raise Failed(f"GET {path} answered {status}: {body[-300:]!r}")
        return seconds

    def decide(self) -> float:
        """A new incident, from the start of its POST until its ping is confirmed."""
        name, started = f"new-{time.time_ns()}", time.perf_counter()
        path = "/v1/flows/" + self.post({"source": name, "text": "down", "evidence": {"anomalyId": name}})["flowId"]
        wait_until(lambda: "delivery.confirmed" in str(self.call("GET", path)), "a ping", every=0.001)
        return time.perf_counter() - started

    def run(self, command: str) -> float:
        # Some exit non-zero, and rightly: these sources are noisy.
        return self.command(*command.format(flow=self.flow).split(), check=False)[0]


def measure(options: Namespace) -> Iterator[Figure]:
    with _Filled(options.events, options.events // 100) as large, _Filled(*_SMALL) as small:
        for name, gateway in (("small", small), ("large", large)):
            gateway.wait_until_decided()
            counts = gateway.counts()
            yield Figure(f"{name} store: events", counts["head"])
            yield Figure(f"{name} store: open incidents", counts["openIncidents"])
        yield Figure("indexing for search", counts["head"] / large.indexing_seconds, "events/s")
        yield Figure("start, large / small (one try each)", large.start_seconds / small.start_seconds, "x", at_most=2)

        def beside(name: str, timed: Callable[[_Filled], float], runs: int, **target: float) -> Iterator[Figure]:
            # In turns, so that a busy moment on the machine costs both alike.
            pairs = [(timed(small), timed(large)) for _ in range(runs)]
            on_small, on_large = map(statistics.median, zip(*pairs, strict=True))
            yield Figure(name, on_large * 1000, "ms", at_most=target.get("ms"))
            yield Figure("  large / small", on_large / on_small, "x", at_most=target.get("times"))

        for name, path in _SCREENS.items():
            yield from beside(f"page: {name}", partial(_Filled.get, path=path), _REQUESTS, ms=100)
        for path in ("/v1/status", "/v1/flows/{flow}", "/metrics"):
            yield from beside(f"GET {path}", partial(_Filled.get, path=path), 3 * _REQUESTS, times=2)
        yield from beside("a new incident, decided and sent", _Filled.decide, 3 * _REQUESTS, times=2)
        for command in ("status", "trace {flow}"):
            yield from beside(f"hushgate {command}", partial(_Filled.run, command=command), _RUNS, times=2)
        for command in ("diagnose", "incidents", "schedule list"):
            yield from beside(f"hushgate {command}", partial(_Filled.run, command=command), 3, ms=300)


def _fill(config: Path, store: Path, events: int, incidents: int) -> tuple[str, int]:
    """Returns the flow of the oldest message, and the last report of a lasting incident."""
    chance, step, rounds = random.Random(1), timedelta(days=1) / _ROUNDS_A_DAY, _DAYS * _ROUNDS_A_DAY
    with closing(
        Simulation(replace(loader.load(config), burst=Burst()), datetime.now(UTC) - step * (rounds + 1))
    ) as simulation:
        simulation.receive([Submission("shell", Message(f"The first of all, from {_NEEDLE}"))])
        oldest = simulation.views.select_events("SELECT body FROM events WHERE body LIKE ?", f"%{_NEEDLE}%")[0]
        lasting = min(_CONDITIONS, incidents // 10)
        for left in range(rounds, 0, -1):
            # The rest open in the last day, or they would have gone stale.
            opening = range(lasting + left - 1, incidents, _ROUNDS_A_DAY) if left <= _ROUNDS_A_DAY else ()
            batch = [_observation(n) for n in opening]
            for n in range(max(0, events - simulation.views.head()) // left):
                batch.append(_observation(n % lasting) if chance.random() < 0.8 else _message(chance))
            simulation.receive(batch)
            simulation.run_until(simulation.clock.now() + step)
        simulation.receive([Submission(f"agent-{n % 6}", Message(f"Run step {n}?", kind="ask")) for n in range(60)])
        # Their notices are a storm, whose hold would take in the pings that are timed.
        simulation.run_until(simulation.clock.now() + step)
        report = simulation.views.incidents([key := ("monitor-0", "load/host-0")])[key].incident.firing
        with closing(sqlite3.connect(store)) as copy:
            simulation.views.db.backup(copy)
            copy.execute("PRAGMA journal_mode = WAL")
    return oldest.flow_id, report


def _observation(n: int) -> Submission:
    text = f"The {_WORDS[n % len(_WORDS)]} on host-{n} is over its threshold"
    severity = Severity.NORMAL if n % 10 else Severity.HIGH
    labels = {"alertname": "HighLoad", "instance": f"host-{n // 5}:9100", "env": "prod" if n % 4 else "qa"}
    message = Message(text, severity=severity, evidence=Evidence(f"load/host-{n}"), labels=labels)
    return Submission(f"monitor-{n % 3}", message)


def _message(chance: random.Random) -> Submission:
    text = f"The {' '.join(chance.sample(_WORDS, 2))} job {chance.randrange(1_000_000)} failed"
    return Submission(f"job-{chance.randrange(_SOURCES)}", Message(text))
