"""Two hosts, as real processes with a data folder each."""

import re
import signal
import subprocess
import time
from contextlib import ExitStack, suppress

import pytest

from tests.support.full_disk import post_until_refused, start_with_reserve
from tests.support.harness import observation
from tests.support.process import CHECKOUT, Installation, wait_until
from tests.support.shared_store import PREFIX
from tests.support.traffic import TOKEN, Traffic

DURABLE = ("--appendonly", "yes", "--appendfsync", "always")


@pytest.fixture
def host(tmp_path):
    """Makes an installation on this Redis."""
    with ExitStack() as hosts:

        def make(name, url, lease_s=4, **config):
            (tmp_path / name).mkdir()
            installation = hosts.enter_context(Installation(tmp_path / name))
            installation.settings = {
                "http": {"listen": "127.0.0.1:0", "token": TOKEN},
                "redis": {"url": url},
                "stream": {"backend": "redis", "prefix": PREFIX, "lease_s": lease_s},
                **config,
            }
            installation.configure(**installation.settings)
            return installation

        yield make


def owns(gateway):
    with suppress(ConnectionError):  # As its role changes, a connection may be dropped.
        return gateway.request("GET", "/healthz").status == 200
    return False


def head(gateway):
    return gateway.request("GET", "/v1/status").body["counts"]["head"]


def offer(gateway, text="offered"):
    return gateway.request("POST", "/v1/messages", {"source": "test", "text": text})


def test_the_standby_takes_over_from_a_killed_owner_and_loses_nothing(host, start_redis):
    url = start_redis(*DURABLE).url
    a, b = (host(name, url, lease_s=8, burst={"free": 100_000}) for name in "ab")
    owner, standby = a.start(), b.start()
    owner.wait_for_receipt(incident := owner.request("POST", "/v1/messages", observation("disk")).body["flowId"])
    ci_token = a.ok("source", "add", "ci", "--can", "read", "--json").json["token"]

    refusal = offer(standby)
    assert (refusal.status, owns(standby)) == (503, False) and owner.url in refusal.body["error"]
    assert "this host is the standby" in b.ok("status").out
    wait_until(lambda: "delivery.confirmed" in b("trace", incident).out)
    silence = a.ok("silence", "add", "alertname=disk").out.strip()
    assert "spooled" in b.ok("send", "from a cron job on the standby").out
    owner.wait_for_console("from a cron job on the standby")
    wait_until(lambda: (b.data / "sources" / "ci.token").exists())

    with Traffic(owner.url, standby.url) as traffic:
        traffic.wait_for_more()
        owner.kill()
        traffic.wait_for_more()
    wait_until(lambda: all(text in owner.console + standby.console for text in traffic.accepted))
    assert traffic.is_stored_once_in(b.data / "stream.sqlite")

    repeat = standby.request("POST", "/v1/messages", observation("disk")).body["flowId"]
    wait_until(lambda: "a repeat of an open incident" in b.ok("trace", repeat).out)
    assert "disk is open" not in standby.console
    assert standby.request("POST", "/v1/messages", {"text": "built"}, ci_token).status == 202
    (listed,) = standby.request("GET", "/api/v2/alerts?filter=alertname=disk", None, ci_token).body
    assert listed["status"]["silencedBy"] == [silence]
    assert b.ok("audit", "--json").json["ok"]


def test_a_frozen_owner_wakes_as_the_standby_and_the_new_one_takes_the_answer(host, start_redis, live_telegram):
    redis, telegram = start_redis(*DURABLE), live_telegram
    a, b = (host(name, redis.url, platforms={"telegram": telegram.settings}) for name in "ab")
    owner, standby = a.start(), b.start()
    both = ["--url", f"{standby.url},{owner.url}", "--token", TOKEN]
    asking = subprocess.Popen([*a.command, "ask", "Deploy?", "--choice", "yes", *both], stdout=subprocess.PIPE)
    try:
        wait_until(lambda: telegram.pings and telegram.listeners)
        wait_until(lambda: not owner.request("GET", "/v1/status").body["counts"]["queued"])
        assert telegram.most_listeners == 1
        owner.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: owns(standby))
        since = head(standby)
        standby.wait_for_receipt(standby.post("while it was frozen"))
        owner.process.send_signal(signal.SIGCONT)
        with suppress(ConnectionError):
            assert offer(owner).status == 503
        owner.wait_for_log("this host is the standby")

        telegram.taps(telegram.pings[0], "yes")
        assert (asking.communicate(timeout=60)[0], asking.returncode) == (b"yes\n", 0)
    finally:
        asking.kill()
        asking.wait()
    wait_until(lambda: head(owner) == head(standby) > since)
    assert [actor["name"] for actor in a.ok("dump", "--json").json["children"]] == ["control", "ingress"]
    assert len(telegram.pings) == 2 and not list(a.data.glob("diverged-*"))
    standby.stop()
    wait_until(lambda: owns(owner))
    assert a.ok("audit", "--json").json["ok"]


def test_without_redis_senders_are_refused_and_the_owner_is_told_once(host, start_redis):
    redis = start_redis(*DURABLE)
    a, b = (host(name, redis.url, lease_s=2) for name in "ab")
    hosts = [a.start(), b.start()]

    def consoles():
        return "".join(each.console for each in hosts)

    wait_until(lambda: offer(hosts[0], "before").status == 202 and "before" in consoles())
    redis.kill()

    assert offer(hosts[0]).status == 503
    assert "spooled" in a.ok("send", "during the outage").out
    wait_until(lambda: "cannot use Redis" in consoles())
    assert "TROUBLE: cannot use Redis" in a("status").out
    time.sleep(2)  # The other host noticed within a second, and would have told by now.
    redis.start()

    wait_until(lambda: "during the outage" in consoles() and "(edit) hushgate works again" in consoles())
    assert consoles().count("cannot use Redis") == 1 and "offered" not in consoles()
    assert all(len(re.findall("ERROR|WARNING", each.log)) <= 5 for each in hosts)
    assert len(redis.client.client_list()) <= 8


def test_the_standby_tells_when_the_owner_dies_along_with_redis(host, start_redis):
    redis = start_redis(*DURABLE)
    owner, standby = (host(name, redis.url, lease_s=2).start() for name in "ab")
    redis.kill()
    owner.kill()
    standby.wait_for_console("hushgate cannot use Redis")


def test_a_store_moves_to_redis_and_back_and_outlives_a_wiped_redis(host, start_redis):
    redis = start_redis(*DURABLE)
    a, b = host("a", redis.url), host("b", redis.url)
    a.configure()
    embedded = a.start()
    flows = [embedded.post("embedded")]
    embedded.stop()

    a.configure(**a.settings)
    owner, standby = a.start(), b.start()
    redis.client.flushall()
    owner.wait_for_log("Redis has less")
    wait_until(lambda: owns(owner))
    flows.append(owner.post("shared"))
    owner.stop()
    wait_until(lambda: owns(standby))
    standby.stop()

    b.configure()
    alone = b.start()
    assert all("message.requested" in alone.kinds(flow) for flow in flows) and b.ok("audit")
    alone.stop()

    # Each has now gone its own way, and neither history may silently replace the other.
    again = a.start()
    wait_until(lambda: owns(again))
    again.post("another way")
    b.configure(**b.settings)
    assert "is not a copy of the log in Redis" in b("run").err


def test_no_log_is_begun_on_a_redis_that_could_lose_messages_and_one_weakened_later_is_told_of(host, start_redis):
    redis = start_redis("--appendonly", "yes")
    a = host("a", redis.url)
    refusal = a("run")
    assert "until it is set to `appendfsync always`. Set that" in refusal.complaint and not redis.client.keys()

    redis.client.config_set("appendfsync", "always")
    a.start().stop()
    redis.client.config_set("maxmemory-policy", "allkeys-lru")
    gateway, weak = a.start(), "until it is set to `maxmemory-policy noeviction`"
    gateway.wait_for_console(weak)
    assert weak in a("status").out and owns(gateway)


def test_an_owner_with_a_full_disk_makes_way_only_for_a_standby(hushgate, disk, host, start_redis):
    b = host("b", start_redis(*DURABLE).url)
    hushgate.configure(**b.settings, data_dir=str(hushgate.folder / "disk" / "data"))
    owner = start_with_reserve(hushgate)
    disk.fill()
    with suppress(ConnectionError):
        post_until_refused(owner)
    owner.wait_for_console("is full")

    standby = b.start()
    standby.wait_for_console("so a standby has taken over")
    standby.wait_for_receipt(standby.post("an ordinary message"))
    assert not owns(owner) and b.ok("audit")


def test_it_works_under_the_documented_acl_and_says_what_it_cannot_check(host, start_redis):
    redis = start_redis(*DURABLE)
    documented = re.search(r"user hushgate (.+)", (CHECKOUT / "docs" / "standby.md").read_text())[1]
    rules = documented.replace("PASSWORD", "sesame-password").replace("~hushgate", f"~{PREFIX}")
    redis.client.execute_command("ACL", "SETUSER", "hushgate", *rules.split())
    url = redis.url.replace("//", "//hushgate:sesame-password@")
    a, b = host("a", url), host("b", url)
    owner = a.start()
    flow = owner.post("hello")
    redis.client.execute_command("ACL", "SETUSER", "hushgate", "-config")
    standby = b.start()
    owner.stop()
    wait_until(lambda: owns(standby))
    standby.wait_for_receipt(flow)
    assert standby.log.count("does not allow CONFIG GET") == 1 and "WARNING" not in owner.log
