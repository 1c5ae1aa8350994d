"""The whole phone, as its owner reads it. After a change of wording, rewrite the transcripts and read their diff:

REWRITE_TRANSCRIPTS=1 pytest tests/timelines/test_wording.py
"""

import os
import random
import re
from itertools import pairwise
from pathlib import Path

import pytest

from policy.wording.status import open_list
from protocols.formats.alerts import alert_message
from protocols.text import utf16_length
from stream.reports.queries import open_incidents
from tests.support.timeline import DAY, HOUR, MINUTE

SERVICES = "nginx postgres redis cron sshd docker haproxy mysql bind ntp exim squid varnish rabbitmq memcached"
HASH = re.compile(r"~\w|[0-9a-f]{10}")
MACHINERY = re.compile(r"\b(latch|slot|aggregate|allowance)\b")


def alert(name, host, severity, summary, *, resolved=False, said=(), **labels):
    labels = {"alertname": name, "instance": f"{host}:9100", "severity": severity, **labels}
    return alert_message(labels, {"summary": summary, **dict(said)}, None, None, resolved=resolved)


def post(day, *alerts):
    day.simulation.receive([("prometheus", each) for each in alerts])


def a_dead_host(day):
    def everything(resolved):
        yield alert("HostDown", "host07", "critical", "host07 is unreachable", resolved=resolved)
        for name in SERVICES.split():
            yield alert("ServiceDown", "host07", "warning", f"{name} is down on host07", resolved=resolved, unit=name)

    post(day, *everything(False), alert("DiskFull", "db1", "warning", "/var is 91% full on db1", mount="/var"))
    day.wait(6 * MINUTE)
    post(day, *everything(True))
    day.wait(HOUR)


def a_flap(day):
    for n in range(12):
        post(day, alert("LinkDown", "sw1", "critical", "The uplink of sw1 is down", resolved=n % 2 == 1))
        day.wait(7 * MINUTE)
    day.wait(HOUR)


def a_creeping_disk(day):
    for level, used, resolved in (("warning", 86, False), ("critical", 96, False), ("warning", 92, False)):
        post(day, alert("DiskFilling", "db1", level, f"/var is {used}% full on db1", mount="/var", resolved=resolved))
        day.wait(5 * MINUTE)
    post(day, alert("DiskFilling", "db1", "critical", "/var is 96% full on db1", mount="/var", resolved=True))
    day.wait(HOUR)


def a_storm(day):
    post(day, *(alert("DiskFull", f"web{n:03}", "warning", f"/ is full on web{n:03}") for n in range(480)))
    post(day, *(alert("ApiErrors", f"api{n:02}", "critical", f"api{n:02} fails requests") for n in range(19)))
    post(day, alert("OnBattery", "ups1", "critical", "ups1 is on battery, with 9 minutes left"))
    day.wait(10 * MINUTE)


def a_catch_up(day):
    day.go_down(2 * HOUR)
    for n in range(40):
        day.say(f"Build {n} passed", source=f"ci{n % 2}")
        day.wait(MINUTE)
    day.say("Smoke in the kitchen", source="smoke-alarm", severity="critical")
    post(day, alert("CertExpiry", "mail", "warning", "The certificate of mail expires in 6 days"))
    day.wait(80 * MINUTE + 10 * MINUTE)


def a_digest(day):
    post(day, *(alert("DiskFull", f"web{n}", "warning", f"/ is 9{n}% full on web{n}") for n in range(8)))
    post(day, alert("RaidDegraded", "nas", "high", "A disk of nas has failed"))
    for n in range(30):
        day.say(f"Pruned {n} snapshots", kind="receipt")
    day.say("Renewed the certificate", source="certbot", kind="receipt")
    day.say("Delete the old volumes?", source="agent", kind="ask")
    day.wait(HOUR)
    day.wait(DAY - HOUR)


def transcript(day):
    blocks = []
    for message in day.messages:
        text, lines = message.first_text, message.first_text.splitlines()
        if message.file:
            text = "\n".join([*lines[:4], f"({len(lines):,} lines in all)"])
        elif message.text != text:
            text += f"\n--- edited to ---\n{message.text}"
        kind = "file" if message.file else "silent" if message.silent else "PING"
        blocks.append(f"=== {message.at:%a %H:%M} {kind} ===\n{text}\n")
    return "\n".join(blocks)


@pytest.mark.parametrize("story", [a_dead_host, a_flap, a_creeping_disk, a_storm, a_catch_up, a_digest])
def test_the_phone_reads_as_its_transcript(day, story):
    story(day)
    path = Path(__file__).with_name("transcripts") / f"{story.__name__}.txt"
    if os.environ.get("REWRITE_TRANSCRIPTS"):
        path.write_text(transcript(day), encoding="utf-8")
    assert transcript(day) == path.read_text(encoding="utf-8")


@pytest.mark.parametrize("seed", range(6))
def test_no_message_holds_a_hash_and_no_gathered_one_outgrows_a_screen(begin, seed):
    chance, fired = random.Random(seed), []
    day = begin("2027-01-04 20:00", quiet_hours="22:00-07:00", public_url="https://h.example" if seed % 2 else None)
    shown, send, edit = [], day.phone.send, day.phone.edit
    day.phone.send = lambda part, envelope: shown.append(part) or send(part, envelope)
    day.phone.edit = lambda id_, part: shown.append(part) or edit(id_, part)
    for _ in range(12):
        for _ in range(chance.choice([1, 4, 30])):
            name, host = f"Rule{chance.randrange(12)}", f"host{chance.randrange(6)}"
            level, words = chance.choice(["warning", "high", "critical"]), "😀 wrong " * chance.choice([1, 5, 60])
            fired.append((name, host, level, words, f"{chance.getrandbits(128):032x}"))
            post(day, alert(*fired[-1][:4], container=fired[-1][4]))
            day.say("line\n" * chance.choice([1, 9]) + words, source=f"s{chance.randrange(4)}", severity=level)
        post(day, *(alert(*each[:4], container=each[4], resolved=True) for each in fired if chance.random() < 0.1))
        day.go_down(chance.choice([0, 0, 0, HOUR]))
        day.wait(chance.choice([5, 10 * MINUTE, 2 * HOUR]))
    texts = [part.text for part in shown if not part.file]
    pings = [text for text in texts if not text.startswith("Digest")]
    gathered = [text for text in pings if re.search(r": \d+ (alerts?|messages?)\b|\nFrom |All of it", text)]
    assert gathered and not [text for text in texts if HASH.search(text) or MACHINERY.search(text)]
    assert not [text for text in gathered if utf16_length(text) > 1000 or text.count("\n") >= 15]


def test_alerts_with_one_summary_show_the_label_in_which_they_differ(day):
    for zone in ("east", "west"):
        post(day, alert("Slow", "db1", "warning", "db1 is slow", a="1", b="2", c="3", zone=zone))
        day.wait(10 * MINUTE)
    assert day.expect("db1 is slow", "db1 is slow")[1].heading == "🟡 db1 is slow (zone: west)"
    assert sorted(re.findall(r"zone: (\w+)", open_list(day.views, day.settings, day.now))) == ["east", "west"]


def test_an_alert_whose_data_stopped_is_never_called_recovered(day):
    post(day, alert("Hot", "db1", "warning", "db1 is hot"))
    post(day, alert("Hot", "db1", "warning", "db1 is hot", resolved=True, said={"grafana_state_reason": "NoData"}))
    day.wait(2 * DAY)
    assert day.messages[1].heading == "⚪ Its data stopped, so this may not be over: Hot on db1"
    assert not any(re.search("✅|resolved|Recovered", message.text) for message in day.messages)


def test_a_title_that_only_names_the_sender_does_not_lead(day):
    day.say("The shop is down\n3 checks failed", source="ntfy", title="Gatus")
    assert day.messages[0].text == "ntfy: The shop is down\n3 checks failed"


def test_a_reminder_says_how_long_it_has_waited(begin):
    day = begin(latch={"remind_after": "15m"})
    post(day, alert("HostDown", "host07", "critical", "host07 is unreachable"))
    day.wait(16 * MINUTE)
    assert day.messages[1].heading == "🔴 Still down after 15 min, not acknowledged: host07 is unreachable"


def test_a_long_log_is_its_start_its_end_and_a_file(day):
    day.say(log := "\n".join([*(f"step {n}" for n in range(199)), "error: no space left"]))
    day.wait(MINUTE)
    ping, file = day.messages
    assert "step 0" in ping.text and ping.text.endswith("no space left") and ping.text.count("\n") < 15
    assert file.file and log in file.text


def filling(used, level="critical", mount="/var", **how):
    return alert("FsFull", "db1", level, f"{mount} is nearly full", mount=mount, used=str(used), **how)


@pytest.mark.parametrize("order", [1, -1])
def test_a_reading_in_a_label_is_one_outage_to_its_end(day, order):
    post(day, filling(91))
    for before, after in pairwise([91, 92, 93, 91, 94]):
        day.wait(MINUTE)
        post(day, *[filling(after), filling(before, resolved=True)][::order])
        post(day, filling(before, resolved=True), filling(after))  # Prometheus says both again.
    day.wait(5 * MINUTE)
    assert len(day.messages) == 1 and [each.labels["used"] for each in open_incidents(day.views)] == ["94"]
    post(day, filling(94, resolved=True))
    day.wait(2 * DAY)
    day.expect("FsFull — open, critical", "FsFull — resolved")
    assert not day.digests


def test_a_step_down_in_one_request_is_an_edit_and_a_step_up_pings(day):
    post(day, filling(96))
    post(day, filling(96, resolved=True), filling(90, "warning"))
    day.wait(MINUTE)
    assert [message.text.partition(":")[0] for message in day.messages] == ["🟡 Back to warning"]
    post(day, filling(90, "warning", resolved=True))
    post(day, filling(50, "warning", "/srv"))
    post(day, filling(50, "warning", "/srv", resolved=True), filling(99, mount="/srv"))
    day.expect("open, critical", "resolved", "open, normal", "open, critical")


def test_an_ack_of_one_mount_does_not_hide_another_that_fires_as_it_ends(day):
    post(day, first := filling(91))
    day.act("ack", first.anomaly_id, source="prometheus")
    post(day, filling(91, resolved=True), filling(91, mount="/home"))
    day.wait(MINUTE)
    assert any("🔴 /home is nearly full" in ping.first_text for ping in day.messages if not ping.silent)


def test_an_alert_that_fires_again_beside_its_successor_leaves_both_open(day):
    post(day, filling(1))
    post(day, filling(1, resolved=True), filling(2))
    post(day, filling(1), filling(2))
    assert sorted(each.labels["used"] for each in open_incidents(day.views)) == ["1", "2"]


@pytest.mark.parametrize(("severity", "pings"), [("normal", ["07:30"]), ("high", ["07:00", "07:30"])])
def test_what_quiet_hours_held_goes_with_a_digest_that_is_near_unless_it_is_urgent(begin, severity, pings):
    night = begin("2027-01-04 23:00", quiet_hours="22:00-07:00")
    night.say("Pruned 3 logs", kind="receipt")
    night.say("The backup failed", severity=severity)
    night.observe("disk")
    night.wait(10 * HOUR)
    assert [f"{message.at:%H:%M}" for message in night.messages] == pings
    assert "During quiet hours:" in night.messages[0].text and "The backup failed" in night.messages[0].text
    assert night.last_word("disk") == "open, normal"
