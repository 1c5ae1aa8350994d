"""The wall time of each client command, on a small store and on a large one."""

import json
import statistics
from argparse import Namespace
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from benchmarks import load
from benchmarks.load import Load
from benchmarks.process import Gateway, replay
from benchmarks.report import Figure
from tests.support.process import Failed

_RUNS = 3
_REPLAYED = 10_000
# Open incidents, and plain messages.
_STORES = {"small": (10, 10), "large": (20_000, 200_000)}


def measure(options: Namespace) -> Iterator[Figure]:
    for size, (incidents, messages) in _STORES.items():
        # The longest hold, so that no gathered message falls due in the middle of a timing.
        with Gateway(burst={"hold_s": 1800}) as gateway:
            _fill(gateway, load.OBSERVATION, incidents)
            _fill(gateway, load.MESSAGE, messages)
            counts = gateway.counts()
            yield Figure(f"{size} store: events", counts["head"])
            yield Figure(f"{size} store: open incidents", counts["openIncidents"])
            rounds = [_commands(gateway, run) for run in range(_RUNS)]
            for name in rounds[0]:
                seconds = statistics.median(gateway.command(*name.split(), *each[name])[0] for each in rounds)
                yield Figure(f"{size} store: {name}", seconds * 1000, "ms", at_most=300)
            if size == "large":
                seconds, output = gateway.command("audit", "--json")
                yield Figure(f"{size} store: audit", json.loads(output)["events"] / seconds, "events/s")
    yield Figure("replay of 100 conditions, one report a second", _REPLAYED / replay(_reports())[0], "inputs/s")


def _fill(gateway: Gateway, item: dict[str, object], count: int) -> None:
    if load.run(gateway, Load(item, seconds=90, items=count, batch=min(count, 100))).accepted != count:
        raise Failed("the store could not be filled")
    gateway.wait_until_decided()


def _commands(gateway: Gateway, run: int) -> dict[str, list[str]]:
    """Each command's arguments. What a command uses up is new in each run."""
    tomorrow = (datetime.now(UTC) + timedelta(days=1)).isoformat()
    held = gateway.post({"source": "calendar", "text": f"Reminder {run}", "notBefore": tomorrow})["flowId"]
    gateway.wait_until_decided()
    incident = ["monitor", f"disk/host-{run}"]
    return {
        "--help": [],
        "config check": [],
        "send": ["Hello", "--source", f"shell-{run}"],
        "status": [],
        "trace": [held],
        "incidents": [],
        "incidents --json": [],
        "snooze": incident,
        "ack": incident,
        "close": incident,
        "schedule list": [],
        "schedule cancel": [held],
        "dump": [],
        "restart": ["agent"],
    }


def _reports() -> list[dict[str, object]]:
    start = datetime(2027, 1, 4, tzinfo=UTC)
    return [
        {
            "at": (start + timedelta(seconds=n)).isoformat(),
            "source": "monitor",
            "text": "The disk is nearly full",
            "evidence": {"anomalyId": f"disk/host-{n % 100}"},
        }
        for n in range(_REPLAYED)
    ]
