"""Declares the supervision tree. Children start from top to bottom and stop from bottom to top."""

import socket
from typing import NamedTuple

from actors.advisor import Advisor
from actors.agent.actor import Agent
from actors.callbacks import Callbacks
from actors.checks import Checks
from actors.disk import DiskWatch
from actors.drill import Drill, Switch
from actors.driver.actor import Driver
from actors.executor.sender import Executor
from actors.fallback import Fallback
from actors.heartbeat import HeartbeatMirror
from actors.indexer import Indexer
from actors.ingress.actor import Ingress
from actors.ingress.reception import TreeControl
from actors.journal import Journal
from actors.latch import Latch
from actors.listener.actor import Listener
from actors.outside_watchdog import OutsideWatchdog
from actors.pruner import Pruner
from actors.router import Router
from actors.runtime.services import Services
from actors.scheduler import Scheduler
from actors.spool import Spool
from actors.triage.actor import Triage
from actors.web import routes as page
from actors.workers import Workers
from supervisors.restarts import Branch, Intensity, Leaf


class Listeners(NamedTuple):
    public: socket.socket
    control: socket.socket


def _bridge(services: Services) -> list[Leaf]:
    if services.settings.current.bridge.mode == "off":
        return []
    from supervisors.bridging import bridge_actors  # redis-py is slow to import.

    return bridge_actors(services)


def tree(services: Services, tree_control: TreeControl, switch: Switch, listeners: Listeners) -> Branch:
    own, platforms = (services,), services.settings.current.platforms
    executors = [Leaf(name, Executor, (services, name)) for name in platforms.configured]
    chats = [Leaf(f"{name}-listener", Listener, (services, name)) for name in platforms.listening]
    return Branch(
        "root",
        intensity=Intensity(3, 300),
        children=[
            Branch(
                "storage",
                strategy="rest_for_one",
                intensity=Intensity(5, 60),
                children=[Leaf("journal", Journal, own), Leaf("disk", DiskWatch, own), Leaf("pruner", Pruner, own)],
            ),
            # The same API on a port of its own, so that commands answer while ingress is flooded or wedged.
            Leaf("control", Ingress, (services, tree_control, listeners.control, page.add_routes)),
            Branch(
                "filters",
                children=[Leaf("latch", Latch, own), Leaf("triage", Triage, own), Leaf("checks", Checks, own)],
            ),
            Branch(
                "judgment",
                vital=False,
                children=[
                    Leaf("agent", Agent, own),
                    Leaf("driver", Driver, (services, lambda: tree_control.restart("agent"))),
                    *([Leaf("heartbeat", HeartbeatMirror, own)] if services.settings.current.redis.url else []),
                    Leaf("workers", Workers, own),
                    Leaf("drill", Drill, (services, switch)),
                ],
            ),
            Branch(
                "transport",
                children=[
                    Leaf("ingress", Ingress, (services, tree_control, listeners.public, page.add_routes)),
                    Leaf("fallback", Fallback, own),
                    Leaf("router", Router, (services, tree_control.problems)),
                    Leaf("callbacks", Callbacks, own),
                    Leaf("scheduler", Scheduler, own),
                    Leaf("spool", Spool, own),
                    Branch("executor", children=executors),
                    Leaf("outside-watchdog", OutsideWatchdog, (services, tree_control.problems)),
                ],
            ),
            Branch("history", vital=False, children=[Leaf("indexer", Indexer, own), Leaf("advisor", Advisor, own)]),
            Branch("listeners", children=[*chats, *_bridge(services)]),
        ],
    )
