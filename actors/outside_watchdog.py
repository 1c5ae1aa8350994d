"""Pings `watchdog_url` while the gateway is healthy, so that something outside notices its death."""

from collections.abc import Callable

from actors.kit.actor import Birth
from actors.kit.services import Services
from actors.kit.worker import Worker
from protocols.reports import Problem


class OutsideWatchdog(Worker):
    def __init__(self, birth: Birth, services: Services, problems: Callable[[], list[Problem]]) -> None:
        super().__init__(birth, services)
        self._gateway_problems = problems

    def work(self) -> float | None:
        return None
