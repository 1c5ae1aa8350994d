"""Alerts as Prometheus writes them, and a timeline that takes them through the production sieve."""

import json
from datetime import timedelta

from actors.ingress.resend_cache import ResendCache, SortedBatch, drafts_of
from protocols.formats.alert_api import read_batch
from tests.support.timeline import MINUTE, Timeline

SOURCE = "prometheus"


def alert(name, now, ends_in=4 * MINUTE, severity="warning", summary=None):
    return {
        "annotations": {"summary": summary or f"{name} is bad"},
        "endsAt": (now + timedelta(seconds=ends_in)).isoformat(),
        "generatorURL": "http://prometheus.example/graph",
        "labels": {"alertname": name, "severity": severity},
    }


class Watched(Timeline):
    def __init__(self, *arguments, remembers=True, **config):
        super().__init__(*arguments, **config)
        self._remembers, self._cache = remembers, ResendCache(self.now)

    def post(self, *alerts, settle=True):
        if self._cache.outlived(self.now) or not self._remembers:
            self._cache = ResendCache(self.now)
        batch = SortedBatch(SOURCE)
        self._cache.sort(read_batch(json.dumps(alerts).encode()), self.now, batch)
        assert not batch.refused, batch.first_complaint
        self.simulation.append(drafts_of([batch]))
        self._cache.learn(batch)
        if settle:
            self.simulation.settle()

    def fire(self, *names, minutes=0, **fields):
        """Now, and again after each of so many minutes."""
        for minute in range(minutes + 1):
            self.wait(MINUTE * bool(minute))
            self.post(*(alert(name, self.now, **fields) for name in names))

    def named(self, name):
        sql = "SELECT anomaly FROM incidents WHERE source = ? AND anomaly LIKE ?"
        return self.views.value(sql, SOURCE, f"{name}~%")

    def state(self, name):
        return self.incident(self.named(name), SOURCE)

    def do(self, action, name):
        self.act(action, self.named(name) or name, source=SOURCE)

    def count(self, kind):
        return sum(event.kind == kind for event in self.events())
