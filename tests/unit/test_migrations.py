"""A store of an earlier format opens whole."""

import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from stream import migrations, retention
from stream.reports.audit import audit
from stream.schema import StoreError, open_for_reading
from stream.store import Store
from stream.views.reader import Views
from tests.support.process import CHECKOUT
from tests.support.stores import LEFT_AT, write_format_1


def schema(db):
    """Each table, index and view as SQLite keeps it, with no comments, spaces or quotes."""
    rows = db.execute("SELECT name, sql FROM sqlite_master WHERE sql IS NOT NULL")
    return {name: _constraints_last(re.sub(r'--.*|[\s"]', "", sql)) for name, sql in rows}


def _constraints_last(sql):
    """ALTER may put a column on either side of a table's constraints."""
    constraint = r",(?:PRIMARYKEY|UNIQUE)\([^)]*\)"
    return re.sub(constraint, "", sql), re.findall(constraint, sql)


def test_an_upgraded_store_has_the_schema_of_a_fresh_one():
    with closing(migrations.empty_store(1)) as old, closing(Store("")) as fresh:
        migrations.migrate(old)
        assert schema(old) == schema(fresh.db)
        assert migrations.format_of(old) == migrations.format_of(fresh.db)


@pytest.fixture
def released(tmp_path):
    write_format_1(path := tmp_path / "stream.sqlite")
    return path


def dump(path):
    with closing(open_for_reading(path, older_too=True)) as db:
        return migrations.format_of(db), list(db.iterdump())


def add_step(monkeypatch, sql):
    read = migrations._script
    monkeypatch.setattr(migrations, "_script", lambda name: read(name) + sql * (name == "to_format_2"))


def test_a_released_store_is_upgraded_and_its_views_are_what_its_snapshot_and_events_give(released, caplog):
    with caplog.at_level("INFO"), closing(Store(released)) as store, closing(Store("")) as fresh:
        assert schema(store.db) == schema(fresh.db)
        assert retention.last_snapshot(Views(store.db)).payload.format == 1
        assert audit(Views(store.db), LEFT_AT).problems == []
    assert "upgrading the store from format 1" in caplog.text


def test_an_upgrade_that_fails_leaves_the_store_as_it_was(released, monkeypatch):
    before = dump(released)
    add_step(monkeypatch, "DELETE FROM incidents; SELECT nothing FROM events;")
    with pytest.raises(sqlite3.OperationalError):
        Store(released)
    assert dump(released) == before


def test_an_upgrade_that_is_killed_leaves_the_store_as_it_was_and_works_the_next_time(released):
    before = dump(released)
    # With so small a cache, the half-made upgrade has reached the disk when it dies.
    program = """
import os, sqlite3, sys
from stream import migrations
db = sqlite3.connect(sys.argv[1], isolation_level=None)
db.execute("PRAGMA cache_size = 1")
db.create_function("die", 0, lambda: os.kill(os.getpid(), 9))
read = migrations._script
migrations._script = lambda name: read(name) + "UPDATE events SET body = ''; SELECT die();"
migrations.migrate(db)
"""
    assert subprocess.run([sys.executable, "-c", program, released], cwd=CHECKOUT).returncode == -9
    assert released.with_name("stream.sqlite-wal").stat().st_size and dump(released) == before
    with closing(Store(released)) as store:
        assert audit(Views(store.db), LEFT_AT).problems == []


def test_reading_a_store_that_is_not_yet_upgraded_says_what_to_do_and_changes_nothing(released):
    before = dump(released)
    with pytest.raises(StoreError, match=r"from an earlier hushgate.*upgrades the store"):
        open_for_reading(released)
    assert dump(released) == before
