"""Publishes outcomes, at least once and in order. Each outlet stores its own position, so none waits for another."""

from abc import abstractmethod
from contextlib import suppress
from datetime import timedelta
from typing import Any

import httpx2
import msgspec

from actors.bridge.linked import POLL_SECONDS, Linked, LinkError
from actors.bridge.outcomes import Outcome, outcomes
from protocols.bridge import Exported
from protocols.events import Draft
from protocols.record import GATEWAY
from stream.reports.history import PAGE
from stream.views.fold import ANSWERS

_UNRECORDED_EVENTS = 50_000
"""With nothing to give out, the place is still recorded this often, so that a restart has little to read."""
_AT_ONCE = 1024
_INNGEST_AT_ONCE = 100
_PUBLISHED_WITHIN = timedelta(days=1)


class Outlet(Linked):
    topic = ANSWERS

    @abstractmethod
    def give(self, pending: list[Outcome]) -> int:
        """Gives out the first few. Returns how many are done with."""

    def wanted(self, found: list[Outcome]) -> list[Outcome]:
        return found

    def setup(self) -> None:
        # Outlets start before the bridge, so a position that is stored now comes before every outcome.
        last = self.views.latest(Exported, self.generation.name)
        self._recorded = self._through = last.payload.through if last else self.views.head()
        self._pending: list[Outcome] = []
        self._unrecorded = False
        if last is None:
            self._record()
        super().setup()

    def exchange(self) -> float:
        if not self._pending and (head := self.views.head()) > self._through:
            end = min(head, self._through + PAGE)
            self._pending, self._through = self.wanted(list(outcomes(self.views, self._through, end))), end
            self._unrecorded |= bool(self._pending) or end - self._recorded > _UNRECORDED_EVENTS
        if self._pending:
            del self._pending[: self.give(self._pending)]
        if self._unrecorded and not self._pending:
            self._record()
        return 0 if self._pending or self.views.head() - self._through >= PAGE else POLL_SECONDS

    def _record(self) -> None:
        self.append([Draft(GATEWAY, "bridge", Exported(self.generation.name, self._through))])
        self._recorded, self._unrecorded = self._through, False

    def envelope(self, outcome: Outcome) -> bytes:
        id_, type_, at, data, _ = outcome
        return msgspec.json.encode(
            {"id": id_, "type": type_, "data": data, "source": self.config.name, "timestamp": at}
        )

    def describe(self) -> dict[str, Any]:
        return {"through": self._through, "waiting": len(self._pending)} if self.ready.is_set() else {}


class _Pushed(msgspec.Struct):
    id: str


class Results(Outlet):
    task = "push results"

    def wanted(self, found: list[Outcome]) -> list[Outcome]:
        return [outcome for outcome in found if outcome.from_bus]

    def give(self, pending: list[Outcome]) -> int:
        key = self.config.results_list
        if (length := self.redis.llen(key)) >= self.config.max_results:
            raise LinkError(f"{key} holds {length:,} that nobody has read; read them, or set `bridge.max_results`")
        # A push may have arrived although we died, or lost its answer, before we knew it.
        with suppress(msgspec.DecodeError, ValueError):
            return [outcome.id for outcome in pending].index(
                msgspec.json.decode(self.redis.lindex(key, 0) or b"", type=_Pushed).id
            ) + 1
        self.redis.lpush(key, *map(self.envelope, pending[:_AT_ONCE]))
        return _AT_ONCE


class Channel(Outlet):
    task = "publish its events"

    def wanted(self, found: list[Outcome]) -> list[Outcome]:
        # A channel is for news, and the mode may have been off for months.
        return [outcome for outcome in found if self.clock.now() - outcome.at < _PUBLISHED_WITHIN]

    def give(self, pending: list[Outcome]) -> int:
        publishing = self.redis.pipeline(transaction=False)
        for outcome in pending[:_AT_ONCE]:
            publishing.publish(self.config.channel, self.envelope(outcome))
        return len(publishing.execute())


class Inngest(Outlet):
    task = "send to Inngest"

    def setup(self) -> None:
        # No ambient proxy may redirect the event key.
        self._client = self.resources.enter_context(httpx2.Client(trust_env=False, timeout=10))
        super().setup()

    def give(self, pending: list[Outcome]) -> int:
        assert self.config.inngest_url
        events = [
            {"name": outcome.type, "data": outcome.data, "id": outcome.id} for outcome in pending[:_INNGEST_AT_ONCE]
        ]
        try:
            response = self._client.post(self.config.inngest_url.reveal(), json=events)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise LinkError(f"it did not answer ({type(error).__name__})") from None
        if not response.is_success:
            raise LinkError(f"it answered {response.status_code}")
        return len(events)
