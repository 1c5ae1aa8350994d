"""One actor per platform, so that a dead one blocks no other."""

import gc
from contextlib import closing
from typing import Any

from actors.executor.courier import Courier
from actors.kit.actor import Birth
from actors.kit.services import Services
from actors.kit.worker import Worker
from actors.platforms.base import Platform
from actors.platforms.console import Console
from config.settings import Settings
from protocols.reports import Problem


def open_platform(name: str, settings: Settings) -> Platform:
    if name == "telegram" and settings.platforms.telegram:
        from actors.platforms.telegram import Telegram

        # The SDK's many objects would otherwise be walked by every full collection, mid-delivery.
        gc.freeze()
        return Telegram(settings.platforms.telegram)
    return Console()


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
            self._platform = self.resources.enter_context(closing(open_platform(self._name, self.settings)))
            self._courier = Courier(self._name, self._platform, views, self.append, self.services.settings, self.clock)
        return self._courier.step()

    def interrupt(self) -> None:
        if self._platform:
            self._platform.interrupt()

    def describe(self) -> dict[str, Any]:
        return {"connected": bool(self._courier and self._courier.link.connected)}

    def problems(self) -> list[Problem]:
        problem = self._courier and self._courier.link.problem(self._name, self.clock.monotonic())
        return [problem] if problem else []
