"""`hushgate import alertmanager` and `hushgate rules test`."""

import json

import pytest

from hushgate.alertmanager_import.convert import convert
from policy.rules import Rules
from protocols.formats import alert_api, alertmanager
from protocols.formats.wire import Fields, Post
from tests.support.harness import START
from tests.support.timeline import settings_for

ALERTMANAGER = """
global: {slack_api_url: 'https://hooks.example/hunter2'}
route:
  receiver: chat
  repeat_interval: 12h
  routes:
    - &discard
      receiver: 'null'
      matchers: ['alertname =~ "Watchdog|Noise"']
    - <<: *discard
      matchers: [source = lab]
    - match: {team: café}
      mute_time_intervals: [weekend]
    - match: {team: shop}
      active_time_intervals: [weekend]
receivers:
  - name: 'null'
  - {name: chat, slack_configs: [{channel: '#ops', api_url: 'https://hooks.example/hunter2'}]}
mute_time_intervals:
  - {name: weekend, time_intervals: [{weekdays: [saturday, sunday]}]}
inhibit_rules:
  - {source_match: {alertname: Down}, target_match: {team: café}, equal: [instance]}
"""


def test_an_imported_config_loads_and_explains_itself(hushgate):
    (file := hushgate.folder / "alertmanager.yml").write_text(ALERTMANAGER)
    imported = hushgate.ok("import", "alertmanager", str(file))
    hushgate.config.write_text(f"data_dir: data\ntimezone: UTC\n{imported.out}")

    def tried(*words):
        return hushgate.ok("rules", "test", *words).out

    assert "hunter2" not in imported.out + imported.err
    assert all(f"Not carried over: {what}" in imported.err for what in ("`global`", "`repeat_interval`", "receiver"))
    assert tried("alertname=Noise").startswith("It is dropped, by the rule route")
    assert tried("alertname=Noise", "source=kuma").startswith("It pings")
    assert tried("alertname=DeadMansSwitch").startswith("It is expected")
    friday = tried("team=café", "--at", "2027-01-08 23:59")
    assert friday.startswith("It pings") and "only during weekend" in friday and "with the same instance" in friday
    assert "write one like instance=db1" in hushgate("rules", "test", "job=~db").complaint


@pytest.mark.parametrize(
    ("labels", "day", "action"),
    [
        ({"alertname": "Watchdog"}, 8, "expect"),
        ({"source": "lab"}, 8, "drop"),
        ({"team": "café"}, 8, None),
        ({"team": "café"}, 9, "digest"),
        ({"team": "shop"}, 8, "digest"),
        ({"team": "shop"}, 9, None),
    ],
)
def test_imported_rules_apply_to_prometheus_and_alertmanager_but_not_grafana(labels, day, action):
    rules = Rules(settings_for(**convert(ALERTMANAGER.encode()).config))
    (posted,) = alert_api.read_batch(json.dumps([{"labels": labels}]).encode())
    body = json.dumps({"alerts": [{"labels": labels}]}).encode()
    hook = Post(body, Fields({}), Fields({}), Fields({}), START, "1")
    messages = [
        alert_api.read_alert(posted, 0, False),
        *alertmanager.translate(hook),
        *alertmanager.translate_grafana(hook),
    ]
    at = START.replace(year=2027, month=1, day=day)
    assert [rules.outcome("any", message, at).action for message in messages] == [action, action, None]


def test_a_skeleton_discards_only_by_the_name_null():
    config, notes = convert(
        b"stringData:\n  alertmanager.yaml: |\n    receivers: [{name: later}, {name: 'null'}]\n"
        b"    route: {receiver: later, routes: [{receiver: 'null', match: {a: b}}]}"
    )

    assert [(rule["match"], rule["action"]) for rule in config["rules"]] == [('a="b", __format__="prometheus"', "drop")]
    assert any("no receiver has an integration" in note for note in notes)


@pytest.mark.parametrize("last", ["", "{receiver: 'null'}", "{match: {c: d}, group_wait: 1m}"])
def test_a_skeleton_whose_default_is_null_does_not_drop_every_alert(last):
    routes = f"[{{receiver: 'null', match: {{a: b}}}}, {last}]"
    config, _ = convert(f"receivers: [{{name: 'null'}}]\nroute: {{receiver: 'null', routes: {routes}}}".encode())

    assert [(rule["match"], rule["action"]) for rule in config["rules"]] == [('a="b", __format__="prometheus"', "drop")]


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("matchers: [source", "matcher: [source", r"route.routes\[#2\].matcher`; did you mean"),
        ("slack_configs", "slack_config", "has a key that is neither"),
        ("receiver: chat", "receiver: chta", "'chta', which is not under"),
        ("name: weekend", "name: sunday", "'weekend', which is not under"),
        ("Watchdog|Noise", "(Watchdog", "bad regex"),
        ("route:", "rout:", "no `route`"),
        ("'https://hooks.example/hunter2'}\n", "'hunter2' x}\n", "line 2"),
    ],
)
def test_a_mistake_is_refused_rather_than_turned_into_a_drop(right, wrong, complaint):
    with pytest.raises(ValueError, match=complaint) as error:
        convert(ALERTMANAGER.replace(right, wrong).encode())
    assert "hunter2" not in str(error.value)
