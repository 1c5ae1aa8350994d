"""Dead-man checks and the outside watchdog, on a running gateway."""

import os
import re
import subprocess
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from config import loader
from protocols.checks import MAX_UNKNOWN
from protocols.reports import Problem
from tests.support.harness import START, eventually, load_settings, request
from tests.support.process import CHECKOUT, PATIENCE_SECONDS
from tests.support.reading import read
from tests.support.timeline import DAY, HOUR, MINUTE

TOKEN = "token-of-cron"
BASE = {"platforms": {}, "sources": {"cron": {"token": TOKEN}}}
# The clock starts at 09:00.
DAILY = {"cron": "0 10 * * *", "grace_m": 30}
HOURLY = {"period_m": 60, "grace_m": 10}


@pytest.fixture
def start(start_gateway):
    return lambda check: start_gateway(checks={"backup": check}, **BASE)


@pytest.fixture
def heard(capfd):
    """The pings on the console since the last look, digests and edits aside."""

    def look():
        messages = re.split(r"(?m)^\[[\d:]+\] ", capfd.readouterr().out)
        return [text for text in messages if re.match(r"\S .*\n.* from checks", text)]

    return look


def ping(gateway, ending="", method="GET", body=None, slug="backup", token=TOKEN):
    answer = request(gateway.url, method, f"/ping/{token}/{slug}{ending}", body)
    gateway.settle()
    return answer


def down(gateway):
    return gateway.views.checks()["backup"].down


@pytest.mark.parametrize(("check", "late_after"), [(DAILY, 90 * MINUTE), (HOURLY, 70 * MINUTE)])
def test_a_check_that_is_never_pinged_is_late_once_and_a_ping_resolves_it(start, heard, check, late_after):
    gateway = start(check)
    gateway.advance(late_after - 1)
    assert heard() == []
    gateway.advance(2 * DAY)
    (late,) = heard()
    assert "backup — open, high" in read(late) and "is late" in late and "never succeeded" in late
    assert ping(gateway) == (200, b"OK")
    gateway.advance(5)
    (resolved,) = heard()
    assert "backup — resolved" in read(resolved)
    assert gateway.audit().problems == []


@pytest.mark.parametrize("early", [0, 5, -20 * MINUTE])
def test_a_job_that_is_on_time_is_never_heard_of(start, heard, early):
    gateway = start(DAILY)
    gateway.advance(HOUR - early)
    for method, ending in [("HEAD", ""), ("GET", "/"), ("POST", "/0")]:
        assert ping(gateway, ending, method).status == 200
        gateway.advance(DAY)
    assert heard() == [] and gateway.views.value("SELECT count(*) FROM incidents") == 0


@pytest.mark.parametrize(("ending", "words"), [("/fail", "backup failed."), ("/255", "with exit status 255")])
def test_a_failure_shows_the_end_of_its_output(start, heard, ending, words):
    gateway = start(DAILY)
    ping(gateway, ending, "POST", b"\xff" * 1_000_000 + b"no space left")
    (failed,) = heard()
    assert "open, high" in read(failed) and words in failed and "no space left" in failed and len(failed) < 1300


def test_a_run_that_starts_and_does_not_end_is_late_whatever_it_logs(start, heard):
    gateway = start(HOURLY)
    ping(gateway, "/start")
    gateway.advance(9 * MINUTE)
    ping(gateway, "/log", "POST", b"half way")
    assert heard() == []
    gateway.advance(MINUTE + 1)
    assert "started 10 min ago and has not finished" in heard()[0]


def test_cron_is_read_in_the_owners_zone_or_the_checks_own(start_gateway):
    checks = {"owner": {"cron": "0 3 * * *"}, "own": {"cron": "0 3 * * *", "timezone": "Asia/Tokyo"}}
    gateway = start_gateway(checks=checks, timezone="America/Los_Angeles", **BASE)
    assert {slug: check.expected_at for slug, check in gateway.views.checks().items()} == {
        "owner": datetime(2027, 1, 4, 11, tzinfo=UTC),
        "own": datetime(2027, 1, 4, 18, tzinfo=UTC),
    }


@pytest.mark.parametrize("check", [DAILY, HOURLY])
@pytest.mark.parametrize("minutes", [50, 65, 5 * 60])
@pytest.mark.parametrize("asleep", [False, True])
def test_downtime_marks_nothing_late_but_the_next_missed_run_is(start, clock, check, minutes, asleep):
    gateway = start(check)
    if asleep:
        clock.jump(minutes * MINUTE)
        clock.advance(10)
    else:
        gateway.stop()
        clock.advance(minutes * MINUTE)
        gateway = start(check)
    gateway.advance(HOUR)
    # Only the daily job that was due after the gateway came back is known to have missed.
    missed = check is DAILY and minutes < 60
    assert down(gateway) == missed
    digest = gateway.views.members(gateway.views.open_aggregate("digest").id)
    assert ["is unknown" in member.event.payload.text for member in digest] == [True] * (not missed)
    gateway.advance(DAY)
    assert down(gateway)


def test_daily_restarts_do_not_hide_a_dead_job_for_ever(start):
    gateway, found = start(DAILY), []
    gateway.advance(70 * MINUTE)
    for _ in range(3):
        gateway.stop()
        gateway = start(DAILY)
        gateway.advance(DAY)
        found.append(down(gateway))
    assert found == [False, False, True]


def test_a_reload_adds_changes_and_removes_checks(start, tmp_path):
    gateway = start(HOURLY)

    def reload(**checks):
        gateway.gateway.reload(load_settings(tmp_path, checks=checks, **BASE))
        gateway.settle()

    gateway.advance(30 * MINUTE)
    reload(backup=HOURLY, sync=DAILY)
    assert gateway.views.checks()["backup"].expected_at.hour == 10
    reload(backup={"period_m": 600}, sync=DAILY)
    gateway.advance(2 * HOUR)
    assert [each["anomalyId"] for each in gateway.request("GET", "/v1/incidents").body] == ["sync"]
    reload(backup={"period_m": 600})
    assert gateway.request("GET", "/v1/incidents").body == [] and ping(gateway, slug="sync").status == 404
    assert gateway.audit().problems == []


def test_a_wrong_token_or_ending_stores_nothing(start):
    gateway = start(DAILY)
    head = gateway.views.head()
    assert [ping(gateway, ending).status for ending in ("/256", "/-1", "/done", "/%D9%A3")] == [400] * 4
    assert ping(gateway, token="wrong").status == 401
    assert gateway.views.head() == head


def test_a_check_that_names_a_source_takes_only_its_token_and_the_owners(start_gateway):
    checks = {"backup": DAILY | {"source": "nas"}, "sync": DAILY | {"source": "cron"}}
    gateway = start_gateway(checks=checks, **BASE)
    assert ping(gateway, "/fail").status == 403 and not down(gateway)
    assert ping(gateway, slug="sync").status == ping(gateway, token=gateway.token).status == 200


def test_a_jobs_colours_are_left_out(start, heard):
    ping(start(DAILY), "/1", "POST", b"rsync: \x1b[1;31mno space\x1b[0m left")
    assert "rsync: no space left" in heard()[0]


def test_unknown_slugs_get_404_and_only_a_few_are_remembered(start):
    gateway = start(DAILY)
    for hour in range(2):
        head = gateway.views.head()
        slugs = ["bakup", "bakup", *(f"{hour}-{n}" for n in range(MAX_UNKNOWN + 5))]
        assert {request(gateway.url, "GET", f"/ping/{TOKEN}/{slug}").status for slug in slugs} == {404}
        assert gateway.views.head() - head == MAX_UNKNOWN
        gateway.advance(HOUR)
    unknown = gateway.views.unknown_checks(START)
    assert len(unknown) == MAX_UNKNOWN and "bakup" in unknown and "0-0" not in unknown
    assert not gateway.views.value("SELECT 1 FROM events WHERE instr(body, ?)", TOKEN)


def test_the_script_in_the_docs_reports_a_failure_with_curl(start, needs, heard, tmp_path):
    gateway = start(DAILY)
    (tmp_path / "backup.sh").write_text("#!/bin/sh\necho no space left >&2; exit 3")
    (tmp_path / "backup.sh").chmod(0o700)
    (script,) = re.findall(r"(?ms)^```sh\n(.*?)^```", (CHECKOUT / "docs/checks.md").read_text())
    script = script.replace("http://127.0.0.1:8470", gateway.url).replace("TOKEN", TOKEN)
    environment = {"PATH": os.path.dirname(needs("curl"))}
    subprocess.run(script, shell=True, cwd=tmp_path, env=environment, check=True, timeout=PATIENCE_SECONDS)
    gateway.settle()
    assert re.search(r"exit status 3\..*no space left", heard()[0], re.S)


@pytest.mark.parametrize(
    ("check", "complaint"),
    [
        ({}, "either `cron` or `period_m`"),
        ({"cron": "0 3 * * *", "period_m": 5}, "either `cron` or `period_m`"),
        ({"cron": "at three"}, "`checks.backup.cron`.* not a cron schedule"),
        ({"cron": "0 0 30 2 *"}, "`checks.backup.cron`"),
        ({"period_m": 0}, "period_m"),
        ({"period_m": 5, "timezone": "UTC"}, "is for its `cron`"),
    ],
)
def test_a_bad_check_is_a_clear_error(tmp_path, check, complaint):
    with pytest.raises(loader.ConfigError, match=complaint):
        load_settings(tmp_path, checks={"backup": check})


class Outside(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def outside():
    with HTTPServer(("127.0.0.1", 0), Outside) as server:
        server.paths, server.status, server.body = [], 200, b"OK"
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_the_watchdog_is_pinged_only_while_the_gateway_is_healthy_and_its_url_stays_secret(
    tmp_path, start_gateway, outside, clock, caplog
):
    gateway = start_gateway(watchdog_url=f"http://127.0.0.1:{outside.server_port}/s3cret", **BASE)

    def pings_after(seconds):
        clock.advance(seconds)
        gateway.settle()
        eventually(lambda: not gateway.node("outside-watchdog").actor.describe()["calling"])
        return len(outside.paths)

    assert [pings_after(seconds) for seconds in (1, 4, 59, 1)] == [0, 1, 1, 2]
    problems = [Problem("the disk is full", serious=True)]
    gateway.node("disk").actor.problems = lambda: problems
    assert gateway.request("GET", "/healthz").status == 503 and pings_after(60) == 2
    problems, outside.status = [Problem("the disk is nearly full")], 500
    assert pings_after(60) == 3 and set(outside.paths) == {"/s3cret"}
    shown = [gateway.request("GET", path).body for path in ("/v1/status", "/v1/actors")]
    assert "it answered 500" in str(shown)
    assert "s3cret" not in str([shown, caplog.text, loader.shown(tmp_path / "config.yaml")])


@pytest.mark.parametrize(
    ("body", "trouble"),
    [
        (b"OK (not found)", "no such check"),
        (b"OK (rate limited)", "too frequent"),
        (b'{"ok":false,"msg":"No such monitor"}', "refused"),
        (b"\n<!DOCTYPE html><title>Sign in</title>" + b" " * 5000, "not a ping URL"),
    ],
    ids=["wrong check", "rate limited", "refused", "web page"],
)
def test_a_ping_that_gets_a_200_but_is_not_counted_is_trouble(start_gateway, outside, clock, body, trouble):
    gateway = start_gateway(watchdog_url=f"http://127.0.0.1:{outside.server_port}/typo", **BASE)

    def problems_after(answer):
        outside.body = answer
        clock.advance(60)
        gateway.settle()
        eventually(lambda: not gateway.node("outside-watchdog").actor.describe()["calling"])
        gateway.settle()
        return [each["what"] for each in gateway.request("GET", "/v1/status").body["problems"]]

    (problem,) = problems_after(body)
    assert "watchdog_url" in problem and trouble in problem
    assert problems_after(b"OK") == problems_after(b'{"ok":true}') == problems_after(b"") == []
