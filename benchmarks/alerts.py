"""Real alert streams (--alerts): how few pings they make, and how soon the attacks in them are heard.

The data set's labels only score the replay. They are never sent to the gateway.
"""

import csv
import gzip
import json
import math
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
_SHORT_HOLDS = {"hold_s": 1, "daily": 0}
_SCANS = ("service_scans", "wpscan")
_PHASE_SECONDS = 600


class _Alert(NamedTuple):
    at: float
    condition: str
    text: str
    phase: str
    """The step of an attack that it belongs to, by the data set's labels. Empty for a false alarm."""

    def body(self) -> dict[str, Any]:
        return {"source": "ids", "text": self.text, "evidence": {"anomalyId": self.condition}}


class _Ping(NamedTuple):
    at: float
    conditions: set[str]


def measure(options: Namespace) -> Iterator[Figure]:
    if not options.alerts:
        skipped(f"alerts; give --alerts {WHERE}")
        return
    daily, phases = [], []
    for path in options.alerts:
        name, alerts = _name(path), _read(path)
        lines = [alert.body() | {"at": datetime.fromtimestamp(alert.at, UTC).isoformat()} for alert in alerts]
        seconds, report = replay(lines)
        sounded = (message for message in report["messages"] if message["ping"])
        pings = [_Ping(datetime.fromisoformat(each["at"]).timestamp(), set(each["anomalyIds"])) for each in sounded]
        waits = _waits(alerts, pings)
        phases += _phases_heard(alerts, pings)
        daily.append(report["pings"] / report["days"])
        yield Figure(f"{name}: replay of {len(alerts):,} alerts", len(alerts) / seconds, "inputs/s")
        yield Figure(f"{name}: pings over {report['days']:g} days", daily[-1], "/day")
        yield Figure(f"{name}: longest wait of {len(waits)} conditions for a ping", max(waits) / 60, "min", at_most=120)
        if scan := next((alert for alert in alerts if alert.phase in _SCANS), None):
            heard = (ping.at - scan.at for ping in pings if ping.at >= scan.at and len(ping.conditions) >= 5)
            yield Figure(f"{name}: the scan is heard after", next(heard, math.inf), "s", at_most=90)
    yield Figure("pings, mean of the streams", sum(daily) / len(daily), "/day", at_most=8)
    yield Figure(f"of {len(phases)} attack phases, heard in ten minutes", sum(phases), at_least=len(phases) * 19 // 28)
    yield from _live(options.alerts[0])


def _waits(alerts: list[_Alert], pings: list[_Ping]) -> list[float]:
    """For each condition, the seconds from its first report to the first ping that names it."""
    first = {alert.condition: alert.at for alert in reversed(alerts)}
    named = {condition: ping.at for ping in reversed(pings) for condition in ping.conditions}
    return [named.get(condition, math.inf) - at for condition, at in first.items()]


def _phases_heard(alerts: list[_Alert], pings: list[_Ping]) -> Iterator[bool]:
    for phase in {alert.phase for alert in alerts} - {""}:
        own = [alert for alert in alerts if alert.phase == phase]
        conditions = {alert.condition for alert in own}
        yield any(0 <= ping.at - own[0].at <= _PHASE_SECONDS and ping.conditions & conditions for ping in pings)


def _live(path: Path) -> Iterator[Figure]:
    name, alerts = f"{_name(path)}, live", _read(path)
    # Days of alerts arrive in seconds, so the holds are cut to match.
    with FakeTelegram() as telegram, Gateway(platforms={"telegram": telegram.settings}, burst=_SHORT_HOLDS) as gateway:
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


def _phase(row: dict[str, str]) -> str:
    phase = row.get("time_label", "")
    return phase if phase != "false_positive" and row.get("event_label", "-") != "-" else ""


def _read(path: Path) -> list[_Alert]:
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8", newline="") as file:
            rows = csv.DictReader(file)
            alerts = sorted(
                _Alert(float(row["time"]), f"{row['host']}/{row['short']}", row["name"], _phase(row)) for row in rows
            )
    except (OSError, EOFError, KeyError, TypeError, ValueError) as error:
        raise Failed(f"cannot read {path} as a CSV file with time, name, host and short: {error!r}") from None
    if not alerts:
        raise Failed(f"{path} holds no alerts")
    return alerts
