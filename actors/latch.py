"""The latch's actor. It turns repeated reports of a condition into one incident: see policy/incidents."""

from actors.runtime.worker import Worker
from policy.incidents.latch import decide, reviews_after_upgrade
from stream.views.reader import BATCH


class Latch(Worker):
    topic = "latch"

    def setup(self) -> None:
        super().setup()
        if drafts := reviews_after_upgrade(self.views, self.clock.now()):
            self.append(drafts)

    def work(self) -> float | None:
        with self.views.snapshot():
            inputs = self.views.undecided("latch", BATCH)
            drafts = decide(self.views, inputs, self.settings, self.clock.now())
        if not drafts:
            return None
        self.append(drafts)
        return 0
