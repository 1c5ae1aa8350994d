"""Apprise's real plug-ins for on-call and push services, each aimed at a loopback receiver."""

import pytest
from apprise import NotifyBase
from apprise.plugins import jira, opsgenie, pagerduty, pushover, splunk

from tests.support.harness import observation
from tests.support.standins.receiver import Receiver

KEY = "a" * 30


def alert(body, _):
    return body["priority"]


# Each service's URL, how to read a request's urgency, and what it is for normal, high, critical and a recovery.
SERVICES = {
    "opsgenie": (f"opsgenie://{KEY}", alert, ["P3", "P2", "P1", "P5"]),
    "jira": (f"jira://{KEY}", alert, ["P3", "P2", "P1", "P5"]),
    "splunk": (
        f"splunk://ops@{KEY}",
        lambda body, _: body["message_type"],
        ["WARNING", "CRITICAL", "CRITICAL", "INFO"],
    ),
    "pagerduty": (
        f"pagerduty://{KEY}@{KEY}?action=map",
        lambda body, _: body["payload"]["severity"],
        ["warning", "error", "critical", "info"],
    ),
    "pushover": (f"pover://{KEY}@{KEY}", alert, ["0", "0", "1", "0"]),
    "ntfy": ("ntfy://ADDRESS/me?mode=private", lambda _, head: head.get("X-Priority"), [None, "high", "max", None]),
    "gotify": (f"gotify://ADDRESS/{KEY}", alert, [5, 8, 10, 5]),
    "owner's choice": (f"gotify://ADDRESS/{KEY}?priority=normal", alert, [5, 5, 5, 5]),
    "other": ("json://ADDRESS/notify", lambda body, _: body["type"], ["info", "failure", "failure", "info"]),
}


@pytest.fixture
def service(monkeypatch):
    monkeypatch.setattr(NotifyBase, "throttle", lambda *_, **__: None)
    with Receiver() as receiver:
        url = f"http://{receiver.address}/alerts"
        for addresses in (opsgenie.OPSGENIE_API_LOOKUP, jira.JIRA_API_LOOKUP, pagerduty.PAGERDUTY_API_LOOKUP):
            for region in addresses:
                monkeypatch.setitem(addresses, region, url)
        for plugin in (splunk.NotifySplunk, pushover.NotifyPushover):
            monkeypatch.setattr(plugin, "notify_url", url)
        yield receiver


@pytest.mark.parametrize("name", SERVICES)
def test_each_message_arrives_with_its_urgency_and_none_closes_anything(service, start_listening, name):
    url, urgency, expected = SERVICES[name]
    urls = [url.replace("ADDRESS", service.address)]
    gateway = start_listening(service, platforms={"apprise": {"urls": urls}})
    for severity in ("normal", "high", "critical"):
        gateway.send(observation(severity, severity=severity))
        gateway.advance(2)
    gateway.send(observation("high", "resolved"))
    gateway.advance(5)
    paths, headers = zip(*service.requests, strict=True)
    assert list(map(urgency, service.messages, headers, strict=True)) == expected
    assert len(set(paths)) == 1 and all(body.get("event_action") != "resolve" for body in service.messages)
    assert name != "splunk" or len({body["entity_id"] for body in service.messages}) == 4


def test_a_message_with_a_recovery_and_an_outage_is_as_urgent_as_the_outage(service, start_listening):
    gateway = start_listening(service, platforms={"apprise": {"urls": [SERVICES["splunk"][0]]}}, burst={"free": 1})
    gateway.send(observation("disk"))
    gateway.send([observation("disk", "resolved"), observation("cpu")])
    gateway.stride(600)
    _, mixed = service.messages
    assert "disk" in mixed["state_message"] and "cpu" in mixed["entity_display_name"]
    assert mixed["message_type"] == "WARNING"
