import gzip
import json
import socket
import sys
from contextlib import closing

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from actors.latch import Latch
from policy import admission
from protocols.intake import MAX_DEPTH, MAX_REQUEST_BYTES, MAX_TEXT_BYTES
from tests.support.harness import observation, request
from tests.support.reading import read

GOOD = {"source": "ci", "text": "the build is red"}
SOURCES = {"ci": {"token": "token-of-ci"}, "bank": {"token": "token-of-bank"}}
OWNER_ROUTES = [
    ("GET", "/v1/status"),
    ("GET", "/v1/actors"),
    ("POST", "/v1/actors/restart"),
    ("GET", "/v1/incidents"),
    ("POST", "/v1/incidents/actions"),
    ("GET", "/v1/schedule"),
    ("DELETE", "/v1/schedule/1"),
]


@pytest.fixture
def gateway(start_gateway):
    return start_gateway(sources=SOURCES)


def post(gateway, body, token=None, **headers):
    return request(gateway.url, "POST", "/v1/messages", body, token or gateway.token, headers)


def assert_refused(gateway, body, naming, status=400, **headers):
    head, answer = gateway.views.head(), post(gateway, body, **headers)
    assert answer.status == status, (answer, str(body)[:200])
    assert naming in answer.body["error"]
    assert gateway.views.head() == head


def raw(gateway, start_line, *headers, body=b""):
    """For requests that http.client will not make. Returns the status."""
    host, port = gateway.url.removeprefix("http://").split(":")
    lines = [start_line + b" HTTP/1.1", b"Host: x", f"Authorization: Bearer {gateway.token}".encode(), *headers]
    with closing(socket.create_connection((host, int(port)), timeout=10)) as connection:
        connection.sendall(b"\r\n".join([*lines, b"", body]))
        return int(connection.recv(100).split()[1])


def nested(levels):
    """A body that is this many levels deep, itself included."""
    return b'{"source": "ci", "text": "deep", "evidence": {"a": %s%s}}' % (b"[" * (levels - 2), b"]" * (levels - 2))


def assert_unharmed(gateway):
    gateway.settle()
    assert [node.last_error for node in gateway.gateway.root.walk() if node.last_error] == []
    assert gateway.audit().problems == []


def test_every_route_but_healthz_wants_a_valid_token(gateway):
    assert request(gateway.url, "GET", "/healthz") == (200, {"healthy": True})
    token = gateway.token
    for header in ("", "Bearer", "Bearer wrong", f"Bearer {token[:-1]}", f"Basic {token}", token, "Bearer \xff"):
        for method, path in [("POST", "/v1/messages"), ("GET", "/v1/flows/x"), *OWNER_ROUTES]:
            assert request(gateway.url, method, path, GOOD, headers={"Authorization": header}).status == 401
    assert request(gateway.gateway.control_url, "GET", "/v1/actors").status == 401


def test_a_configured_token_is_the_owners_too(start_gateway):
    gateway = start_gateway(http={"listen": "127.0.0.1:0", "token": "from-the-config"})
    assert gateway.request("GET", "/v1/status", token="from-the-config").status == 200


def test_a_sources_token_fixes_the_source(gateway):
    for body in ({"text": "no source"}, {"source": "bank", "text": "another's name"}):
        first, *_ = gateway.trace(post(gateway, body, "token-of-ci").body["flowId"])
        assert (first["source"], first["origin"]["sender"]) == ("ci", "source:ci")


def test_a_sources_token_may_only_send_and_read_its_own_flows(gateway):
    ours, theirs = gateway.send([GOOD, {"source": "bank", "text": "balance"}])
    seen = gateway.request("GET", f"/v1/flows/{ours}", token="token-of-ci").body["events"]
    assert [event["kind"] for event in seen] == gateway.kinds(ours) and seen[0] == gateway.trace(ours)[0]
    unknown = gateway.request("GET", "/v1/flows/none", token="token-of-ci")
    assert gateway.request("GET", f"/v1/flows/{theirs}", token="token-of-ci") == unknown
    assert unknown.status == 404
    assert {gateway.request(method, path, token="token-of-ci").status for method, path in OWNER_ROUTES} == {403}


@pytest.mark.parametrize("gathered_by", ["digest", "quiet hours", "catch-up"])
def test_a_gathered_message_shows_a_source_no_other_sources_words(gathered_by, start_gateway, telegram):
    config = {"digest": {"digest": {"at": "09:05"}}, "quiet hours": {"quiet_hours": "08:00-09:05"}}
    gateway = start_gateway(sources=SOURCES, **config.get(gathered_by, {}))
    severity = "low" if gathered_by == "digest" else "normal"
    if gathered_by == "catch-up":
        telegram.go_down()
    flow, *_ = gateway.send(
        [
            {**GOOD, "severity": severity},
            {"source": "bank", "text": "secret balance", "severity": severity},
            observation("secret-account", source="bank", severity=severity),
        ]
    )
    gateway.advance(310 * (gathered_by == "catch-up"))
    telegram.come_up()
    gateway.advance(30 if gathered_by == "catch-up" else 310)

    assert "the build is red" in telegram.pings[0].text and "secret balance" in telegram.pings[0].text
    assert "secret balance" in str(gateway.trace(flow))
    events = gateway.request("GET", f"/v1/flows/{flow}", token="token-of-ci").body["events"]
    assert "delivery.confirmed" in [event["kind"] for event in events]
    # Nor by following a flow that its own trace names.
    followed = [gateway.request("GET", f"/v1/flows/{e['flowId']}", token="token-of-ci").body for e in events]
    assert "secret" not in str(followed) and "bank" not in str(followed)


def test_an_array_gets_an_array_of_flows_and_a_repeated_id_gets_its_first(gateway):
    first, second, again = gateway.send([{**GOOD, "id": "1"}, {**GOOD, "id": "2"}, {**GOOD, "id": "1"}])
    assert first == again == gateway.send({**GOOD, "id": "1"}) != second
    assert gateway.kinds(first).count("message.requested") == 1
    assert post(gateway, []) == (202, [])


def test_a_bad_body_names_the_field_and_nothing_of_its_request_is_stored(gateway):
    for body, naming in [
        ({"source": "ci"}, "`text`"),
        ({"text": "x"}, ".source`"),
        ({**GOOD, "text": " \n"}, ".text`"),
        ({**GOOD, "text": 5}, ".text`"),
        ({**GOOD, "source": "x" * 257}, ".source`"),
        ({**GOOD, "kind": "shout"}, ".kind`"),
        ({**GOOD, "severty": "high"}, "did you mean `severity`"),
        ({**GOOD, "choices": "yes"}, ".choices`"),
        ({**GOOD, "notBefore": "tomorrow"}, ".notBefore`"),
        ({**GOOD, "expiresAt": "2027-01-04T09:00:00"}, ".expiresAt`"),
        ({**GOOD, "expiresAt": "0001-01-01T00:00:00+14:00"}, ".expiresAt`"),
        ({**GOOD, "notBefore": "9999-12-31T23:59:59-14:00"}, ".notBefore`"),
        ({**GOOD, "notBefore": "2999-01-01T09:00:00Z", "expiresAt": "2999-01-01T10:00:00+02:00"}, "must be after"),
        ({**GOOD, "evidence": {"anomalyId": 7}}, ".evidence.anomalyId`"),
        ({**GOOD, "evidence": {"anomaly_id": "x"}}, "did you mean `anomalyId`"),
        (observation("x", "sideways"), ".evidence.state`"),
        (observation("x", observedAt="0001-01-01T00:00:00Z"), ".evidence.observedAt`"),
    ]:
        assert_refused(gateway, body, naming)
        assert_refused(gateway, [GOOD, body], "$[1]")


def test_a_body_that_is_not_json_text_is_refused(gateway):
    for body in (b"", b"{", b"text=hi", b'{"source": "ci", "text": "\xff"}', b'{"source": "ci", "text": NaN}'):
        assert_refused(gateway, body, "not valid UTF-8 JSON")
    for body in (b"null", b'"hello"', b"[[]]"):
        assert_refused(gateway, body, "Expected `object")


def test_half_a_surrogate_pair_is_refused_by_name(gateway):
    for half in ("\ud83d", "\ude00", "\ud83d and more"):
        assert_refused(gateway, {**GOOD, "text": half}, "`$.text` holds half")
        assert_refused(gateway, [GOOD, {**GOOD, "evidence": {half: 1}}], "`$[1].evidence` holds half")


def test_a_name_cannot_reverse_the_state_that_follows_it(gateway, telegram):
    gateway.send(observation("disk\u202e", text="\u2067שמח\u2069"))
    heading, standing, text = telegram.pings[0].text.splitlines()
    assert "\u2067" not in heading and standing.startswith("disk\ufffd · since")
    assert text == "\u2067שמח\u2069"


def test_nul_is_kept_and_tells_names_apart(gateway, telegram):
    flows = gateway.send([{**observation(f"a\0{n}", source="s\0", text=f"x\0{n}"), "id": f"\0{n}"} for n in "12"])
    assert [gateway.trace(flow)[0]["payload"]["text"] for flow in flows] == ["x\x001", "x\x002"]
    assert len(gateway.request("GET", "/v1/incidents").body) == 2
    (ping,) = telegram.pings
    assert "x\N{REPLACEMENT CHARACTER}1" in ping.text and "x\N{REPLACEMENT CHARACTER}2" in ping.text, ping.text
    assert_unharmed(gateway)


def test_text_is_limited_in_bytes(gateway):
    fits = "é" * (MAX_TEXT_BYTES // 2)
    assert_refused(gateway, {**GOOD, "text": fits + "!"}, "`$.text` is over the limit of 256 KiB", 413)
    assert_refused(gateway, {**GOOD, "evidence": {"log": fits}}, "`$.evidence` is over the limit of 256 KiB", 413)
    assert gateway.trace(gateway.post({**GOOD, "text": fits}))[0]["payload"]["text"] == fits


def test_a_request_is_limited_however_it_is_sent(gateway):
    fits = json.dumps(GOOD).encode().ljust(MAX_REQUEST_BYTES)
    assert_refused(gateway, fits + b" ", "25 MiB", 413)
    assert_refused(gateway, gzip.compress(fits + b" ", 1), "25 MiB", 413, **{"Content-Encoding": "gzip"})
    chunked = b"%x\r\n%s\r\n1\r\n \r\n0\r\n\r\n" % (len(fits), fits)
    assert raw(gateway, b"POST /v1/messages", b"Transfer-Encoding: chunked", body=chunked) == 413
    # At once, without waiting for a body that would be refused anyway.
    assert raw(gateway, b"POST /v1/messages", b"Content-Length: 99999999999") == 413
    assert post(gateway, fits).status == 202


def test_nesting_is_limited_at_any_depth(gateway):
    # Near the interpreter's own limit, a value can be read and then be too deep to write.
    near = range(sys.getrecursionlimit() - 40, sys.getrecursionlimit())
    for levels in (MAX_DEPTH + 1, *near, 100_000, 1_000_000):
        assert_refused(gateway, nested(levels), "limit of 64 levels")
    assert "delivery.confirmed" in gateway.kinds(gateway.send(nested(MAX_DEPTH)))


def test_a_gzip_body_is_read_and_a_broken_one_is_refused(gateway):
    packed = gzip.compress(json.dumps(GOOD).encode())
    assert_refused(gateway, packed, "not valid UTF-8 JSON")
    for broken in (b"not gzip at all", packed[:20]):
        assert post(gateway, broken, **{"Content-Encoding": "gzip"}).status == 400
    flow = post(gateway, packed, **{"Content-Encoding": "gzip"}).body["flowId"]
    assert gateway.trace(flow)[0]["payload"]["text"] == GOOD["text"]


def test_an_odd_path_is_the_callers_error(gateway):
    for path in (b"/v1/flows/%00", b"/v1/flows/%ff", b"/v1/flows/\xff", b"/v1/flows/%ed%a0%80", b"/v1/nothing"):
        assert raw(gateway, b"GET " + path) in (400, 404), path
    for id_ in ("9" * 18, "9" * 19, "-1", "%C2%B2"):
        assert gateway.request("DELETE", f"/v1/schedule/{id_}").status == 404


def test_overload_gets_503_but_a_critical_still_passes(gateway, monkeypatch):
    with monkeypatch.context() as overload:
        overload.setattr(admission, "MAX_BACKLOG", 2)
        overload.setattr(Latch, "work", lambda _: None)
        gateway.send([observation(name) for name in "abc"])
        assert_refused(gateway, GOOD, "overloaded", 503)
        assert "delivery.confirmed" in gateway.kinds(gateway.send({**GOOD, "severity": "critical"}))
    gateway.node("latch").actor.wake()
    gateway.settle()
    assert gateway.gateway.services.journal.backlog == 0
    assert post(gateway, GOOD).status == 202


def test_a_store_that_cannot_write_gets_503_and_fails_health_until_it_can(gateway, monkeypatch):
    store = gateway.node("journal").actor._store
    append = store.append

    def read_only(commits, now):
        store.db.execute("PRAGMA query_only = ON")
        try:
            return append(commits, now)
        finally:
            store.db.execute("PRAGMA query_only = OFF")

    with monkeypatch.context() as broken:
        broken.setattr(store, "append", read_only)
        assert_refused(gateway, GOOD, "the store cannot write", 503)
        assert request(gateway.url, "GET", "/healthz") == (503, {"healthy": False})
    gateway.send(GOOD)
    assert request(gateway.url, "GET", "/healthz").status == 200


WORDS = st.text(min_size=1, max_size=12) | st.sampled_from(["a", "b", "\0", "@all /mute", "😀" * 200, "\u2028"])
TIMES = st.datetimes().map(lambda at: f"{at.isoformat()}Z") | st.sampled_from(
    ["1970-01-01T00:00:00Z", "2027-01-04T09:00:01+00:00", "2999-12-31T23:59:59Z", "2016-12-31T23:59:60Z"]
)
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**80), 2**80) | st.floats() | WORDS | st.just("\ud800"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)
SEVERITIES = st.sampled_from(["info", "WARNING", "error", "page", ""])
EVIDENCE = {
    "anomalyId": WORDS,
    "state": st.sampled_from(["open", "changed", "Resolved"]),
    "severity": SEVERITIES,
    "observedAt": TIMES,
    "evidence": ANYTHING,
}
OPTIONAL = {
    **dict.fromkeys(["id", "title", "url", "topic"], WORDS),
    **dict.fromkeys(["expiresAt", "notBefore"], TIMES),
    "severity": SEVERITIES,
    "kind": st.sampled_from(["alert", "ask", "receipt", "digest", "progress"]),
    "choices": st.lists(WORDS, max_size=3),
    "evidence": st.fixed_dictionaries({}, optional=EVIDENCE),
}
PLAUSIBLE = st.fixed_dictionaries({"source": WORDS, "text": WORDS}, optional=OPTIONAL)
SPOILED = st.builds(lambda body, name, junk: {**body, name: junk}, PLAUSIBLE, st.sampled_from([*OPTIONAL]), ANYTHING)


def test_no_body_gets_a_5xx_or_harms_an_actor(start_gateway):
    # The console has no rate limit, so whatever is accepted is also rendered.
    gateway = start_gateway(platforms={}, digest={"at": "09:01"})
    statuses = set()

    @settings(max_examples=3 * settings.default.max_examples, suppress_health_check=[HealthCheck.too_slow])
    @given(PLAUSIBLE | SPOILED | st.lists(PLAUSIBLE, max_size=3) | ANYTHING | st.binary(max_size=20))
    def check(body):
        status = post(gateway, body).status
        statuses.add(status)
        assert status in (202, 400)

    check()
    gateway.advance(310)
    assert statuses == {202, 400}
    assert {gateway.request(method, path).status for method, path in OWNER_ROUTES if method == "GET"} == {200}
    assert_unharmed(gateway)


def test_stray_spaces_and_a_decomposed_accent_do_not_split_an_incident(gateway, telegram):
    gateway.send(observation("cafe\N{COMBINING ACUTE ACCENT}\n", source=" billing "))
    gateway.send(observation("café", "resolved", source="billing"))
    assert "billing: café — resolved" in read(telegram.pings[-1].text)
    assert gateway.request("GET", "/v1/incidents").body == []
