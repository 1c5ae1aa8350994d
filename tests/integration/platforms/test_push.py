"""Web Push, against a loopback push service. Every address here is that stand-in's."""

import asyncio
import base64
import json

import pytest

from platforms.push.subscription import PublicResolver, Subscription
from tests.support.harness import observation, request


@pytest.fixture
def browser(open_chat):
    return open_chat("push")


@pytest.fixture
def reserve(open_chat):
    return open_chat("telegram")


def say(gateway, text):
    return gateway.send({"source": text[:20], "text": text})


def subscribe(gateway, browser, **changes):
    return gateway.request("POST", "/phones", {"name": "Pocket", "subscription": browser.subscription | changes})


def test_a_push_is_signed_for_its_service_with_the_key_that_the_page_offers(browser, start_listening):
    gateway = start_listening(browser, public_url="https://gate.example:8443/hush")
    say(gateway, "one")
    say(gateway, "two")
    first, second = browser.headers
    token, key = first["Authorization"].removeprefix("vapid t=").split(",k=")
    claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    assert (claims["aud"], claims["sub"], first["Urgency"]) == (browser.url, "https://gate.example", "high")
    assert 0 < claims["exp"] - gateway.clock.now().timestamp() < 86400
    assert first["Authorization"] == second["Authorization"] and key.encode() in gateway.request("GET", "/phones").body


def test_only_the_owner_adds_a_subscription(browser, start_gateway):
    gateway = start_gateway(platforms={"push": browser.settings}, sources={"ci": {"token": "ci-token"}})
    body = {"name": "Pocket", "subscription": browser.subscription}
    assert [request(gateway.url, "POST", "/phones", body, token).status for token in (None, "ci-token")] == [401, 401]
    assert "no phone is subscribed" in str(gateway.gateway.problems())
    assert subscribe(gateway, browser, keys={"p256dh": "AAAA", "auth": "AAAA"}).status == 400
    assert [subscribe(gateway, browser).status for _ in range(2)] == [201, 201]
    gateway.settle()
    assert (len(gateway.request("GET", "/v1/phones").body), gateway.gateway.problems()) == (1, [])


def test_an_endpoint_must_be_a_public_https_address(browser, start_gateway):
    gateway, port = start_gateway(platforms={"push": {}}), browser.url.rpartition(":")[2]
    for origin in ("http://127.0.0.1", "https://127.0.0.1", "https://localhost", "https://127.1", "https://2130706433"):
        status, body = subscribe(gateway, browser, endpoint=f"{origin}:{port}/push/{browser.secret}")
        assert (status, body) == (400, {"error": "a push endpoint must be a public https address"})
    assert (subscribe(gateway, browser, endpoint="https://").status, browser.calls) == (400, [])


def test_a_name_that_leads_to_a_private_address_is_not_connected_to():
    async def resolve():
        await PublicResolver().resolve("localhost")

    with pytest.raises(OSError, match="no public address"):
        asyncio.run(resolve())


def test_an_origin_that_is_no_longer_trusted_gets_nothing(browser, start_listening):
    start_listening(browser).stop()
    browser.settings = {}
    say(start_listening(browser), "hello")
    assert browser.calls == []


@pytest.mark.parametrize("fault", ["403", "410", "429", "500", "drop"])
def test_whatever_fails_the_message_arrives_somewhere_and_the_endpoint_shows_nowhere(
    browser, reserve, start_listening, caplog, fault
):
    gateway = start_listening(browser, reserve)
    browser.inject(fault)
    say(gateway, "hello")
    gateway.advance(15)
    assert sum("hello" in each.text for each in browser.messages + reserve.messages) == 1
    events = gateway.views.db.execute("SELECT body FROM events").fetchall()
    pages = [gateway.request("GET", path).body for path in ("/v1/status", "/v1/phones", "/phones", "/system")]
    seen = f"{events} {pages} {caplog.text} {reserve.messages}"
    assert browser.secret not in seen and browser.subscription["keys"]["auth"] not in seen


def test_a_dead_subscription_is_reported_once_on_another_platform_though_a_second_lives(
    browser, reserve, open_chat, start_listening
):
    laptop = open_chat("push")
    browser.settings["trusted_origins"].append(laptop.url)
    gateway = start_listening(browser, reserve)
    laptop.subscribe(gateway, "Laptop")
    browser.inject("410")
    for text in ("one", "two"):
        say(gateway, text)
        gateway.advance(5)
    assert ([push["body"] for push in laptop.received], len(browser.calls)) == (["one", "two"], 1)
    assert ["Pocket no longer gets notifications" in each.text for each in reserve.pings] == [True]
    browser.subscribe(gateway)
    gateway.advance(10)
    assert gateway.gateway.problems() == [] and reserve.messages[0].text.startswith("✅ Recovered")


def test_a_critical_that_the_service_took_late_is_still_watched(browser, reserve, start_listening):
    gateway, browser.online = start_listening(browser, reserve), False
    browser.go_down()
    gateway.send(observation("fire", severity="critical"))
    gateway.stride(80)
    browser.come_up()
    gateway.stride(40)
    assert (len(browser.received), reserve.messages) == (1, [])
    gateway.stride(60)
    assert ["fire" in each.text for each in reserve.pings] == [True]


def test_text_that_grows_in_json_is_cut_to_fit_and_leads_to_the_whole(browser, start_listening):
    gateway = start_listening(browser)
    choices = [f"{n}{'😀' * 60}" for n in range(3)]
    gateway.send({"source": "ci", "text": "語" * 1000, "kind": "ask", "choices": choices})
    assert browser.refusals == [] and "語" * 1000 in "".join(each.document or each.text for each in browser.messages)


def test_an_iphone_gets_no_edits(browser, start_listening, monkeypatch):
    monkeypatch.setattr(Subscription, "is_apples", True)
    gateway = start_listening(browser)
    gateway.send(observation("disk"))
    gateway.send(observation("disk", "resolved"))
    gateway.advance(20)
    assert [each.edits for each in browser.messages] == [0, 0]
