"""What ntfy and Web Push share: tokens in messages, revoking, and messages that no phone fetches."""

from contextlib import closing

import pytest

from platforms.phone_store import KEPT_FOR
from supervisors.direct_line import DirectLine
from tests.support.harness import observation, request

ASK = {"source": "ci", "text": "Deploy?", "kind": "ask", "choices": ["yes", "no"]}
FIRE = observation("fire", severity="critical")


@pytest.fixture
def reserve(open_chat):
    return open_chat("telegram")


def answer(gateway, flow):
    gateway.settle()
    return gateway.request("GET", f"/v1/flows/{flow}/answer").body


def verdict(gateway, flow):
    return gateway.request("GET", f"/v1/flows/{flow}").body["verdict"]


def post(gateway, path, token):
    return request(gateway.url, "POST", path, token.encode()).status


def test_a_critical_that_no_phone_fetches_goes_once_to_the_next_platform_as_well(phone_app, reserve, start_listening):
    gateway, phone_app.online = start_listening(phone_app, reserve), False
    flow = gateway.send(FIRE)
    gateway.advance(40)
    gateway.stop()
    gateway = start_listening(phone_app, reserve)
    gateway.advance(19)
    assert reserve.messages == []
    gateway.advance(2)
    (copy,) = reserve.pings
    assert "fire" in copy.text and f"no phone fetched it from {phone_app.name}" in copy.text and "Ack" in copy.buttons
    assert "no phone is fetching" in str(gateway.gateway.problems())
    gateway.stride(120)
    phone_app.online = True
    gateway.advance(5)
    assert (len(reserve.messages), len(phone_app.pings), gateway.kinds(flow).count("delivery.unfetched")) == (1, 1, 1)
    assert (gateway.audit().problems, gateway.gateway.problems()) == ([], [])


def test_a_critical_that_was_fetched_goes_nowhere_else(phone_app, reserve, start_listening):
    gateway = start_listening(phone_app, reserve)
    flow = gateway.send(FIRE)
    gateway.stride(120)
    assert (len(phone_app.pings), reserve.messages, "delivery.unfetched" in gateway.kinds(flow)) == (1, [], False)


def test_with_no_next_platform_the_trace_still_says_so(phone_app, start_listening):
    gateway, phone_app.online = start_listening(phone_app), False
    flow = gateway.send(FIRE)
    gateway.stride(80)
    assert (gateway.kinds(flow).count("delivery.unfetched"), gateway.audit().problems) == (1, [])


def test_a_message_that_is_fetched_late_counts_as_told_even_after_a_restart(phone_app, start_listening):
    gateway, phone_app.online = start_listening(phone_app), False
    flow = gateway.send(FIRE)
    gateway.stride(80)
    gateway.stop()
    gateway = start_listening(phone_app)
    assert verdict(gateway, flow)["outcome"] == "failing"
    phone_app.online = True
    gateway.stride(40)
    assert verdict(gateway, flow)["sentence"].endswith("delayed by a phone that was out of reach.")
    assert (gateway.kinds(flow).count("delivery.fetched"), gateway.audit().problems) == (1, [])


@pytest.mark.parametrize("mended", [True, False])
def test_a_critical_with_no_other_way_makes_the_gateway_unhealthy_for_a_while(phone_app, start_listening, mended):
    def serious():
        return [problem for problem in gateway.gateway.problems() if problem.serious]

    gateway, phone_app.online = start_listening(phone_app), False
    gateway.send({"source": "cron", "text": "Can wait"})
    gateway.stride(80)
    assert not serious()
    gateway.send({"source": "db", "text": "Fire", "severity": "critical"})
    gateway.stride(80)
    gateway.stop()
    gateway = start_listening(phone_app)
    gateway.settle()
    assert "a critical has no other way" in str(serious()) and gateway.request("GET", "/healthz").status == 503
    phone_app.online = mended
    if not mended:
        gateway.stop()
        gateway.clock.advance(3600)
        gateway = start_listening(phone_app)
    gateway.advance(5)
    assert not serious()


def test_the_owner_hears_that_phones_were_left_behind_with_another_phone_store(
    phone_app, reserve, start_listening, tmp_path
):
    gateway = start_listening(phone_app, reserve)
    gateway.send({"source": "cron", "text": "Hello"})
    gateway.stop()
    for file in (tmp_path / "data").glob("phones.sqlite*"):
        file.unlink()
    phone_app.online = False
    gateway = start_listening(phone_app, reserve)
    gateway.stride(260)
    assert ["must subscribe again here" in each.text for each in reserve.pings] == [True]
    phone_app.online, phone_app.id = True, None
    gateway.stride(40)
    assert reserve.messages[0].text.startswith("✅ Recovered")


def test_news_that_bypasses_the_store_reaches_the_phone_and_the_next_platform(phone_app, reserve, start_listening):
    gateway = start_listening(phone_app, reserve)
    services = gateway.gateway.services
    with closing(DirectLine(services.settings, services.folder, services.clock)) as line:
        line.fault("store", "The store is gone\nRestore it.")
        reserve.wait_for(lambda: reserve.pings)
    gateway.settle()
    assert ["The store is gone" in each.text for each in phone_app.pings + reserve.pings] == [True, True]


def test_a_copy_that_waits_for_its_platform_leaves_the_first_message_whole(open_chat, reserve, start_listening):
    gateway = start_listening(app := open_chat("ntfy"), reserve)
    app.online = False
    reserve.go_down()
    gateway.send(observation("disk"))
    gateway.send(observation("queue", source="billing"))
    gateway.stride(420)
    reserve.come_up()
    gateway.stride(60)
    app.online = True
    gateway.settle()
    assert (app.taps(app.messages[0], "Ack"), app.toasts) == (200, ["Acknowledged: 1 incident."])
    assert "queue" in str(reserve.messages) and gateway.audit().problems == []


def test_a_token_does_one_thing_to_one_message(phone_app, start_listening):
    gateway = start_listening(phone_app)
    flows = [gateway.send(ASK | {"source": name}) for name in ("a", "b")]
    (yes, no), (other, _) = (message.tokens.values() for message in phone_app.messages)
    signature = yes.rpartition(".")[2]
    for forged in (*(f"{each.rpartition('.')[0]}.{signature}" for each in (no, other)), "", "é", ".", "x" * 5000):
        assert post(gateway, "/v1/buttons", forged) == 403
    assert post(gateway, "/v1/receipts", yes) == 403
    assert request(gateway.url, "GET", f"/v1/attachments/{yes}").status == 403
    assert gateway.request("GET", "/v1/status", token=yes).status == 401
    assert [post(gateway, "/v1/buttons", token) for token in (yes, no)] == [200, 409]
    assert [(answer(gateway, flow) or {}).get("answer") for flow in flows] == ["yes", None]


def test_a_flood_of_questions_leads_to_the_page_and_not_to_a_chat_command(phone_app, start_listening):
    gateway = start_listening(phone_app, public_url="https://gate.example")
    for n in range(6):
        gateway.send(ASK | {"text": f"Deploy {n}?"})
    gateway.advance(5)
    assert phone_app.pings[-1].text.endswith("Answer them on the page: https://gate.example/")


def test_a_question_too_long_for_a_title_is_whole_in_the_body(phone_app, start_listening):
    question = "Drop the old tables in staging, and then those in production?"
    start_listening(phone_app).send(ASK | {"text": question})
    (shown,) = phone_app.received
    assert question in shown.get("message", shown.get("body"))


def test_a_token_expires(phone_app, start_listening, clock):
    gateway = start_listening(phone_app)
    gateway.send(observation("disk"))
    gateway.stop()
    clock.advance(KEPT_FOR.total_seconds() + 1)
    token = phone_app.messages[0].tokens["Close"]
    assert post(start_listening(phone_app), "/v1/buttons", token) == 403


def test_a_revoked_phone_gets_nothing_and_can_do_nothing_even_after_a_restart(phone_app, start_listening):
    gateway = start_listening(phone_app)
    gateway.send(ASK)
    session = request(gateway.url, "POST", "/session", headers={"X-Hushgate-Code": gateway.token}).body["session"]
    (listed,) = gateway.request("GET", "/v1/phones").body
    assert (listed["platform"], listed["state"]) == (phone_app.name, "active")
    assert request(gateway.url, "DELETE", f"/phones/{listed['id']}").status == 401
    assert gateway.request("DELETE", "/v1/phones/nobody").status == 404
    assert gateway.request("DELETE", f"/v1/phones/{listed['id']}").body == {"signedOut": 1}
    gateway.stop()
    gateway = start_listening(phone_app)
    gateway.send({"source": "bank", "text": "private"})
    assert (len(phone_app.messages), phone_app.taps(phone_app.messages[0], "yes")) == (1, 403)
    assert request(gateway.url, "GET", "/phones", headers={"X-Hushgate-Session": session}).status == 401
    assert [each["state"] for each in gateway.request("GET", "/v1/phones").body] == ["revoked"]


def test_a_damaged_phone_store_stops_no_intake_and_messages_move_on(open_chat, reserve, start_listening, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "phones.sqlite").write_text("not a database" * 100)
    gateway = start_listening(open_chat("ntfy"), reserve)
    gateway.send(FIRE)
    gateway.stride(40)
    assert "fire" in reserve.pings[0].text and "phones.sqlite" in reserve.pings[0].text
