"""What can be saved of a store with a page of rubbish in it."""

import json
import sqlite3
from contextlib import closing

import pytest

from config.state.folder import DataFolder
from stream.reports.audit import audit
from stream.salvage import salvage
from stream.store import Store
from stream.views.reader import Views
from tests.support.shared_store import contents
from tests.support.stores import LEFT_AT, write_format_1


@pytest.fixture
def folder(tmp_path):
    (folder := DataFolder(tmp_path)).create()
    write_format_1(folder.store)
    Store(folder.store).close()
    return folder


def spoil(folder, pages):
    with folder.store.open("r+b") as file:
        for page in pages:
            file.seek((page - 1) * 4096)
            file.write(b"\xff" * 4096)


def salvaged(folder):
    result = salvage(folder, None, head=0, is_copy=False)
    with closing(Store(folder.store)) as store:
        assert audit(Views(store.db), LEFT_AT).problems == []
        return result, read(store)


def read(store):
    return {**contents(store.db), "events": Views(store.db).select_events("SELECT body FROM events")}


def test_whichever_page_is_spoilt_the_store_passes_its_audit_and_says_truly_what_is_lost(folder):
    whole, outcomes = folder.store.read_bytes(), set()
    with closing(Store(folder.store)) as store:
        before = read(store)
    for page in range(1, len(whole) // 4096 + 1, 2):
        folder.store.write_bytes(whole)
        spoil(folder, [page])
        result, after = salvaged(folder)
        outcomes.add(result.lost)
        same = {table for table in before if before[table] == after[table]}
        assert result.lost == "state" or set(before) - same == ({"events"} if result.lost == "history" else set())
    assert outcomes == {"nothing", "history", "state"}


def test_with_neither_a_whole_log_nor_whole_views_what_was_unfinished_is_sent_again(folder):
    with closing(sqlite3.connect(folder.store, isolation_level=None)) as db:
        (head,) = db.execute("SELECT max(sequence) FROM events").fetchone()
        db.execute("UPDATE events SET body = 'rubbish' WHERE json_extract(body, '$.kind') = 'delivery.edited'")
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'aggregates'").fetchone()
    spoil(folder, [page])

    result, after = salvaged(folder)

    assert {json.loads(file.read_bytes())["text"] for file in folder.spool.iterdir()} == {
        *("Deploy the release?", "renew the domain", "the backup went well", "a parcel is on its way"),
        *("build 3 failed", "build 4 failed", "build 5 failed", "the cellar is flooding", "the door is open"),
        *("the array is degraded", "the link is down for good", "the fan has stopped"),
        *("DiskFull is bad", "HighLoad is bad"),
    }
    assert result.lost == "state" and result.set_aside.exists()
    assert after["events"][0].sequence > head
