"""Silences with the real command, amtool, Alertmanager and Prometheus."""

import json
import random
import subprocess
from datetime import UTC, datetime, timedelta

import msgspec

from protocols.matchers import ApiMatcher, Matcher
from tests.support.alertmanager import running_alertmanager
from tests.support.harness import request
from tests.support.matchers import NAMES, random_labels, random_matchers
from tests.support.process import PATIENCE_SECONDS, wait_until

JSON = {"Content-Type": "application/json"}


def alerts(gateway):
    return gateway.request("GET", "/api/v2/alerts").body


def test_the_shell_adds_lists_and_expires(hushgate):
    gateway = hushgate.start()
    gateway.request("POST", "/api/v2/alerts", [{"labels": {"alertname": "Old", "instance": "host04"}}])
    wait_until(lambda: alerts(gateway))
    later = hushgate.ok("silence", "add", 'instance=~"host0[3-5].*"', "--from", "tomorrow 22:00", "--until", "23:00")
    assert "22:00:00 until" in later.err and "It matches 1 open alert." in later.err
    id_ = hushgate.ok("silence", "add", "source=cron", "--for", "good", "--comment", "noisy").out.strip()
    first, second = hushgate.ok("silence", "list").out.splitlines()[1:]
    assert first.split()[:2] == [id_, "active"] and "for good" in first and "pending" in second
    hushgate.ok("silence", "expire", id_[:8])
    assert [each["id"] for each in hushgate.ok("silence", "list", "--json").json] == [later.out.strip()]
    assert "silence everything" in hushgate("silence", "add", 'a=~".*"').complaint
    assert "instance=db1" in hushgate("silence", "add", "db1").complaint
    assert "a length like" in hushgate("silence", "add", "a=b", "--for", "2").complaint
    assert "no silence" in hushgate("silence", "expire", "zzz").complaint


def test_amtool_adds_queries_updates_and_expires(hushgate, needs, tmp_path):
    gateway = hushgate.start()
    url = hushgate.ok("source", "add", "amtool", "--can", "read,silence").out.strip()

    def amtool(*words):
        command = [needs("amtool"), f"--alertmanager.url={url}", *words]
        return subprocess.check_output(command, text=True, timeout=PATIENCE_SECONDS, env={"HOME": tmp_path}).strip()

    id_ = amtool("silence", "add", "DiskFull", "instance=~db.*", "--author=me", "--comment=new disks", "--duration=2h")
    amtool("alert", "add", "DiskFull", "instance=db1")
    amtool("alert", "add", "DiskFull", "instance=web1")
    gateway.wait_for_console("web1")
    assert json.loads(amtool("alert", "query", "-o", "json"))[0]["labels"]["instance"] == "web1"
    assert "suppressed" in amtool("alert", "query", "--silenced", "instance=db1")
    assert amtool("silence", "query", "-q", "alertname=DiskFull") == id_
    assert id_ in amtool("silence", "update", id_, "--duration=4h", "--comment=slower")
    assert "slower" in amtool("silence", "query") and "console" in amtool("config", "routes")
    assert "db1" not in gateway.console
    amtool("silence", "expire", id_)
    gateway.wait_for_console("db1")
    assert (amtool("silence", "query", "-q"), amtool("silence", "query", "-q", "--expired")) == ("", id_)


def test_the_same_alerts_are_silenced_and_inhibited_as_by_alertmanager(hushgate, needs, tmp_path):
    chance, now = random.Random(5), datetime.now(UTC)
    rules, silences, label_sets = [], [], []
    for case in map(str, range(200)):
        sides = {
            f"{side}_matchers": [f"case={case}", *map(str, random_matchers(chance, 0, 2))]
            for side in ("source", "target")
        }
        rules.append({**sides, "equal": chance.sample(NAMES, chance.randint(0, 2))})
        label_sets += [{"case": case, "id": str(number), **random_labels(chance)} for number in range(15)]
        for _ in range(2):
            own = [Matcher("case", "=", case)] * (chance.random() < 0.99)
            matchers = msgspec.to_builtins([ApiMatcher.of(each) for each in (*own, *random_matchers(chance, 1, 2))])
            start = now + timedelta(hours=chance.choice((-1, 0, 0, 1)))
            times = {"startsAt": start.isoformat(), "endsAt": (now + timedelta(hours=2)).isoformat()}
            silences.append({"matchers": matchers, **times, "createdBy": "me", "comment": ""})
    expired = set(chance.sample(range(len(silences)), 40))
    posted = [{"labels": labels, "endsAt": (now + timedelta(hours=1)).isoformat()} for labels in label_sets]

    def load(url, token):
        """Gives the silences that were taken, and a way to look at the alerts."""

        def call(method, path, body=None):
            return request(url, method, f"/api/v2/{path}", body, token, JSON)

        answers = [call("POST", "silences", each) for each in silences]
        numbers = {each.body["silenceID"]: number for number, each in enumerate(answers) if each.status == 200}
        assert all(call("DELETE", f"silence/{id_}").status == 200 for id_, n in numbers.items() if n in expired)
        assert call("POST", "alerts", posted).status == 200
        return set(numbers.values()), lambda: {
            alert["fingerprint"]: (
                status["state"],
                {numbers[id_] for id_ in status["silencedBy"]},
                status["inhibitedBy"] != [],
            )
            for alert in call("GET", "alerts").body
            for status in [alert["status"]]
        }

    hushgate.configure(inhibit_rules=rules)
    gateway = hushgate.start()
    config = {
        "route": {"receiver": "null", "group_wait": "1h"},
        "receivers": [{"name": "null"}],
        "inhibit_rules": rules,
    }
    with running_alertmanager(needs("prometheus-alertmanager"), tmp_path, config) as url:
        (taken, theirs), (we_took, ours) = load(url, None), load(gateway.url, gateway.token)
        assert taken == we_took
        wait_until(
            lambda: ours() == theirs(),
            lambda: [(k, v) for o in [ours()] for k, v in theirs().items() if o.get(k) != v][:5],
        )
    verdicts = list(ours().values())
    assert len(verdicts) == 3000 and sum(state == "active" for state, _, _ in verdicts) > 300
    assert sum(bool(by) for _, by, _ in verdicts) > 300 and sum(inhibited for *_, inhibited in verdicts) > 200
