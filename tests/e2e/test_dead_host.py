"""One cause is one ping, with the real Prometheus, which sends each rule's alerts by themselves."""

import signal
import subprocess

from ruamel.yaml import YAML

from hushgate.setup.snippets import snippet
from tests.support.process import wait_until

TOKEN = "token-of-lab"


def write_rules(folder, *, host_is_down):
    def rule(name, host, severity, fires):
        labels = {"instance": f"{host}:9100", "severity": severity}
        return {"alert": name, "expr": f"vector({int(fires)}) > 0", "labels": labels}

    rules = [rule("HostDown", "host07", "critical", host_is_down)]
    rules += [rule(f"Service{n}", "host07", "warning", host_is_down) for n in range(15)]
    rules += [rule("DiskFull", "host08", "warning", True)]
    YAML().dump({"groups": [{"name": "all", "rules": rules}]}, folder / "rules.yml")


def test_a_host_that_dies_with_its_services_is_one_ping_and_its_return_is_one(hushgate, needs, tmp_path):
    def steady(incidents):
        """So many are open, and each has been resent since."""
        wait_until(lambda: len(repeats()) == incidents)
        before = max(repeats())
        wait_until(lambda: min(repeats()) > before + 1)

    def repeats():
        return [each["repeatCount"] for each in gateway.request("GET", "/v1/incidents").body]

    hushgate.configure(sources={"lab": {"token": TOKEN}})
    gateway = hushgate.start()
    config = YAML().load(snippet("prometheus", gateway.url, TOKEN))
    config |= {"global": {"evaluation_interval": "200ms"}, "rule_files": ["rules.yml"]}
    YAML().dump(config, tmp_path / "prometheus.yml")
    write_rules(tmp_path, host_is_down=True)
    flags = ["--storage.tsdb.path=tsdb", "--web.listen-address=127.0.0.1:0", "--rules.alert.resend-delay=1s"]
    with subprocess.Popen([needs("prometheus"), "--config.file=prometheus.yml", *flags], cwd=tmp_path) as prometheus:
        try:
            steady(17)
            write_rules(tmp_path, host_is_down=False)
            prometheus.send_signal(signal.SIGHUP)
            steady(1)
        finally:
            prometheus.kill()
    assert gateway.request("GET", "/v1/status").body["counts"]["pingsLastDay"] == 3, gateway.console
    assert hushgate.ok("audit", "--json").json["problems"] == []
