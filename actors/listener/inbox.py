"""Stores what a platform's feed hears. It runs on the listener's event loop."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import closing

from msgspec.structs import replace

from actors.runtime.services import Services
from actors.runtime.signal import Signal
from actors.runtime.writer import Writer
from protocols.events import HOST, Decision, Draft, Origin, new_flow_id
from protocols.inbound import Cursor, Inbound
from protocols.record import GATEWAY
from protocols.triage import ChannelMessage
from stream.reports.queries import trace
from stream.store import Generation, Unavailable
from stream.views.chatter import awaiting_answer
from stream.views.fold import ROUTED

_VERDICT_SECONDS = 2
_MAX_AWAITING = 50
"""Each costs a call to the platform at every connection."""


class StoreInbox:
    def __init__(
        self,
        services: Services,
        generation: Generation,
        platform: str,
        cursor: str | None,
        heard: Callable[[], None],
        rival: Callable[[str], None],
    ) -> None:
        self.cursor, self.heard, self.rival = cursor, heard, rival
        self._services, self._platform = services, platform
        self._writer = Writer(services.journal, generation)
        self._origin = Origin(platform, generation.name, HOST)
        self._routed = Signal(asyncio.get_running_loop())
        services.journal.subscribe(ROUTED, generation.name, self._routed.fire)

    def awaiting_answer(self) -> list[ChannelMessage]:
        with closing(self._services.open_views()) as views:
            return awaiting_answer(views, self._platform, _MAX_AWAITING)

    async def store(self, items: Sequence[Inbound | ChannelMessage], cursor: str | None = None) -> None:
        drafts: list[Draft] = [Draft(GATEWAY, new_flow_id(), item) for item in map(self._taken, items) if item]
        if cursor is not None and cursor != self.cursor:
            drafts.append(Draft(GATEWAY, f"cursor-{self._platform}", Cursor(self._platform, cursor)))
        if drafts:
            await self._append(drafts)
        self.cursor = cursor or self.cursor

    async def tap(self, tap: Inbound) -> str:
        (flow,) = await self._append([Draft(GATEWAY, new_flow_id(), tap)])
        with closing(self._services.open_views()) as views:

            async def verdict() -> str | None:
                return next((e.payload.told for e in trace(views, flow) if isinstance(e.payload, Decision)), None)

            return await self._routed.until(verdict, _VERDICT_SECONDS) or "Received."

    def _taken(self, item: Inbound | ChannelMessage) -> Inbound | ChannelMessage | None:
        """Leaves out the channel messages that nothing will read."""
        if isinstance(item, Inbound):
            return item
        if item.by_owner:
            return replace(item, text="")
        return item if item.personal or self._services.settings.current.triage.is_on(item.platform) else None

    async def _append(self, drafts: list[Draft]) -> list[str]:
        while True:
            try:
                return await self._writer.append(drafts, self._origin)
            except Unavailable:
                await asyncio.sleep(1)
