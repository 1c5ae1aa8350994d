"""The real Apprise, posting to a loopback receiver."""

import base64
import logging
from urllib.parse import urlsplit

import pytest
from apprise.plugins.custom_json import NotifyJSON

from platforms.base import REPEAT_MARK
from tests.support.harness import observation
from tests.support.standins.receiver import Receiver


@pytest.fixture
def sms(monkeypatch):
    monkeypatch.setattr(NotifyJSON, "request_rate_per_sec", 0)  # Or it sleeps for a real second between posts.
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def gateway(sms, start_listening):
    return start_listening(sms)


def problems(gateway):
    return [problem.what for problem in gateway.gateway.problems()]


def states(sms):
    return [("Recovered" in each["title"], "a correction" in each["message"]) for each in sms.messages]


def test_a_message_arrives_with_its_heading_as_the_title_and_is_confirmed(sms, gateway):
    flow = gateway.send({"source": "ci", "text": "free < 10% & *falling*"})
    assert [(each["title"], each["message"]) for each in sms.messages] == [("ci", "free < 10% & *falling*")]
    assert "delivery.confirmed" in gateway.kinds(flow)


def test_markup_and_mass_mentions_stay_text_in_a_service_that_renders(sms, start_listening):
    gateway = start_listening(sms, platforms={"apprise": {"urls": [f"{sms.url}?format=html"]}})
    gateway.send({"source": "ci", "text": "<b>x</b> @everyone <!channel>"})
    (message,) = sms.messages
    assert "&lt;b&gt;x" in message["message"] and "@everyone" not in message["message"]


def test_a_long_text_is_one_notification_with_the_whole_attached(sms, gateway):
    gateway.send({"source": "ci", "text": (text := "\n".join(f"line {n}" for n in range(9000)))})
    (message,) = sms.messages
    assert "cut short" in message["message"] and message["message"].endswith("line 8999")
    assert base64.b64decode(message["attachments"][0]["base64"]).decode().endswith(f"\n{text}")


def test_a_long_text_is_a_few_sms_and_keeps_its_notes(sms, start_listening, monkeypatch):
    for name, value in {"body_maxlen": 160, "title_maxlen": 0, "attachment_support": False}.items():
        monkeypatch.setattr(NotifyJSON, name, value)
    gateway = start_listening(sms)
    sms.inject("500", times=None)
    gateway.send({"source": "ci", "text": "word " * 5000})
    sms.clear_faults()
    gateway.advance(5)
    texts = [each["message"] for each in sms.messages]
    assert len(texts) <= 5 and max(map(len, texts)) <= 160
    assert texts[0].startswith("ci: word") and " ".join(texts).endswith(REPEAT_MARK)


def test_one_url_that_fails_is_reported_once_and_repeats_nothing_on_the_others(sms, start_listening, caplog):
    caplog.set_level(logging.DEBUG)
    with Receiver() as dead:
        dead.go_down()
        urls = [dead.url, "nonsense://secret-word", sms.url]
        gateway = start_listening(sms, platforms={"apprise": {"urls": urls}})
        gateway.send({"source": "ci", "text": "hello"})
        gateway.advance(60)
    (problem,) = problems(gateway)
    told = [each["title"] + each["message"] for each in sms.messages]
    assert ("urls[0]" in problem, "urls[1]" in problem) == (True, True)
    assert [sum(words in each for each in told) for words in ("hello", "urls[0]", "urls[1]")] == [1, 1, 1]
    assert not any(secret in problem + caplog.text for secret in ("stand-in-password", "secret-word"))


def test_with_no_usable_url_health_fails_and_names_it(sms, start_listening):
    gateway = start_listening(sms, platforms={"apprise": {"urls": ["nonsense://x"]}})
    assert "urls[0]` is not a URL" in problems(gateway)[0]
    assert gateway.request("GET", "/healthz").status == 503


def test_an_attachment_that_is_refused_does_not_hold_up_the_text(sms, gateway):
    sms.inject("500", times=None, containing="hushgate.txt")
    gateway.send({"source": "ci", "text": "word " * 9000})
    gateway.advance(5)
    assert [("cut short" in each["message"], each["attachments"]) for each in sms.messages] == [(True, [])]


def test_a_url_with_several_recipients_is_named_and_not_used(sms, start_listening):
    both = f"ntfy://{urlsplit(sms.url).netloc}/one/two?mode=private"
    gateway = start_listening(sms, platforms={"apprise": {"urls": [sms.url, both]}})
    gateway.send({"source": "ci", "text": "hello"})
    assert problems(gateway) == ["`platforms.apprise.urls[1]` has 2 recipients: give each a URL of its own"]
    assert [each["message"] for each in sms.messages].count("hello") == 1


def test_a_proxy_in_the_environment_is_ignored(sms, gateway, monkeypatch):
    with Receiver() as proxy:
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{urlsplit(proxy.url).port}")
        gateway.send({"source": "ci", "text": "hello"})
        assert (len(sms.messages), proxy.calls) == (1, [])


def test_counts_progress_and_a_state_that_gets_its_own_ping_make_no_further_message(sms, gateway):
    for _ in range(3):
        gateway.send([{"source": "ci", "text": "same"}, {"source": "job", "text": "step", "kind": "progress"}])
        gateway.advance(5)
    for state, seconds in (("open", 60), ("resolved", 60), ("open", 60), ("resolved", 1800)):
        gateway.send(observation("disk", state))
        gateway.stride(seconds)
    assert states(sms) == [(False, False), (False, False), (True, False)]
    assert gateway.audit().problems == []


def flap_until_the_pings_are_spent(gateway):
    for state, seconds in (("open", 5), ("resolved", 5), ("open", 620), ("resolved", 5)):
        gateway.send(observation("disk", state))
        gateway.stride(seconds)


def test_a_false_last_word_is_corrected_once_a_day_and_an_outage_that_lasts_still_pings(sms, gateway):
    flap_until_the_pings_are_spent(gateway)
    gateway.stride(900)
    assert states(sms) == [(False, False), (True, False), (False, False), (True, False)]
    for state in ("open", "resolved", "open"):
        gateway.send(observation("disk", state))
        gateway.stride(1000)
    assert states(sms)[4:] == [(False, True)]
    gateway.send(observation("disk", severity="critical"))
    gateway.stride(400)
    assert states(sms)[5:] == [(False, False)] and gateway.audit().problems == []


def test_a_correction_waits_for_the_end_of_quiet_hours(sms, start_listening):
    gateway = start_listening(sms, quiet_hours="09:30-09:50")
    flap_until_the_pings_are_spent(gateway)
    gateway.stride(900)
    gateway.send(observation("disk"))
    gateway.stride(1400)
    assert len(sms.messages) == 4
    gateway.stride(120)
    assert states(sms)[4:] == [(False, True)]


def test_a_question_that_came_by_sms_is_put_in_the_chat_when_that_works_again(sms, open_chat, start_listening):
    gateway = start_listening(chat := open_chat("discord"), sms)
    chat.inject("403", times=None)
    flow = gateway.send({"source": "ci", "text": "Deploy?", "kind": "ask", "choices": ["yes", "no"]})
    gateway.advance(60)
    (message,) = sms.messages
    assert "Deploy?" in message["title"] and "discord failed" in message["message"]
    chat.clear_faults()
    gateway.advance(30)
    chat.taps(chat.messages[0], "yes")
    gateway.settle()
    assert gateway.request("GET", f"/v1/flows/{flow}/answer").body["answer"] == "yes"
    assert (len(sms.messages), gateway.audit().problems) == (1, [])


def test_config_check_refuses_a_url_that_apprise_cannot_use(hushgate):
    hushgate.configure(platforms={"apprise": {"urls": ["nope://hunter2"]}})
    checked = hushgate("config", "check")
    assert checked.status == 1 and "urls[0]` is not a URL" in str(checked) and "hunter2" not in str(checked)
