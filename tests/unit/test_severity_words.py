"""The words in which senders say how bad it is, on every route and in the config."""

import json

import pytest

from config.values import SeverityWord
from protocols.intake import read_request
from protocols.messages import Severity
from tests.support.hooking import translate
from tests.support.webhooks import alert, beat, group

WORDS = {
    "critical": "Disaster|P0|p1|P-1|SEV1|Sev 1|sev_0|Severity-1|Priority 1|security|alert|LOG_EMERG|DOWN|1 - Critical",
    "high": "Major|P2|SEV-2|err| HIGH |UNREACHABLE|P2 (high)|Error|high priority",
    "normal": "Average|minor|Not classified|not_classified|notice|UNKNOWN|P3|sev3|indeterminate|warning alert",
    "low": "Information|informational|trace|P4|P5|SEV-5|LOG_DEBUG|none",
}


def on_every_route(word):
    return [
        read_request(json.dumps({"source": "a", "text": "b", "severity": word}).encode()).message,
        *translate("alertmanager", group(alert(labels={"severity": word}))),
        *translate("grafana", {"alerts": [{"labels": {"alertname": "a", "Severity": word}}]}),
        *translate("grafana", {"title": "a", "tags": {"severity": word}}),
        *translate("gotify", {"message": "a", "priority": word}),
    ]


@pytest.mark.parametrize(("severity", "words"), WORDS.items())
def test_a_word_means_the_same_everywhere(severity, words):
    for word in words.split("|"):
        messages = [*on_every_route(word), *translate("kuma", beat(0, tags=[{"name": "severity", "value": word}]))]
        assert {(each.severity, each.unknown_severity) for each in messages} == {(severity, None)}, word
        assert SeverityWord(word).level == severity


@pytest.mark.parametrize("word", ["non-critical", "disk low", "P10", "sev", "wake-me", "critcal"])
def test_a_word_that_is_not_understood_is_noted_and_lowers_nothing(word):
    assert {(each.severity, each.unknown_severity) for each in on_every_route(word)} == {("normal", word)}
    (down,) = translate("kuma", beat(0, tags=[{"name": "severity", "value": word}]))
    assert (down.severity, down.unknown_severity) == ("critical", word)
    with pytest.raises(ValueError, match="not a severity"):
        SeverityWord(word)


def test_a_bare_number_is_not_guessed_at():
    assert Severity.from_word("1") is None


@pytest.mark.parametrize(("priority", "severity"), [("P1", "critical"), ("low", "normal"), ("system-node", "normal")])
def test_an_alerts_priority_label_can_only_raise_it(priority, severity):
    (message,) = translate("alertmanager", {"alerts": [{"labels": {"alertname": "a", "priority": priority}}]})
    assert (message.severity, message.unknown_severity) == (severity, None)


@pytest.mark.parametrize(
    ("priority", "text", "severity"),
    [
        (3, "```\n/dev/sdc has 8 pending sectors\n```", "normal"),
        (1, "This is a test of the target", "normal"),
        (1, "Could not pull the image", "normal"),
        (1, "4 updated, 0 failed, no errors. Failures: 0", "low"),
    ],
)
def test_gotifys_low_priorities_hide_no_failure_and_no_test(priority, text, severity):
    (message,) = translate("gotify", {"message": text, "priority": priority})
    assert message.severity == severity and "`" not in message.text


@pytest.mark.parametrize("body", [beat("🔴 Down"), beat(9), {"msg": "[Shop] [🔴 Down] timeout"}])
def test_a_kuma_failure_in_a_custom_body_is_still_critical(body):
    (message,) = translate("kuma", body)
    assert (message.severity, message.kind) == ("critical", "alert")
