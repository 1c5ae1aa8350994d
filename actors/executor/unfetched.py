"""Acts on messages that no phone has fetched: the trace says so, and the next platform gets a copy."""

from actors.executor.attempts import Append, about
from actors.runtime.services import Services
from config.platforms import CONSOLE
from platforms.hosted import HostedPlatform
from protocols.deliveries import DeliveryRequested, DeliveryUnfetched
from protocols.events import Draft
from stream.store import Unavailable
from stream.views.reader import Views

_PATIENCE_SECONDS = 60
_AT_ONCE = 100
_WHY = "no phone fetched it within a minute"


class Unfetched:
    def __init__(self, platform: HostedPlatform, views: Views, append: Append, services: Services) -> None:
        self._platform, self._views, self._append, self._services = platform, views, append, services
        self._missed_at: float | None = None
        self.problem: str | None = None

    def step(self) -> float | None:
        """Returns the seconds until it should look again, or None if nothing is awaited."""
        platform, store = self._platform, self._platform.store
        try:
            awaited, problem = store.awaited(platform.name, _AT_ONCE), platform.look_at_phones()
            # An age below zero means that the clock was set back.
            if overdue := [id_ for id_, age in awaited if not 0 <= age < _PATIENCE_SECONDS]:
                # The stream first: after a crash in between, the delivery shows that this is done.
                for id_ in overdue:
                    if drafts := self._drafts(id_):
                        self._append(drafts)
                        self._missed_at = self._services.clock.now().timestamp()
                store.stop_awaiting(overdue)
            seen = (each.seen_at for each in store.phones() if each.platform == platform.name)
            if self._missed_at and any(at and at.timestamp() >= self._missed_at for at in seen):
                self._missed_at = None
        except Unavailable as error:
            self.problem = f"{platform.name}: {error}"
            return _PATIENCE_SECONDS
        problem = problem or ("no phone is fetching its messages" if self._missed_at else None)
        self.problem = f"{platform.name}: {problem}" if problem else None
        return 0 if overdue else min((_PATIENCE_SECONDS - age for _, age in awaited), default=None)

    def _drafts(self, message_id: str) -> list[Draft]:
        name, views, services = self._platform.name, self._views, self._services
        posted_as = views.aggregate_posted_as(name, message_id)
        if posted_as is None or (aggregate := views.aggregate(posted_as)) is None:
            return []
        copies = views.deliveries_of(aggregate.id)
        ours = next((each for each in copies if any(part.message_id == message_id for part in each.posted)), None)
        if ours is None or ours.unfetched:
            return []
        tried = {CONSOLE, *(each.platforms[0] for each in copies if each.state in ("queued", "sent"))}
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
        return drafts
