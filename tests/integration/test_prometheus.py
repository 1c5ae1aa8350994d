"""The alerts route on a running gateway: bad input, downtime, and the real Prometheus and amtool."""

import json
import random
import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from ruamel.yaml import YAML

from hushgate.setup.snippets import snippet
from tests.support.alerting import alert
from tests.support.harness import request
from tests.support.process import CHECKOUT, PATIENCE_SECONDS, wait_until
from tests.support.reading import states_in
from tests.support.timeline import HOUR, MINUTE

PATH = "/api/v2/alerts"
TOKEN = "token-of-lab"
DOCS = (CHECKOUT / "docs/prometheus.md").read_text()


@pytest.fixture
def start(start_gateway):
    return lambda: start_gateway(platforms={}, sources={"lab": {"token": TOKEN}})


def post(gateway, *alerts):
    answer = gateway.request("POST", PATH, alerts, TOKEN)
    gateway.settle()
    return answer


def open_incidents(gateway):
    listed = gateway.request("GET", "/v1/incidents").body
    return {each["anomalyId"].partition("~")[0]: each["repeatCount"] for each in listed}


def test_a_wrong_token_stores_nothing(start, clock):
    gateway = start()
    head = gateway.views.head()
    assert gateway.request("POST", PATH, [alert("Disk", clock.now())], "wrong").status == 401
    assert gateway.views.head() == head


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        (7, "must be an object"),
        ({"labels": {}}, "at least one label"),
        ({"labels": {"a": 1}}, "`labels`"),
        ({"labels": {"a": "b"}, "endsAt": "soon"}, "`endsAt`"),
    ],
)
def test_one_bad_alert_does_not_cost_the_good_ones(start, clock, bad, complaint):
    gateway = start()
    status, answer = post(gateway, alert("Disk", clock.now()), bad, alert("Load", clock.now()))
    assert status == 400 and "1 alert refused, 2 stored; `$[1]`" in answer["error"] and complaint in answer["error"]
    assert open_incidents(gateway) == {"Disk": 0, "Load": 0}


@pytest.mark.parametrize("part", ["labels", "annotations"])
@pytest.mark.parametrize(
    ("names", "size"), [(["instance", "summary", "runbook_url", "log"], 300_000), (range(30_000), 9)]
)
def test_a_huge_alert_is_cut_and_heard(start, clock, capsys, part, names, size):
    gateway, huge = start(), alert("Disk", clock.now())
    huge[part] = {**huge.get(part, {}), **{str(name): "https://" + "x" * size for name in names}}
    assert post(gateway, huge).status == 200
    assert "Disk" in capsys.readouterr().out
    assert gateway.views.value("SELECT max(length(body)) FROM events") < 20_000


def test_a_time_with_no_zone_is_in_utc(start, clock):
    gateway = start()
    for minutes, after in [(1, {"Disk": 0}), (-1, {})]:
        end = f"{clock.now() + timedelta(minutes=minutes):%FT%T}"
        assert post(gateway, alert("Disk", clock.now()) | {"startsAt": "2020-01-01T00:00:00", "endsAt": end})[0] == 200
        assert open_incidents(gateway) == after


@pytest.mark.parametrize(("items", "limit"), [(50_001, "50,000 alerts"), (1_100_000, "2,000,000 values")])
def test_a_request_of_too_many_items_is_refused_whole(start, items, limit):
    status, answer = start().request("POST", PATH, b"[%b]" % b",".join([b"{}"] * items), TOKEN)
    assert status == 413 and limit in answer["error"]


def test_every_resend_from_many_connections_is_counted(start, clock):
    gateway, names = start(), [f"A{n}" for n in range(20)]
    batch = [alert(name, clock.now(), severity="info") for name in names]
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: gateway.request("POST", PATH, batch, TOKEN).status, range(100))) == {200}
    gateway.settle()
    assert open_incidents(gateway) == dict.fromkeys(names, 99)
    assert gateway.audit().problems == []


def test_an_alert_that_was_refused_is_stored_in_full_when_it_comes_again(start, clock):
    gateway = start()
    gateway.gateway.services.journal.disk_full = True
    assert post(gateway, alert("Disk", clock.now())).status == 503
    gateway.gateway.services.journal.disk_full = False
    assert post(gateway, alert("Disk", clock.now())).status == 200
    assert open_incidents(gateway) == {"Disk": 0}


@pytest.mark.parametrize("gap", ["down", "asleep", "asleep until just before the end", "frozen"])
def test_a_gap_expires_nothing_before_a_resend_could_come(start, clock, gap):
    gateway = start()
    post(gateway, alert("Disk", clock.now()))
    if gap == "down":
        gateway.stop()
        clock.advance(HOUR)
        gateway = start()
    elif gap == "frozen":
        clock.advance(HOUR)
    else:
        clock.jump(HOUR if gap == "asleep" else 4 * MINUTE - 15)
        clock.advance(10)
    gateway.advance(3 * MINUTE)
    assert open_incidents(gateway) == {"Disk": 0}
    gateway.advance(3 * MINUTE)
    assert open_incidents(gateway) == {"Disk": 0, "lab/stopped-reporting": 0}
    post(gateway, alert("Disk", clock.now()))
    assert open_incidents(gateway) == {"Disk": 1}
    assert gateway.audit().problems == []


ODD = [None, True, -1, 10**30, 1.5, [], {}, [[]], {"": ""}, {"a": None}, "", "\x00", "\ud83d", "é" * 3000, {"\n": "\n"}]
ODD += ["0001-01-01T00:00:00+23:59", "0002-01-01T00:00:00Z", "9999-12-31T23:59:59-23:59", "2027-01-04T09:00:00"]


def test_seeded_fuzzing_finds_no_server_error(start, clock):
    gateway, chance = start(), random.Random(6)
    bodies = [b"", b"{}", b"[1e999]", b"[" * 100_000, b'[{"labels":' + b"[" * 5000 + b"]" * 5000 + b"}]"]
    for _ in range(300):
        batch = [alert(chance.choice("AB"), clock.now(), chance.choice([-1, 60])) for _ in range(3)]
        victim = chance.choice([batch[0], batch[1]["labels"], batch[2]["annotations"]])
        victim[chance.choice([*victim, "startsAt"])] = chance.choice(ODD)
        body = bytearray(json.dumps(batch).encode())
        for _ in range(chance.choice([0, 0, 1, 3])):
            body[chance.randrange(len(body))] = chance.randrange(256)
        bodies.append(bytes(body))
    assert {request(gateway.url, "POST", PATH, body, TOKEN).status for body in bodies} == {200, 400}
    gateway.advance(HOUR)
    assert gateway.audit().problems == [] and gateway.gateway.problems() == []
    assert not gateway.views.value("SELECT 1 FROM message_ids WHERE id LIKE 'latch-failed%'")


def from_the_docs(language, gateway):
    blocks = re.findall(rf"(?ms)^```{language}\n(.*?)^```", DOCS)
    address = gateway.url.removeprefix("http://")
    return [block.replace("127.0.0.1:8470", address).replace("TOKEN", TOKEN) for block in blocks]


def test_amtool_opens_and_resolves_an_alert(start, needs, tmp_path):
    gateway = start()
    environment = {"PATH": needs("amtool").rpartition("/")[0], "HOME": tmp_path}
    for command, after in zip(from_the_docs("sh", gateway)[0].splitlines(), [{"Trial/db-1": 0}, {}], strict=True):
        done = subprocess.run(command, shell=True, env=environment, capture_output=True, timeout=PATIENCE_SECONDS)
        assert (done.returncode, done.stderr) == (0, b"")
        gateway.settle()
        assert open_incidents(gateway) == after


class Exporter(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(b"node_filesystem_avail_bytes %d\nnode_filesystem_size_bytes 100\n" % self.server.free)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def exporter():
    with HTTPServer(("127.0.0.1", 0), Exporter) as server:
        server.free = 5
        Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@contextmanager
def prometheus(program, folder, exporter, config, *rules):
    config["global"] = {"evaluation_interval": "200ms", "scrape_interval": "1s"}
    target = {"targets": [f"127.0.0.1:{exporter.server_port}"], "labels": {"instance": "db-1"}}
    config |= {"rule_files": ["rules.yml"], "scrape_configs": [{"job_name": "node", "static_configs": [target]}]}
    YAML().dump(config, folder / "prometheus.yml")
    YAML().dump({"groups": [group for each in rules for group in each["groups"]]}, folder / "rules.yml")
    flags = ["--storage.tsdb.path=tsdb", "--web.listen-address=127.0.0.1:0", "--rules.alert.resend-delay=1s"]
    with subprocess.Popen([program, "--config.file=prometheus.yml", *flags], cwd=folder) as process:
        try:
            yield
        finally:
            process.kill()


def test_a_rule_that_fires_and_resolves_pings_twice_and_killing_prometheus_resolves_nothing(
    hushgate, needs, exporter, tmp_path
):
    hushgate.configure(sources={"lab": {"token": TOKEN}})
    gateway = hushgate.start()
    config, *rules = map(YAML().load, [snippet("prometheus", gateway.url, TOKEN), *from_the_docs("yaml", gateway)])
    # The manual's Watchdog is never listed as open, so this one shows what a kill does to an ordinary alert.
    alive = {"alert": "PrometheusIsAlive", "expr": "vector(1)", "labels": {"severity": "info"}}
    rules.append({"groups": [{"name": "always-firing", "rules": [alive]}]})
    with prometheus(needs("prometheus"), tmp_path, exporter, config, *rules):
        wait_until(lambda: open_incidents(gateway).get("DiskFull/db-1", 0) >= 3)
        exporter.free = 4
        wait_until(lambda: open_incidents(gateway)["DiskFull/db-1"] >= 6)
        exporter.free = 50
        wait_until(lambda: "DiskFull/db-1" not in open_incidents(gateway))
        resends = open_incidents(gateway)["PrometheusIsAlive"]
        wait_until(lambda: open_incidents(gateway)["PrometheusIsAlive"] > resends + 1)
    wait_until(lambda: "lab/stopped-reporting" in open_incidents(gateway))
    gateway.wait_for_console("lab stopped reporting")
    assert "PrometheusIsAlive" in open_incidents(gateway)
    printed = re.split(r"(?m)^\[[\d:]+\] ", gateway.console)
    pings = [(name, state) for text in printed for (source, name), state in states_in(text).items() if source == "lab"]
    assert pings == [("DiskFull", "open, critical"), ("DiskFull", "resolved")], gateway.console
    assert "db-1 has 5% of its disk left" in gateway.console
    assert hushgate.ok("audit", "--json").json["problems"] == []


def test_a_host_that_dies_in_a_silence_pings_when_it_ends_whatever_restarts(hushgate, needs, exporter, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    hushgate.configure(sources={"lab": {"token": TOKEN}}, http={"listen": address})
    first = hushgate.start()
    id_ = hushgate.ok("silence", "add", "instance=db-1", "--for", "1h").out.strip()
    rule = {"alert": "HostDown", "expr": "up == 0", "labels": {"severity": "critical"}}
    config, rules = YAML().load(snippet("prometheus", first.url, TOKEN)), {"groups": [{"name": "a", "rules": [rule]}]}
    exporter.shutdown()
    exporter.server_close()
    with prometheus(needs("prometheus"), tmp_path, exporter, config, rules):
        wait_until(lambda: open_incidents(first).get("HostDown/db-1", 0) >= 2)
        first.kill()
        second = hushgate.start()
        resends = open_incidents(second)["HostDown/db-1"]
        wait_until(lambda: open_incidents(second)["HostDown/db-1"] > resends)
        assert second.request("GET", PATH).body[0]["status"]["silencedBy"] == [id_]
        assert "db-1" not in first.console + second.console
        # It is shortened and not expired, so that it ends by its timer.
        ends_at = datetime.now(UTC) + timedelta(seconds=2)
        silence = second.request("GET", f"/api/v2/silence/{id_}").body | {"endsAt": ends_at.isoformat()}
        assert second.request("POST", "/api/v2/silences", silence).body == {"silenceID": id_}
        second.wait_for_console("db-1")
        assert datetime.now(UTC) >= ends_at
    assert hushgate.ok("audit", "--json").json["problems"] == []
