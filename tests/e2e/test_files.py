"""A picture and a log reach every platform, through the spool, a kill and a restore."""

import shutil

import pytest

from protocols.files import MAX_FILE_BYTES
from tests.support.chats import STAND_INS, platforms
from tests.support.files import png, put_to_ntfy
from tests.support.process import wait_until
from tests.support.standins.receiver import Receiver

LOG = b"".join(b"copied %d\n" % n for n in range(50_000))


@pytest.mark.parametrize("stand_in", [*STAND_INS.values(), Receiver], ids=lambda each: each.name)
def test_files_arrive_across_a_kill_and_after_a_restore(hushgate, tmp_path, stand_in):
    (log := tmp_path / "backup.log").write_bytes(LOG)
    picture, backup = png(300, 300), tmp_path / "backup.sqlite"
    expected = {("door.png", picture, True), ("backup.log", LOG, False)}
    with stand_in() as phone:
        hushgate.configure(**platforms(phone))
        phone.go_down()
        gateway = hushgate.start()
        assert put_to_ntfy(gateway, picture, Filename="door.png", Message="Someone is here").status == 200
        assert "flow" in hushgate.ok("send", "The backup failed", "--file", log).out
        gateway.kill()
        hushgate.ok("backup", backup)
        phone.come_up()

        def arrive():
            before, running = len(phone.attachments), hushgate.start()
            wait_until(lambda: set(phone.attachments[before:]) == expected)
            running.stop()

        arrive()
        shutil.rmtree(hushgate.data)
        hushgate.data.mkdir()
        shutil.copy(backup, hushgate.data / "stream.sqlite")
        hushgate.ok("audit")
    with stand_in() as phone:
        hushgate.configure(**platforms(phone))
        arrive()
    hushgate.ok("audit")
    assert (hushgate.data / "stream.sqlite").stat().st_size < backup.stat().st_size - len(LOG)


def test_a_file_waits_in_the_spool_and_one_that_cannot_go_does_not_stop_the_text(hushgate, tmp_path, live_telegram):
    hushgate.configure(**platforms(live_telegram))
    (log := tmp_path / "backup.log").write_bytes(LOG)
    (big := tmp_path / "core").write_bytes(bytes(MAX_FILE_BYTES + 1))
    sent = hushgate("send", "The backup failed", "--file", log, "--file", big)
    assert sent.status == 1 and "spooled" in sent.out and "core did not come: it is over the limit" in sent.err
    log.unlink()
    hushgate.start()
    wait_until(lambda: live_telegram.attachments == [("backup.log", LOG, False)])
    assert "core did not come: it is over the limit of 20 MiB" in live_telegram.pings[0].text
    wait_until(lambda: not any((hushgate.data / "spool").iterdir()))
