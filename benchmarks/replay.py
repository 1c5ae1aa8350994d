"""`hushgate replay`, start-up included: over a live gateway's history, and over a file with a time for each line."""

import json
import random
from argparse import Namespace
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from benchmarks.process import Gateway, replay
from benchmarks.report import Figure

_EVENTS = 150_000
_BATCH = 50
_CONDITIONS = 30
_FLAPS = 60_000
_FLAPS_WITH_EDITS = 5000


def measure(options: Namespace) -> Iterator[Figure]:
    with Gateway() as gateway:
        for start in range(0, _EVENTS, _BATCH):
            gateway.post([_observation(n) for n in range(start, start + _BATCH)])
        gateway.wait_until_decided()
        seconds, output = gateway.command("replay", "--since", "1d", "--json")
    report = json.loads(output)
    yield Figure(f"history of {report['inputs']:,} observations", _EVENTS / seconds, "inputs/s", at_least=20_000)
    yield Figure("pings that differ from the live run's", len(report["added"] + report["removed"]), at_most=0)

    start = datetime(2027, 1, 4, tzinfo=UTC)
    lines = [_observation(n) | {"at": (start + timedelta(seconds=4 * n)).isoformat()} for n in range(_EVENTS)]
    yield Figure("file of a week's observations, 4 s apart", _EVENTS / replay(lines)[0], "inputs/s", at_least=20_000)

    chance = random.Random(1)
    for line in lines:
        line["evidence"]["state"] = chance.choice(("open", "resolved"))
    with Gateway() as gateway:
        file = gateway.folder / "flaps.jsonl"
        file.write_text("\n".join(map(json.dumps, lines[:_FLAPS])))
        seconds, _ = gateway.command("replay", "--file", str(file))
    yield Figure("file in which every other line is a flap", _FLAPS / seconds, "inputs/s")
    seconds, _ = replay(lines[:_FLAPS_WITH_EDITS])
    yield Figure("the same with --json, which lists each edit", _FLAPS_WITH_EDITS / seconds, "inputs/s")


def _observation(n: int) -> dict[str, Any]:
    host = n % _CONDITIONS
    return {"source": "monitor", "text": f"The disk of host-{host} is full", "evidence": {"anomalyId": f"disk-{host}"}}
