import stat

import pytest

from config.state.source_tokens import SourceTokens
from tests.support.harness import eventually, request

OWNERS_CONFIG = """\
# Mine, and spaced as I like it.
data_dir:   data   # beside this file
http: {listen: "0.0.0.0:9123", token: "${UNSET_IN_THIS_SHELL}"}
"""


def sent_as(gateway, token):
    """The source that the token sends as, or None if it is refused."""
    status, answer = request(gateway.url, "POST", "/v1/messages", {"source": "other", "text": "a"}, token)
    if status == 401:
        return None
    return gateway.request("GET", f"/v1/flows/{answer['flowId']}").body["events"][0]["source"]


def test_a_token_works_at_once_and_after_a_restart_and_is_only_a_sources(hushgate):
    gateway = hushgate.start()
    added = hushgate.ok("source", "add", "ci", "--json").json
    assert (added["url"], sent_as(gateway, added["token"])) == (gateway.url, "ci")
    assert gateway.request("GET", "/v1/status", token=added["token"]).status == 403
    again = hushgate.ok("source", "add", "ci", "--for", "github")
    assert f"Secret:         {added['token']}" in again.out and "already has a token, which works now" in again.err
    gateway.stop()
    assert sent_as(hushgate.start(), added["token"]) == "ci"
    assert added["token"] not in gateway.log


def test_replacing_a_token_ends_it_at_once_and_deleting_one_ends_it(start_gateway, hushgate):
    gateway = start_gateway(platforms={})
    old = hushgate.ok("source", "add", "ci", "--json").json["token"]
    new = hushgate.ok("source", "add", "ci", "--replace", "--json").json["token"]
    assert (sent_as(gateway, old), sent_as(gateway, new)) == (None, "ci")
    (hushgate.data / "sources/ci.token").unlink()
    eventually(lambda: sent_as(gateway, new) is None)


def test_an_empty_or_unreadable_file_lets_nobody_in_and_locks_nobody_out(start_gateway, tmp_path):
    gateway, tokens = start_gateway(platforms={}), SourceTokens(tmp_path / "data")
    token = tokens.make("ci.v2")
    tokens.file("empty").write_text("\n")
    tokens.file("binary").write_bytes(b"\xff")
    tokens.file("folder").mkdir()
    assert request(gateway.url, "POST", "/hooks/slack?token=", {"text": "a"}).status == 401
    assert sent_as(gateway, token) == "ci.v2"


def test_the_owners_config_is_not_touched_and_its_secrets_are_not_needed(hushgate):
    hushgate.config.write_text(OWNERS_CONFIG)
    added = hushgate.ok("source", "add", "grafana")
    assert "http://127.0.0.1:9123/hooks/grafana" in added.out and "once the gateway runs" in added.err
    assert hushgate.config.read_text() == OWNERS_CONFIG
    assert stat.S_IMODE((hushgate.data / "sources/grafana.token").stat().st_mode) == 0o600


def test_with_no_config_file_none_is_made(hushgate, tmp_path):
    hushgate.config.unlink()
    hushgate.config = None
    added = hushgate.ok("source", "add", "nas", "--for", "apprise", "--base-url", "https://gate.example/hush/")
    (file,) = tmp_path.rglob("nas.token")
    assert f"jsons://hushgate:{file.read_text().strip()}@gate.example/hush/hooks/apprise" in added.out
    assert list(tmp_path.rglob("*.yaml")) == []


@pytest.mark.parametrize(
    ("arguments", "naming"),
    [
        (["../ci"], "a source's name"),
        (["hushgate"], "the gateway's own"),
        (["ci", "--for", "nagios"], "choose from curl"),
        (["ci", "--base-url", "gate.example"], "--base-url"),
    ],
)
def test_a_mistake_is_named_and_makes_no_token(arguments, naming, hushgate, tmp_path):
    assert naming in hushgate("source", "add", *arguments).complaint
    assert list(tmp_path.rglob("*.token")) == []
