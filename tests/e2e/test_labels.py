"""Labels, encodings and token forms, through the commands."""

import json
import re
import subprocess

from actors.bridge.envelopes import read
from protocols.intake import read_request


def test_labels_show_in_the_trace_and_in_the_list_of_incidents(hushgate):
    gateway = hushgate.start()
    flags = ("--anomaly-id", "disk", "--label", "host=db1", "--label", "query=a=b", "--json")
    flow = hushgate.ok("send", "Nearly full", *flags).json["flowId"]
    labels = {"host": "db1", "query": "a=b"}
    assert hushgate.ok("incidents", "--json").json[0]["labels"] == labels
    assert '"host":"db1"' in hushgate.ok("trace", flow, "--json").out.replace(" ", "")
    assert "NAME=VALUE" in hushgate("send", "a", "--label", "host").err
    assert "two values" in hushgate("ask", "a", "--label", "a=1", "--label", "a=2").err

    argv = [*hushgate.command, "send", "--anomaly-id", "copy", "--config", hushgate.config]
    subprocess.run(argv, input="Größe fehlt".encode("utf-16"), check=True, capture_output=True)
    assert "Größe fehlt" in hushgate.ok("incidents").out and "Traceback" not in gateway.log


def test_no_message_is_refused_for_the_number_or_size_of_its_labels():
    labels = {"port": 80, "tls": False, "gone": None} | {f"a{n}": "x" * 9999 for n in range(200)} | {"team": "db"}
    body = json.dumps({"source": "a", "text": "b", "labels": labels})
    kept = read_request(body.encode("utf-16")).message.labels
    assert (len(kept), kept["port"], kept["tls"], kept["team"], len(kept["a0"])) == (64, "80", "false", "db", 1024)


def test_the_bridge_keeps_the_labels_that_fit():
    for words in ({"text": "a"}, {}):
        item = {"type": "job.failed", "data": {**words, "labels": {"queue": "mail", "odd": [1]}}}
        assert read(json.dumps(item).encode(), "us").message.labels == {"type": "job.failed", "queue": "mail"}


def test_a_token_for_shoutrrr_has_gotifys_form(hushgate):
    added = hushgate.ok("source", "add", "updates", "--for", "shoutrrr", "--json").json
    assert re.fullmatch(r"A[A-Za-z0-9]{14}", added["token"]) and added["token"] in added["snippet"]
    hushgate.ok("source", "add", "older")
    assert "--replace" in hushgate.ok("source", "add", "older", "--for", "gotify").err


def test_a_replay_file_may_have_labels_and_be_in_utf_16(hushgate):
    line = {"at": "2027-01-04T09:00:00Z", "source": "db", "text": "Full", "labels": {"severity": "P1"}}
    (hushgate.folder / "day.jsonl").write_bytes(f"{json.dumps(line)}\r\n".encode("utf-16"))
    assert "🔴" in hushgate.ok("replay", "--file", "day.jsonl").out
