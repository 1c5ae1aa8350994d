"""Real Chromium, and a made-up morning to look at. Run this file to remake docs/page.png."""

import shutil
import tempfile
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from actors.runtime.clock import SimulatedClock
from tests.support.files import png, post_form
from tests.support.harness import START, InProcess, load_settings, observation
from tests.support.screens import alert

_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
BAD_DAY = {
    "rules": [{"name": "slow-starters", "match": 'job=~"service-1."', "action": "digest"}],
    "inhibit_rules": [
        {"source_matchers": "alertname=HostDown", "target_matchers": "alertname=ServiceDown", "equal": ["instance"]}
    ],
}


@contextmanager
def chromium(path):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_FLAGS)


def link(gateway):
    """As `hushgate open` makes it."""
    return f"{gateway.url}/#{gateway.request('POST', '/v1/page/codes').body['code']}"


@pytest.fixture(scope="module")
def browser(needs):
    expect.set_options(timeout=30_000)
    with chromium(needs("chromium")) as running:
        yield running


@pytest.fixture
def page(browser):
    """It fails the test if a script throws, a dialog opens, or the policy has to stop anything."""
    faults = []
    with browser.new_context(viewport={"width": 360, "height": 740}, ignore_https_errors=True) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        yield page
    assert not faults


def enter(page, gateway):
    page.goto(link(gateway))
    expect(page.get_by_role("heading", name="Waiting on you")).to_be_visible()


def go(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()
    expect(page.locator("nav [aria-current]")).to_contain_text(name)


def refresh(page):
    """Without waiting for the page's own timer."""
    page.evaluate("refresh()")


def live_a_morning(gateway):
    gateway.send(observation("api-latency", source="prometheus", text="The slowest 1% take over 2 s."))
    gateway.advance(400)
    gateway.send(observation("api-latency", "resolved", source="prometheus"))
    disk = alert("DiskFull", "db-1", "critical", text="/var is 97% full, and growing.", mountpoint="/var", env="prod")
    queue = observation("welcome-emails", source="billing", text="412 welcome emails are queued.")
    gateway.send({**disk, "title": "Disk nearly full on db-1"})
    gateway.advance(300)
    gateway.send({**queue, "title": "Email backlog"})
    gateway.advance(300)
    gateway.send([{**disk, "title": "Disk nearly full on db-1"}] * 57)
    gateway.send({"source": "ci", "text": "Release 2.4.0 is built and on staging.", "url": "https://ci.example.com/42"})
    gateway.advance(120)
    expires = (gateway.clock.now() + timedelta(hours=2)).isoformat()
    ask = {"source": "deploy", "kind": "ask", "title": "Ship 2.4.0 to production?", "expiresAt": expires}
    gateway.send({**ask, "text": "All 1,204 tests pass. It has one migration.", "choices": ["Ship it", "Not today"]})
    gateway.advance(5)


def live_a_bad_day(gateway):
    """With 500 incidents, 60 questions, a silence and a picture. It needs `BAD_DAY` in the config."""
    gateway.send(alert("HostDown", "host07", "critical", text="host07 is unreachable", env="prod"))
    gateway.send([alert("ServiceDown", f"host{n % 40:02}", job=f"service-{n}", env="prod") for n in range(499)])
    ask = {"kind": "ask", "choices": ["Delete", "Keep"], "evidence": {"evidence": {"volumes": ["vol-a1", "vol-b2"]}}}
    gateway.send([{"source": f"agent-{n % 6}", "text": f"Delete the volumes of run {n}?", **ask} for n in range(59)])
    gateway.send({"source": "deploy", "kind": "ask", "text": "Which region?"})
    fields = {"match": '__host__="host03"', "start": "", "end": "2h", "comment": "New disks"}
    assert gateway.request("POST", "/silences", fields).body["done"]
    picture = post_form(gateway, {"source": "door", "text": "Motion", "severity": "critical"}, ("a.png", png(160, 90)))
    gateway.advance(45)
    down = gateway.views.incidents([("prometheus", "HostDown/host07:9100/prod")]).popitem()[1].incident
    return {
        **{name: name for name in ("questions", "incidents", "silences", "rules", "history", "activity", "system")},
        "inbox": "./",
        "phones": "phones",
        "host": "incidents?match=__host__%3Dhost07",
        "incident": f"incident?of={down.firing}",
        "silence": "silence?match=__host__%3Dhost07",
        "trace": f"trace?flow={picture.body['flowId']}",
    }


def remake_the_screenshot(browser, folder):
    # The clock leaps, and the lease must outlast each leap.
    settings = load_settings(folder, heartbeat={"refresh_ms": 590_000, "ttl_ms": 600_000})
    with InProcess(settings, SimulatedClock(START)) as gateway:
        live_a_morning(gateway)
        page = browser.new_page(viewport={"width": 1100, "height": 720})
        page.goto(link(gateway))
        page.get_by_text("Waiting on you").wait_for()
        page.screenshot(path=Path(__file__).parents[2] / "docs" / "page.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chromium(shutil.which("chromium")) as running:
        remake_the_screenshot(running, Path(scratch))
