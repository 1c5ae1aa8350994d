"""Speeds up a simulation: finds the plain messages that cannot cause a ping yet, so they can be decided together."""

from datetime import date, datetime
from typing import NamedTuple

from msgspec.structs import replace

from config.calendar import local_day
from config.settings import Settings
from policy.subjects import likeness
from protocols.aggregates import GAP_SECONDS
from protocols.checks import CheckPinged
from protocols.events import Draft
from protocols.messages import Message, Severity
from protocols.prometheus import Resent
from protocols.record import moment
from protocols.triage import ChannelMessage
from stream.views.reader import Views

_EDITS_IN_A_SLOT = 10


class Arrival(NamedTuple):
    at: datetime
    draft: Draft
    queued_at: datetime | None = None


class Batching:
    def __init__(self, settings: Settings, *, by_rules: bool) -> None:
        """`by_rules`: no model judges, so messages of one source and sort are all treated alike."""
        self._settings, self._by_rules = settings, by_rules
        quiet = settings.quiet_hours  # A time interval may start at any minute.
        odd_hours = quiet and (quiet.hours is None or quiet.hours.start.minute * 60 % GAP_SECONDS)
        self._slot = 60 if odd_hours else GAP_SECONDS
        self._slot_ends_at = moment(0)
        self.repeating = False
        """The last one asked about was one of a flood of copies."""
        self._day: date | None = None
        self._last_of: dict[str, tuple[object, int]] = {}
        self._held_until: dict[object, datetime] = {}

    def may_wait_until(self, arrival: Arrival) -> datetime:
        at, message = arrival.at, arrival.draft.payload
        self.repeating = False
        if type(message) is not Message:
            if type(message) not in (Resent, CheckPinged, ChannelMessage):
                self._held_until.clear()  # What the owner does changes what is held.
            return at
        if at >= self._slot_ends_at:
            self._begin_slot(at)
        timeless = not (message.not_before or message.expires_at or arrival.queued_at)
        self.repeating = self._is_repeating(arrival, message) and timeless
        if self.repeating:
            return self._slot_ends_at
        return (
            min(self._slot_ends_at, self._held_until.get(_sort(arrival.draft.source, message), at)) if timeless else at
        )

    def _begin_slot(self, at: datetime) -> None:
        """A held message may not wait so long that it counts as a gap, or into quiet hours."""
        self._slot_ends_at = _next_multiple(at, self._slot)
        if (day := local_day(self._settings, at)) != self._day:
            self._day = day
            self._held_until.clear()

    def forget_holds(self) -> None:
        """A notice may begin a surge, which ends holds early."""
        self._held_until.clear()

    def learn(self, decided: Arrival, views: Views) -> None:
        """Where one message is held, the next of its source and sort is held too."""
        if self._by_rules and type(decided.draft.payload) is Message and not decided.draft.payload.anomaly_id:
            for held in map(views.aggregate, views.aggregates_on_flow(decided.draft.flow_id)):
                if held and held.traits.held and held.reason != "catch-up" and not held.closed_at:
                    self._held_until[_sort(decided.draft.source, decided.draft.payload)] = held.deadline

    def _is_repeating(self, arrival: Arrival, message: Message) -> bool:
        """Each copy of one message only edits its count. Past a few in one slot, those edits are made as one."""
        says = replace(message, id=None), self._slot_ends_at
        said, times = self._last_of.get(arrival.draft.source, (None, 0))
        times = times + 1 if said == says else 0
        self._last_of[arrival.draft.source] = says, times
        return times >= _EDITS_IN_A_SLOT and message.kind != "ask"


def _sort(source: str, message: Message) -> object:
    # A critical that is unlike the others cuts their hold short.
    like = likeness(message.labels, message.title, message.text) if message.severity is Severity.CRITICAL else None
    return source, message.severity, message.kind, message.labels.get("topic"), like, message.ruling


def _next_multiple(at: datetime, seconds: int) -> datetime:
    return moment((at.timestamp() // seconds + 1) * seconds)
