"""Dead-man checks. It arms what the config declares, and tells the latch of a run that failed or never came."""

from typing import Any

from actors.runtime.worker import Worker
from config.settings import Settings
from policy.checks import arm, decide
from protocols.checks import CHECKS
from protocols.events import KINDS, Configured
from stream.views.reader import BATCH


class Checks(Worker):
    topic = CHECKS
    _armed_with: Settings | None = None

    def setup(self) -> None:
        self.services.journal.subscribe(KINDS[Configured], self.generation.name, self.wake)
        super().setup()

    def work(self) -> float | None:
        if (settings := self.settings) is not self._armed_with:
            self.append(arm(self.views, settings, self.clock.now()))
            self._armed_with = settings
        with self.views.snapshot():
            drafts = decide(self.views, self.views.undecided("checks", BATCH), settings)
        if not drafts:
            return None
        self.append(drafts)
        return 0

    def describe(self) -> dict[str, Any]:
        return {"declared": len(self.settings.checks)}
