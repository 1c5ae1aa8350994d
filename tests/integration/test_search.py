"""The search index follows the log: through growth, pruning, a restore and its own loss."""

from contextlib import closing

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from protocols.events import Draft, Origin, new_flow_id
from protocols.messages import Message
from protocols.upkeep import FLOW, Pruned
from stream.reports import search
from stream.store import Commit, Generation, Store
from tests.support.harness import START

NEWEST = 10**18


@pytest.fixture
def path(tmp_path):
    return tmp_path / "stream.sqlite"


def write(path, *texts):
    with closing(Store(path)) as store:
        drafts = [Draft("ci", new_flow_id(), Message(text)) for text in texts]
        store.append([Commit(drafts, Origin("test", "", ""), Generation("writer"))], START)


def find(path, words):
    with closing(search.Index(path)) as index:
        return index.find(words, NEWEST, 100).sequences


def test_every_word_must_be_there_whole_or_begun_in_any_case_and_accent(path):
    write(path, "Backup of db-1 failed", "back soon", "Café backup finished", "db-10 failed")

    assert find(path, "BACKUP") == [3, 1] and find(path, "failed backup") == [1]
    assert find(path, "back") == [3, 2, 1] and find(path, "backu") == [3, 1]
    assert find(path, "db-1 fail") == [1] and find(path, "backup soon") == []
    assert find(path, "cafe") == [3] and find(path, "db-1") == [1] and find(path, "ci soon") == [2]


def test_a_word_that_is_whole_in_one_message_still_finds_a_longer_one_in_another(path):
    write(path, "Backup broke on nas", "Weekly backups broke on tape", *(f"x{n}a" for n in range(60)))

    assert find(path, "backup tape") == [2]
    with closing(search.Index(path)) as index:
        assert index.find("x tape", NEWEST, 100).too_short == ("x",)


@pytest.mark.parametrize("seconds", [0, 60])
def test_a_search_that_stops_early_goes_on_from_there_and_misses_nothing(path, monkeypatch, seconds):
    monkeypatch.setattr(search, "BLOCK", 4)
    monkeypatch.setattr(search, "CPU_SECONDS", seconds)
    write(path, *["red fox", "red", "fox \ue0000 \ue0001 red", "fox"] * 4)
    found, before, searches = [], NEWEST, 0
    with closing(search.Index(path)) as index:
        while before:
            some = index.find("fox red", before, 100)
            found, before, searches = found + some.sequences, some.stopped_at, searches + 1
        assert index.find("fox red", NEWEST, 100, after=15)[::3] == ([], None)

    assert found == [15, 13, 11, 9, 7, 5, 3, 1] and searches == (1 if seconds else 5)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(['"', "*", "(", ")", " OR ", "NEAR", "text:", "^", "-", "\0", "'", "%", "x", " "])))
def test_nothing_that_is_typed_is_query_syntax(path, pieces):
    if not path.exists():
        write(path, "hello")
    assert find(path, f"absent {''.join(pieces)}") == []


def test_a_store_that_is_replaced_is_indexed_afresh(path):
    write(path, "one", "two", "three")
    assert find(path, "two") == [2]

    for texts in (["two"], ["four", "five", "six", "two"]):
        path.unlink()
        write(path, *texts)
        assert find(path, "two") == [len(texts)]


def test_no_word_of_a_pruned_event_stays_in_the_index_file(path):
    write(path, "old xyzzy", *["filler"] * search.STEP, "old but open")
    file = path.with_name(search.FILE)

    def sweep():
        with closing(search.Index(path)) as index:
            index.forget_what_is_gone()
            behind = index.unread()
            index.read_on()
        return behind

    assert sweep() and not sweep() and b"xyzzy" in file.read_bytes()
    with closing(Store(path)) as store:
        pruned = Draft("hushgate", FLOW, Pruned("events", [[1]], START))
        store.append([Commit([pruned], Origin("test", "", ""), Generation("writer"))], START)

    assert sweep() and not sweep(), "it starts afresh once"
    assert b"xyzzy" not in file.read_bytes() and find(path, "old") == [search.STEP + 2]


def test_the_index_waits_out_a_flood_says_so_and_is_made_again_if_it_is_damaged(start_gateway):
    gateway = start_gateway(platforms={})
    gateway.send([{"source": "ci", "text": f"job number{n}", "severity": "low"} for n in range(6000)])

    def searched():
        return gateway.request("GET", "/history?q=number5999").body.decode()

    gateway.advance(11)
    assert "has yet to read" in searched() and "job number5999" not in searched()
    gateway.advance(11)
    assert "has yet to read" not in searched() and "job number5999" in searched()

    gateway.gateway.services.folder.store.with_name(search.FILE).write_bytes(b"rubbish" * 1000)
    assert "Search does not work just now" in searched()
    for _ in range(3):
        gateway.advance(11)
    assert "job number5999" in searched() and gateway.request("GET", "/v1/status").body["healthy"]
