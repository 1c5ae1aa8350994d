"""What every route uses to read a body, store messages and query the store."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import datetime
from typing import Protocol

from aiohttp import web

from actors.ingress.bodies import SMALL_BYTES, Bodies
from actors.ingress.gate import Caller, Gate
from actors.runtime.services import Services
from actors.runtime.writer import Writer
from protocols.events import Draft, Origin, new_flow_id
from protocols.intake import Submission
from protocols.messages import Severity
from protocols.reports import ActorReport, Problem, Status
from stream.store import Unavailable
from stream.views.reader import Views


class TreeControl(Protocol):
    """What only the supervisor knows. None of it waits on any actor."""

    def actors(self) -> ActorReport: ...
    def problems(self) -> list[Problem]: ...
    def status(self, views: Views, now: datetime) -> Status: ...
    def restart(self, name: str | None) -> list[str]: ...


async def parse[T](body: bytes, parser: Callable[[], T]) -> T:
    """A large body is parsed on another thread, so that it holds up no other sender."""
    return parser() if len(body) <= SMALL_BYTES else await asyncio.to_thread(parser)


class Reception:
    def __init__(self, services: Services, tree_control: TreeControl, writer: Writer) -> None:
        self.services, self.tree_control, self._writer = services, tree_control, writer
        self.gate = Gate(services.settings, services.folder.token())
        self.body = Bodies().read

    def accept(
        self, submissions: Sequence[Submission], request: web.Request, caller: Caller
    ) -> asyncio.Future[list[str]]:
        """Resolves to their flows once they are on disk."""
        self.admit(submissions)
        return self.append([Draft(source, new_flow_id(), message) for source, message in submissions], request, caller)

    def admit(self, submissions: Sequence[Submission]) -> None:
        if why := self.services.journal.only_criticals(can_wait=False):
            settings = self.services.settings.current
            if not any(settings.severity_of(s, message.severity) is Severity.CRITICAL for s, message in submissions):
                raise Unavailable(why)

    def append(self, drafts: Sequence[Draft], request: web.Request, caller: Caller) -> asyncio.Future[list[str]]:
        # The pattern and not the path, which may hold a token.
        resource = request.match_info.route.resource
        route = resource.canonical if resource else ""
        return self._writer.append(drafts, Origin(route, caller.identity, request.remote or ""))

    async def read[T](self, query: Callable[[Views], T]) -> T:
        def read() -> T:
            with closing(self.services.open_views()) as views, views.snapshot():
                return query(views)

        return await asyncio.to_thread(read)
