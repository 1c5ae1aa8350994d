"""Service units. No test starts or enables one: `systemctl` and `launchctl` are scripts that note their arguments."""

import getpass
import json
import plistlib
import subprocess
import sys

import pytest


@pytest.fixture
def calls(tmp_path, monkeypatch):
    (folder := tmp_path / "bin").mkdir()
    for name in ("systemctl", "launchctl"):
        (folder / name).write_text(f'#!/bin/sh\necho {name} "$@" >> "{tmp_path}/calls"\n')
        (folder / name).chmod(0o755)
    (tmp_path / "calls").touch()
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("HOME", str(tmp_path))
    return lambda: (tmp_path / "calls").read_text().splitlines()


@pytest.fixture
def verify(needs):
    program = needs("systemd-analyze")

    def loaded(unit):
        """How systemd itself reads the unit."""
        environment = {"SYSTEMD_LOG_LEVEL": "debug"}
        done = subprocess.run([program, "verify", "--man=no", unit], capture_output=True, text=True, env=environment)
        assert done.returncode == 0 and f"{unit}:" not in done.stderr, done.stderr
        return done.stdout

    return loaded


@pytest.fixture
def awkward(hushgate, tmp_path, monkeypatch):
    """A config with a secret from the environment, at a path that needs quoting."""
    monkeypatch.setenv("CI_TOKEN", 'se"cr$et')
    hushgate.config = tmp_path / '100% "my" $HOME\\.yaml'
    hushgate.config.write_text(json.dumps({"sources": {"ci": {"token": "${CI_TOKEN}"}}}) + "\n# ${HOME}\n")
    return hushgate


def test_systemd_reads_the_user_unit_as_meant_and_nothing_is_started(verify, calls, awkward, tmp_path):
    said = awkward.ok("service", "install", "--systemd").out
    unit = tmp_path / "xdg-config/systemd/user/hushgate.service"
    loaded = verify(unit)
    # Its dump quotes as a shell would, and $$ becomes $ only when the command is run.
    assert rf'run --config "{tmp_path}/100% \"my\" \$\$HOME\\.yaml"' in loaded
    assert "Restart: on-failure" in loaded and "kill -HUP" in loaded
    variables = unit.with_suffix(".env")
    assert variables.read_text().splitlines()[2:] == [r'CI_TOKEN="se\"cr\$et"']
    assert variables.stat().st_mode & 0o777 == 0o600 and "cr$et" not in unit.read_text() + said
    assert "systemctl --user enable hushgate" in said and not calls()


def test_a_system_unit_names_its_user(verify, calls, hushgate, tmp_path):
    unit = tmp_path / "hushgate.service"
    unit.write_text(hushgate.ok("service", "install", "--systemd", "--system", getpass.getuser(), "--print").out)
    assert f"User: {getpass.getuser()}" in verify(unit) and "multi-user.target" in unit.read_text()
    assert "no user" in hushgate("service", "install", "--system", "no such one", "--print").complaint


def test_launchd_gets_the_arguments_and_the_secret_privately(calls, awkward, tmp_path):
    assert "cr$et" not in awkward.ok("service", "install", "--launchd", "--print").out
    awkward.ok("service", "install", "--launchd", "--start")
    unit = tmp_path / "Library/LaunchAgents/hushgate.plist"
    keys = plistlib.loads(unit.read_bytes())
    assert keys["ProgramArguments"] == [sys.executable, "-P", "-m", "hushgate", "run", "--config", str(awkward.config)]
    assert keys["EnvironmentVariables"]["CI_TOKEN"] == 'se"cr$et' and unit.stat().st_mode & 0o777 == 0o600
    assert keys["KeepAlive"] == {"SuccessfulExit": False}
    assert [call.split()[:2] for call in calls()] == [["launchctl", "bootstrap"]]


def test_a_unit_that_was_edited_is_replaced_only_by_force(calls, hushgate, tmp_path):
    hushgate.ok("service", "install", "--systemd")
    (unit := tmp_path / "xdg-config/systemd/user/hushgate.service").write_text("edited")
    assert "--force" in hushgate("service", "install", "--systemd", "--start").complaint and not calls()
    hushgate.ok("service", "install", "--systemd", "--start", "--force")
    assert calls() == [f"systemctl --user {step}" for step in ("daemon-reload", "enable hushgate", "restart hushgate")]
    assert "ExecStart" in unit.read_text()


def test_a_config_that_cannot_load_gets_no_unit(calls, hushgate, tmp_path):
    hushgate.configure(timezone="Mars")
    assert "time zone" in hushgate("service", "install", "--systemd").complaint
    assert not (tmp_path / "xdg-config").exists()
