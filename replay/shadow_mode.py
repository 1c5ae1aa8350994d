"""Shadow mode: simulates the messages that the bridge only observes, and records what would have been sent."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from datetime import datetime

from msgspec.structs import replace

from actors.runtime.actor import StartContext
from actors.runtime.services import Services
from actors.runtime.worker import Worker
from config.settings import Settings
from platforms.base import Envelope, Limits, Platform
from protocols.bridge import Observed, WouldSend
from protocols.deliveries import Part
from protocols.events import BridgeInput, Decision, Draft, Event
from protocols.record import GATEWAY
from protocols.text import clip
from replay.batching import Arrival
from replay.simulation import Simulation
from stream.reports import history
from stream.views import bridge
from stream.views.reader import BATCH

_RECALLED_EVENTS = 100_000
"""A new simulation first goes through what was observed among this many, so that it knows the open incidents."""
_LONGEST_LIFE_EVENTS = 2_000_000
_TRACED_FLOWS = 100
_TRACED_CHARACTERS = 2000
_LONGEST_WAIT_SECONDS = 60.0


class _Nowhere(Platform):
    limits = Limits(text=4096)

    def send(self, part: Part, envelope: Envelope) -> str:
        return envelope.key

    def edit(self, message_id: str, part: Part) -> None:
        """The simulation's store has all that is needed of a message."""


class _Shadow:
    """One simulation, and how much of it the live stream has been told."""

    def __init__(self, settings: Settings, start: datetime) -> None:
        # Nobody pings a check in here, so each would be reported late.
        self.simulation = Simulation(replace(settings, checks={}), start, _Nowhere(), edits=False)
        self._told_at = start
        self._told: set[int] = set()

    def close(self) -> None:
        self.simulation.close()

    def play(self, observed: list[Event[BridgeInput]]) -> list[Draft]:
        """Returns their receipts."""
        head, by_flow = self.simulation.views.head(), {event.flow_id: event for event in observed}
        self.simulation.feed(
            Arrival(event.recorded_at, Draft(event.source, event.flow_id, replace(event.payload.message, id=None)))
            for event in observed
        )
        receipts: list[Draft] = []
        for receipt, flows in bridge.receipts_by_flow(self.simulation.views, head):
            reason = f"only observed; the verdict would have been {receipt.payload.verb}: {receipt.payload.reason}"
            # The simulation may write messages of its own.
            if inputs := [by_flow[flow].sequence for flow in flows if flow in by_flow]:
                receipts.append(Draft(receipt.source, receipt.flow_id, Decision(inputs, "bridge", "observe", reason)))
        return receipts

    def new_pings(self) -> list[history.Ping]:
        pings = list(history.pings(self.simulation.views, self._told_at, skipping=self._told))
        if pings:
            last_at = pings[-1].sent_at
            same_instant = self._told if last_at == self._told_at else set()
            self._told_at, self._told = last_at, same_instant | {p.aggregate.id for p in pings if p.sent_at == last_at}
        return pings


class ShadowMode(Worker):
    topic = "bridge"

    def __init__(self, context: StartContext, services: Services) -> None:
        super().__init__(context, services)
        self._begun_with: Settings | None = None
        self._closing = self.resources.enter_context(ExitStack())
        self._shadow: _Shadow | None = None
        self._past: Iterator[list[Event[BridgeInput]]] = iter(())
        self._told_through: datetime | None = None
        self._unwritten: list[Draft] = []

    def work(self) -> float | None:
        self._write([])
        outgrown = self._shadow and self._shadow.simulation.views.head() > _LONGEST_LIFE_EVENTS
        if self.settings is not self._begun_with or outgrown:
            self._start_afresh()
        # A page at a time, so that the actor answers its supervisor meanwhile.
        if (past := next(self._past, None)) is not None:
            if past:
                shadow = self._shadow_from(past[0])
                shadow.play(past)
                shadow.new_pings()
            return 0
        if observed := self.views.undecided("bridge", BATCH):
            shadow = self._shadow_from(observed[0])
            self._write(shadow.play(observed) + self._would_send(shadow, {event.flow_id for event in observed}))
            return 0
        if self._shadow is None:
            return None
        now, simulation = self.clock.now(), self._shadow.simulation
        simulation.run_until(now)
        self._write(self._would_send(self._shadow, set()))
        alarm = simulation.next_alarm()
        return min((alarm - now).total_seconds(), _LONGEST_WAIT_SECONDS) if alarm else None

    def _start_afresh(self) -> None:
        self._closing.close()
        self._shadow, self._begun_with = None, self.settings
        with self.views.snapshot():
            waiting = self.views.undecided("bridge", 1)
            decided = waiting[0].sequence - 1 if waiting else self.views.head()
        # In `own` nothing more is observed, so an old simulation must not go on.
        recalled = 0 if self.settings.bridge.mode == "own" else _RECALLED_EVENTS
        self._past = history.pages(self.views, max(0, decided - recalled), decided, [Observed])
        self._told_through = max((e.payload.at for e in bridge.last_would_send(self.views, 1)), default=None)

    def _shadow_from(self, first: Event[BridgeInput]) -> _Shadow:
        if self._shadow is None:
            self._shadow = self._closing.enter_context(closing(_Shadow(self.settings, first.recorded_at)))
        return self._shadow

    def _would_send(self, shadow: _Shadow, new_flows: set[str]) -> list[Draft]:
        drafts: list[Draft] = []
        for ping in shadow.new_pings():
            flows = {member.flow_id: member.source for member in ping.members[:_TRACED_FLOWS]} or {"bridge": GATEWAY}
            if self._told_through and ping.sent_at <= self._told_through and new_flows.isdisjoint(flows):
                continue  # An earlier simulation told of it.
            said = WouldSend(clip(ping.text, _TRACED_CHARACTERS), ping.sent_at)
            drafts += [Draft(source, flow, replace(said, copy=n > 0)) for n, (flow, source) in enumerate(flows.items())]
        return drafts

    def _write(self, drafts: list[Draft]) -> None:
        """The simulation cannot go back, so what the store refuses is offered again."""
        self._unwritten += drafts
        if self._unwritten:
            self.append(self._unwritten)
            self._unwritten = []
