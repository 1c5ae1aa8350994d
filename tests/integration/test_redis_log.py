"""What can go wrong between Redis and a host's own store."""

import json
import sqlite3
from contextlib import closing

import pytest
import redis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from config.state.source_tokens import SourceTokens
from protocols import intake
from protocols.messages import Evidence, Message
from stream.standby import sharing
from stream.standby.redis_log import Fenced, RedisLog
from stream.standby.replica import ForeignStore
from stream.store import Store, Unavailable
from tests.support.appending import append, confirmation, deliver, problems
from tests.support.harness import START
from tests.support.redis_server import remember
from tests.support.shared_store import PREFIX, SharedStore, contents


@pytest.fixture
def server(start_redis):
    return start_redis()


@pytest.fixture
def first(server, tmp_path):
    with SharedStore(server, tmp_path) as host:
        yield host


def texts(host):
    return [text for (text,) in host.db.execute("SELECT json_extract(body, '$.payload.text') FROM events") if text]


def test_a_second_host_cannot_take_a_lease_that_is_held(first):
    with pytest.raises(Fenced):
        first.another("second").take_over()


def test_an_owner_that_believes_in_a_lost_lease_appends_nothing_anywhere(first):
    append(first.store, Message("before"))
    first.lose_lease()
    (second := first.another("second")).take_over()
    assert first.term.held
    with pytest.raises(Unavailable, match="no longer the owner"):
        append(first.store, Message("fenced"))
    append(second.store, Message("after"))
    assert (first.term.held, texts(first), texts(second)) == (False, ["before"], ["before", "after"])


def test_an_append_of_an_earlier_term_that_arrives_late_is_fenced(first, monkeypatch):
    late, real = [], RedisLog.append

    def delayed(*arguments):
        late.append(arguments)
        raise redis.TimeoutError("no reply")

    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(RedisLog, "append", delayed)
        append(first.store, Message("delayed"))
    first.take_over()
    with pytest.raises(Fenced):
        real(*late[0])


@pytest.mark.parametrize(("error", "same_term"), [(redis.ConnectionError, True), (redis.TimeoutError, False)])
def test_an_append_whose_reply_is_lost_is_stored_once(error, same_term, first, monkeypatch):
    real = RedisLog.append

    def unanswered(*arguments):
        monkeypatch.setattr(RedisLog, "append", real)
        real(*arguments)
        raise error("the reply was lost")

    monkeypatch.setattr(RedisLog, "append", unanswered)
    if not same_term:
        with pytest.raises(Unavailable):
            append(first.store, Message("once", id="x"))
        first.take_over()
    append(first.store, Message("once", id="x"))
    assert texts(first) == ["once"] and contents(first.follower()) == contents(first.db)


def test_an_append_that_reached_redis_and_not_the_store_is_taken_in_before_any_other(first):
    first.store.db.set_authorizer(lambda _, word, *rest: sqlite3.SQLITE_DENY * (word == "COMMIT"))
    with pytest.raises(sqlite3.DatabaseError):
        append(first.store, Message("halfway"))
    assert (first.term.held, texts(first)) == (False, [])
    first.take_over()
    append(first.store, Message("next"))
    assert (texts(first), problems(first.store)) == (["halfway", "next"], [])


@pytest.mark.parametrize("lost", ["the end", "everything"])
def test_what_redis_lost_is_put_back_by_the_host_that_has_it(lost, first, server):
    append(first.store, Message("one"))
    (second := first.another("second")).catch_up()
    go_back = remember(server) if lost == "the end" else server.client.flushall
    append(first.store, Message("two"))
    go_back()
    with pytest.raises(Unavailable):
        append(first.store, Message("refused"))
    first.take_over()
    append(first.store, Message("three"))
    second.catch_up()
    assert (texts(second), second.rescued) == (["one", "two", "three"], [])


def test_a_store_that_diverged_is_set_aside_and_its_unsent_messages_are_spooled(first, server):
    go_back = remember(server)
    deliver(first.store)
    append(first.store, confirmation(3))
    append(first.store, Message("only here"), Message("full", evidence=Evidence("disk", evidence={"free": 0})))
    go_back()
    (second := first.another("second")).take_over()
    append(second.store, Message("the other history"))

    first.catch_up()
    [(kept, count)] = first.rescued
    spooled = [intake.read_request(file.read_bytes()).message for file in sorted(first.folder.spool.iterdir())]
    assert (count, [message.text for message in spooled]) == (2, ["only here", "full"])
    assert spooled[1].evidence == Evidence("disk", "open", START, {"free": 0}) and spooled[0].id
    assert contents(first.db) == contents(second.db) and b"only here" in kept.read_bytes()


def test_a_store_with_a_history_of_its_own_is_never_replaced(first):
    append(first.store, Message("shared"))
    stranger = first.another("stranger")
    with closing(Store(stranger.folder.store)) as embedded:
        append(embedded, Message("mine"))
    with pytest.raises(ForeignStore, match="is not a copy of the log"):
        stranger.catch_up()
    assert texts(stranger) == ["mine"]


def test_a_new_host_and_one_that_was_away_join_a_trimmed_log(first, server):
    append(first.store, Message("0"))
    (away := first.another("away")).catch_up()
    for number in "123":
        append(first.store, Message(number))
        first.trim()
    append(first.store, Message("4"))
    away.catch_up()
    assert server.client.xlen(f"{PREFIX}:log") == 2
    assert contents(first.follower()) == contents(away.db) == contents(first.db) and not away.rescued


def test_a_deposed_owner_cannot_trim(first, server):
    append(first.store, Message("one"))
    first.lose_lease()
    with pytest.raises(Fenced):
        first.trim()
    assert texts(first) == ["one"] and contents(first.follower()) == contents(first.db)


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.sampled_from(["append", "append", "trim", "follow", "own", "wipe"]), st.integers(0, 1))))
def test_whatever_happens_every_host_ends_with_all_that_was_accepted(server, tmp_path_factory, script):
    server.client.flushall()
    with SharedStore(server, tmp_path_factory.mktemp("hosts")) as owner:
        hosts, accepted = [owner, owner.another("second")], []
        for number, (act, which) in enumerate(script):
            if act == "append":
                append(owner.store, Message(str(number)))
                accepted.append(str(number))
            elif act == "trim":
                owner.trim()
            elif act == "follow":
                hosts[which].catch_up()
            else:
                owner.lose_lease() if act == "own" else server.client.flushall()
                owner = hosts[which] if act == "own" else owner
                owner.take_over()
        for host in hosts:
            host.catch_up()
            assert (texts(host), host.rescued) == (accepted, [])


def test_a_token_that_is_made_or_removed_on_one_host_is_so_on_all(first, server):
    hosts = [first, first.another("second")]
    here, there = (SourceTokens(host.folder.path) for host in hosts)

    def shared():
        for host in hosts * 2:
            sharing.share_tokens(host.folder, host.log)
        assert here.current() == there.current()
        return here.current()

    made = {"ci": here.make("ci"), "cron": there.make("cron")}
    assert shared() == made
    server.client.flushall()
    there.file("ci").unlink()
    assert shared() == {"cron": made["cron"]}
    assert {"cron": here.make("cron")} == shared()
    for granter, rights in ((here, {"read", "silence"}), (there, {"read"}), (here, set())):
        granter.grant("cron", rights)
        token = shared()["cron"]
        assert here.rights("cron", token) == there.rights("cron", token) == rights


def test_a_standbys_spool_reaches_the_owners_with_its_age(first):
    second = first.another("second")
    second.folder.add_to_spool(json.dumps({"source": "cron", "text": "late"}).encode())
    [(name, written_at)] = [(file.name, file.stat().st_mtime) for file in second.folder.spool.iterdir()]
    sharing.pass_spool_on(second.folder, second.log)
    sharing.take_spool_in(first.folder, first.log)
    assert (first.folder.spool / name).stat().st_mtime == pytest.approx(written_at, abs=1e-3)
    assert not list(second.folder.spool.iterdir()) and not first.log.spooled()
