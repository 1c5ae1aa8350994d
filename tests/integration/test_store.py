from contextlib import closing
from datetime import timedelta

import pytest

from protocols import deliveries as sent
from protocols.events import Configured
from protocols.incidents import DisplayedState, Pinged
from protocols.messages import Message, Severity
from stream.reports import queries
from stream.reports.audit import PATIENCE, audit
from stream.schema import StoreError, open_for_reading
from stream.store import AlreadyDecided, DiskFull, LostRace, Retired, Store
from stream.views.reader import Views
from tests.support.appending import append, commit, confirmation, deliver, message_of, problems, receipt
from tests.support.harness import START
from tests.support.shared_store import SharedStore, contents

LATER = START + PATIENCE + timedelta(minutes=1)


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "stream.sqlite")) as store:
        yield store


@pytest.fixture(params=["sqlite", "redis"])
def backend(request, store, tmp_path):
    """The store on each backend. In Redis, a second host that follows the log must end with the same store."""
    if request.param == "sqlite":
        yield store
        return
    with SharedStore(request.getfixturevalue("start_redis")(), tmp_path) as shared:
        yield shared.store
        assert contents(shared.follower()) == contents(shared.store.db)


def copy_event(store, sequence):
    sql = """INSERT INTO events SELECT ?1, flow, aggregate, json_set(body, '$.sequence', ?1)
             FROM events WHERE sequence = ?2"""
    store.db.execute(sql, (store.head + 1, sequence))


@pytest.mark.parametrize(
    "second",
    [[receipt(1)], [receipt(2, 1)], [receipt(2, 2)], [receipt(2), receipt(2)], [receipt(3)], [receipt(99)]],
    ids=["again", "among others", "named twice", "twice in a commit", "not an input", "no such event"],
)
def test_a_receipt_for_anything_but_a_waiting_input_is_refused_whole(second, backend):
    append(backend, Message("one"), Message("two"))
    append(backend, receipt(1))
    assert isinstance(append(backend, Message("derived"), *second), AlreadyDecided)
    assert (Views(backend.db).head(), backend.head, backend.backlog) == (3, 3, 1)


def test_a_retired_writer_is_refused(backend):
    append(backend, Message("one"))
    assert isinstance(append(backend, receipt(1), retired=True), Retired)
    assert isinstance(append(backend, Message("two"), retired=True), Retired)
    assert (Views(backend.db).head(), backend.backlog) == (1, 1)


def test_a_refused_commit_costs_no_other_in_its_group(backend):
    append(backend, Message("one"), Message("two"))
    group = [
        commit(receipt(1)),
        commit(Message("lost", id="x"), receipt(1, 2)),
        commit(Message("lost", id="x"), retired=True),
        commit(Message("kept", id="x"), receipt(2)),
    ]
    outcomes = backend.append(group, START).outcomes

    assert [type(outcome) for outcome in outcomes] == [list, AlreadyDecided, Retired, list]
    assert [(e.sequence, e.payload.text) for e in Views(backend.db).undecided("agent", 10)] == [(4, "kept")]
    assert problems(backend) == []


def test_a_repeated_source_and_id_returns_the_first_flow_and_appends_nothing(backend, tmp_path):
    group = [commit(Message("a", id="x"), Message("b", id="x")), commit(Message("c", id="x"))]
    [first, in_the_commit], [in_the_group] = backend.append(group, START).outcomes
    with closing(Store(tmp_path / "stream.sqlite", backend._shared)) as reopened:
        assert append(reopened, Message("d", id="x")) == [first] == [in_the_commit] == [in_the_group]
        assert reopened.head == 1
        assert append(reopened, Message("e", id="x"), source="another") != [first]


def test_the_cursor_is_the_end_of_the_unbroken_decided_run(backend):
    append(backend, Message("one"), Message("two"), Message("three"))
    cursors = []
    for input_ in (3, 1, 2):
        append(backend, receipt(input_))
        cursors.append(queries.counts(Views(backend.db), START).cursor)
    assert cursors == [0, 1, backend.head]


def test_one_receipt_shows_in_the_trace_of_each_of_its_inputs(backend):
    flows = append(backend, Message("one"), Message("two"))
    append(backend, receipt(1, 2))
    assert [[event.sequence for event in queries.trace(Views(backend.db), flow)] for flow in flows] == [[1, 3], [2, 3]]


def test_a_commit_that_does_not_fit_leaves_nothing_behind(backend):
    backend.db.execute("PRAGMA max_page_count = 80")
    with pytest.raises(DiskFull):
        append(backend, Message("small", id="x"), Message("x" * 500_000))
    append(backend, Message("small", id="x"))
    assert (backend.head, backend.backlog, problems(backend)) == (1, 1, [])


def test_a_commit_that_read_what_another_has_since_changed_loses_the_race(backend):
    append(backend, Message("one"), Message("two"))
    first, second, no_receipt = (commit(each)._replace(read_at=2) for each in (receipt(1), receipt(2), Message("x")))
    assert [type(each) for each in backend.append([first, second, no_receipt], START).outcomes] == [
        list,
        *[LostRace] * 2,
    ]


@pytest.mark.parametrize(
    ("pragma", "complaint"), [("user_version = 99", "has format 99"), ("application_id = 1", "not a hushgate store")]
)
def test_a_file_of_another_format_is_not_opened(pragma, complaint, store, tmp_path):
    store.db.execute(f"PRAGMA {pragma}")
    for open_ in (Store, open_for_reading):
        with pytest.raises(StoreError, match=complaint):
            open_(tmp_path / "stream.sqlite")


def test_audit_passes_a_message_that_was_decided_and_delivered(store):
    deliver(store)
    append(store, confirmation(3))
    report = audit(Views(store.db), LATER)
    assert (report.problems, report.events, report.inputs, report.deliveries, report.pending) == ([], 4, 1, 1, 0)


def test_audit_finds_an_input_or_a_delivery_that_has_waited_too_long(store):
    deliver(store)
    append(store, Message("forgotten"))
    assert problems(store) == []
    assert problems(store, LATER) == ["input 4 has had no receipt for 11 min", "delivery 3 has not arrived for 11 min"]


def test_audit_finds_a_second_receipt(store):
    append(store, Message("one"))
    append(store, receipt(1))
    copy_event(store, 2)
    assert problems(store) == ["input 1 has a receipt too many"]


def test_audit_finds_a_delivery_that_ended_twice(store):
    deliver(store)
    append(store, confirmation(3), confirmation(3))
    assert problems(store) == ["delivery 3 ended twice"]


def test_audit_finds_a_decision_with_no_delivery_and_a_delivery_with_no_decision(store):
    append(store, Message("one"))
    append(store, receipt(1, aggregate=message_of(1)), sent.DeliveryRequested(7, ("console",), START))
    assert problems(store) == ["message 1 was decided but never queued", "message 7 was queued with no decision"]


@pytest.mark.parametrize(
    ("severities", "nagged"),
    [
        ("high high high", False),
        ("high high high high", True),
        ("high high high critical", False),
        ("critical critical critical critical critical", True),
    ],
)
def test_audit_finds_a_condition_that_pinged_too_often_in_the_owners_day(severities, nagged, store):
    append(store, Configured("America/Los_Angeles"))
    for ticket, severity in enumerate(severities.split()):
        ping = Pinged("disk", ticket, "open", DisplayedState("open", Severity(severity), "", 1), aggregate=ticket)
        # These cross midnight in UTC, but not for the owner.
        append(store, ping, at=START + timedelta(hours=13 + ticket))
    assert problems(store) == [f"ci: disk pinged {len(severities.split())} times on 2027-01-04"] * nagged


@pytest.mark.parametrize(
    ("table", "tampering"),
    [
        ("message_ids", "DELETE FROM message_ids"),
        ("undecided", "INSERT INTO undecided VALUES (1, 'agent', 1)"),
        ("receipts", "UPDATE receipts SET receipt = 9"),
        ("incidents", "INSERT INTO incidents (source, anomaly, status, state) VALUES ('ci', 'x', 'open', '{}')"),
        ("sources", "INSERT INTO sources VALUES ('ci', '{}')"),
        ("aggregates", "UPDATE aggregates SET open = 0"),
        ("members", "UPDATE members SET count = 2"),
        ("deliveries", "UPDATE deliveries SET status = 'sent'"),
    ],
)
def test_audit_finds_a_view_that_differs_from_a_replay(table, tampering, store):
    deliver(store)
    store.db.execute(tampering)
    (problem,) = problems(store)
    assert f"the `{table}` view differs" in problem


@pytest.mark.parametrize(
    ("tampering", "complaint"),
    [
        ("DELETE FROM events WHERE sequence = 4", "event 4 is missing"),
        ("UPDATE events SET body = 'torn' WHERE sequence = 4", "event 4 cannot be read"),
        ("UPDATE events SET body = json_set(body, '$.kind', 'odd') WHERE sequence = 4", "event 4 cannot be read"),
        ("UPDATE events SET body = json_set(body, '$.sequence', 1) WHERE sequence = 4", "event 4 cannot be read"),
        ("UPDATE events SET body = json_set(body, '$.payload.delivery', 9) WHERE sequence = 4", "cannot be replayed"),
    ],
)
def test_audit_reports_a_damaged_log_and_does_not_fail_on_it(tampering, complaint, store):
    deliver(store)
    append(store, sent.DeliveryAttempted(3, "console"), confirmation(3))
    store.db.execute(tampering)
    (problem,) = problems(store)
    assert complaint in problem
