"""Real alert streams (--alerts): how few pings they make, and that no condition goes unnamed."""

import csv
import gzip
import json
import re
import time
from argparse import Namespace
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.process import Gateway, replay
from benchmarks.report import Figure, skipped
from policy.wording.names import alert_name
from tests.support.process import Failed, wait_until
from tests.support.standins.telegram import FakeTelegram

WHERE = "CSV files, gzipped or not, of the AIT Alert Data Set (ait-aecid/alert-data-set on GitHub)"
_BATCH = 500


class _Alert(NamedTuple):
    at: float
    condition: str
    text: str

    def body(self) -> dict[str, Any]:
        return {"source": "ids", "text": self.text, "evidence": {"anomalyId": self.condition}}


def measure(options: Namespace) -> Iterator[Figure]:
    if not options.alerts:
        skipped(f"alerts; give --alerts {WHERE}")
        return
    daily = []
    for path in options.alerts:
        name, alerts = _name(path), _read(path)
        lines = [alert.body() | {"at": datetime.fromtimestamp(alert.at, UTC).isoformat()} for alert in alerts]
        seconds, report = replay(lines)
        conditions = {alert.condition for alert in alerts}
        named = {condition for message in report["messages"] if message["ping"] for condition in message["anomalyIds"]}
        daily.append(report["pings"] / report["days"])
        yield Figure(f"{name}: replay of {len(alerts):,} alerts", len(alerts) / seconds, "inputs/s")
        yield Figure(f"{name}: pings over {report['days']:g} days", daily[-1], "/day")
        yield Figure(f"{name}: of {len(conditions)} conditions, in no ping", len(conditions - named), at_most=0)
    yield Figure("pings, mean of the streams", sum(daily) / len(daily), "/day", at_most=14)
    yield from _live(options.alerts[0])


def _live(path: Path) -> Iterator[Figure]:
    name, alerts = f"{_name(path)}, live", _read(path)
    # Days of alerts arrive in seconds, so the holds are cut to match.
    with FakeTelegram() as telegram, Gateway(platforms={"telegram": telegram.settings}, burst={"hold_s": 1}) as gateway:
        wait_until(lambda: telegram.calls, "the sender to connect")
        started = time.monotonic()
        for start in range(0, len(alerts), _BATCH):
            gateway.post([alert.body() for alert in alerts[start : start + _BATCH]])
        gateway.wait_until_decided()
        yield Figure(f"{name}: stored and decided", len(alerts) / (time.monotonic() - started), "inputs/s")
        wait_until(lambda: _all_sent(gateway.counts()), "the last message", 120, every=0.25)
        # Whole words, since one condition's name may be part of another's.
        said = "\n".join(message.whole for message in telegram.messages)
        words = set(re.split(r"[\s,]+", said))
        # A name that is only a hash is never shown, so there the alert's own words stand for it.
        words |= {
            alert.condition for alert in alerts if not alert_name("ids", alert.condition, {}) and alert.text in said
        }
        unnamed = {alert.condition for alert in alerts} - words
        audit = json.loads(gateway.command("audit", "--json", check=False)[1])
        yield Figure(f"{name}: pings", len(telegram.pings))
        yield Figure(f"{name}: conditions in no message", len(unnamed), at_most=0)
        yield Figure(f"{name}: calls that Telegram refused", len(telegram.refusals), at_most=0)
        yield Figure(f"{name}: faults in the audit", len(audit["problems"]), at_most=0)


def _all_sent(counts: dict[str, Any]) -> bool:
    return not (counts["undecided"] or counts["held"] or any(counts["queued"].values()))


def _name(path: Path) -> str:
    return path.name.partition(".")[0]


def _read(path: Path) -> list[_Alert]:
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8", newline="") as file:
            rows = csv.DictReader(file)
            alerts = sorted(_Alert(float(row["time"]), f"{row['host']}/{row['short']}", row["name"]) for row in rows)
    except (OSError, EOFError, KeyError, TypeError, ValueError) as error:
        raise Failed(f"cannot read {path} as a CSV file with time, name, host and short: {error!r}") from None
    if not alerts:
        raise Failed(f"{path} holds no alerts")
    return alerts
