"""`hushgate drill`: stops the real agent and sends real messages, to prove that they arrive without it."""

from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any, NamedTuple, Protocol

from actors.runtime.actor import StartContext
from actors.runtime.services import Services
from actors.runtime.worker import Worker
from protocols.deliveries import DeliveryConfirmed, FallbackDelivered
from protocols.events import KINDS, Decision, Draft, Event, new_flow_id
from protocols.judgment import DrillFinished, DrillRequested, DrillStep
from protocols.messages import Message, Severity
from protocols.record import GATEWAY
from stream.reports.queries import trace

SOURCE = "hushgate-drill"
_POLL_SECONDS = 0.1
_PATIENCE_SECONDS = 30


class Switch(Protocol):
    def suspend(self, name: str) -> None: ...
    def resume(self, name: str) -> None: ...
    def is_running(self, name: str) -> bool: ...


class _Step(NamedTuple):
    name: str
    holds: Callable[[], object]
    patience: float = _PATIENCE_SECONDS


class Drill(Worker):
    topic = KINDS[DrillRequested]

    def __init__(self, context: StartContext, services: Services, switch: Switch) -> None:
        super().__init__(context, services)
        self._switch = switch
        self._born_at = self.clock.monotonic()
        self._run: Iterator[float] | None = None
        self._steps: list[DrillStep] = []
        self._suspended = False

    def work(self) -> float | None:
        if self._run is None:
            if (request := self.views.drill_under_way()) is None:
                return None
            self._run = self._drill(request)
        try:
            wait = next(self._run, None)
        except BaseException:
            self._run = None
            raise
        if wait is None:
            self._run = None
        return wait

    def teardown(self) -> None:
        self._restore_agent()
        super().teardown()

    def _drill(self, request: Event[DrillRequested]) -> Iterator[float]:
        self._steps = []
        # One that a crash cut short is not run again: it may be what caused the crash.
        if self.clock.now() - request.recorded_at > timedelta(seconds=self.clock.monotonic() - self._born_at + 5):
            self._steps.append(DrillStep("finish without a restart", False, 0))
        else:
            try:
                yield from self._follow(self._script(request))
            finally:
                self._restore_agent()
        passed = all(step.passed for step in self._steps)
        result = DrillFinished(passed, passed and request.payload.arm_weekly, tuple(self._steps))
        drafts: list[Draft] = [Draft(GATEWAY, request.flow_id, result)]
        if not passed:
            text = f"The kill drill failed: it could not {self._steps[-1].name}. No further drill was armed."
            drafts.append(Draft(GATEWAY, new_flow_id(), Message(text, severity=Severity.HIGH)))
        self.append(drafts)

    def _follow(self, script: Iterator[_Step]) -> Iterator[float]:
        for step in script:
            started = self.clock.monotonic()
            while not (passed := bool(step.holds())) and self.clock.monotonic() - started < step.patience:
                yield _POLL_SECONDS
            self._steps.append(DrillStep(step.name, passed, round(self.clock.monotonic() - started, 2)))
            if not passed:
                return

    def _script(self, request: Event[DrillRequested]) -> Iterator[_Step]:
        lease, ttl = self.services.lease, self.settings.heartbeat.ttl_ms / 1000
        turn = self.settings.driver.poke_deadline_ms / 1000 + _PATIENCE_SECONDS
        self._suspended = True
        self._switch.suspend("agent")
        yield _Step("stop the agent", lambda: not self._switch.is_running("agent"))
        yield _Step("let the heartbeat run out", lambda: not lease.remaining(), ttl + _PATIENCE_SECONDS)

        # Critical, so that quiet hours do not hold it.
        text = f"weekly kill-test drill {request.sequence}: the agent is stopped on purpose. Nothing is wrong."
        raw = self._send(Message(text, severity=Severity.CRITICAL))
        yield _Step("send the drill message", lambda: self._found(raw, Message))
        # Several drills in an hour meet the burst gate like any other source.
        gate = 300 if len(self.views.memory(SOURCE).critical.pings) >= self.settings.burst.free else 0
        yield _Step("see fallback.delivered", lambda: self._found(raw, FallbackDelivered), _PATIENCE_SECONDS + gate)
        yield _Step(
            "see the platform's receipt", lambda: any(c.message_id for c in self._found(raw, DeliveryConfirmed))
        )

        self._restore_agent()
        yield _Step("start the successor", lambda: self._switch.is_running("agent"))
        yield _Step("see the heartbeat", lease.remaining, turn)
        judged = self._send(Message(f"Kill-test drill {request.sequence}: the agent is back.", severity=Severity.LOW))
        yield _Step(
            "see the agent's decision",
            lambda: any(d.decided_by == "agent" for d in self._found(judged, Decision)),
            turn,
        )

    def _send(self, message: Message) -> str:
        self.append([Draft(SOURCE, flow := new_flow_id(), message)])
        return flow

    def _found(self, flow: str, kind: type) -> list[Any]:
        return [event.payload for event in trace(self.views, flow) if type(event.payload) is kind]

    def _restore_agent(self) -> None:
        if self._suspended:
            self._suspended = False
            self._switch.resume("agent")

    def describe(self) -> dict[str, Any]:
        return {"stepsPassed": [step.name for step in self._steps if step.passed]} if self._run else {}
