"""Intake under 200 rules, 50 inhibit rules and 1,000 silences, against the same with none, beside Alertmanager.

No rule or silence ends the search early or spares any work. One inhibit rule has every alert as a possible target.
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
_INHIBIT_RULES = [
    {
        "source_matchers": [f'alertname="Down{n}"'],
        "target_matchers": [f'service=~"service{n}-.*"' if n else 'severity="warning"'],
        "equal": ["instance"],
    }
    for n in range(50)
]
_OURS = {"rules": [{"match": each, "action": "digest"} for each in _MATCHERS], "inhibit_rules": _INHIBIT_RULES}
_THEIRS = {
    "route": {"receiver": "nobody", "routes": [{"matchers": each} for each in _MATCHERS]},
    "inhibit_rules": _INHIBIT_RULES,
}


def measure(options: Namespace) -> Iterator[Figure]:
    if not alertmanager.PROGRAM:
        skipped("the comparison with Alertmanager; Debian's package is prometheus-alertmanager")
    for name in (name for name in _LOADS if options.load in name):
        work = throughput.LOADS[name][0]
        bare, ruled = _rate(Gateway(), work, 0), _rate(Gateway(**_OURS), work, 1000)
        yield Figure(f"{name}: under rules", ruled, "/s")
        yield Figure(f"{name}: under rules / with none", ruled / bare, "x", at_least=0.8)
        if alertmanager.PROGRAM and work.path:
            bare, ruled = (
                _rate(alertmanager.Alertmanager(), work, 0),
                _rate(alertmanager.Alertmanager(**_THEIRS), work, 1000),
            )
            yield Figure(f"{name}: Alertmanager, under rules", ruled, "/s")
            yield Figure(f"{name}: Alertmanager, under rules / with none", ruled / bare, "x")


def _rate(server: Server, work: Load, silences: int) -> float:
    with server:
        for number in range(silences):
            server.call("POST", "/api/v2/silences", _silence(number))
        return throughput.run(server, work).rate


def _silence(number: int) -> dict[str, Any]:
    now, is_regex = datetime.now(UTC), number % 4 == 0
    return {
        "matchers": [{"name": "instance", "value": f"spare-{number}" + ":.*" * is_regex, "isRegex": is_regex}],
        "startsAt": now.isoformat(),
        "endsAt": (now + timedelta(hours=1)).isoformat(),
        "createdBy": "benchmark",
        "comment": "",
    }
