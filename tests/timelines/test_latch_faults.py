"""An input on which the latch itself fails."""

import pytest

from policy.incidents import batch
from stream.reports.audit import audit
from tests.support.alerting import Watched
from tests.support.harness import observation
from tests.support.reading import read
from tests.support.timeline import HOUR, MINUTE


@pytest.fixture
def poison(monkeypatch):
    """Makes the rules raise on every input about an anomaly whose name starts so."""

    def start(name, rule=batch.rule):
        def failing(stored, event, *rest):
            return 1 / 0 if event.payload.anomaly_id.startswith(name) else rule(stored, event, *rest)

        monkeypatch.setattr(batch, "rule", failing)

    return start


def test_it_holds_up_no_other_and_still_reaches_the_owner(poison):
    poison("bad")
    with Watched() as latch:
        latch.send(observation("disk"), observation("bad", severity="critical"), observation("db"))
        latch.wait(MINUTE)
        said = "\n".join(message.text for message in latch.messages)
        assert all(
            words in read(said) for words in ("disk — open", "db — open", "🔴 monitor: bad is open", "latch failed")
        )
        assert sum("ZeroDivisionError" in receipt.reason for receipt in latch.receipts("latch")) == 1
        assert audit(latch.views, latch.now).problems == []


def test_one_that_keeps_coming_does_not_nag(poison):
    poison("bad")
    with Watched() as latch:
        for _ in range(30):
            latch.observe("bad")
            latch.wait(MINUTE)
        latch.wait(HOUR)
        latch.expect("latch failed", "bad is open")
