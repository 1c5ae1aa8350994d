"""`hushgate advise`, start-up included, on a fortnight of a million events with three nuisances in it."""

import json
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from heapq import merge
from operator import attrgetter

from benchmarks.process import Gateway
from benchmarks.report import Figure
from config import loader
from config.state.folder import DataFolder
from protocols.events import Draft, new_flow_id
from protocols.messages import Evidence, Message
from replay.batching import Arrival
from replay.simulation import Simulation
from tests.support.fortnight import Fortnight, live_through, save

_CONDITIONS = 50


class _Lived(Gateway):
    """Most of its events are monitors that repeat themselves every minute or so."""

    def __init__(self, events: int) -> None:
        super().__init__()
        self._events = events

    def prepare(self) -> list[str]:
        command, folder = super().prepare(), DataFolder(self.folder / "data")
        folder.create()
        history = Fortnight(datetime.now(UTC) - timedelta(days=14)).with_nuisances().with_real_trouble()
        # Each report has its receipt.
        rounds, by_time = self._events // 2 // _CONDITIONS, attrgetter("at")
        reports = [Message(f"Volume {n} is nearly full", evidence=Evidence(f"volume-{n}")) for n in range(_CONDITIONS)]
        repeats = (
            Arrival(history.start + timedelta(days=14) * nth / rounds, Draft("storage", new_flow_id(), report))
            for nth in range(rounds)
            for report in reports
        )
        with closing(Simulation(loader.load(self.folder / "config.yaml"), history.start, edits=False)) as simulation:
            live_through(simulation, merge(sorted(history.arrivals, key=by_time), repeats, key=by_time))
            save(simulation, folder.store)
        return command


def measure(options: Namespace) -> Iterator[Figure]:
    with _Lived(options.events) as gateway:
        events = gateway.counts()["head"]
        seconds, output = gateway.command("advise", "--json")
        advice = json.loads(output)["advice"]
    yield Figure(f"advice on {events:,} events", seconds, "s", at_most=30)
    yield Figure("nuisances found, of three", len(advice), at_least=3)
