"""The senders whose messages are latched: Alertmanager, Grafana and Uptime Kuma."""

import json
import shlex
from urllib.parse import urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocols.formats.alerts import alert_message
from protocols.intake import BadInput
from tests.support.hooking import hook, translate
from tests.support.reading import read
from tests.support.webhooks import NO_TIME, alert, beat, group

LABELS = st.dictionaries(
    st.sampled_from(["alertname", "instance", "job", "device"]), st.text("ab/~ '$é", min_size=1, max_size=3), min_size=1
)


def name_of(labels):
    return alert_message(labels, {}, None, None).anomaly_id


@given(LABELS, LABELS)
def test_two_alerts_share_a_name_only_if_they_share_every_label(first, second):
    assert (name_of(first) == name_of(second)) == (first == second)
    assert name_of(first) == name_of({"empty": "", **dict(reversed(first.items()))})
    assert shlex.split(name_of(first)) == [name_of(first)]


def test_an_alert_says_what_broke_where_since_when_and_gives_its_link(gateway, telegram):
    hook(gateway, "/hooks/alertmanager", group(alert(labels={"mountpoint": "/var", "severity": "critical"})))
    heading, *lines = telegram.pings[0].text.splitlines()
    assert heading == "🔴 The disk is 91% full (db-1)"
    link = "http://prometheus.example/graph?g0.expr=disk"
    assert lines == ["DiskFull · critical · since 08:41 · from alertmanager", "mountpoint: /var", link]


def test_an_alert_with_no_annotations_and_many_labels_is_still_a_few_words():
    crowded = alert(labels={f"label{n}": "x" * 5000 for n in range(500)}, annotations=None, startsAt=NO_TIME)
    (message,) = translate("alertmanager", group(crowded))
    assert (message.text, len(message.evidence.evidence)) == ("DiskFull on db-1:9100", 3)
    assert message.evidence.started_at is None


@pytest.mark.parametrize("path", ["/hooks/alertmanager", "/hooks/grafana"])
def test_resends_with_new_readings_and_times_ping_only_on_firing_and_resolving(path, gateway, telegram):
    for n in range(6):
        moving = {"endsAt": f"2027-01-04T1{n}:00:00Z", "values": {"A": n}, "valueString": f"A={n}"}
        hook(gateway, path, group(alert(summary=f"The disk is 9{n}% full", **moving)))
    assert [message.edits for message in telegram.messages] == [0]
    for _ in range(2):
        hook(gateway, path, group(alert(status="resolved"), status="resolved"))
    assert len(telegram.pings) == 2 and "resolved" in read(telegram.pings[1].text)


def test_an_alert_that_fires_again_with_its_old_start_is_open_again(gateway):
    for status in ("firing", "resolved", "firing"):
        hook(gateway, "/hooks/alertmanager", group(alert(status=status, endsAt="2027-01-04T08:59:00Z")))
    assert len(gateway.request("GET", "/v1/incidents").body) == 1


def test_each_alert_of_a_group_has_its_own_state_and_only_resolved_resolves():
    alerts = [alert("a"), alert("b", "resolved"), alert("c", "suppressed"), alert("a", fingerprint="another")]
    messages = translate("alertmanager", group(*alerts))
    assert [message.evidence.state for message in messages] == ["open", "resolved", "open", "open"]
    assert len({message.anomaly_id for message in messages}) == 4


@pytest.mark.parametrize("bad", [None, 7, "text", [], {}, {"labels": []}, {"labels": {"alertname": ""}}])
def test_a_bad_alert_costs_no_good_one_and_is_told(bad):
    first, second, note = translate("alertmanager", group(alert("a"), bad, alert("b")))
    assert first.anomaly_id.startswith("DiskFull/a~") and second.anomaly_id.startswith("DiskFull/b~")
    assert (note.kind, note.severity) == ("alert", "normal") and "`alerts[1]`" in note.text
    with pytest.raises(BadInput, match=r"alerts\[0\].*label"):
        translate("alertmanager", group(bad))


def test_a_bad_time_a_bad_link_half_an_emoji_or_a_huge_annotation_does_not_cost_the_alert(gateway, telegram):
    odd = alert(summary="\ud83d" + "x" * 300_000, startsAt="yesterday", generatorURL="javascript:alert(1)")
    hook(gateway, "/hooks/alertmanager", group(odd))
    (message,) = telegram.messages
    assert "x…" in message.text and "javascript" not in message.text


def test_alerts_that_the_sender_left_out_ping_as_loudly_as_their_group_and_not_at_each_resend(gateway, telegram):
    for cut in (12, 12, 13, 40):
        hook(gateway, "/hooks/alertmanager", group(alert(labels={"severity": "critical"}), truncatedAlerts=cut))
    told = [ping.text for ping in telegram.pings if "did not arrive" in ping.text]
    assert len(told) == 2 and "12 more alerts" in told[0] and "40 more alerts" in told[1] and "🔴" in told[0]
    over = group(alert(status="resolved"), status="resolved", truncatedAlerts=3)
    assert translate("alertmanager", over)[1].kind == "digest"


def test_an_alert_names_its_namespace_or_its_rule_and_one_for_no_person_is_low():
    pod = {"alertname": "Crash", "pod": "api", "app": "a", "container": "b", "image": "c", "namespace": "shop"}
    no_data = {"alertname": "DatasourceNoData", "rulename": "High CPU", "datasource_uid": "P18", "ref_id": "A"}
    bodies = [{"labels": labels} for labels in (pod, no_data, {"alertname": "Watchdog", "severity": "none"})]
    crash, silent_rule, watchdog = translate("grafana", {"alerts": bodies})
    assert list(crash.evidence.evidence) == ["namespace", "app", "container"]
    assert (silent_rule.text, silent_rule.evidence.evidence) == ("DatasourceNoData on High CPU", {})
    assert watchdog.severity == "low"


def test_grafana_links_to_the_panel_and_may_send_a_custom_body():
    assert translate("grafana", group(alert(panelURL="https://g.example/d/1")))[0].url == "https://g.example/d/1"
    (custom,) = translate("grafana", {"title": "Load", "message": "It is high"})
    assert (custom.title, custom.text, custom.anomaly_id) == ("Load", "It is high", None)


@pytest.mark.parametrize(
    ("path", "headers", "body"),
    [
        ("/hooks/grafana", {}, group(alert("Grafana", labels={"alertname": "TestAlert"}))),
        ("/hooks/kuma", {}, {"heartbeat": None, "monitor": None, "msg": "hushgate Testing"}),
        ("/hooks/github", {"X-GitHub-Event": "ping", "X-GitHub-Delivery": "1"}, {"zen": "Keep it simple."}),
        ("/hooks/slack", {}, {"attachments": [{"title": "[FIRING:1]  (TestAlert Grafana)", "text": "Firing"}]}),
        ("/hooks/apprise", {}, {"title": "Sonarr - Test Notification", "message": "It works"}),
        ("/ntfy", {}, {"topic": "alerts", "message": "My ntfy Alert (1) Testing"}),
        ("/gotify/message", {}, {"message": "This is a test of the notification target 'phone'."}),
    ],
)
def test_a_test_button_works_twice_in_a_row_and_opens_nothing(path, headers, body, gateway, telegram):
    for presses in (1, 2):
        hook(gateway, path, body, headers)
        assert len(telegram.pings) == presses
    assert gateway.request("GET", "/v1/incidents").body == []


@pytest.mark.parametrize(
    "text",
    [
        "3 tests failed",
        "test suite failed",
        "The latest message bounced",
        "Down\nEnv: Testing",
        "Could not send test message",
    ],
)
def test_a_message_that_only_mentions_tests_can_still_become_a_count(text):
    assert translate("slack", {"text": text})[0].topic is None


def test_a_kuma_monitor_that_is_renamed_while_down_resolves_its_own_incident_and_no_other(gateway):
    def report(status, name, id_):
        body = beat(status)
        hook(gateway, "/hooks/kuma", body | {"monitor": body["monitor"] | {"name": name, "id": id_}})
        return sorted(gateway.views.open_names("kuma"))

    report(0, "Mail", 17)
    report(0, "Shop", 7)
    assert report(0, "Another Kuma's", 7) == ["Another-Kuma-s~7", "Mail~17", "Shop~7"]
    assert report(1, "Shop", 7) == ["Another-Kuma-s~7", "Mail~17"]
    assert report(1, "Renamed (EU)", 7) == report(1, "Renamed (EU)", 7) == ["Mail~17"]


def test_a_kuma_monitor_pings_as_critical_when_down_and_once_more_when_up(gateway, telegram):
    for status, reason in [(2, "retrying"), (0, "timeout"), (0, "refused"), (3, ""), (1, "200 - OK")]:
        hook(gateway, "/hooks/kuma", beat(status, reason))
    down, up = telegram.pings
    assert down.first_text.splitlines() == [
        "🔴 Web shop is down: timeout",
        "critical · since 08:58 · from kuma",
        "https://shop.example/",
    ]
    assert "Web shop is up: 200 - OK" in up.text


def test_a_kuma_monitors_passwords_are_not_kept_and_its_tag_sets_its_severity():
    secrets = {"url": "https://admin:hunter2@shop.example/", "basic_auth_pass": "hunter2"}
    (message,) = translate("kuma", beat(0, tags=[{"name": "Severity", "value": "warning"}], **secrets))
    assert "hunter2" not in repr(message) and message.severity == "normal"


def test_kumas_certificate_notice_is_a_plain_message():
    (message,) = translate("kuma", {"heartbeat": None, "monitor": None, "msg": "The certificate expires in 7 days"})
    assert (message.severity, message.kind, message.anomaly_id, message.topic) == ("normal", "alert", None, None)


def test_kumas_form_and_get_modes_reach_the_same_incident(gateway, telegram):
    form = f'--edge\r\nContent-Disposition: form-data; name="data"\r\n\r\n{json.dumps(beat(0))}\r\n--edge--\r\n'
    hook(gateway, "/hooks/kuma", form.encode(), {"Content-Type": "multipart/form-data; boundary=edge"})
    query = urlencode({name: json.dumps(value) for name, value in beat(1).items()})
    hook(gateway, f"/hooks/kuma?{query}", None, method="GET")
    assert len(telegram.pings) == 2 and "Web shop — resolved" in read(telegram.pings[1].text)


def test_diagnose_names_a_few_of_the_severity_words_that_were_not_understood(gateway):
    words = ["sos", "sos", "P1", *(f"tier{n}" for n in range(20))]
    hook(gateway, "/hooks/alertmanager", group(*(alert(f"h{n}", labels={"severity": w}) for n, w in enumerate(words))))
    findings = gateway.request("GET", "/v1/diagnosis").body["findings"]
    (what,) = [finding["what"] for finding in findings if finding["code"] == "unknown-severity"]
    assert what.startswith("alertmanager sent") and ': "sos", ' in what and what.endswith("and 16 more")


@pytest.mark.parametrize("path", ["/hooks/alertmanager", "/api/v2/alerts"])
def test_a_reading_in_a_label_pings_once_and_recovers_only_at_its_end(gateway, telegram, path):
    def post(*readings):
        alerts = [
            {"labels": {"alertname": "FsFull", "severity": "critical", "used": str(used)}, "status": status}
            | ({"endsAt": "2020-01-01T00:00:00Z"} if status == "resolved" else {})
            for used, status in readings
        ]
        assert gateway.request("POST", path, alerts if "v2" in path else {"alerts": alerts}).status == 200
        gateway.advance(30)

    post((91, "firing"))
    for used in (92, 93, 94):
        post((used, "firing"), (used - 1, "resolved"))
        post((used, "firing"), (used - 1, "resolved"))
    assert [message.text[0] for message in telegram.messages] == ["🔴"]
    post((94, "resolved"))
    assert [ping.first_text[0] for ping in telegram.pings] == ["🔴", "✅"] and gateway.audit().ok
