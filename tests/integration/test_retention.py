from contextlib import closing
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from protocols import deliveries as sent
from protocols.aggregates import Aggregate
from protocols.events import Decision, Draft, Origin
from protocols.inbound import WorkRequested
from protocols.incidents import Incident
from protocols.matchers import Matcher
from protocols.messages import Message, Severity
from protocols.silences import Silence
from protocols.upkeep import FLOW, Pruned, Snapshot, SnapshotPart
from stream import retention, retention_rules
from stream.store import Commit, Generation, Store
from stream.views.reader import Views
from tests.support.appending import append, confirmation, message_of, problems, receipt
from tests.support.harness import START, observation
from tests.support.shared_store import SharedStore, contents

DAY = 86400
LATER = START + timedelta(days=100)


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "stream.sqlite")) as store:
        yield store


def pruning(store, path, now=LATER):
    """Appends each step, and then yields it."""
    before = now - timedelta(days=90)
    with closing(Store(path)) as reader:
        views = Views(reader.db)
        for step in retention.steps(views, before, retention.last_event_before(views, before, now)):
            store.append([Commit([Draft("hushgate", FLOW, step)], Origin("test", "", ""), Generation("pruner"))], now)
            yield step


def on_flow(store, flow, *payloads, aggregate=None, at=START):
    drafts = [Draft("ci", flow, payload, aggregate) for payload in payloads]
    store.append([Commit(drafts, Origin("test", "", ""), Generation("writer"))], at)


def story(store, ending, at=START, text="hello"):
    """One message, taken as far as `ending`. Returns its flow."""
    n = store.head + 1
    flow = f"flow-{n}"
    on_flow(store, flow, Message(text, id=flow), at=at)
    if ending == "undecided":
        return flow
    closed = Aggregate(id=n, reason="direct", source="ci", flow_id=flow, opened_at=at, deadline=at, closed_at=at)
    decision = receipt(n, aggregate=message_of(n) if ending == "open" else closed, joined=True)
    on_flow(store, flow, decision, sent.DeliveryRequested(n, ("console",), at), aggregate=n, at=at)
    if ending != "undelivered":
        on_flow(store, flow, confirmation(n + 2), aggregate=n, at=at)
    if ending == "job":
        on_flow(store, flow, WorkRequested("worker", "task", "console"), at=at)
    if ending == "edit":
        on_flow(store, "edit", Message("a change"), at=at)
        on_flow(store, "edit", Decision([store.head], "agent", "observe", "a test", edits=(n,)), at=at)
    return flow


def size_of(store, flow):
    return store.db.execute("SELECT count(*) FROM events WHERE flow = ?", [flow]).fetchone()[0]


def faults(store):
    return [fault for fault in problems(store, LATER) if not fault.endswith(" days")]


def test_every_view_says_how_it_is_bounded(store):
    declared = [each.table for each in (*retention_rules.STATE, *retention_rules.HISTORY)] + list(
        retention_rules.BOUNDED
    )
    assert sorted(declared) == sorted(["events", *retention.view_tables(store.db)])


@settings(max_examples=20)
@given(st.lists(st.tuples(st.sampled_from(["done", "undecided", "undelivered", "open", "job", "edit"]), st.booleans())))
def test_only_what_is_old_and_over_goes_and_audit_passes_after_every_step(tmp_path_factory, endings):
    path = tmp_path_factory.mktemp("store") / "stream.sqlite"
    with closing(Store(path)) as store:
        flows = {
            story(store, end, LATER if new else START): (end, new) for end, new in sorted(endings, key=lambda e: e[1])
        }
        expected = {flow: size_of(store, flow) * (fate != ("done", False)) for flow, fate in flows.items()}
        waiting = problems(store, LATER)
        for _ in pruning(store, path):
            assert problems(store, LATER) == waiting
        assert {flow: size_of(store, flow) for flow in flows} == expected


def test_a_snapshot_comes_first_steps_are_small_and_the_room_is_used_again(store, tmp_path):
    store.db.execute("PRAGMA synchronous = OFF")

    def a_round(at):
        for _ in range(300):
            story(store, "done", at, "x" * 5000)
        pages = store.db.execute("PRAGMA page_count").fetchone()[0]
        return pages, list(pruning(store, tmp_path / "stream.sqlite", at + timedelta(days=100)))

    (pages, steps), (pages_later, _) = a_round(START), a_round(LATER)
    assert list(dict.fromkeys(map(type, steps))) == [SnapshotPart, Snapshot, Pruned]
    assert max(len(step.keys) for step in steps if type(step) is Pruned) == 512
    assert pages_later < pages * 1.1
    left = {table: rows for table, rows in contents(store.db).items() if rows}
    assert set(left) == {"events", "tallies"} and {row[1] for row in left["events"]} == {FLOW}
    assert sum('"stream.snapshot"' in row[3] for row in left["events"]) == 1 and faults(store) == []


def test_an_incident_that_comes_back_while_it_is_being_pruned_keeps_its_words(store, tmp_path):
    times = dict.fromkeys(("first_observed_at", "last_observed_at", "opened_at", "seen_at"), START)
    facts = {"source": "ci", "anomaly_id": "disk", "flow_id": "f", "aggregate_id": 1, "firing": 1, "evidence_hash": ""}
    incident = Incident(status="resolved", severity=Severity.NORMAL, **facts, **times)

    def latch(at):
        append(store, Message("full"), at=at)
        append(store, Decision([store.head], "latch", "drop", "a test", incident=incident), at=at)

    latch(START)
    for step in pruning(store, tmp_path / "stream.sqlite"):
        if type(step) is Pruned and step.table == "incidents":
            latch(LATER)
    assert Views(store.db).events([1]) and faults(store) == []


@pytest.mark.parametrize(
    ("tampering", "complaint"),
    [
        ("DELETE FROM events WHERE sequence = 8", "of events 5 to 8, 1 missing"),
        ("UPDATE members SET count = 2", "the `members` view differs"),
        ("DELETE FROM events WHERE sequence = 9", "event 9 is missing"),
        ("UPDATE events SET body = json_set(body, '$.payload.rows', '') WHERE sequence = 9", "snapshot cannot be read"),
    ],
)
def test_audit_still_finds_damage_after_pruning(tampering, complaint, store, tmp_path):
    story(store, "done")
    story(store, "done", LATER)
    list(pruning(store, tmp_path / "stream.sqlite"))
    store.db.execute(tampering)
    assert any(complaint in problem for problem in problems(store, LATER))


def test_a_clock_that_leaps_years_ahead_and_back_costs_no_history_and_does_not_end_pruning(store, tmp_path):
    def prune(now):
        views = Views(store.db)
        before = retention.believed_time(views, now) - timedelta(days=90)
        if retention.last_event_before(views, before, now):
            list(pruning(store, tmp_path / "stream.sqlite", now))

    before_the_leap, wrong = story(store, "done"), START + timedelta(days=3650)
    story(store, "done", wrong)
    prune(wrong + timedelta(hours=23))
    assert size_of(store, before_the_leap) == 4

    after_it, recent = (story(store, "done", at) for at in (START, LATER - timedelta(days=2)))
    prune(LATER)
    assert [size_of(store, flow) for flow in (before_the_leap, after_it, recent)] == [0, 0, 4]


def test_an_answer_to_a_question_that_was_pruned_settles_no_other(start_phone):
    phone = start_phone(retention_days=2)
    old, question = phone.ask("Deploy?", "yes", "no")
    phone.taps(question, "no")
    phone.restart(down_for=3 * DAY)
    new, _ = phone.ask("Drop the table?", "yes", "no")
    assert phone.answer(old) == 404
    assert phone.taps(question, "yes") == "That button no longer works."
    assert phone.says("yes", question)[0].startswith("That answered nothing.")
    assert phone.answer(new) == 204


def test_a_standby_prunes_the_same_rows(start_redis, tmp_path):
    with SharedStore(start_redis(), tmp_path) as owner:
        done, _ = story(owner.store, "done"), story(owner.store, "open")
        list(pruning(owner.store, owner.folder.store))
        assert size_of(owner.store, done) == 0 and contents(owner.follower()) == contents(owner.db)


def test_a_gateway_prunes_by_itself_and_what_was_open_goes_on_working(start_gateway, telegram, clock):
    config = {"retention_days": 2, "burst": {"free": 0, "hold_s": 1}}
    gateway = start_gateway(**config)
    old = gateway.send({"source": "cron", "text": "old news", "id": "once"})
    ask = gateway.send({"source": "bot", "text": "Deploy?", "kind": "ask"})
    over = gateway.send(observation("cpu", source="other"))
    # One message names both, so an edit of it needs the one that is over too.
    still_open, _ = gateway.send([observation("disk"), observation("memory")])
    gateway.advance(30)
    gateway.send([observation("memory", "resolved"), observation("cpu", "resolved", source="other")])
    gateway.advance(60)
    [gathered] = [message for message in telegram.pings if "disk is open" in message.first_text]
    gateway.stop()
    clock.advance(3 * DAY)

    gateway = start_gateway(**config)
    gateway.advance(10)
    assert [gateway.request("GET", f"/v1/flows/{flow}").status for flow in (old, over)] == [404, 404]
    assert all("delivery.confirmed" in gateway.kinds(flow) for flow in (ask, still_open))
    assert gateway.send({"source": "cron", "text": "new again", "id": "once"}) != old
    gateway.send(observation("disk", "resolved"))
    gateway.advance(60)
    assert "disk is resolved" in telegram.pings[-1].text and gathered.text != gathered.first_text
    assert (gateway.audit().problems, gateway.gateway.problems()) == ([], [])
    assert {node.generation for node in gateway.gateway.root.walk()} == {1}


def test_pruned_text_is_gone_from_the_file(tmp_path):
    path = tmp_path / "stream.sqlite"
    with closing(Store(path)) as store:
        story(store, "delivered", text="hunter2 " * 2000)
        story(store, "delivered", at=LATER)
        list(pruning(store, path))
    assert b"hunter2" not in path.read_bytes()


def test_an_old_silence_stays_until_it_has_long_ended(store, tmp_path):
    ends = {"ended": START + timedelta(hours=1), "lasting": LATER + timedelta(hours=1)}
    for name, end in ends.items():
        silence = Silence(name, (Matcher("host", "=", name),), START, end, START)
        on_flow(store, name, silence)
        on_flow(store, name, Decision([store.head], "agent", "observe", "a test"))
    story(store, "done", LATER)
    list(pruning(store, tmp_path / "stream.sqlite"))

    assert store.db.execute("SELECT id FROM silences").fetchall() == [("lasting",)]
    assert (size_of(store, "ended"), faults(store)) == (0, [])
