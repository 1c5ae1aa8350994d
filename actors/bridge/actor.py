"""Takes events from the bus. An item leaves its list only once on disk, and its id makes a second read harmless."""

from contextlib import closing
from typing import Any

import msgspec
from redis import ResponseError

from actors.bridge import envelopes
from actors.bridge.envelopes import BusEvent
from actors.bridge.linked import POLL_SECONDS, Linked
from actors.bridge.subscription import Inbox, Subscription
from actors.runtime.actor import StartContext
from actors.runtime.services import Services
from config.calendar import local_day
from policy.notices import once_a_day
from protocols.aggregates import GAP_SECONDS
from protocols.bridge import ROUTE, Observed
from protocols.events import HOST, Draft, Origin, new_flow_id
from protocols.intake import MAX_TEXT_BYTES, BadInput
from protocols.messages import Severity
from protocols.reports import Problem
from stream.store import Commit, Refused
from stream.views import bridge

MAX_DEAD = 1000
_BATCH = 512


class Bridge(Linked):
    task = "read from Redis"

    def __init__(self, context: StartContext, services: Services) -> None:
        super().__init__(context, services)
        self._inbox = Inbox()
        self._subscription: Subscription | None = None
        self._behind: set[str] = set()
        """The lists that have not been seen empty since we connected."""
        self._not_lists: frozenset[str] = frozenset()
        self._owner_told: bool | None = None
        self._bad = 0
        self._last_bad: str | None = None

    def work(self) -> float | None:
        wait = super().work()
        self._tell_owner()
        return wait

    def exchange(self) -> float | None:
        try:
            self._subscribe().check()
            more = [self._drain(key) for key in self.config.work_lists]
        finally:
            # After the lists, so that what was both pushed and published is taken as work.
            published = self._take_published()
        return 0 if any(more) or published else POLL_SECONDS if self.config.work_lists or self._inbox else 10

    def _subscribe(self) -> Subscription:
        if self._subscription is None:
            subscription = Subscription(self.redis, self.config.channel, self._inbox, self.wake)
            self._subscription = self.connection.enter_context(closing(subscription))
            self.connection.callback(setattr, self, "_subscription", None)
            self._behind = set(self.config.work_lists)
        return self._subscription

    def _drain(self, key: str) -> bool:
        """Returns whether there may be more."""
        items = self._oldest(key)
        if self._congested:
            items = [item for item in items if self._is_critical(item)]
        if items:
            events, bad = self._read(items)
            self._store(events, key, waited=key in self._behind)
            # By value, not by position: whatever others did to the list meanwhile, only what is stored goes.
            removal = self.redis.pipeline(transaction=False)
            for item in items:
                if item not in bad:
                    removal.lrem(key, -1, item)
            removal.execute()
            self._bury([item for item in items if item in bad], bad, key, listed=True)
        if len(items) < _BATCH and not self._congested:
            self._behind.discard(key)
        return len(items) == _BATCH

    def _oldest(self, key: str) -> list[Any]:
        try:
            items: list[Any] = self.redis.lrange(key, -_BATCH, -1)[::-1]
        except ResponseError as error:
            if not str(error).startswith("WRONGTYPE"):
                raise
            # It must not hold up the other lists.
            self._not_lists |= {key}
            return []
        self._not_lists -= {key}
        return items

    def _take_published(self) -> bool:
        if self._congested or not (items := self._inbox.oldest(_BATCH * 2)):
            return False
        events, bad = self._read(items)
        owned = self.config.mode == "own"
        if owned:
            self._store(events, self.config.channel, waited=False)
        else:
            self._observe(events)
        self._inbox.drop(len(items))
        if owned:
            self._bury(list(bad), bad, self.config.channel, listed=False)
        return bool(self._inbox)

    @property
    def _congested(self) -> bool:
        return self.services.journal.only_criticals(can_wait=True) is not None

    def _is_critical(self, item: bytes) -> bool:
        try:
            event = envelopes.read(item, self.config.name)
        except BadInput:
            return False
        return bool(event and self.settings.severity_of(event.source, event.message.severity) is Severity.CRITICAL)

    def _read(self, items: list[bytes]) -> tuple[list[BusEvent], dict[bytes, str]]:
        """The events for us, and what is wrong with each bad item."""
        events, bad = [], {}
        for item in items:
            try:
                if event := envelopes.read(item, self.config.name):
                    events.append(event)
            except BadInput as error:
                bad[item] = self._last_bad = str(error)
                self._bad += 1
        return events, bad

    def _store(self, events: list[BusEvent], key: str, *, waited: bool) -> None:
        """A producer's clock may be wrong, so it counts only for what waited while we were away."""
        self._write(
            [
                Commit(
                    [Draft(source, new_flow_id(), message)],
                    Origin(ROUTE, key, HOST, at if waited else None),
                    self.generation,
                )
                for source, message, at in events
            ]
        )

    def _observe(self, events: list[BusEvent]) -> None:
        claimed = bridge.stored_ids(self.views, [(event.source, event.message.id) for event in events])
        drafts = [Draft(e.source, new_flow_id(), Observed(e.message)) for n, e in enumerate(events) if n not in claimed]
        self._write([Commit(drafts, Origin(ROUTE, self.config.channel, HOST), self.generation)])

    def _write(self, commits: list[Commit]) -> None:
        for outcome in self.commit(commits):
            if isinstance(outcome, Refused):
                raise outcome

    def _bury(self, items: list[Any], errors: dict[bytes, str], key: str, *, listed: bool) -> None:
        if not items:
            return
        now, dead = self.clock.now(), self.config.dead_list
        text = f"Events on Redis could not be read, and are in the list {dead}. The first: {errors[items[0]]}"
        self.append([once_a_day("bridge-dead", local_day(self.settings, now), text, Severity.LOW)])
        letters = (
            {"error": errors[item], "from": key, "at": now, "item": item[:MAX_TEXT_BYTES].decode(errors="replace")}
            for item in items
        )
        # First and alone: in a transaction, the removal would go ahead even if this failed.
        self.redis.lpush(dead, *map(msgspec.json.encode, letters))
        removal = self.redis.pipeline(transaction=False)
        removal.ltrim(dead, 0, MAX_DEAD - 1)
        for item in items if listed else ():
            removal.lrem(key, -1, item)
        removal.execute()

    def _tell_owner(self) -> None:
        lasting = self.trouble is not None and self.clock.monotonic() - self.failing_since >= GAP_SECONDS
        if self.config.mode != "observe" and lasting != self._owner_told and (lasting or self.trouble is None):
            self.report(
                "bridge", self.trouble or "the bridge reads from Redis again", Severity.HIGH if lasting else None
            )
            self._owner_told = lasting

    def problems(self) -> list[Problem]:
        unusable = (Problem(f"the bridge cannot read {key}, which is not a list") for key in sorted(self._not_lists))
        return [*super().problems(), *unusable]

    def describe(self) -> dict[str, Any]:
        state = {"mode": self.config.mode, "subscribed": self._subscription is not None, "waiting": len(self._inbox)}
        return state | ({"badEvents": self._bad, "lastBad": self._last_bad} if self._bad else {})
