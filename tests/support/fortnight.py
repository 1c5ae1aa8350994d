"""A made-up fortnight: three nuisances among real incidents, and things that only look like nuisances."""

import random
import sqlite3
from contextlib import closing
from datetime import timedelta
from itertools import groupby
from operator import attrgetter

from protocols.events import Draft, new_flow_id
from protocols.inbound import Answer
from protocols.incidents import IncidentAction
from protocols.messages import Evidence, Message, Severity
from replay.batching import Arrival
from replay.simulation import Simulation


class Fortnight:
    def __init__(self, start, seed=1, days=14):
        self.start, self.days, self.chance, self.arrivals = start, days, random.Random(seed), []

    def at(self, day, hour):
        return self.start + timedelta(days=day, hours=hour, seconds=self.chance.randrange(900))

    def add(self, at, source, payload, flow=None):
        self.arrivals.append(Arrival(at, Draft(source, flow or new_flow_id(), payload)))

    def outage(self, at, minutes, name, host="web1", severity=Severity.NORMAL, every=None, source="monitor"):
        """`every` is the minutes between repeats."""

        def report(after, state):
            labels, evidence = {"alertname": name, "instance": host}, Evidence(f"{name}/{host}", state)
            message = Message(f"{name} on {host}", severity=severity, labels=labels, evidence=evidence)
            self.add(at + timedelta(minutes=after), source, message)

        for after in range(0, int(minutes), every) if every else (0,):
            report(after, "open")
        report(minutes, "resolved")

    def with_nuisances(self):
        for day in range(self.days):
            minutes = 40 if day == 5 else self.chance.uniform(2.2, 3.9)
            self.outage(self.at(day, 1), minutes, "CPUThrottling", f"pod{day}")
            size, seconds = self.chance.uniform(1, 30), self.chance.randrange(20, 300)
            self.add(self.at(day, 3), "backup", Message(f"Backup finished: {size:.1f} GB in {seconds} s, 0 errors"))
            if day % 2:
                at, host = self.at(day, 6), f"db{day % 3}"
                self.outage(at, 50, "ReplicaDown", host, Severity.HIGH)
                self.outage(at + timedelta(minutes=7), 40, "QueueBacklog", host)
        return self

    def with_real_trouble(self):
        for day in range(self.days):
            self.add(self.at(day, 8), "updates", Message("Packages can be upgraded", severity=Severity.LOW))
            self.outage(self.at(day, 9), self.chance.randrange(30, 90), f"DiskFull{day % 2}", "store1", every=5)
            if day % 2:
                self.outage(self.at(day, 12), 2, "PaymentsDown", "pay1", Severity.CRITICAL)
                self.outage(at := self.at(day, 14), 3, "LoginErrors", f"auth{day}")
                if day == 3:
                    self.add(at + timedelta(minutes=1), "monitor", IncidentAction("LoginErrors/auth3", "ack"))
            else:
                self.add(self.at(day, 12), "sync", Message(f"Sync finished with {day + 1} errors"))
                self.add(at := self.at(day, 14), "deploy", Message("Deploy completed"), flow := new_flow_id())
                if day == 4:
                    self.add(at + timedelta(minutes=1), "deploy", Answer("thanks", "reply", "console"), flow)
        self.add(self.at(8, 4), "backup", Message("Backup finished: 2.0 GB in 31 s, 3 errors"))
        return self

    def lived(self, settings):
        """The simulation that it leaves, to be closed."""
        simulation = Simulation(settings, self.start, edits=False)
        live_through(simulation, sorted(self.arrivals, key=attrgetter("at")))
        simulation.run_until(self.start + timedelta(days=self.days))
        return simulation

    def store_at(self, path, settings):
        with closing(self.lived(settings)) as simulation:
            save(simulation, path)


def live_through(simulation, arrivals):
    """Each is stored at its own time, as in a gateway. `feed` may store one later than it came."""
    for at, together in groupby(arrivals, attrgetter("at")):
        simulation.run_until(at)
        simulation.append([arrival.draft for arrival in together])
        simulation.settle()


def save(simulation, path):
    with closing(sqlite3.connect(path)) as copy:
        simulation.views.db.backup(copy)
        copy.execute("PRAGMA journal_mode = WAL")
