"""Alertmanager's API as its clients call it, who may call it, and silences from a button."""

import base64
from datetime import timedelta
from pathlib import Path
from urllib.parse import quote

import pytest
from prometheus_client.parser import text_string_to_metric_families
from ruamel.yaml import YAML

from config.state.source_tokens import SourceTokens
from tests.support.harness import eventually, observation, request

HOST = {"name": "instance", "value": "db1", "isRegex": False}


def stamp(gateway, seconds=0):
    return (gateway.clock.now() + timedelta(seconds=seconds)).isoformat(timespec="milliseconds")[:-6] + "Z"


def body(gateway, *matchers, seconds=3600, **fields):
    times = {"startsAt": stamp(gateway), "endsAt": stamp(gateway, seconds)}
    return {"matchers": list(matchers or [HOST]), **times, "createdBy": "me", "comment": "", **fields}


def call(gateway, method, path, data=None):
    status, answer = gateway.request(method, f"/api/v2/{path}", data)
    assert status == 200, answer
    gateway.settle()
    return answer


def post(gateway, silence):
    return call(gateway, "POST", "silences", silence)["silenceID"]


def fire(gateway, *hosts):
    alerts = [{"labels": {"alertname": "DiskFull", "instance": host}} for host in hosts]
    call(gateway, "POST", "alerts", alerts)


def token_that_can(gateway, *rights):
    tokens = SourceTokens(Path(gateway.gateway.services.settings.current.data_dir))
    token = tokens.make("karma")
    tokens.grant("karma", set(rights))
    return token


def test_karma_reads_and_writes_with_a_basic_password(gateway):
    password = base64.b64encode(f"karma:{token_that_can(gateway, 'read', 'silence')}".encode()).decode()

    def karma(method, path, data=None):
        status, answer = request(gateway.url, method, path, data, headers={"Authorization": f"Basic {password}"})
        assert status == 200, answer
        return answer

    (build,) = text_string_to_metric_families(karma("GET", "/metrics").decode())
    assert (build.name, build.samples[0].labels) == ("alertmanager_build_info", {"version": "0.34.0"})
    fire(gateway, "db1", "db2")
    id_ = karma("POST", "/api/v2/silences", body(gateway, HOST | {"isEqual": True}))["silenceID"]

    # It follows a pointer to each of these, so one that is missing would crash it.
    (silence,) = karma("GET", "/api/v2/silences")
    assert all(silence[name] is not None for name in ("id", "startsAt", "endsAt", "createdBy", "comment"))
    assert silence["matchers"] == [HOST | {"isEqual": True}]
    (group,) = karma("GET", "/api/v2/alerts/groups")
    assert (group["labels"], group["receiver"]) == ({"alertname": "DiskFull"}, {"name": "telegram"})
    first, second = sorted(group["alerts"], key=lambda alert: alert["labels"]["instance"])
    assert (first["fingerprint"], first["annotations"], first["generatorURL"]) == ("353eae6a3b60c986", {}, "")
    assert first["status"] == {"state": "suppressed", "silencedBy": [id_], "inhibitedBy": [], "mutedBy": []}
    assert second["status"]["state"] == "active" and second["startsAt"] < second["endsAt"]
    karma("DELETE", f"/api/v2/silence/{id_}")
    assert karma("GET", f"/api/v2/silence/{id_}")["status"] == {"state": "expired"}


def test_grafana_finds_a_prometheus_alertmanager_and_no_secret(gateway, telegram):
    assert gateway.request("GET", "/alertmanager/api/v2/status").status != 200
    status = call(gateway, "GET", "status")
    assert YAML().load(status["config"]["original"])["route"]["receiver"] == "telegram"
    assert status["cluster"] == {"status": "disabled", "peers": []}
    assert gateway.token not in str(status) and telegram.settings["token"] not in str(status)
    assert {"name": "telegram"} in call(gateway, "GET", "receivers")
    fire(gateway, "db1", "db2")
    gateway.send(observation("backup"))
    post(gateway, body(gateway, id=""))

    def found(query):
        return sorted(each["labels"].get("instance", "backup") for each in call(gateway, "GET", f"alerts?{query}"))

    assert found("silenced=true&active=true&inhibited=true") == ["backup", "db1", "db2"]
    assert (found("silenced=false"), found("active=false")) == (["backup", "db2"], ["db1"])
    assert found("filter=" + quote('instance=~"db.*"') + "&filter=" + quote("instance!=db1")) == ["db2"]
    assert found("filter=source%3Dmonitor&receiver=tele.*") == ["backup"] and found("receiver=tele") == []


def test_kthxbye_keeps_a_silence_going_until_it_stops(gateway, telegram):
    id_ = post(gateway, body(gateway, seconds=120, comment="ACK! looking"))
    fire(gateway, "db1")
    for _ in range(3):
        gateway.advance(100)
        (silence,), (alert,) = call(gateway, "GET", "silences"), call(gateway, "GET", "alerts")
        assert alert["status"]["silencedBy"] == [silence["id"]]
        assert post(gateway, silence | {"endsAt": stamp(gateway, 120)}) == id_
    assert telegram.pings == []
    gateway.advance(125)
    assert len(telegram.pings) == 1 and gateway.audit().problems == []


def test_other_matchers_make_a_new_silence_and_the_list_is_in_alertmanagers_order(gateway):
    old, long = post(gateway, body(gateway)), post(gateway, body(gateway, seconds=9000))
    pending = post(gateway, body(gateway, startsAt=stamp(gateway, 60)))
    new = post(gateway, body(gateway, HOST | {"value": "db2"}, id=old))
    listed = [(each["id"], each["status"]["state"]) for each in call(gateway, "GET", "silences")]
    assert listed == [(new, "active"), (long, "active"), (pending, "pending"), (old, "expired")]
    assert [each["id"] for each in call(gateway, "GET", "silences?filter=instance%3Ddb2")] == [new]
    call(gateway, "DELETE", f"silence/{old}")


def test_bad_requests_are_refused_in_alertmanagers_shapes(gateway):
    for status, silence in (
        (400, body(gateway, HOST | {"value": ".*", "isRegex": True})),
        (400, body(gateway, HOST | {"value": "(", "isRegex": True})),
        (400, body(gateway, startsAt=stamp(gateway, 7200))),
        (400, body(gateway, seconds=-5, startsAt=stamp(gateway, -60))),
        (400, body(gateway, comment="x" * 5000)),
        (400, body(gateway, endsAt="9999-12-31T23:59:59-12:00")),
        (400, b"{"),
        (404, body(gateway, id="nope")),
        (422, body(gateway, endsAt="soon")),
        (422, body(gateway) | {"matchers": []}),
    ):
        answer = gateway.request("POST", "/api/v2/silences", silence)
        assert (answer.status, type(answer.body)) == (status, dict if status == 422 else str), silence
    for status, path in ((400, "alerts?filter=a"), (400, "alerts?receiver=("), (422, "alerts?active=perhaps")):
        assert gateway.request("GET", f"/api/v2/{path}").status == status
    assert gateway.request("DELETE", "/api/v2/silence/nope").status == 404
    assert call(gateway, "GET", "silences") == []


@pytest.mark.parametrize("rights", [(), ("read",), ("silence",), ("read", "silence")])
def test_a_token_can_do_just_what_it_was_given(start_gateway, rights):
    gateway = start_gateway(sources={"karma": {"token": "from-the-config"}})
    for token, can in ((token_that_can(gateway, *rights), rights), ("from-the-config", ())):
        for method, path, allowed in (
            ("GET", "/api/v2/alerts", "read" in can),
            ("GET", "/metrics", "read" in can),
            ("GET", "/api/v2/silences", bool(can)),
            ("POST", "/api/v2/silences", "silence" in can),
            ("GET", "/v1/incidents", False),
            ("POST", "/v1/drill", False),
        ):
            data = body(gateway) if method == "POST" else None
            assert gateway.request(method, path, data, token).status == (200 if allowed else 403), (path, can)
    assert request(gateway.url, "GET", "/api/v2/silences").status == 401


def test_a_button_offers_this_host_or_this_alert(any_phone):
    phone = any_phone

    def report(name, host):
        phone.post(observation(f"{name}/{host}", severity="critical") | {"labels": {"alertname": name, "host": host}})

    def tap(message, label):
        before = len(phone.chat.messages)
        phone.chat.taps(message, label)
        eventually(lambda: phone.wait() or len(phone.chat.messages) > before)
        return phone.last

    report("DiskFull", "db1")
    offer = tap(phone.last, "Silence…")
    assert offer.buttons == [
        f"This {what}, {time}" for what in ("host", "alert") for time in ("1 h", "1 day", "for good")
    ]
    assert "Silenced host db1 until" in tap(offer, "This host, 1 h").text
    assert "for good" in tap(offer, "This alert, for good").text
    count = len(phone.chat.messages)
    report("LoadHigh", "db1")
    assert len(phone.chat.messages) == count
    report("DiskFull", "db2")
    assert "db2" in phone.last.text
