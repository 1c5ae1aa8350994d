"""How `diagnose` and a message's verdict word each platform's failure, and its recovery."""

import pytest
from apprise.plugins.custom_json import NotifyJSON

from tests.support.chats import STAND_INS
from tests.support.harness import eventually
from tests.support.standins.receiver import Receiver

FAILURES = {
    "down": ("cannot reach {name}", "a failure to reach {name}"),
    "500": ("{name}, or a proxy on the way, answers with errors", "an error or a timeout at {name}"),
    "429": ("{name} has asked for a pause", "the rate limit of {name}"),
    "403": ("until you mend what the error names", "a token or a chat that {name} refuses"),
    "token": ("until you mend what the error names", "a token or a chat that {name} refuses"),
}
"""What the fix says, and the verdict's cause."""
UNBLOCKING = {"telegram": "press Start", "slack": "turn on the Messages tab", "discord": "allow DMs", "push": "403"}
BACKUP = {"source": "cron", "text": "The backup failed"}


def diagnosis(gateway):
    return gateway.request("GET", "/v1/diagnosis").body


def live(gateway):
    return {each["code"]: each for each in diagnosis(gateway)["findings"] if not each["mended"]}


def verdict(gateway, flow):
    return gateway.request("GET", f"/v1/flows/{flow}").body["verdict"]


def fail(platform, how):
    """Returns what mends it."""
    if how == "down":
        platform.go_down()
        return platform.come_up
    if how == "token":
        platform.revoke_token()
        return platform.restore_token
    platform.inject(how, times=None)
    return platform.clear_faults


def assert_it_recovers(gateway, flow, cause):
    for _ in range(20):
        gateway.stride(20)
        if diagnosis(gateway)["ok"]:
            break
    assert live(gateway) == {} and diagnosis(gateway)["ok"]
    assert (verdict(gateway, flow)["outcome"], verdict(gateway, flow)["cause"]) == ("told", cause)


@pytest.mark.parametrize(
    ("platform", "how"),
    [(name, how) for name in (*STAND_INS, "push") for how in FAILURES if (name, how) != ("push", "token")],
)
def test_a_failure_is_named_with_its_own_fix_until_it_is_mended(open_chat, start_listening, platform, how):
    name = "Web Push" if platform == "push" else platform.capitalize()
    fix, cause = (words.format(name=name) for words in FAILURES[how])
    gateway = start_listening(chat := open_chat(platform))
    mend = fail(chat, how)
    flow = gateway.send(BACKUP)
    gateway.stride(100)

    found = live(gateway)
    what = found["failing-deliveries"]["what"]
    assert platform in what and fix in found["failing-deliveries"]["fix"]
    assert ("token" in what) == (how == "token") and (how != "403" or UNBLOCKING[platform] in what)
    assert not any("token" in each["fix"] or "PLATFORM" in each["fix"] for each in found.values())
    assert verdict(gateway, flow)["sentence"] == f"Not told yet, because of {cause}."

    mend()
    assert_it_recovers(gateway, flow, cause)


@pytest.mark.parametrize(("how", "fix"), [("token", "`hushgate restart {}-listener`"), ("down", "can reach")])
def test_a_deaf_listeners_fix_names_its_platform_and_fits_its_cause(chat, start_listening, how, fix):
    gateway = start_listening(chat)
    fail(chat, how)

    def deaf():
        gateway.stride(20)
        return live(gateway).get("deaf-listener")

    assert fix.format(chat.name) in eventually(deaf)["fix"]


@pytest.mark.parametrize("how", ["down", "500"])
def test_a_failure_behind_apprise_points_to_its_urls(start_listening, monkeypatch, how):
    monkeypatch.setattr(NotifyJSON, "request_rate_per_sec", 0)
    with Receiver() as sms:
        gateway = start_listening(sms)
        mend = fail(sms, how)
        flow = gateway.send(BACKUP)
        gateway.stride(100)
        assert "`platforms.apprise.urls`" in live(gateway)["failing-deliveries"]["fix"]
        mend()
        assert_it_recovers(gateway, flow, "an error or a timeout at Apprise")


def test_a_phone_that_fetches_nothing_is_found_until_it_is_back(open_chat, start_listening):
    gateway = start_listening(phone := open_chat("ntfy"))
    phone.online = False
    flow = gateway.send(BACKUP)
    gateway.stride(100)
    assert "can reach `public_url`" in live(gateway)["failing-deliveries"]["fix"]
    assert verdict(gateway, flow)["sentence"].startswith("Left at 09:00 on ntfy, but no phone fetched it")
    phone.online = True
    gateway.stride(100)
    assert diagnosis(gateway)["ok"]


def test_a_sources_token_learns_that_its_message_waits_and_neither_why_nor_where(open_chat, start_listening):
    chat = open_chat("telegram")
    gateway = start_listening(chat, timezone="Asia/Tokyo", sources={"ci": {"token": "ci-token"}})
    mend = fail(chat, "403")
    gateway.send(BACKUP)
    flow = gateway.request("POST", "/v1/messages", {"text": "Built"}, "ci-token").body["flowId"]
    gateway.settle()

    def seen():
        return gateway.request("GET", f"/v1/flows/{flow}", token="ci-token").body["verdict"]

    assert (verdict(gateway, flow)["outcome"], seen()["outcome"]) == ("failing", "waiting")
    mend()
    gateway.stride(40)
    assert verdict(gateway, flow)["sentence"] == "Told at 18:00 on Telegram."
    assert (seen()["sentence"], seen()["platform"], seen()["cause"]) == ("Told at 09:00.", None, None)
