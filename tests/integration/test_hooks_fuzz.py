"""Seeded fuzzing: each sender's own bodies with parts swapped for odd values, and bodies built to be slow."""

import random

import msgspec
import pytest

from protocols.intake import MAX_TEXT_BYTES, BadInput
from tests.support.harness import request
from tests.support.hooking import BY_NAME, translate
from tests.support.webhooks import encoded, event, samples

ODD = [
    *(None, True, 0, -1, 10**30, 1.5, float("nan"), float("inf"), [], {}, [None], [[]], {"": {}}),
    *(
        "",
        " ",
        "\x00",
        "\ud83d",
        "é" * 3000,
        "٣",
        "<@",
        "=?utf-7?Q?+2D0-?=",
        "=?x?B?=?=",
        "http://",
        "0",
        "1",
        "99999d",
    ),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "9999999999", "resolved", "success", "open"),
]
EVENTS = ["workflow_run", "deployment_status", "dependabot_alert", "push", "issues", "ping", "sender", " "]
HEADERS = ["title", "message", "priority", "delay", "actions", "click", "filename", "content-type", "x-github-delivery"]
RICHER = {
    "github": event(
        alert={"state": "open", "number": 1, "updated_at": "", "security_advisory": {"severity": "low"}},
        deployment_status={"state": "failure", "environment": "a", "created_at": ""},
        issue={"number": 1, "title": "a", "author_association": "OWNER"},
        commits=[{}],
    ),
    "slack": {
        "blocks": [{"text": {"text": "a"}, "elements": [{"elements": [{"text": "b", "url": "https://a.example"}]}]}],
        "attachments": [{"title": "a", "title_link": "https://a.example", "fields": [{"title": "a", "value": "b"}]}],
    },
    "apprise": {"attachments": [{"filename": "a"}]},
    "ntfy": {"title": "a", "priority": 3, "delay": "1m", "actions": [{"action": "view", "url": "https://a.example"}]},
    "gotify": {
        "title": "a",
        "priority": 5,
        "extras": {"client::notification": {"click": {"url": "https://a.example"}}},
    },
}
PAST_A_LIMIT = {
    "very deep": b"[" * 10**5,
    "just too deep": b'{"a":' * 65 + b"1" + b"}" * 65,
    "many values": b"[" + b"{}," * 10**6,
    "a long number": b'{"a": %b}' % (b"9" * 10**6),
    "many fields": b"a=1&" * 1000,
    "a large form": b"message=" + b"%41" * 10**6,
}


def mutated(value, chance):
    if chance.random() < 0.08:
        return chance.choice(ODD)
    if isinstance(value, dict):
        return {name: mutated(child, chance) for name, child in value.items() if chance.random() > 0.04}
    return [mutated(child, chance) for child in value * chance.randint(1, 2)] if isinstance(value, list) else value


def cases(sender, count):
    chance = random.Random(sender)
    for _ in range(count):
        body = bytearray(encoded(mutated(samples()[sender][2] | RICHER.get(sender, {}), chance)))
        if chance.random() < 0.15:
            at = chance.randrange(len(body))
            body[at : at + chance.choice([1, 10**6])] = chance.randbytes(chance.randrange(4))
        headers = {name: str(chance.choice(ODD)) for name in HEADERS if chance.random() < 0.1}
        yield bytes(body), headers | {"x-github-event": chance.choice(EVENTS)}


@pytest.mark.parametrize("sender", BY_NAME)
def test_a_translator_gives_messages_that_can_be_stored_or_a_refusal(sender):
    taken = 0
    for number, (body, headers) in enumerate(cases(sender, 1500)):
        try:
            messages = translate(sender, body, headers, path={"topic": "a"} if number % 2 else {})
        except BadInput as error:
            assert 0 < len(str(error).encode()) < 300
            continue
        taken += 1
        for message in messages:
            assert message.text.strip() and len(message.text.encode()) <= MAX_TEXT_BYTES
            assert len(message.anomaly_id or "") <= 512 and len(message.id or "") <= 256
            assert msgspec.json.decode(msgspec.json.encode(message), type=type(message)) == message
    assert taken > 500


def test_no_route_answers_5xx_and_the_gateway_is_unharmed(start_gateway):
    gateway = start_gateway(platforms={}, timezone="America/Los_Angeles")
    for sender, (path, _, _) in samples().items():
        for body, headers in cases(sender, 60):
            sendable = {name: value.encode(errors="surrogatepass") for name, value in headers.items() if value != "\0"}
            assert request(gateway.url, "POST", path, body, gateway.token, sendable).status in (200, 400)
    gateway.advance(86400)
    assert [node.last_error for node in gateway.gateway.root.walk() if node.last_error] == []
    assert gateway.audit().problems == []


@pytest.mark.parametrize("sender", BY_NAME)
@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_a_body_past_a_limit_is_refused(sender, case):
    with pytest.raises(BadInput, match=r"limit|not valid JSON"):
        translate(sender, PAST_A_LIMIT[case])


@pytest.mark.parametrize("unit", ["<", "<http://a", "<@|", " ", "=?a?b?", ";view,", "http://a"])
def test_text_that_is_built_to_make_a_pattern_backtrack_is_only_text(unit):
    text = "a" + unit * (200_000 // len(unit))
    for sender, (_, needed, body) in samples(text).items():
        assert translate(sender, body, needed | {"title": text[:8000], "actions": text[:8000]})
