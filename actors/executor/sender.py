"""One actor per platform, so that a dead one blocks no other."""

from contextlib import closing
from typing import Any

from msgspec.structs import replace

from actors.executor import reroute
from actors.executor.channel import Channel
from actors.executor.delivery import Deliverer
from actors.executor.unfetched import Unfetched
from actors.runtime.actor import StartContext
from actors.runtime.services import Services
from actors.runtime.worker import Worker
from config.platforms import CONSOLE
from platforms.base import Host, Platform
from platforms.hosted import HostedPlatform
from platforms.registry import open_platform
from protocols.events import HOST
from protocols.messages import Severity
from protocols.reports import Problem


class Executor(Worker):
    def __init__(self, context: StartContext, services: Services, platform: str) -> None:
        super().__init__(context, services)
        self.topic = self._name = platform
        self._platform: Platform | None = None
        self._deliverer: Deliverer | None = None
        self._unfetched: Unfetched | None = None
        self._reported: bool | None = None
        self._reported_left_behind: bool | None = None
        self._reported_destinations: dict[str, str | None] = {}

    def setup(self) -> None:
        # The console's sender always exists, so it looks after the queues that have none.
        for platform in self.settings.platforms.absent if self._name == CONSOLE else ():
            self.services.journal.subscribe(platform, self.generation.name, self.wake)
        super().setup()

    def work(self) -> float | None:
        if self._name == CONSOLE and (moves := reroute.moves(self.views, self.settings)):
            self.append(moves)
            return 0
        # Not in `setup`: the gateway accepts messages while a slow SDK loads.
        if self._deliverer is None:
            views = self.views
            host = Host(self.services.settings, self.clock)
            self._platform = self.resources.enter_context(closing(open_platform(self._name, host)))
            if isinstance(self._platform, HostedPlatform):
                self._unfetched = Unfetched(self._platform, views, self.append, self.services)
            channel = Channel(self._name, self._platform, views, self.append, *host, self.services.files)
            self._deliverer = Deliverer(channel, self.services.platforms_down)
        waits = self._deliverer.step(), self._unfetched.step() if self._unfetched else None
        self._tell_owner(self._deliverer)
        assert self._platform is not None
        self._tell_of_destinations(self._platform)
        self._tell_of_phones_left_behind()
        return min((wait for wait in waits if wait is not None), default=None)

    def _tell_owner(self, deliverer: Deliverer) -> None:
        """Reports a failure that no moved message has shown: of a spare platform, say, or a source's only one."""
        link, name = deliverer.link, self._name
        # Its listener reports a bad token.
        told = deliverer.explained or (
            link.refuses_connection and name in self.settings.platforms.listening and link.blocked
        )
        if name in self.services.platforms_down and link.error and self._others() and not (told or self._reported):
            self.report(f"{name}-delivery", f"Cannot deliver to {name}: {link.error}", Severity.HIGH)
            self._reported = True
        elif link.proven and self._reported is not False:
            self.report(f"{name}-delivery", f"Delivering to {name} works again.", None)
            self._reported = False

    def _tell_of_destinations(self, platform: Platform) -> None:
        """If email arrives and SMS does not, a page can be slept through, and nobody reads `status` at night."""
        for name, fault in platform.destinations.items() - self._reported_destinations.items():
            self.report(
                f"{self._name}-{name}", fault or f"{self._name} {name} works again.", Severity.HIGH if fault else None
            )
            self._reported_destinations[name] = fault

    def _tell_of_phones_left_behind(self) -> None:
        left = self._unfetched.left_behind if self._unfetched else None
        if left is not None and left != self._reported_left_behind:
            text = (
                f"No phone gets {self._name} messages from {HOST}. Phones that were set up on another host, or in "
                "a data folder that is lost, must subscribe again here."
                if left
                else f"A phone gets {self._name} messages again."
            )
            self.report(f"{self._name}-phones", text, Severity.HIGH if left else None)
            self._reported_left_behind = left

    def _others(self) -> set[str]:
        return set(self.settings.deliver_to) - self.services.platforms_down - {self._name, CONSOLE}

    def interrupt(self) -> None:
        if self._platform:
            self._platform.interrupt()

    def describe(self) -> dict[str, Any]:
        return {"connected": bool(self._deliverer and self._deliverer.link.connected)}

    def problems(self) -> list[Problem]:
        problem = self._deliverer and self._deliverer.link.problem(self._name, self.clock.monotonic())
        if problem:
            return [replace(problem, serious=problem.serious and not self._others())]
        behind = f"the queue to {self._name} is over five minutes long; the most severe messages go first"
        faults = "; ".join(filter(None, self._platform.destinations.values())) if self._platform else ""
        troubles = faults, self._deliverer and self._deliverer.behind and behind
        unfetched = self._unfetched.problem if self._unfetched else None
        return [Problem(trouble) for trouble in troubles if trouble] + ([unfetched] if unfetched else [])
