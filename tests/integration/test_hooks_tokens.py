import base64
import hmac
import logging
import socket
from contextlib import closing

import pytest

from tests.support.harness import request
from tests.support.webhooks import encoded, samples

TOKEN = "token-of-ci"


@pytest.fixture
def gateway(start_gateway):
    return start_gateway(sources={"ci": {"token": TOKEN}}, platforms={})


def basic(credentials):
    return f"Basic {base64.b64encode(credentials.encode()).decode()}"


def ways(token):
    """Each as a query and headers."""
    return [
        ("", {"Authorization": f"Bearer {token}"}),
        ("", {"Authorization": basic(f"anyone:{token}")}),
        ("", {"Authorization": basic(f"{token}:")}),
        ("", {"X-Gotify-Key": token}),
        (f"?token={token}", {}),
        (f"?auth={base64.urlsafe_b64encode(f'Bearer {token}'.encode()).decode().rstrip('=')}", {}),
    ]


def signatures(key, body):
    def mac(content):
        return hmac.digest(key.encode(), content, "sha256").hex()

    stamped = {"X-Grafana-Alerting-Signature": mac(b"1799053200:" + body), "X-Grafana-Alerting-Timestamp": "1799053200"}
    return {
        "github": [{"X-Hub-Signature-256": f"sha256={mac(body)}"}],
        "grafana": [{"X-Grafana-Alerting-Signature": mac(body)}, stamped],
    }


def stored(gateway):
    gateway.settle()
    return b"".join(file.read_bytes() for file in gateway.gateway.services.folder.path.glob("stream.sqlite*"))


def test_every_route_takes_the_token_every_way_and_stores_it_nowhere(gateway):
    for path, needed, body in samples().values():
        for query, headers in ways(TOKEN):
            assert request(gateway.url, "POST", path + query, body, headers=needed | headers).status == 200
    path, _, body = samples()["kuma"]
    (flow,) = request(gateway.url, "POST", f"{path}/{TOKEN}", body).body["flowIds"]
    assert gateway.trace(flow)[0]["source"] == "ci"
    assert b"nightly backup" in stored(gateway) and TOKEN.encode() not in stored(gateway)


def test_a_wrong_or_missing_token_is_refused_and_stores_nothing(gateway):
    head = gateway.views.head()
    broken = [("", {}), ("?auth=%ff", {"Authorization": "Basic \xff"}), ("?token=", {"Authorization": "Basic ="})]
    for path, needed, body in samples().values():
        for query, headers in [*ways(TOKEN[:-1]), *ways(""), *broken]:
            assert request(gateway.url, "POST", path + query, body, headers=needed | headers).status == 401
    assert request(gateway.url, "POST", "/hooks/slack/wrong", {"text": "a"}).status == 401
    assert gateway.views.head() == head


@pytest.mark.parametrize("sender", ["github", "grafana"])
def test_a_signature_names_its_source_and_a_wrong_one_stores_nothing_even_beside_a_token(sender, gateway):
    path, needed, body = samples()[sender]
    body, head = encoded(body), gateway.views.head()
    for wrong in (*signatures("wrong", body)[sender], *signatures(TOKEN, body + b" ")[sender]):
        assert request(gateway.url, "POST", path, body, headers=needed | wrong).status == 401
        assert request(gateway.url, "POST", path, body, TOKEN, needed | wrong).status == 401
    assert gateway.views.head() == head
    for right in signatures(TOKEN, body)[sender]:
        (flow,) = request(gateway.url, "POST", path, body, headers=needed | right).body["flowIds"]
        assert gateway.trace(flow)[0]["source"] == "ci"


def test_the_gateways_own_api_takes_no_token_from_a_query(gateway):
    assert request(gateway.url, "GET", f"/v1/status?token={gateway.token}").status == 401


@pytest.mark.parametrize("rest", ["&title=a space", "&title=" + "x" * 9000], ids=["a space", "too long"])
def test_a_malformed_request_is_logged_without_its_token(rest, gateway, caplog):
    caplog.set_level(logging.DEBUG)
    host, port = gateway.url.removeprefix("http://").split(":")
    with closing(socket.create_connection((host, int(port)), timeout=30)) as connection:
        connection.sendall(f"POST /ntfy/backups?token={TOKEN}{rest} HTTP/1.1\r\nHost: x\r\n\r\n".encode())
        assert b" 400 " in connection.recv(100)
    assert "not valid HTTP" in caplog.text and TOKEN not in caplog.text
