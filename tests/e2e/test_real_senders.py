"""Real programs, each set up from the snippet that the docs show and `source add` prints."""

import os
import shlex
import subprocess
import sys
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from hushgate.setup.snippets import SNIPPETS, snippet
from tests.support.alertmanager import running_alertmanager
from tests.support.harness import request
from tests.support.process import CHECKOUT, PATIENCE_SECONDS, wait_until
from tests.support.reading import read

TOKEN = "token-of-lab"


@pytest.fixture
def gateway(start_gateway):
    return start_gateway(sources={"lab": {"token": TOKEN}})


@pytest.fixture
def paste(needs, gateway, tmp_path):
    """Runs a snippet in a shell, and returns its exit status."""
    path = os.pathsep.join([str(Path(sys.executable).parent), str(Path(needs("curl")).parent), os.defpath])

    def run(sender, token=TOKEN, more=""):
        command = f"{snippet(sender, gateway.url, token).strip()} {more}"
        done = subprocess.run(command, shell=True, env={"PATH": path, "HOME": tmp_path}, timeout=PATIENCE_SECONDS)
        gateway.advance(3)
        return done.returncode

    return run


class Alertmanager:
    def __init__(self, url):
        self.url = url

    def tell(self, ends_in):
        ends_at = (datetime.now(UTC) + timedelta(seconds=ends_in)).isoformat()
        labels = {"alertname": "DiskFull", "instance": "db-1:9100", "severity": "error"}
        alert = {"labels": labels, "annotations": {"summary": "The disk is 91% full"}, "endsAt": ends_at}
        headers = {"Content-Type": "application/json"}
        assert request(self.url, "POST", "/api/v2/alerts", [alert], headers=headers).status == 200

    def count(self, metric):
        lines = request(self.url, "GET", "/metrics").body.decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(f"alertmanager_{metric}{{"))


@pytest.fixture
def start_alertmanager(needs, tmp_path):
    with ExitStack() as running:

        def start(config):
            config["route"] |= {"group_wait": "0s", "group_interval": "100ms", "repeat_interval": "100ms"}
            program = needs("prometheus-alertmanager")
            return Alertmanager(running.enter_context(running_alertmanager(program, tmp_path, config)))

        yield start


@pytest.mark.parametrize("sender", SNIPPETS)
def test_the_docs_show_the_snippet_that_the_command_prints(sender):
    assert snippet(sender, "http://127.0.0.1:8470", "TOKEN") in (CHECKOUT / "docs/senders.md").read_text()


def test_alertmanagers_webhook_pings_twice_for_an_alert_that_is_resent_and_resolves(
    gateway, telegram, start_alertmanager
):
    alertmanager = start_alertmanager(YAML().load(snippet("alertmanager", gateway.url, TOKEN)))
    alertmanager.tell(ends_in=3600)
    wait_until(lambda: alertmanager.count("notifications_total") >= 5 and telegram.pings)
    alertmanager.tell(ends_in=0)
    wait_until(lambda: not gateway.request("GET", "/v1/incidents").body)
    gateway.advance(600)
    fired, resolved = telegram.pings
    assert fired.first_text.startswith("🟠 The disk is 91% full (db-1)\nDiskFull · high · since 09:00 · from lab")
    assert "resolved" in read(resolved.text)


def test_alertmanagers_slack_receiver_takes_the_answer_for_a_success(gateway, telegram, start_alertmanager):
    receiver = {"name": "slack", "slack_configs": [{"api_url": snippet("slack", gateway.url, TOKEN).strip()}]}
    alertmanager = start_alertmanager({"route": {"receiver": "slack"}, "receivers": [receiver]})
    alertmanager.tell(ends_in=3600)
    wait_until(lambda: alertmanager.count("notifications_total") >= 3 and telegram.pings)
    assert alertmanager.count("notifications_failed_total") == 0
    (message,) = telegram.pings
    assert "[FIRING:1]" in message.text and "DiskFull" in message.text


def test_prometheus_accepts_its_snippet_with_and_without_a_base_path(needs, tmp_path):
    for number, url in enumerate(["http://127.0.0.1:8470", "https://gate.example/hushgate/"]):
        (tmp_path / f"{number}.yml").write_text(snippet("prometheus", url, TOKEN))
    subprocess.run([needs("promtool"), "check", "config", "0.yml", "1.yml"], cwd=tmp_path, check=True)


@pytest.mark.parametrize("sender", ["curl", "ntfy", "gotify", "apprise", "apprise-ntfy", "apprise-gotify"])
def test_a_pasted_command_pings(sender, paste, telegram):
    assert paste(sender) == 0
    (message,) = telegram.pings
    assert "lab" in message.text and message.text.endswith("The nightly backup failed")


def test_a_pasted_command_with_a_wrong_token_fails(paste, telegram):
    assert paste("ntfy", "wrong") != 0 and paste("apprise-gotify", "wrong") != 0
    assert telegram.messages == []


def test_apprise_can_send_a_file_to_ntfy_without_losing_its_message(paste, telegram, tmp_path):
    (tmp_path / "log.txt").write_text("line one")
    assert paste("apprise-ntfy", more=f"--attach {shlex.quote(str(tmp_path / 'log.txt'))}") == 0
    assert "The nightly backup failed\nline one\n📎 log.txt" in telegram.pings[0].text
