"""Intake under 200 rules, 50 inhibit rules and 1,000 silences, against the same with none, beside Alertmanager.

No rule or silence ends the search early or spares any work. Repeats are possible targets of an inhibit rule.
"""

from argparse import Namespace
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from benchmarks import alertmanager, throughput
from benchmarks.load import Load
from benchmarks.process import Gateway, Server
from benchmarks.report import Figure, skipped

_LOADS = ("1,000 alerts resent", "first-seen alerts", "distinct messages, singly", "1,000 conditions, singly")
_MATCHERS = [[f'alertname=~"Job{n}.*"', 'env!="prod"'] if n % 2 else [f'team="team{n}"'] for n in range(200)]
_RULES = [{"match": each, "action": "digest"} for each in _MATCHERS]
_ROUTE = {"receiver": "nobody", "routes": [{"matchers": each} for each in _MATCHERS]}


def measure(options: Namespace) -> Iterator[Figure]:
    if not alertmanager.PROGRAM:
        skipped("the comparison with Alertmanager; Debian's package is prometheus-alertmanager")
    for name in (name for name in _LOADS if options.load in name):
        work = throughput.LOADS[name][0]
        # A new alert that waits for an inhibitor would put its work off until the clock has stopped.
        inhibit_rules = _inhibit_rules(all_are_targets=name != "first-seen alerts")
        ruled = Gateway(rules=_RULES, inhibit_rules=inhibit_rules)
        yield from _compare(f"{name}:", work, Gateway(), ruled, at_least=0.8)
        if alertmanager.PROGRAM and work.path:
            ruled = alertmanager.Alertmanager(route=_ROUTE, inhibit_rules=inhibit_rules)
            yield from _compare(f"{name}: Alertmanager,", work, alertmanager.Alertmanager(), ruled)


def _inhibit_rules(*, all_are_targets: bool) -> list[dict[str, Any]]:
    targets = [f'service=~"service{n}-.*"' for n in range(50)]
    if all_are_targets:
        targets[0] = 'severity="warning"'
    return [
        {"source_matchers": [f'alertname="Down{n}"'], "target_matchers": [target], "equal": ["instance"]}
        for n, target in enumerate(targets)
    ]


def _compare(name: str, work: Load, bare: Server, ruled: Server, at_least: float | None = None) -> Iterator[Figure]:
    with bare:
        before = throughput.run(bare, work)
    with ruled:
        for number in range(1000):
            ruled.call("POST", "/api/v2/silences", _silence(number))
        ruled.wait_until_decided()
        after = throughput.run(ruled, work)
    yield Figure(f"{name} under rules", after.rate, "/s")
    yield Figure(f"{name} rate / with none", after.rate / before.rate, "x", at_least=at_least)
    # This one holds steadier on a busy machine.
    yield Figure(f"{name} CPU / with none", after.cpu_microseconds / before.cpu_microseconds, "x")


def _silence(number: int) -> dict[str, Any]:
    now, is_regex = datetime.now(UTC), number % 4 == 0
    return {
        "matchers": [{"name": "instance", "value": f"spare-{number}" + ":.*" * is_regex, "isRegex": is_regex}],
        "startsAt": now.isoformat(),
        "endsAt": (now + timedelta(hours=1)).isoformat(),
        "createdBy": "benchmark",
        "comment": "",
    }
