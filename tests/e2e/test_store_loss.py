"""The store is deleted, replaced or damaged under the real command."""

import os
import shutil
import sqlite3
from contextlib import closing, suppress

import pytest

from tests.support.harness import observation
from tests.support.process import wait_until

RECOVERED = "hushgate has recovered"


def delete_files(data):
    for file in data.glob("stream.sqlite*"):
        file.unlink()


def replace_file(data):
    (data / "other").write_bytes(b"rubbish" * 1000)
    (data / "other").rename(data / "stream.sqlite")


def overwrite(data):
    # Both are opened first: SQLite removes the log of an empty store, and the gateway may soon put new files there.
    with (data / "stream.sqlite").open("r+b") as store, (data / "stream.sqlite-wal").open("r+b") as log:
        for file in (store, log):
            rubbish = os.urandom(os.fstat(file.fileno()).st_size)
            file.truncate()
            file.write(rubbish)
            file.flush()


def offer(gateway, text, token, **fields):
    with suppress(ConnectionError):  # As the tree is replaced, a connection may be dropped.
        return gateway.request("POST", "/v1/messages", {"source": "test", "text": text, **fields}, token).status


def stored_texts(data):
    with closing(sqlite3.connect(data / "stream.sqlite")) as db:
        return {text for (text,) in db.execute("SELECT json_extract(body, '$.payload.text') FROM events")}


@pytest.mark.parametrize(
    "harm", [delete_files, lambda data: (data / "stream.sqlite-wal").unlink(), replace_file, overwrite, shutil.rmtree]
)
def test_all_that_got_a_202_is_kept_a_critical_arrives_and_the_owner_is_told(hushgate, harm):
    gateway = hushgate.start()
    token = gateway.token
    gateway.wait_for_receipt(gateway.post("Deploy?", kind="ask"))
    gateway.post("held for later", notBefore="2099-01-01T00:00:00Z")
    wait_until((hushgate.data / "reserve").exists)

    harm(hushgate.data)
    answers = {"fire": offer(gateway, "fire", token, severity="critical"), "routine": offer(gateway, "routine", token)}
    gateway.wait_for_console("fire")
    gateway.wait_for_console(RECOVERED)
    wait_until(lambda: offer(gateway, "afterwards", token) == 202)
    gateway.wait_for_console("afterwards")
    assert "another hushgate is running" in hushgate("run").complaint
    gateway.kill()

    assert "Nothing that was stored is lost" in gateway.console and gateway.console.count(RECOVERED) == 1
    accepted = {text for text, status in answers.items() if status == 202}
    assert {"Deploy?", "held for later", "afterwards", *accepted} <= stored_texts(hushgate.data)
    assert hushgate.ok("audit", "--json").json["ok"]


def test_a_folder_that_is_deleted_while_nothing_is_sent_comes_back_with_its_tokens(hushgate):
    (sources := hushgate.data / "sources").mkdir(parents=True)
    (sources / "test.token").write_text("token-of-test")
    gateway = hushgate.start()
    gateway.wait_for_receipt(gateway.post("before"))
    shutil.rmtree(hushgate.data)
    gateway.wait_for_console(RECOVERED)
    wait_until(lambda: offer(gateway, "afterwards", "token-of-test") == 202)


@pytest.mark.parametrize("contents", [b"rubbish" * 1000, b""], ids=["rubbish", "empty"])
def test_a_store_that_is_unreadable_at_the_start_is_set_aside_and_the_owner_is_told(hushgate, contents):
    hushgate.start().stop()
    (hushgate.data / "stream.sqlite").write_bytes(contents)

    gateway = hushgate.start()

    gateway.wait_for_console("It has begun a new one")
    wait_until(lambda: offer(gateway, "afterwards", None) == 202)
    gateway.wait_for_console("afterwards")
    assert [file.read_bytes() for file in hushgate.data.glob("damaged-*.sqlite")] == [contents]
    assert hushgate.ok("audit", "--json").json["ok"]


@pytest.mark.parametrize("table", ["incidents", "deliveries"])
def test_damage_that_shows_only_in_use_is_mended_from_the_log(hushgate, table):
    gateway = hushgate.start()
    gateway.request("POST", "/v1/messages", observation("db", severity="high"))
    gateway.wait_for_console("db is open")
    gateway.stop()
    with closing(sqlite3.connect(hushgate.data / "stream.sqlite")) as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [table]).fetchone()
    with (hushgate.data / "stream.sqlite").open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)

    gateway = hushgate.start()
    offer(gateway, "fire", None, evidence={"anomalyId": "hall", "severity": "critical"})

    gateway.wait_for_console("Nothing that was stored is lost")
    gateway.wait_for_console("fire")
    wait_until(lambda: "db" in hushgate("incidents").out)
    assert hushgate.ok("audit", "--json").json["ok"]
