"""Starts children in order, stops them in reverse, and replaces one that crashes or wedges."""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple, assert_never

from actors.runtime.actor import Actor, StartContext, log
from actors.runtime.backoff import backoff
from actors.runtime.clock import Cancel, Clock
from protocols.mail import Mail
from stream.store import Generation
from supervisors.node import PROBE_SECONDS, Node
from supervisors.restarts import Branch, affected, exceeded

WEDGED_AFTER_PROBES = 12
MAX_ABANDONED = 3
_START_SECONDS = 10
_STOP_SECONDS = 3.0
_STEADY_SECONDS = 60


class Environment(NamedTuple):
    clock: Clock
    redact: Callable[[str], str]
    give_up: Callable[[str], None]
    """Ends the process, for its service manager to start afresh."""


class Exited(Mail, frozen=True):
    node: Node
    generation: int
    error: BaseException | None


class Start(Mail, frozen=True):
    node: Node
    generation: int


class Restart(Mail, frozen=True):
    node: Node


class Suspend(Mail, frozen=True):
    """Stop it and leave it stopped, or end that."""

    node: Node
    suspended: bool


class Tick(Mail, frozen=True):
    """Time to probe the children."""


type ToSupervisor = Exited | Start | Restart | Suspend | Tick


class TooManyRestarts(Exception):
    pass


def start_node(node: Node, environment: Environment, on_exit: Callable[[int, BaseException | None], None]) -> None:
    node.generation = generation = node.generation + 1
    node.status, node.missed_probes, node.started_at = "starting", 0, environment.clock.monotonic()
    context = StartContext(Generation(node.name, generation), lambda error: on_exit(generation, error), [])
    if isinstance(node.spec, Branch):
        Supervisor.start(context, node, node.spec, environment)
    else:
        node.spec.actor.start(context, *node.spec.arguments)
    node.actor = actor = context.born[0]
    actor.ready.wait(_START_SECONDS)
    node.status = "running"


def stop_node(node: Node, environment: Environment) -> bool:
    """Returns whether the place is free for a successor."""
    if (actor := node.actor) is None:
        return True
    actor.request_stop()
    patience = 0 if node.status == "wedged" else (_STOP_SECONDS + 2) * len(node.walk()) - 2
    if not actor.join(patience):
        actor.interrupt()
    stopped = actor.join(1)
    # Only now, so that it can record the outcome of a call that was in flight.
    actor.generation.retired = True
    if not stopped:
        node.abandoned = [*(old for old in node.abandoned if not old.join(0)), actor]
        where = "".join(f"\n  {call}" for call in actor.stack()[-5:])
        log.error("%s will not stop, and is fenced off from the store%s", node.name, where)
        if actor.exclusive or len(node.abandoned) > MAX_ABANDONED:
            node.status = "wedged"
            environment.give_up(f"{node.name} is wedged and cannot be replaced")
            return False
    node.actor, node.status = None, "stopped"
    return True


class Supervisor(Actor[ToSupervisor]):
    exclusive = True

    def __init__(self, context: StartContext, node: Node, spec: Branch, environment: Environment) -> None:
        super().__init__(context)
        self._children, self._spec, self._environment = node.children, spec, environment
        self._clock = environment.clock
        self._crashes: deque[float] = deque(maxlen=100)
        self._alarms: dict[Node | None, Cancel] = {}

    def setup(self) -> None:
        for node in self._children:
            # Backoff left over from a predecessor would space the crashes too widely ever to pass the intensity.
            node.crashes_running = 0
            node.suspended = False
        self._start_all(self._children)
        self._later(None, PROBE_SECONDS, Tick())

    def handle(self, message: ToSupervisor) -> None:
        match message:
            case Exited(node, generation, error):
                # Otherwise we stopped it ourselves.
                if generation == node.generation and node.actor is not None:
                    log.error("%s crashed", node.name, exc_info=error)
                    self._crashed(node, f"{type(error).__name__}: {error}")
            case Start(node, generation):
                if generation == node.generation:
                    self._start_all(self._affected(node))
            case Restart(node):
                if self._stop_all(self._affected(node)):
                    self._start_all(self._affected(node))
            case Suspend(node, suspended):
                node.suspended = suspended
                (self._stop_all if suspended else self._start_all)([node])
            case Tick():
                self._probe_children()
                self._later(None, PROBE_SECONDS, Tick())
            case _:
                assert_never(message)

    def teardown(self) -> None:
        for cancel in self._alarms.values():
            cancel()
        self._stop_all(self._children)

    def describe(self) -> dict[str, Any]:
        return {"strategy": self._spec.strategy}

    def _crashed(self, node: Node, why: str) -> None:
        now = self._clock.monotonic()
        node.last_error = self._environment.redact(why)[:500]
        node.crashed_at = [*node.crashed_at[-9:], self._clock.now()]
        node.crashes_running = 1 + (node.crashes_running if now - node.started_at < _STEADY_SECONDS else 0)
        self._crashes.append(now)
        if not self._stop_all(self._affected(node)):
            return
        if exceeded(self._spec.intensity, self._crashes, now):
            raise TooManyRestarts(f"{node.name} keeps crashing: {node.last_error}")
        node.status = "restarting"
        self._later(node, backoff(node.crashes_running, 0.05, 30), Start(node, node.generation))

    def _probe_children(self) -> None:
        # Probes are counted, not timed, so neither sleep nor a clock that jumps can make an actor look wedged.
        for node in self._children:
            if (actor := node.actor) is None:
                continue
            if not actor.probed:
                node.status, node.missed_probes = "running", 0
                actor.probe()
                continue
            node.missed_probes += 1
            if node.missed_probes >= WEDGED_AFTER_PROBES and not node.children:
                node.status = "wedged"
                self._crashed(node, f"wedged at {''.join(actor.stack()[-1:])}")

    def _affected(self, node: Node) -> list[Node]:
        indexes = affected(self._spec.strategy, self._children.index(node), len(self._children))
        return [self._children[index] for index in indexes]

    def _start_all(self, nodes: list[Node]) -> None:
        for node in nodes:
            if node.actor is None and not node.suspended and not self.stopping:
                self._start_one(node)

    def _start_one(self, node: Node) -> None:
        start_node(node, self._environment, lambda generation, error: self.tell(Exited(node, generation, error)))

    def _stop_all(self, nodes: list[Node]) -> bool:
        return all([stop_node(node, self._environment) for node in reversed(nodes)])  # noqa: C419

    def _later(self, key: Node | None, seconds: float, message: ToSupervisor) -> None:
        self._alarms[key] = self._clock.alarm(seconds, lambda: self.tell(message))
