"""`run --takeover`, `rollback` and `backup`, on real processes."""

import json
import shutil
import signal
import socket
import stat

import pytest

from config import loader
from config.state.folder import DataFolder
from config.state.last_good import Kept
from tests.support.process import Installation, wait_until
from tests.support.redis_server import free_port
from tests.support.traffic import TOKEN, Traffic

AS_A_SERVICE = ["sh", "-c", 'SYSTEMD_EXEC_PID=$$ exec "$@"', "sh"]


@pytest.fixture
def configure(hushgate, monkeypatch):
    """Returns the config's text. Only gateways that are started while it is set know the token."""
    monkeypatch.setenv("OWNERS_TOKEN", TOKEN)
    http = {"listen": f"127.0.0.1:{free_port()}", "token": "${OWNERS_TOKEN}"}

    def write(**config):
        hushgate.configure(**{"http": http, **config})
        return hushgate.config.read_text()

    return write


def start_healthy(hushgate, command=None):
    gateway = hushgate.start(command)
    wait_until_kept(hushgate)
    return gateway


def wait_until_kept(hushgate):
    kept = Kept(DataFolder(hushgate.data))
    wait_until(lambda: [each.text for each in kept.newest_first()[:1]] == [hushgate.config.read_bytes()])


def pid(gateway):
    return gateway.request("GET", "/v1/status").body["pid"]


def test_a_takeover_and_a_rollback_under_load_lose_nothing_and_never_have_two_listeners(
    hushgate, configure, live_telegram, monkeypatch
):
    platforms = {"telegram": live_telegram.settings}
    first = configure(platforms=platforms, sources={"ci": {"token": "the-first-token"}})
    old = start_healthy(hushgate)
    wait_until(lambda: live_telegram.listeners)
    with Traffic(old.url) as traffic:
        traffic.wait_for_more()
        second = configure(platforms=platforms)
        new = hushgate.start([*hushgate.command, "run", "--takeover"])
        new.wait_for_log("the probe passed: a message reached telegram")
        assert (old.process.wait(60), pid(new)) == (0, new.process.pid)
        traffic.wait_for_more()
        wait_until(lambda: live_telegram.listeners)

        monkeypatch.delenv("OWNERS_TOKEN")
        assert "the probe passed" in hushgate.ok("rollback").out
        traffic.wait_for_more()

    assert traffic.refused == 0
    assert new.request("POST", "/v1/messages", {"text": "back"}, "the-first-token").status == 202
    assert (pid(new), hushgate.config.read_text()) == (new.process.pid, first)
    assert [file.read_text() for file in hushgate.folder.glob("config.yaml.rejected-*")] == [second]
    assert traffic.is_stored_once_in(hushgate.data / "stream.sqlite") and hushgate.ok("audit")
    assert live_telegram.most_listeners == 1
    assert not [ping for ping in live_telegram.pings if "Probe" in ping.text]
    assert "no earlier config" in hushgate("rollback").complaint


def test_a_takeover_to_another_address_leaves_the_old_one(hushgate, configure):
    configure()
    old = hushgate.start()
    configure(http={"listen": (address := f"127.0.0.1:{free_port()}")})
    new = hushgate.start([*hushgate.command, "run", "--takeover"])
    assert (new.url, pid(new)) == (f"http://{address}", new.process.pid)
    with pytest.raises(ConnectionRefusedError):
        pid(old)


def test_what_cannot_work_is_refused_before_anything_is_stopped(hushgate, configure, live_telegram, start_redis):
    running = configure()
    gateway = start_healthy(hushgate)
    assert "no earlier config has run healthy" in hushgate("rollback").complaint

    with socket.create_server(("127.0.0.1", 0)) as taken:
        live_telegram.revoke_token()
        for complaint, config in {
            "unknown key `burts`": {"burts": {}},
            "cannot listen on": {"http": {"listen": f"127.0.0.1:{taken.getsockname()[1]}"}},
            "cannot deliver to telegram": {"platforms": {"telegram": live_telegram.settings}},
            "cannot use Redis": {"redis": {"url": f"unix://{hushgate.folder}/none"}, "stream": {"backend": "redis"}},
            "Redis can lose": {"redis": {"url": start_redis().url}, "stream": {"backend": "redis"}},
        }.items():
            configure(**config)
            assert complaint in hushgate("run", "--takeover").complaint
    configure()
    announced = (lock := hushgate.data / "lock").read_text()
    lock.write_text(json.dumps({**json.loads(announced), "pidSpace": "another"}))
    assert all("another container" in hushgate(*words).complaint for words in (["rollback"], ["run", "--takeover"]))
    lock.write_text(announced)
    assert pid(gateway) == gateway.process.pid

    hushgate.config.write_text(broken := "data_dir: [" + " " * loader.MAX_BYTES)
    (owners_draft := hushgate.folder / "config.yaml.tmp").write_text("mine")
    assert "--data-dir" in hushgate("rollback").complaint
    hushgate.ok("rollback", "--data-dir", hushgate.data)
    assert (hushgate.config.read_text(), owners_draft.read_text()) == (running, "mine")
    assert [file.stat().st_size for file in hushgate.folder.glob("*.rejected-*")] == [len(broken)]
    [kept] = Kept(DataFolder(hushgate.data)).newest_first()
    assert TOKEN.encode() not in kept.text and stat.S_IMODE((hushgate.data / "healthy-configs").stat().st_mode) == 0o600


def test_a_service_is_not_taken_over_and_rolls_back_in_its_own_process(hushgate, configure):
    (prompts := hushgate.folder / "prompts").mkdir()
    (prompts / "mine.md").write_text("Be brief.")
    first = configure(agent={"prompts": str(prompts)})
    service = start_healthy(hushgate, [*AS_A_SERVICE, *hushgate.command, "run"])
    assert "restart the service" in hushgate("run", "--takeover").complaint

    second = configure()
    service.process.send_signal(signal.SIGHUP)
    wait_until_kept(hushgate)
    prompts.rename(moved := prompts.with_name("moved"))
    assert "nothing was stopped: the earlier config cannot run" in hushgate("rollback").complaint
    assert hushgate.config.read_text() == second and not list(hushgate.folder.glob("*.rejected-*"))

    moved.rename(prompts)
    hushgate.ok("rollback")
    assert (hushgate.config.read_text(), pid(service)) == (first, service.process.pid)


def test_with_no_gateway_running_rollback_runs_the_earlier_config(hushgate, configure):
    first = configure()
    start_healthy(hushgate).stop()
    configure(deliver_to=["nowhere"])
    assert hushgate("run").status == 1
    hushgate.start([*hushgate.command, "rollback"]).wait_for_log("the probe passed")
    assert hushgate.config.read_text() == first


def test_a_backup_taken_under_load_restores_and_passes_audit(hushgate, configure, tmp_path):
    configure()
    file = tmp_path / "backup.sqlite"
    assert "there is no store" in hushgate("backup", file).complaint
    with Traffic(hushgate.start().url) as traffic:
        traffic.wait_for_more()
        before = dict(traffic.accepted)
        hushgate.ok("backup", file)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600 and not list(tmp_path.glob(".backup*"))

    (elsewhere := tmp_path / "elsewhere" / "data").mkdir(parents=True)
    shutil.copy(file, elsewhere / "stream.sqlite")
    with Installation(elsewhere.parent) as restored:
        restored.start().stop()
        traffic.accepted = before
        assert restored.ok("audit") and traffic.is_stored_once_in(elsewhere / "stream.sqlite")

    written = file.read_bytes()
    assert "--force" in hushgate("backup", file).complaint and file.read_bytes() == written
    assert "in the data folder" in hushgate("backup", hushgate.data / "stream.sqlite", "--force").complaint
    assert hushgate.ok("backup", file, "--force", "--json").json["head"] > len(before)
