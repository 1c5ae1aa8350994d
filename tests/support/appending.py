"""Small events, appended straight to a store."""

from protocols import deliveries as sent
from protocols.aggregates import Aggregate
from protocols.events import Decision, Draft, Origin, new_flow_id
from protocols.messages import Message
from stream.reports.audit import audit
from stream.store import Commit, Generation
from stream.views.reader import Views
from tests.support.harness import START


def commit(*payloads, source="ci", retired=False):
    drafts = [Draft(source, new_flow_id(), payload) for payload in payloads]
    return Commit(drafts, Origin("test", "owner", "here"), Generation("writer", retired=retired))


def append(store, *payloads, at=START, **how):
    return store.append([commit(*payloads, **how)], at).outcomes[0]


def receipt(*inputs, **effects):
    return Decision(inputs, "agent", "deliver" if effects else "drop", "a test", **effects)


def message_of(input_):
    return Aggregate(id=input_, reason="direct", source="ci", flow_id="f", opened_at=START, deadline=START)


def confirmation(delivery):
    return sent.DeliveryConfirmed(delivery, "console", "1", "fingerprint")


def deliver(store):
    """Appends a message (1), its receipt (2) and the request for its delivery (3)."""
    append(store, Message("hello", id="one"))
    append(store, receipt(1, aggregate=message_of(1), joined=True), sent.DeliveryRequested(1, ("console",), START))


def problems(store, now=START):
    report = audit(Views(store.db), now)
    assert report.ok == (not report.problems)
    return report.problems
