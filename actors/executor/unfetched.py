"""Acts on messages that no phone has fetched: the trace says so, and the next platform gets a copy.

A critical with no next platform is *stranded*. The gateway then calls itself unhealthy for a while, which stops the
pings to the outside watchdog: the one way left to reach the owner.
"""

from actors.executor.attempts import Append, about
from actors.runtime.services import Services
from config.platforms import CONSOLE
from platforms.hosted import HostedPlatform
from protocols.aggregates import Aggregate
from protocols.deliveries import Delivery, DeliveryFetched, DeliveryRequested, DeliveryUnfetched
from protocols.events import Draft
from protocols.reports import Problem
from stream.store import Unavailable
from stream.views.reader import Views

_PATIENCE_SECONDS = 60
_STRANDED_SECONDS = 3600
"""Not for ever, or the watchdog could no longer tell of a gateway that has died."""
_RECONNECT_SECONDS = 180
"""The Android app tries again within two minutes."""
_AT_ONCE = 100
_WHY = "no phone fetched it within a minute"


class Unfetched:
    def __init__(self, platform: HostedPlatform, views: Views, append: Append, services: Services) -> None:
        self._platform, self._views, self._append, self._services = platform, views, append, services
        self._trouble: str | None = None
        self._stranded_at: float | None = None
        self._moved_at: float | None = None
        self._looked_for_move = False
        self.left_behind: bool | None = None
        """The phones knew another host, or a file that is lost, and none has come here. None: too soon to say."""

    @property
    def problem(self) -> Problem | None:
        name, now = self._platform.name, self._services.clock.now().timestamp()
        if self._stranded_at and 0 <= now - self._stranded_at < _STRANDED_SECONDS:
            return Problem(f"{name}: no phone is fetching its messages, and a critical has no other way", serious=True)
        return Problem(f"{name}: {self._trouble}") if self._trouble else None

    def step(self) -> float | None:
        """Returns the seconds until it should look again, or None if nothing is awaited."""
        platform, store = self._platform, self._platform.store
        try:
            awaited, trouble = store.awaited(platform.name, _AT_ONCE), platform.look_at_phones()
            # An age below zero means that the clock was set back.
            if overdue := [id_ for id_, age in awaited if not 0 <= age < _PATIENCE_SECONDS]:
                # The stream first: after a crash in between, the delivery shows that this is done.
                for id_ in overdue:
                    self._give_up_on(id_)
                store.stop_awaiting(overdue)
            if late := store.fetched_late(platform.name, _AT_ONCE):
                for aggregate, ours, _ in filter(None, map(self._posted_as, late)):
                    if ours.unfetched:
                        self._append([about(aggregate, DeliveryFetched(ours.id, platform.name))])
                store.forget_missed(late)
            missed, self._stranded_at = store.missed_since_last_seen(platform.name)
            waits = [_PATIENCE_SECONDS - age for _, age in awaited] + self._look_for_phones_left_behind()
        except Unavailable as error:
            self._trouble = str(error)
            return _PATIENCE_SECONDS
        self._trouble = trouble or ("no phone is fetching its messages" if missed else None)
        return 0 if overdue or late else min(waits, default=None)

    def _look_for_phones_left_behind(self) -> list[float]:
        """A standby does not get the phone store. Returns the wait, if phones still have time to reconnect."""
        name, store, now = self._platform.name, self._platform.store, self._services.clock.monotonic()
        if self.left_behind is False:
            return []
        if not self._looked_for_move:
            pings = (each for each in self._views.last_pings(_AT_ONCE) if each.platforms[0] == name)
            if any(store.number_of(part.message_id) is None for each in pings for part in each.posted):
                self._moved_at = now
            self._looked_for_move = True
        if store.has_served(name):
            self.left_behind = False
        elif self._moved_at is not None:
            if (wait := self._moved_at + _RECONNECT_SECONDS - now) > 0:
                return [wait]
            self.left_behind = True
        return []

    def _posted_as(self, message_id: str) -> tuple[Aggregate, Delivery, list[Delivery]] | None:
        """The message, its delivery here, and all its deliveries."""
        posted_as = self._views.aggregate_posted_as(self._platform.name, message_id)
        if posted_as is None or (aggregate := self._views.aggregate(posted_as)) is None:
            return None
        copies = self._views.deliveries_of(aggregate.id)
        ours = next((each for each in copies if any(part.message_id == message_id for part in each.posted)), None)
        return (aggregate, ours, copies) if ours else None

    def _give_up_on(self, message_id: str) -> None:
        name, services = self._platform.name, self._services
        if (found := self._posted_as(message_id)) is None:
            return
        aggregate, ours, copies = found
        carried = [each for each in copies if each.state in ("queued", "sent")]
        tried = {CONSOLE, *(each.platforms[0] for each in carried)}
        configured = services.settings.current.platforms.configured
        untried = (each for each in ours.platforms if each in configured and each not in tried)
        route = tuple(sorted(untried, key=lambda each: each in services.platforms_down))
        drafts: list[Draft] = [about(aggregate, DeliveryUnfetched(ours.id, name, _WHY, copied=bool(route)))]
        if route:
            note = f"(also sent here because no phone fetched it from {name})"
            copy = DeliveryRequested(
                aggregate.id, route, services.clock.now(), ours.critical, ours.silent, note, ours.high
            )
            drafts.append(about(aggregate, copy))
        if not (ours.unfetched or ours.fetched_late_at):
            self._append(drafts)
        elsewhere = route or any(not each.unfetched for each in carried if each.platforms[0] not in (name, CONSOLE))
        self._platform.store.note_missed(message_id, stranded=ours.critical and not elsewhere)
