"""A made-up day at a small shop, for `hushgate replay --demo`."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

import msgspec

from hushgate.replay.from_file import read_lines
from replay.batching import Arrival


def demo_day(midnight: datetime) -> list[Arrival]:
    lines = ({"at": midnight + timedelta(minutes=minute), **body} for minute, body in _messages())
    return read_lines(map(msgspec.json.encode, lines))


def _messages() -> Iterator[tuple[float, dict[str, Any]]]:
    for hour in range(7):
        yield 60 * hour + 15, {"source": "cron", "kind": "receipt", "text": f"Stock sync {hour + 1} of 7 finished"}

    # Reported every two minutes, for eight hours.
    for step in range(240):
        full = f"The database's disk is {85 + step // 20}% full"
        yield 480 + 2 * step, _observation("monitor", "db-disk", full, "critical" if step >= 200 else "normal")
    yield 960, _observation("monitor", "db-disk", "The database's disk is 41% full", state="resolved")

    # A check that flaps all morning.
    for step in range(60):
        text, state = ("The search page answers", "resolved") if step % 2 else ("The search page is slow", "open")
        yield 570 + 3 * step, _observation("uptime", "search", text, state=state)

    # One switch fails, and twelve hosts say so.
    for host in range(12):
        name = f"web-{host + 1}"
        for minute in range(15):
            yield 840 + minute + host / 60, _observation("network", name, f"{name} is unreachable", "high")
        yield 855, _observation("network", name, f"{name} is back", state="resolved")

    for percent in range(0, 101, 2):
        yield 1020 + percent / 5, {"source": "deploy", "kind": "progress", "text": f"Building the release: {percent}%"}
    yield 1041, {"source": "deploy", "kind": "ask", "text": "Ship the release?", "choices": ["yes", "no"]}


def _observation(source: str, name: str, text: str, severity: str = "normal", state: str = "open") -> dict[str, Any]:
    return {"source": source, "text": text, "severity": severity, "evidence": {"anomalyId": name, "state": state}}
