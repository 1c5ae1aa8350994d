"""The fact that matters reaches the owner, wherever in its format a sender put it."""

import base64
import json
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from protocols.encoding import decode_text, last_bytes
from protocols.files import File
from protocols.formats.go_template import render
from protocols.formats.shaping import with_files
from protocols.formats.wire import Attached
from protocols.intake import MAX_TEXT_BYTES, read_request
from protocols.times import parse_time
from tests.support.harness import START, request
from tests.support.hooking import hook, translate
from tests.support.webhooks import alert, beat, event, group, samples


def grafana(**fields):
    return translate("grafana", group(alert(**fields)))[0]


def ntfy(body=b"It failed", **headers):
    return translate("ntfy", body, headers, path={"topic": "home"})[0]


def github(kind, **fields):
    return translate("github", event(**fields), {"X-GitHub-Event": kind})[0]


def test_an_alerts_first_line_says_where_once():
    assert grafana(summary="Out of space").text == "Out of space (db-1)"
    assert grafana(summary="DB-1 is out of space").text == "DB-1 is out of space"


def test_grafanas_error_leads_the_other_annotations_and_a_summary_with_holes_does_not_lead():
    said = {"impact": "No orders", "Error": "timeout after 30s", "summary": "[no value] is full", "__panelId__": "4"}
    lines = ["DiskFull on db-1:9100", "[no value] is full", "Error: timeout after 30s", "Impact: No orders"]
    assert grafana(annotations=said).text.splitlines() == lines


@pytest.mark.parametrize(
    ("fields", "shown"),
    [
        ({"values": {"A": -18.250000001, "B": 1, "C": None}}, "A = -18.25, B = 1"),
        ({"values": None, "valueString": "[ var='A' labels={room=attic} value=1.2e+07 ]"}, "A = 12000000"),
        ({"values": {"B0": 7}, "valueString": "[ var='B0' metric='load' labels={} value=7 ]"}, "load = 7"),
    ],
)
def test_grafanas_readings_are_shown(fields, shown):
    assert grafana(**fields).text.endswith(f"\nValues: {shown}")


def test_grafanas_old_alerting_shows_its_state_and_readings():
    body = {"title": "Load", "state": "no_data", "evalMatches": [{"metric": "web", "value": 9.5}], "tags": {"env": "a"}}
    (message,) = translate("grafana", body)
    assert (message.text, message.labels) == ("Values: web = 9.5\nState: no_data", {"env": "a"})


@pytest.mark.parametrize(
    ("reason", "words"), [("MissingSeries", "Its data stopped"), ("Paused", "Its rule was paused")]
)
def test_an_alert_that_grafana_ends_without_a_recovery_is_not_good_news(reason, words, gateway, telegram):
    hook(gateway, "/hooks/grafana", group(alert()))
    said = {"summary": "The disk is 91% full", "grafana_state_reason": reason}
    hook(gateway, "/hooks/grafana", group(alert(status="resolved", annotations=said)))
    assert f"{words}, so this may not be over" in telegram.pings[1].text
    assert not any("✅" in message.text or "resolved" in message.text for message in telegram.messages)


def test_annotations_are_kept_and_those_in_the_text_are_not_stored_twice():
    said = {"summary": "db-1 is full", "description": "Two\nlines", "runbook_url": "https://a.example/"}
    message = grafana(annotations=said)
    assert message.annotations == said and repr(message).count("lines") == repr(message).count("is full") == 1
    crowded = grafana(annotations={f"note{n}": "x" * 9000 for n in range(99)})
    assert [len(value) for value in crowded.annotations.values()] == [2000] * 16


def test_past_64_labels_the_telling_ones_are_kept():
    (message,) = translate(
        "alertmanager", {"alerts": [{"labels": {f"a{n}": "x" * 5000 for n in range(99)} | {"host": "h"}}]}
    )
    assert len(message.labels) == 64 and message.labels["host"] == "h" and len(message.labels["a0"]) == 1024


def test_a_kuma_monitors_tags_group_and_host_are_labels():
    tags = [{"name": "team", "value": "web"}, {"name": "public", "value": ""}]
    (message,) = translate("kuma", beat(0, tags=tags, path=["EU", "Shops", "Web shop"], type="http"))
    own = {"monitor": "Web shop", "type": "http", "group": "EU / Shops", "host": "shop.example"}
    assert message.labels == own | {"team": "web", "public": "true"}


def test_the_owner_learns_of_each_further_member_of_a_kuma_group_that_goes_down(gateway, telegram):
    for members in ("Mail", "Mail", "Mail, Wiki"):
        body = beat(0, f"Child monitors down: {members}", type="group")
        body["heartbeat"]["important"] = not telegram.messages
        hook(gateway, "/hooks/kuma", body)
    assert "Mail, Wiki" in telegram.messages[-1].text and len(telegram.pings) <= 2


def test_githubs_jobs_checks_and_reviews_say_how_they_ended():
    steps = [{"name": "Set up", "conclusion": "success"}, {"name": "Compile", "conclusion": "failure"}]
    job = {"name": "build", "workflow_name": "CI", "conclusion": "failure", "steps": steps}
    messages = [
        github("workflow_job", workflow_job=job),
        github("check_run", check_run={"name": "style", "status": "completed", "conclusion": "success"}),
        github("status", name="acme/shop", context="ci/docs", state="error"),
        github("pull_request", action="closed", pull_request={"number": 2, "merged": True}),
    ]
    said = ["job build failed in CI at Compile", "check style passed", "check ci/docs error"]
    assert [each.text.removeprefix("acme/shop: ") for each in messages] == [*said, "pull request merged by octocat: #2"]
    assert {each.labels["repository"] for each in messages} == {"acme/shop"}


def test_a_leaked_secret_and_a_failed_pages_build_are_incidents():
    found = github("secret_scanning_alert", action="created", alert={"number": 4, "secret": "hunter2"})
    revoked = github("secret_scanning_alert", action="resolved", alert={"number": 4, "resolution": "revoked"})
    assert (found.severity, found.anomaly_id, revoked.evidence.state) == ("high", revoked.anomaly_id, "resolved")
    assert "hunter2" not in repr(found)
    pages = github("page_build", build={"status": "errored", "error": {"message": "No layout"}})
    assert (pages.text, pages.evidence.state) == ("The Pages build of acme/shop failed\nNo layout", "open")


@pytest.mark.parametrize(
    ("path", "down", "up"),
    [
        ("/ntfy", {"message": "shop", "tags": ["x"]}, {"message": "shop", "tags": ["tada"]}),
        ("/ntfy", {"message": "shop", "tags": ["down"]}, {"message": "shop", "tags": ["fine"]}),
        ("/hooks/apprise", {"message": "shop", "type": "warning"}, {"message": "shop", "type": "success"}),
        ("/hooks/slack", *({"attachments": [{"text": "shop", "color": each}]} for each in ("#d00", "good"))),
        ("/hooks/slack", *({"text": "shop", "icon_emoji": each} for each in (":fire:", ":sunny:"))),
    ],
)
def test_down_up_down_are_three_messages_wherever_the_state_is_said(path, down, up, gateway, telegram):
    for body in (down, up, down):
        hook(gateway, path, body)
        gateway.advance(600)
    first, second, third = (ping.text for ping in telegram.pings)
    assert first == third != second


def test_ntfys_tags_and_topic_are_shown_and_are_labels():
    message = ntfy(tags="warning, cellar")
    assert (message.title, message.text) == (None, "⚠️ home: It failed\nTags: cellar")
    assert message.labels == {"topic": "home", "tags": "warning,cellar"}
    assert ntfy(ta="skull", title="Pump").title == "💀 Pump"
    assert ntfy(priority="Critical").severity == "critical"


DATA = {"host": "nas", "ok": False, "disks": [{"name": "sda", "used": 91}, {"name": "sdb", "used": 5}], "a-b": "c"}


@pytest.mark.parametrize(
    ("template", "filled"),
    [
        ("{{.host}} is {{ if .ok }}up{{ else }}down{{ end }}", "nas is down"),
        ("{{range .disks}}{{if gt .used 90}}{{$.host}}/{{.name}}={{.used}}{{end}}{{end}}", "nas/sda=91"),
        ('{{if eq .host "a"}}1{{else if eq .host "nas"}}2{{else}}3{{end}}!', "2!"),
        ('{{with index .disks 1}}{{.name | upper}}{{end}} \n {{- index . "a-b" -}} {{.gone | default "?"}}', "SDBc?"),
        ("{{if not (len .disks)}}none{{end}}{{.ok}}", "false"),
        ("{{.host.__class__}}", None),
        ("{{env `HOME`}}", None),
        ("{{if .ok}}", None),
        ("{{range $.disks}}" * 40 + "{{end}}" * 40, None),
    ],
)
def test_go_templates(template, filled):
    assert render(template, DATA) == filled


def test_ntfy_fills_a_template_or_else_shows_the_body():
    message = ntfy(
        DATA, tpl="yes", title="{{.host}}", message="{{len .disks}} disks", priority="{{if not .ok}}5{{end}}"
    )
    assert (message.title, message.text, message.severity) == ("nas", "2 disks", "critical")
    message = ntfy(DATA, tpl="1", title="{{sha1sum .host}}", message="{{$x := 1}}")
    assert message.title is None and message.text.startswith("home: host: nas\nok: False\ndisks.0.name: sda")
    latched = ntfy(group(alert()), template="alertmanager")
    assert latched.anomaly_id and latched.labels["topic"] == "home"


def test_the_end_of_a_text_file_joins_the_message_and_never_gets_it_refused():
    log = b"copying\r\n" * 1000 + b"no space\r\n"
    kept, lost = (Attached(File("a.log", len(log), lost=why), log) for why in (None, "there is no room"))
    assert with_files("Oh", [kept]).endswith("copying\nno space") and len(with_files("Oh", [kept])) < 500
    assert with_files("Oh", [lost]) == "Oh\n" + "copying\n" * 1000 + "no space"
    assert with_files(full := "." * MAX_TEXT_BYTES, [kept]) == full


@pytest.mark.parametrize(
    ("words", "local"),
    [
        ("8:30pm", "03-27 20:30"),
        ("07:00", "03-28 07:00"),
        ("tomorrow, 9am", "03-28 09:00"),
        ("Tuesday 7am", "03-30 07:00"),
        ("in 24 hours", "03-28 11:00"),
        ("1w", "04-03 11:00"),
        ("2027-04-01 10:00", "04-01 10:00"),
        ("2027-04-01T10:00:00Z", "04-01 12:00"),
    ],
)
def test_a_time_in_words_is_on_the_owners_clocks_even_as_they_change(words, local):
    berlin = ZoneInfo("Europe/Berlin")
    time = parse_time(words, datetime(2027, 3, 27, 9, tzinfo=UTC), berlin)
    assert f"{time.astimezone(berlin):%m-%d %H:%M}" == local


def test_ntfys_delay_is_in_the_configured_zone(start_gateway):
    zone = ZoneInfo("Asia/Kolkata")
    due = hook(start_gateway(timezone=zone.key), "/ntfy/todo", b"Water the plants", {"At": "8:30pm"})["time"]
    assert due == START.astimezone(zone).replace(hour=20, minute=30).timestamp()


def test_slacks_emoji_codes_are_emoji_but_not_in_code_or_in_an_address():
    text = ":x::large_green_circle: *web* :+1::skin-tone-3: :ours: `:x:` fe80::a:1 1:100:5 arn:a:key:b rm *.log"
    assert (
        translate("slack", {"text": text})[0].text == "❌🟢 web 👍 :ours: `:x:` fe80::a:1 1:100:5 arn:a:key:b rm *.log"
    )


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("Größe fehlt: Zugriff verweigert", each) for each in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")]
    + [("Größe fehlt: Zugriff verweigert", "cp1252"), ("Ошибка копирования файла: доступ запрещен", "cp1251")],
)
def test_text_is_read_in_the_encoding_that_it_came_in(text, encoding):
    assert ntfy(text.encode(encoding)).text == f"home: {text}"
    assert translate("slack", json.dumps({"text": text}, ensure_ascii=False).encode(encoding))[0].text.endswith(
        text[-4:]
    )
    assert decode_text(last_bytes((text * 999).encode(encoding), 1000)).endswith(text * 3)


def test_a_checks_output_may_be_utf_16(start_gateway, telegram):
    gateway = start_gateway(checks={"copy": {"period_m": 60}})
    hook(gateway, f"/ping/{gateway.token}/copy/fail/", "Disk not found\r\n".encode("utf-16"))
    assert "Disk not found" in telegram.pings[0].text


def test_a_slash_too_many_costs_no_message(gateway):
    routes = [(f"{path}/", headers, body) for path, headers, body in samples().values()]
    routes += [("/gotify//message", {}, {"message": "a"}), ("/ntfy//home", {}, b"a"), ("/ntfy/home/job-7", {}, b"a")]
    routes += [("/api/v2/alerts/", {}, [{"labels": {"alertname": "a"}}]), ("/v1/messages/", {}, [])]
    for path, headers, body in routes:
        assert request(gateway.url, "POST", path, body, gateway.token, headers).status in (200, 202), path


def test_home_assistant_can_read_an_account_and_trade_its_password_for_a_token(start_gateway):
    gateway = start_gateway(sources={"house": {"token": "token-of-house"}})
    basic = {"Authorization": f"Basic {base64.b64encode(b'me:token-of-house').decode()}"}
    token = request(gateway.url, "POST", "/ntfy/v1/account/token", {"label": "a"}, headers=basic).body["token"]
    account = request(gateway.url, "GET", "/ntfy/v1/account", token=token).body
    assert (token, account["username"], account["stats"]["messages_remaining"]) == ("token-of-house", "house", 0)
    assert request(gateway.url, "GET", "/v1/account", token="wrong").body["code"] == 40101


def test_a_whole_number_may_have_a_point_and_gotifys_fields_may_be_in_the_query():
    assert translate("ntfy", {"message": "a", "priority": 5.0})[0].severity == "critical"
    assert translate("kuma", beat(1.0))[0].evidence.state == "resolved"
    assert translate("gotify", b"message=a", query={"priority": "10"})[0].severity == "critical"


def test_messages_differ_even_where_the_difference_is_not_shown():
    assert ntfy(icon="https://a.example/up.png") != ntfy(icon="https://a.example/down.png")
    assert translate("slack", {"text": "a", "icon_emoji": ":our-up:"}) != translate("slack", {"text": "a"})
    bodies = (json.dumps({"source": "a", "text": "b", "severity": word}).encode() for word in ("warning", "ok"))
    first, second = map(read_request, bodies)
    assert first != second
