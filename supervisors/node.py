"""One position in the supervision tree. It keeps its actor's state and history across restarts."""

from datetime import datetime
from typing import Any

from actors.runtime.actor import Actor
from protocols.reports import ActorReport, ActorStatus, Problem
from supervisors.restarts import Branch, Leaf

PROBE_SECONDS = 5


class Node:
    """Only its supervisor writes to it. Anyone may read."""

    def __init__(self, spec: Leaf | Branch, parent: Node | None = None) -> None:
        self.spec, self.name, self.parent = spec, spec.name, parent
        self.children = [Node(child, self) for child in spec.children] if isinstance(spec, Branch) else []
        self.actor: Actor[Any] | None = None
        self.status: ActorStatus = "stopped"
        self.generation = 0
        self.suspended = False
        self.started_at = 0.0
        self.crashes_running = 0
        self.missed_probes = 0
        self.last_error: str | None = None
        self.crashed_at: list[datetime] = []
        self.abandoned: list[Actor[Any]] = []

    def walk(self) -> list[Node]:
        return [self, *(node for child in self.children for node in child.walk())]

    def report(self) -> ActorReport:
        actor = self.actor
        return ActorReport(
            name=self.name,
            status=self.status,
            generation=self.generation,
            restarts=max(0, self.generation - 1),
            last_error=self.last_error,
            crashed_at=self.crashed_at,
            mailbox=actor.mailbox_depth() if actor else 0,
            busy_seconds=self.missed_probes * PROBE_SECONDS,
            state=actor.describe() if actor else {},
            stack=actor.stack() if actor else [],
            children=[child.report() for child in self.children],
        )

    def problems(self) -> list[Problem]:
        found = self._problems()
        vital = not isinstance(self.spec, Branch) or self.spec.vital
        return found if vital else [Problem(problem.what) for problem in found]

    def _problems(self) -> list[Problem]:
        if self.status == "wedged":
            return [Problem(f"{self.name} is wedged; `hushgate dump {self.name}` shows where", serious=True)]
        if self.status == "restarting":
            return [Problem(f"{self.name} is down: {self.last_error}", serious=self.crashes_running > 1)]
        actor = self.actor
        return [*(actor.problems() if actor else ()), *(p for child in self.children for p in child.problems())]
