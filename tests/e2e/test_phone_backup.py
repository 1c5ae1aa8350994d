"""A restored backup rings the phones that rang before."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from actors.runtime.clock import SystemClock
from platforms.phone_store import PhoneStore
from tests.support.harness import request

ASK = {"source": "ci", "text": "Deploy?", "choices": ["yes", "no"]}


def restore(hushgate, backup):
    for file in hushgate.data.glob("stream.sqlite*"):
        file.unlink()
    shutil.copy(backup, hushgate.data / "stream.sqlite")


@pytest.mark.parametrize("started_before", [False, True])
def test_on_a_new_machine_the_phone_rings_and_its_buttons_work(
    phone_app, start_listening, hushgate, tmp_path, started_before
):
    gateway = start_listening(phone_app)
    flow = gateway.send(ASK)
    hushgate.ok("backup", backup := tmp_path / "backup.sqlite")
    gateway.send({"source": "cron", "text": "After the backup"})
    gateway.stop()
    shutil.rmtree(hushgate.data)
    if started_before:
        start_listening(phone_app).stop()
    hushgate.data.mkdir(exist_ok=True)
    restore(hushgate, backup)

    gateway = start_listening(phone_app)
    gateway.send({"source": "cron", "text": "After the restore"})
    question, _, newest = phone_app.messages
    assert "After the restore" in newest.text
    assert request(gateway.url, "POST", "/v1/buttons", question.tokens["yes"].encode()).status == 200
    assert gateway.request("GET", f"/v1/flows/{flow}/answer").body["answer"] == "yes"
    assert gateway.audit().problems == []
    with closing(sqlite3.connect(hushgate.data / "stream.sqlite")) as db:
        assert not db.execute("SELECT 1 FROM sqlite_master WHERE name LIKE 'backed_up%'").fetchone()


def test_a_phone_that_was_revoked_since_stays_revoked(hushgate, tmp_path):
    hushgate.start().stop()
    with closing(PhoneStore(str(hushgate.data), SystemClock())) as store:
        lost = store.add("ntfy", "Lost", "its-token")
        hushgate.ok("backup", backup := tmp_path / "backup.sqlite")
        store.retire(lost.id, "revoked")
        store.close()
        restore(hushgate, backup)
        hushgate.start().stop()
        assert [phone.state for phone in store.phones()] == ["revoked"]


def test_phones_that_cannot_be_read_fail_the_command_but_the_store_is_copied(hushgate, tmp_path):
    hushgate.start().stop()
    (hushgate.data / "phones.sqlite").write_bytes(b"not a database" * 500)
    assert "holds no phones" in hushgate("backup", backup := tmp_path / "backup.sqlite").complaint
    assert backup.stat().st_size > 0
