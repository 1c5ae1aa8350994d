"""What the policy may know at one moment: the views, the config and the time. Each thing is read once."""

from datetime import datetime
from functools import cached_property

from config.calendar import quiet_until
from config.settings import Settings
from policy.silences import Silences, current_silences
from protocols.aggregates import Aggregate, SourceMemory
from protocols.inbound import Mutes
from stream.views.reader import Views


class Situation:
    def __init__(self, views: Views, settings: Settings, now: datetime) -> None:
        self.views, self.settings, self.now = views, settings, now
        self.quiet_until = quiet_until(settings, now)
        # A decider also keeps its batch's changes here, which the views cannot show yet.
        self._memories: dict[str, SourceMemory] = {}
        self._aggregates: dict[int, Aggregate] = {}
        self._open: dict[str, int | None] = {}

    @cached_property
    def mutes(self) -> dict[str, datetime]:
        last = self.views.latest(Mutes)
        return {name: end for name, end in (last.payload.until if last else {}).items() if end > self.now}

    @cached_property
    def silences(self) -> Silences:
        return current_silences(self.views, self.now)

    def memory(self, source: str) -> SourceMemory:
        if source not in self._memories:
            self._memories[source] = self.views.memory(source)
        return self._memories[source]

    def aggregate(self, id_: int) -> Aggregate | None:
        if id_ not in self._aggregates and (stored := self.views.aggregate(id_)):
            self._aggregates[id_] = stored
        return self._aggregates.get(id_)

    def open_aggregate(self, key: str) -> Aggregate | None:
        if key not in self._open:
            stored = self.views.open_aggregate(key)
            self._open[key] = self._aggregates.setdefault(stored.id, stored).id if stored else None
        id_ = self._open[key]
        return self._aggregates[id_] if id_ and self._aggregates[id_].closed_at is None else None
