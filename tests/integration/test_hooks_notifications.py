"""The senders whose messages are plain: Slack's incoming webhook, Apprise, ntfy and Gotify."""

import json
from datetime import timedelta

import pytest

from protocols.intake import MAX_TEXT_BYTES, BadInput, TooLarge
from tests.support.harness import DAILY_REMINDERS, START
from tests.support.hooking import hook, translate
from tests.support.webhooks import samples


def slack(body):
    return translate("slack", body)[0]


def ntfy(body=b"It failed", query=(), **headers):
    return translate("ntfy", body, headers, query, {"topic": "backups"})[0]


@DAILY_REMINDERS
def test_every_senders_default_priority_pings_under_the_senders_name(start_gateway, telegram):
    gateway = start_gateway(burst={"free": 10})  # Or so many senders would be a storm.
    for count, (sender, (path, headers, body)) in enumerate(samples().items(), 1):
        # A second alert about one host would be an edit.
        hook(gateway, path, json.loads(json.dumps(body).replace("db-1", f"db-{count}")), headers)
        assert len(telegram.pings) == count
        assert sender in telegram.pings[-1].text and "The nightly backup failed" in telegram.pings[-1].text


def test_slack_ntfy_and_gotify_clients_get_the_answers_that_they_expect(gateway):
    assert hook(gateway, "/hooks/slack", {"text": "a"}) == b"ok"
    published = hook(gateway, "/ntfy/backups/trigger?p=4", None, method="GET")
    assert gateway.kinds(published.pop("id"))[0] == "message.requested"
    assert isinstance(published.pop("time"), int)
    assert published == {
        "event": "message",
        "topic": "backups",
        "title": "backups",
        "message": "triggered",
        "priority": 4,
    }
    created = hook(gateway, "/gotify/message", b"message=a&priority=8")
    assert 0 <= created["id"] < 2**31 and (created["message"], created["priority"]) == ("a", 8)


def test_errors_come_in_each_senders_own_shape(gateway):
    assert gateway.request("POST", "/hooks/slack", {}) == (400, b"the message has no text")
    gotify = {"error": "Bad Request", "errorCode": 400, "errorDescription": "the message has no text"}
    assert gateway.request("POST", "/gotify/message", {}) == (400, gotify)
    status, body = gateway.request("POST", "/ntfy/backups", b"a", token="wrong")
    assert (status, body["http"], body["code"]) == (401, 401, 40101)


@pytest.mark.parametrize("sender", ["slack", "apprise", "ntfy", "gotify"])
def test_text_at_the_limit_is_kept_whole_and_past_it_is_refused_by_name(sender):
    assert translate(sender, samples("x" * MAX_TEXT_BYTES)[sender][2])[0].text.endswith("x" * MAX_TEXT_BYTES)
    with pytest.raises(TooLarge, match="256 KiB"):
        translate(sender, samples("x" * (MAX_TEXT_BYTES + 1))[sender][2])


def test_a_huge_title_is_clipped_and_a_huge_link_is_left_out():
    (message,) = translate("ntfy", {"message": "a", "title": "t" * 10**6, "click": "https://a.example/" + "x" * 10**6})
    assert (len(message.title), message.url) == (256, None)


def test_slacks_markup_is_spelt_out():
    text = "<!channel> <@U1> <#C1|ops> see <https://a.example/?a=1&amp;b=2|the log>, <https://b.example>: 1 &lt; 2 <b>"
    plain = "channel @U1 ops see the log (https://a.example/?a=1&b=2), https://b.example: 1 < 2 <b>"
    assert slack({"text": text}).text == plain


def test_slacks_attachments_and_blocks_are_read_with_no_text_beside_them():
    attachment = {
        "fallback": "unused",
        "title": "Backup is down",
        "title_link": "https://checks.example/1",
        "fields": [{"title": "Last ping", "value": "2 hours ago"}],
    }
    message = slack({"attachments": [attachment, {"fallback": "only this"}]})
    assert (message.text, message.url) == (
        "Backup is down\nLast ping: 2 hours ago\nonly this",
        attachment["title_link"],
    )
    rich = [{"type": "rich_text_section", "elements": [{"text": "see "}, {"type": "link", "url": "https://a.example"}]}]
    buttons = [{"text": {"text": "Visit"}, "url": "https://shop.example"}, {"text": {"text": "Approve"}, "value": "1"}]
    blocks = [{"text": {"text": "Down"}}, {"fields": [{"text": "Since 9"}]}, {"elements": rich}, {"elements": buttons}]
    lines = ["Down", "Since 9", "see https://a.example", "Visit (https://shop.example)"]
    assert slack({"text": "Down", "blocks": blocks}).text.splitlines() == lines


@pytest.mark.parametrize(
    "body", [b"payload=%7B%22text%22%3A%22a%5Cnb%22%7D", b'payload={"text":"a\\nb"}', b'{"text":"a\nb"}']
)
def test_slack_bodies_are_taken_as_shell_scripts_write_them(body):
    assert slack(body).text == "a\nb"


def test_apprises_failure_is_high_and_its_files_are_named():
    files = [{"filename": "log.txt", "base64": "AAAA"}]
    (message,) = translate("apprise", {"body": "It failed", "type": "failure", "attachments": files})
    assert (
        message.severity == "high"
        and [file.name for file in message.files] == ["log.txt"]
        and "AAAA" not in message.text
    )


@pytest.mark.parametrize(
    ("priority", "severity"),
    [(None, "normal"), (0, "normal"), (2, "low"), (5, "normal"), ("8", "high"), (10, "critical"), ("loud", "normal")],
)
def test_gotifys_priorities_map_to_severities(priority, severity):
    assert translate("gotify", {"message": "a", "priority": priority})[0].severity == severity


@pytest.mark.parametrize(
    ("priority", "severity"),
    [("1", "low"), ("low", "low"), ("default", "normal"), ("4", "high"), ("URGENT", "critical"), ("9", "normal")],
)
def test_ntfys_priorities_map_to_severities(priority, severity):
    assert ntfy(prio=priority).severity == ntfy(query={"p": priority}).severity == severity


def test_a_browsers_priority_header_does_not_hide_ntfys_own():
    assert ntfy(priority="u=3, i", query={"priority": "5"}).severity == "critical"


def test_ntfys_headers_may_be_raw_utf8_or_rfc_2047(gateway):
    for title in ("Füße 🦶".encode(), "=?UTF-8?B?RsO8w59lIPCfprY=?="):
        assert hook(gateway, "/ntfy/backups", b"a", {"Title": title}, "PUT")["title"] == "Füße 🦶"
    assert ntfy(title="=?no-such-charset?B?AAAA?=").title == "=?no-such-charset?B?AAAA?="


def test_ntfys_link_is_its_click_or_its_first_view_action():
    actions = "http, Reboot, https://a.example/reboot; view, Open, https://a.example/view, clear=true"
    assert ntfy(actions=actions).url == "https://a.example/view"
    assert ntfy(actions=actions, click="https://a.example/click").url == "https://a.example/click"


def test_text_sent_to_ntfy_is_kept_though_it_was_cut_in_the_middle_of_a_character():
    assert ntfy("Cannot read Grö".encode()[:-1]).text == "backups: Cannot read Gr\N{REPLACEMENT CHARACTER}"


@pytest.mark.parametrize(
    ("delay", "seconds"), [("30m", 1800), ("1h30m", 5400), ("2 days", 172800), (str(int(START.timestamp()) + 9), 9)]
)
def test_ntfys_delay_holds_the_message(delay, seconds):
    assert ntfy(delay=delay).not_before == START + timedelta(seconds=seconds)


@pytest.mark.parametrize("delay", ["some day", "1/2/2027", "saturday 9", "99999d", "-5m"])
def test_a_delay_that_cannot_be_kept_is_refused(delay):
    with pytest.raises(BadInput, match="`delay`"):
        ntfy(delay=delay)


@pytest.mark.parametrize(("senders", "at_once"), [(1, 10), (30, 12)])
def test_test_messages_arrive_at_once_within_a_bound_and_delay_nothing_else(gateway, telegram, senders, at_once):
    for n in range(30):
        hook(gateway, f"/ntfy/topic{n % senders}", b"This is a test")
    assert len(telegram.pings) == at_once
    hook(gateway, "/ntfy/topic0", b"The pump has stopped")
    assert "The pump has stopped" in telegram.pings[-1].text
