"""One actor per platform, so that a dead one blocks no other."""

from contextlib import closing
from typing import Any

from actors.executor.courier import Courier
from actors.kit.actor import Birth
from actors.kit.services import Services
from actors.kit.worker import Worker
from actors.platforms.base import Platform
from actors.platforms.registry import open_platform
from config.platforms import CONSOLE
from protocols.reports import Problem


class Sender(Worker):
    def __init__(self, birth: Birth, services: Services, platform: str) -> None:
        super().__init__(birth, services)
        self.topic = self._name = platform
        self._platform: Platform | None = None
        self._courier: Courier | None = None

    def work(self) -> float | None:
        # Not in `setup`: the gateway accepts messages while a slow SDK loads.
        if self._courier is None:
            views = self.views
            self._platform = self.resources.enter_context(closing(open_platform(self._name, self.settings.platforms)))
            self._courier = Courier(
                self._name,
                self._platform,
                views,
                self.append,
                self.services.settings,
                self.clock,
                self.services.platforms_down,
            )
        return self._courier.step()

    def interrupt(self) -> None:
        if self._platform:
            self._platform.interrupt()

    def describe(self) -> dict[str, Any]:
        return {"connected": bool(self._courier and self._courier.link.connected)}

    def problems(self) -> list[Problem]:
        problem = self._courier and self._courier.link.problem(self._name, self.clock.monotonic())
        others = set(self.settings.deliver_to) - self.services.platforms_down - {self._name, CONSOLE}
        return [Problem(problem.what, serious=problem.serious and not others)] if problem else []
