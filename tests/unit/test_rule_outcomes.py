"""What rules say about labels."""

from datetime import UTC, datetime, timedelta

import pytest

from config.loader import ConfigError
from policy.rules import NO_RULE, Rules, reworded
from protocols.label_view import fingerprint, host_of, label_view
from protocols.messages import Evidence, Message, Severity
from tests.support.timeline import settings_for

FRIDAY = datetime(2027, 1, 8, 12, tzinfo=UTC)
HOUR = timedelta(hours=1)
WEEKEND = [{"name": "weekend", "time_intervals": [{"weekdays": ["saturday", "sunday"]}]}]


def outcome(*rules, source="ci", at=FRIDAY, **fields):
    return Rules(settings_for(rules=rules, time_intervals=WEEKEND)).outcome(source, Message("Full", **fields), at)


def test_the_view_adds_only_what_the_sender_has_no_label_for():
    message = Message("Full", evidence=Evidence("disk"), labels={"severity": "page", "__format__": "prometheus"})

    added = {"source": "ci", "alertname": "disk", "title": "", "text": "Full", "__format__": ""}
    assert label_view("ci", message) == {"severity": "page", **added}


def test_the_fingerprint_is_alertmanagers():
    assert fingerprint({"instance": "db1", "alertname": "DiskFull"}) == "353eae6a3b60c986"


@pytest.mark.parametrize(
    ("labels", "host"),
    [
        ({"instance": "db1:9100"}, "db1"),
        ({"instance": "10.0.0.9:9100", "hostname": "db1"}, "db1"),
        ({"instance": "[fe80::1]:9100"}, "fe80::1"),
        ({"host": "2001:db8::1"}, "2001:db8::1"),
        ({"instance": "https://user:word@shop.example:8443/health"}, "shop.example"),
        ({"instance": "10.0.0.9:8080", "pod": "web-1"}, None),
        ({"node": "n1", "pod": "web-1"}, "n1"),
    ],
)
def test_the_host(labels, host):
    assert host_of(labels) == host


def test_the_first_rule_decides_unless_it_continues():
    said = outcome(
        {"match": "team=web", "action": "drop"},
        {"match": "team=db", "severity": "high", "continue": True},
        {"name": "wait", "match": "{}", "severity": "low", "for": "1h", "action": "ping"},
        {"match": "{}", "platforms": ["console"]},
        labels={"team": "db"},
    )

    assert said == NO_RULE._replace(
        matched=('team="db"', "wait"),
        severity=Severity.HIGH,
        open_for_by="wait",
        open_for=HOUR,
        action="ping",
        action_by="wait",
    )


def test_a_sender_cannot_pass_as_another():
    rules = {"match": "source=smoke", "action": "ping"}, {"match": "exported_source=smoke", "action": "digest"}

    assert outcome(*rules, labels={"source": "smoke"}).action == "digest"


def test_a_rule_outside_its_hours_is_passed_over_until_they_start():
    rules = {"match": "{}", "during": "weekend", "action": "digest"}, {"match": "{}", "outside": "weekend", "for": "1h"}
    friday, saturday = outcome(*rules), outcome(*rules, at=FRIDAY + 12 * HOUR)

    assert (friday.action, friday.open_for, friday.until) == (None, HOUR, FRIDAY + 12 * HOUR)
    assert (saturday.action, saturday.open_for, saturday.until) == ("digest", None, FRIDAY + 60 * HOUR)


@pytest.mark.parametrize("protected", [{"source": "hushgate"}, {"source": "agent", "kind": "ask"}])
@pytest.mark.parametrize("effect", [{"action": "drop"}, {"severity": "low"}, {"for": "1h"}, {"text": "Fine"}])
def test_only_a_rule_that_names_its_source_quietens_a_question_or_our_own_notice(protected, effect):
    broad, louder = {"match": 'source=~".+", text=Full', **effect}, {"name": "up", "match": "{}", "severity": "high"}

    assert outcome(broad, louder, **protected).matched == ("up",)
    assert outcome({"name": "named", "match": 'source=~"agent|hushgate"', **effect}, **protected).matched == ("named",)


def test_a_failing_template_leaves_the_senders_words():
    message = Message("Full", labels={"instance": "db1:9100"}, stored_annotations={"used": "97%"})
    said = outcome({"match": "{}", "title": "{{ host }}\nat {{ annotations.used }}", "text": "{{ labels.mount }}"})
    worded, failures = reworded(said, "ci", message)

    assert (worded.title, worded.text) == ("db1 at 97%", "Full")
    assert failures == ["the `text` template failed: 'mount' is undefined"]


def test_a_regex_that_could_be_slow_on_a_long_text_is_refused():
    assert outcome({"match": 'text=~"(?is).*(error|full|timed out).*"'}).matched
    with pytest.raises(ConfigError, match="over the limit of 600 instructions"):
        outcome({"match": 'text=~".*a.{200}"'})
