"""Real Chromium, and a made-up morning to look at. Run this file to remake docs/page.png."""

import shutil
import tempfile
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from playwright.sync_api import sync_playwright

from actors.runtime.clock import SimulatedClock
from tests.support.harness import START, InProcess, load_settings, observation

_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium(path):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_FLAGS)


def link(gateway):
    """As `hushgate open` makes it."""
    return f"{gateway.url}/#{gateway.request('POST', '/v1/page/codes').body['code']}"


def live_a_morning(gateway):
    gateway.send(observation("api-latency", source="prometheus", text="The slowest 1% take over 2 s."))
    gateway.advance(400)
    gateway.send(observation("api-latency", "resolved", source="prometheus"))
    disk = observation("disk/db-1", severity="critical", source="prometheus", text="/var is 97% full, and growing.")
    queue = observation("welcome-emails", source="billing", text="412 welcome emails are queued.")
    gateway.send({**disk, "title": "Disk nearly full on db-1"})
    gateway.advance(480)
    gateway.send({**queue, "title": "Email backlog"})
    gateway.advance(300)
    gateway.send([{**disk, "title": "Disk nearly full on db-1"}] * 57)
    gateway.send({"source": "ci", "text": "Release 2.4.0 is built and on staging.", "url": "https://ci.example.com/42"})
    gateway.advance(120)
    expires = (gateway.clock.now() + timedelta(hours=2)).isoformat()
    ask = {"source": "deploy", "kind": "ask", "title": "Ship 2.4.0 to production?", "expiresAt": expires}
    gateway.send({**ask, "text": "All 1,204 tests pass. It has one migration.", "choices": ["Ship it", "Not today"]})
    gateway.advance(5)


def remake_the_screenshot(browser, folder):
    # The clock leaps, and the lease must outlast each leap.
    settings = load_settings(folder, heartbeat={"refresh_ms": 590_000, "ttl_ms": 600_000})
    with InProcess(settings, SimulatedClock(START)) as gateway:
        live_a_morning(gateway)
        page = browser.new_page(viewport={"width": 1100, "height": 640})
        page.goto(link(gateway))
        page.get_by_text("Waiting on you").wait_for()
        page.screenshot(path=Path(__file__).parents[2] / "docs" / "page.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chromium(shutil.which("chromium")) as running:
        remake_the_screenshot(running, Path(scratch))
