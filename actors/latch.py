"""The latch's actor. It turns repeated reports of a condition into one incident: see policy/incidents."""

from actors.runtime.worker import Worker
from policy.incidents.latch import decide, reviews_after_upgrade
from stream.views.reader import BATCH


class Latch(Worker):
    topic = "latch"
    _reviewed = False

    def work(self) -> float | None:
        # Not in setup: this waits for the journal, and the rest of the tree starts only after setup.
        if not self._reviewed:
            if reviews := reviews_after_upgrade(self.views, self.clock.now()):
                self.append(reviews)
            self._reviewed = True
        with self.views.snapshot():
            inputs = self.views.undecided("latch", BATCH)
            drafts = decide(self.views, inputs, self.settings, self.clock.now())
        if not drafts:
            return None
        self.append(drafts)
        return 0
