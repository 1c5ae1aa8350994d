"""Reading the bus's two envelopes."""

import json
from contextlib import suppress
from datetime import UTC, datetime

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from actors.bridge.envelopes import read
from config.loader import ConfigError
from protocols.intake import BadInput
from tests.support.timeline import settings_for

NINE = datetime(2027, 1, 4, 9, tzinfo=UTC)


def parsed(data=None, **envelope):
    return read(json.dumps({"type": "job.failed", "source": "worker", "data": data, **envelope}).encode(), "koko")


def test_both_envelopes_give_the_same_message():
    first = parsed({"text": "it broke"}, id="7", timestamp="2027-01-04T10:00:00+01:00")
    second = parsed(payload={"text": "it broke"}, id=7, ts=NINE.timestamp() * 1000)
    assert first == second
    assert (first.source, first.message.id, first.message.text, first.written_at) == ("worker", "7", "it broke", NINE)


@pytest.mark.parametrize(
    ("data", "text"),
    [
        ({"prompt": "c", "message": "b", "text": "a"}, "a"),
        ({"prompt": "c", "message": "b", "text": " "}, "b"),
        ({"prompt": "c", "message": {"nested": 1}}, "c"),
    ],
)
def test_the_text_is_the_first_of_three_fields_that_holds_one(data, text):
    assert parsed(data).message.text == text


def test_with_no_id_only_the_whole_envelope_makes_a_repeat():
    ids = [parsed({"text": "x"}, **more).message.id for more in ({"ts": 1}, {"ts": 1}, {"ts": 2}, {"ts": 1, "x": 1})]
    assert ids[0] == ids[1] and len(set(ids)) == 3


def test_a_field_that_means_something_else_to_its_producer_is_passed_over():
    message = parsed({"text": "x", "kind": "cronjob", "url": 5, "severity": "error", "title": "Backup"}).message
    assert (message.kind, message.url, message.severity, message.title) == ("alert", None, "high", "Backup")


@pytest.mark.parametrize(("odd", "latched"), [({"state": "weird"}, None), ({"observedAt": 1799053200000}, "db")])
def test_an_odd_field_in_the_evidence_leaves_a_critical_critical(odd, latched):
    message = parsed({"text": "down", "evidence": {"anomalyId": "db", "severity": "critical", **odd}}).message
    assert (message.severity, message.anomaly_id) == ("critical", latched)


@pytest.mark.parametrize("data", [{"text": "x"}, {}])
def test_a_producer_cannot_send_as_the_gateway_itself(data):
    assert {parsed(data, source=name).source for name in ("hushgate", " hushgate ")} == {"redis-hushgate"}


def test_what_would_expire_before_it_is_due_is_not_held():
    message = parsed({"text": "x", "notBefore": "2999-01-01T00:00:00Z", "expiresAt": NINE.isoformat()}).message
    assert (message.not_before, message.expires_at) == (None, NINE)


def test_text_beside_the_data_counts_when_the_data_has_none():
    assert [parsed(data, message="outer").message.text for data in (None, {"prompt": "inner"})] == ["outer", "inner"]


@pytest.mark.parametrize("wrap", [lambda fields: fields, lambda fields: {"evidence": fields}])
def test_an_anomaly_id_makes_an_observation_at_the_envelopes_time(wrap):
    evidence = parsed(
        {"text": "x", **wrap({"anomalyId": "disk", "state": "resolved"})}, ts=NINE.timestamp()
    ).message.evidence
    assert (evidence.anomaly_id, evidence.state, evidence.observed_at) == ("disk", "resolved", NINE)


def test_our_own_events_and_any_gateways_outcomes_are_ignored():
    assert parsed({"text": "x"}, source="koko") is None and parsed({}, type="hushgate.decided") is None


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        (b"[1]", "object"),
        (b'{"type": "x", "data": 5}', "data"),
        (b'{"type": "x", "data": {"text": "%s"}}' % (b"x" * 300_000), "256 KiB"),
        (b" " * 2_000_000, "1 MiB"),
        (b'{"type": "x", "data": {"a": %s}}' % (b"[" * 100 + b"]" * 100), "64 levels"),
        (b'{"type": "x", "data": {"a": %s}}' % (b"[" * 9000 + b"]" * 9000), "64 levels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_item_is_refused_with_its_cause(item, cause):
    with pytest.raises(BadInput, match=cause):
        read(item, "koko")


_SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.just("0001-01-01T00:00:00+23:00")
)
_FIELDS = st.sampled_from(["text", "kind", "choices", "evidence", "anomalyId", "state", "observedAt", "notBefore"])
_VALUES = st.recursive(_SCALARS, lambda inner: st.lists(inner) | st.dictionaries(_FIELDS, inner), max_leaves=6)


@given(st.dictionaries(_FIELDS, _VALUES), _SCALARS, _SCALARS)
def test_any_event_is_refused_or_can_be_stored(data, id_, ts):
    with suppress(BadInput):
        message = parsed(data, id=id_, ts=ts).message
        assert msgspec.json.decode(msgspec.json.encode(message), type=type(message)).id == message.id


@pytest.mark.parametrize(
    "keys", [{"name": "gateway"}, {"prefix": "cache"}, {"prefix": "a b"}, {"inngest_url": "e/key"}]
)
def test_a_config_that_would_touch_other_peoples_keys_or_cannot_work_is_refused(keys):
    with pytest.raises(ConfigError, match=next(iter(keys))):
        settings_for(bridge=keys)


def test_an_event_with_no_text_waits_for_the_digest_unless_it_is_critical_or_about_an_incident():
    assert parsed({"severity": "error", "title": "Backup"}).message.kind == "digest"
    critical = parsed({"error": "Payments down", "severity": "critical"}).message
    assert (critical.kind, critical.severity) == ("alert", "critical") and "Payments down" in str(critical.evidence)
    closing = parsed({"anomalyId": "db", "state": "resolved"}).message
    assert (closing.text, closing.anomaly_id, closing.evidence.state) == ("job.failed", "db", "resolved")


@pytest.mark.parametrize(("word", "state"), [("Firing", "open"), ("ok", "resolved")])
def test_a_producers_own_word_for_a_state_and_a_numbered_condition_are_latched(word, state):
    evidence = parsed({"text": "x", "anomalyId": 17, "state": word}).message.evidence
    assert (evidence.anomaly_id, evidence.state) == ("17", state)
