"""Web Push in real Chromium. No push service can be reached, so a captured push is handed over by DevTools."""

import json
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, link
from tests.support.files import png
from tests.support.process import wait_until
from tests.support.standins.phone_apps import PushBrowser

_SHOWN = """async () => (await registration.getNotifications()).map(
    ({ title, body, actions }) => ({ title, body, buttons: actions.map((each) => each.title) }))"""
_PICTURE = """async () => {
    const shown = (await registration.getNotifications()).find((each) => each.image);
    return shown && [...await (await fetch(shown.image)).bytes()];
}"""
_TAP = """async (action) => {
    const [notification] = await registration.getNotifications();
    // Only the browser's own events may be prolonged.
    const event = new NotificationEvent("notificationclick", { notification, action });
    event.waitUntil = () => {};
    dispatchEvent(event);
}"""


@pytest.fixture
def context(needs):
    expect.set_options(timeout=30_000)
    with chromium(needs("chromium")) as browser, browser.new_context(permissions=["notifications"]) as context:
        yield context


def test_the_page_subscribes_a_push_is_shown_and_its_button_answers_a_waiting_ask(hushgate, context, tmp_path):
    with PushBrowser() as service:
        hushgate.configure(platforms={"push": service.settings})
        gateway, page, registrations = hushgate.start(), context.new_page(), []
        page.add_init_script(f"PushManager.prototype.subscribe = async () => ({json.dumps(service.subscription)})")
        devtools = context.new_cdp_session(page)
        devtools.on("ServiceWorker.workerRegistrationUpdated", lambda e: registrations.extend(e["registrations"]))
        devtools.send("ServiceWorker.enable")
        page.goto(link(gateway))
        page.get_by_role("navigation").get_by_role("link", name="System").click()
        page.get_by_role("link", name="Phones").click()
        page.get_by_role("button", name="Get notifications here").click()
        expect(page.get_by_role("heading", name="Chrome on")).to_be_visible()
        assert devtools.send("Page.getAppManifest")["errors"] == []
        faults = {each["errorId"] for each in devtools.send("Page.getInstallabilityErrors")["installabilityErrors"]}
        assert faults <= {"in-incognito"}

        asking = [sys.executable, "-m", "hushgate", "ask", "Deploy now?", "--confirm", "--config", hushgate.config]
        with subprocess.Popen(asking, stdout=subprocess.PIPE, text=True) as ask:
            try:
                push = json.dumps(service.wait_for(lambda: service.received, 60)[0])
                target = {"origin": gateway.url, "registrationId": registrations[0]["registrationId"]}
                devtools.send("ServiceWorker.deliverPushMessage", {**target, "data": push})
                (worker,) = context.service_workers
                (shown,) = wait_until(lambda: worker.evaluate(_SHOWN))
                assert "Deploy now?" in shown["title"] and shown["buttons"] == ["yes", "no"]
                worker.evaluate(_TAP, "0")
                assert (ask.communicate(timeout=60)[0].strip(), ask.returncode) == ("yes", 0)
            finally:
                ask.kill()

        (picture := tmp_path / "door.png").write_bytes(png())
        hushgate.ok("send", "At the door", "--file", str(picture))
        (push,) = service.wait_for(lambda: [each for each in service.received if each["picture"]], 60)
        devtools.send("ServiceWorker.deliverPushMessage", {**target, "data": json.dumps(push)})
        assert bytes(wait_until(lambda: worker.evaluate(_PICTURE))) == png()

        assert "active" in hushgate.ok("phone", "list").out
        assert service.secret not in hushgate.ok("dump").out + gateway.log
        page.on("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Revoke").click()
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
        assert [each["state"] for each in hushgate.ok("phone", "list", "--json").json] == ["revoked"]


def test_the_shell_adds_and_revokes_an_ntfy_phone(hushgate):
    hushgate.configure(platforms={"ntfy": {"topic": "alerts", "token": "first"}}, public_url="https://gate.example")
    gateway = hushgate.start()
    shown = hushgate.ok("phone", "add", "Tablet").out
    token = shown.split()[-1]
    assert "ntfy://gate.example/alerts" in shown and gateway.request("GET", "/alerts/auth", token=token).status == 200
    (tablet,) = (each for each in hushgate.ok("phone", "list", "--json").json if each["name"] == "Tablet")
    hushgate.ok("phone", "revoke", tablet["id"])
    assert gateway.request("GET", "/alerts/auth", token=token).status == 401
