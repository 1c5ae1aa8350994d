"""The page's lists are true, tell things apart, and leave nothing out of reach."""

import re
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from datetime import timedelta
from pathlib import Path

import pytest

from config.state.folder import DataFolder
from protocols.advice import Advised
from protocols.inbound import Answer
from stream.reports import open_list, search
from stream.reports.advice import weeks_advice
from tests.support.browser import BAD_DAY, live_a_bad_day
from tests.support.chats import stored
from tests.support.fortnight import Fortnight
from tests.support.harness import START, eventually, load_settings, observation
from tests.support.judging import LONG_LEASE
from tests.support.screens import alert, link_to, markup, read, tap


@pytest.fixture
def gateway(start_gateway):
    return start_gateway(platforms={}, heartbeat=LONG_LEASE, quiet_hours="09:30-20:00", **BAD_DAY)


def question(text, source="agent", **fields):
    return {"source": source, "kind": "ask", "text": text, **fields}


def waiting(gateway):
    return read(gateway, "/").partition("Latest messages")[0]


def test_a_snooze_that_ends_in_quiet_hours_waits_on_the_owner(gateway):
    gateway.send(observation("disk"))
    assert tap(gateway, ["monitor", "disk"], "snooze 2h").body["told"] == "Snoozed for 2 h: 1 incident."
    assert tap(gateway, ["monitor", "disk"], "snooze a while").status == 400
    gateway.advance(7100)
    assert "All quiet" in waiting(gateway)
    gateway.advance(200)
    assert "disk is open" in waiting(gateway)


def test_a_plain_critical_waits_until_it_is_acknowledged(gateway):
    flow = gateway.send({"source": "hall", "text": "Smoke", "severity": "critical"})
    gateway.advance(1000)
    assert waiting(gateway).count("Smoke") == 1
    assert tap(gateway, gateway.trace(flow)[0]["sequence"], "ack").body["done"]
    assert "All quiet" in waiting(gateway) and gateway.audit().ok


def test_open_questions_hide_neither_the_latest_messages_nor_an_urgent_question_nor_each_other(gateway):
    gateway.send({"source": "ci", "text": "The build passed"})
    for n in range(55):
        gateway.send(question(f"Step {n}?", f"agent-{n % 11}"))
        gateway.advance(25)
    soon = (gateway.clock.now() + timedelta(minutes=5)).isoformat()
    gateway.send(question("Fail over?", "agent-0", severity="critical", expiresAt=soon))

    assert "The build passed" in read(gateway, "/")
    assert waiting(gateway).index("Fail over?") < waiting(gateway).index("Step")
    listed = read(gateway, first := link_to(gateway, "/", "All 56")) + read(gateway, link_to(gateway, first, "Next"))
    assert all(listed.count(f"Step {n}?") == 1 for n in range(55))


def test_cards_show_what_tells_them_apart_and_all_of_their_facts(gateway):
    gateway.send([alert("DiskFull", "db1", mountpoint=at, env=env) for at, env in (("/var", "prod"), ("/srv", "qa"))])
    gateway.send([{**observation(name, text="Look"), "title": "Trouble"} for name in ("replica-lag", "slow-disk")])
    gateway.send(question("Delete these?", evidence={"evidence": {"volumes": [f"vol-{n}" for n in range(40)]}}))
    gateway.send(observation("log", text="It broke\n" + "a line of the log\n" * 100 + "the cause"))

    shown = waiting(gateway)
    for words in ("db1 (env: prod)", "db1 (env: qa)", "mountpoint: /srv", "replica-lag", "slow-disk", "vol-39"):
        assert words in shown
    assert "the cause" in shown


def test_history_tells_alerts_that_read_the_same_apart_and_a_trace_has_their_labels(gateway):
    gateway.send([alert("DiskFull", "db1", mountpoint=at) for at in ("/var", "/srv", "/srv")])
    history = read(gateway, "/history")
    assert "DiskFull on db1 (mountpoint: /var)" in history and "DiskFull on db1 (mountpoint: /srv)" in history
    assert "db1 (" not in read(gateway, link_to(gateway, "/history", "2 reports"))
    assert "mountpoint: /srv" in read(gateway, link_to(gateway, "/history", "DiskFull")).partition("Step by step")[0]


def test_an_incident_that_the_owner_closed_says_so(gateway):
    gateway.send(observation("disk", text="97% full"))
    gateway.advance(360)
    assert tap(gateway, ["monitor", "disk"], "close").body["done"]
    assert "closed by you" in (shown := read(gateway, "/").lower()) and "resolved" not in shown


def test_a_recovery_shows_its_own_words(gateway):
    gateway.send(observation("disk", text="97% full"))
    gateway.advance(360)
    gateway.send(observation("disk", "resolved", text="Down to 40%"))
    gateway.advance(10)
    assert "Recovered after 6 min: disk Down to 40% Was: 97% full" in read(gateway, "/")


def test_many_reports_or_repeats_are_one_row_that_opens(gateway):
    gateway.send([{"source": "cron", "text": "It ran"}] * 3)
    gateway.send([observation("disk", text=f"reading {n}.") for n in range(495)])

    history = read(gateway, "/history")
    assert "495 reports reading 494." in history and "3 times It ran" in history and "Older" not in history
    assert history.count("reading") == 1
    opened = link_to(gateway, "/history", "495 reports")
    assert "reading 445." in read(gateway, opened) and "reading 444." in read(
        gateway, link_to(gateway, opened, "Older")
    )


def test_search_reads_evidence_links_and_labels(gateway):
    facts = {
        "url": "https://ci.test/runs/osprey",
        "labels": {"team": "heron"},
        "evidence": {"evidence": {"a": ["wren"]}},
    }
    gateway.send([{"source": "ci", "text": "wanted", **facts}, {"source": "ci", "text": "other"}])
    for word in ("osprey", "heron", "wren"):
        assert "wanted" in (found := read(gateway, f"/history?q={word}")) and "other" not in found


def test_a_search_that_stopped_early_says_so_and_offers_to_go_on(start_gateway, monkeypatch):
    monkeypatch.setattr(search, "BLOCK", 40)
    monkeypatch.setattr(search, "CPU_SECONDS", 0)
    gateway = start_gateway(platforms={})
    gateway.send([{"source": "ci", "text": text} for text in ("red fox", *(f"red {n}" for n in range(50)))])
    path = "/history?q=red+fox"
    assert "Nothing since 09:00" in (first := read(gateway, path)) and "Nothing matches" not in first
    while "The search stopped" in (found := read(gateway, path)):
        path = link_to(gateway, path, "Search further back")
    assert "red fox" in found


def test_a_snooze_that_has_ended_waits_however_many_lesser_incidents_are_open(gateway, monkeypatch):
    monkeypatch.setattr(open_list, "WINDOW", 125)
    gateway.send(alert("DiskFull", "db1", "high"))
    assert tap(gateway, ["prometheus", "DiskFull/db1:9100"], "snooze 1h").body["done"]
    gateway.advance(3500)
    gateway.send([alert("Slow", f"host{n}") for n in range(130)])
    assert "DiskFull" not in waiting(gateway)
    gateway.advance(200)
    assert waiting(gateway).index("DiskFull on db1") < waiting(gateway).index("Slow on")


def test_every_source_can_be_reached(gateway):
    gateway.send([{"source": f"job-{n:02}", "text": "ran", "severity": "low"} for n in range(30)])
    assert "job-29" in read(gateway, link_to(gateway, "/activity", "Quieter sources"))


def test_incidents_go_by_host_and_each_is_reached_through_any_number_of_windows(gateway, monkeypatch):
    gateway.send([alert("ServiceDown", f"host{n % 2}", job=f"job{n}") for n in range(300)])
    gateway.send(alert("HostDown", "host1", "critical"))
    listed = read(gateway, "/incidents")
    assert listed.index("host1 See all 151") < listed.index("HostDown on host1") < listed.index("host0 See all 150")
    assert "It holds back 150 alerts" in read(gateway, link_to(gateway, "/incidents", "Holds back 150"))

    for module in (open_list.__name__, "actors.web.screens.incidents"):
        monkeypatch.setattr(f"{module}.WINDOW", 250)
    path, cards = "/incidents?match=__host__%3Dhost0", 0
    while path:
        cards += (body := markup(gateway, path)).count("<article")
        path = ">Next<" in body and link_to(gateway, path, "Next")
    assert cards == 150


def test_an_incident_lists_its_episodes_and_rules_count_their_hits(gateway):
    for state, seconds in (("open", 120), ("resolved", 600), ("open", 300), ("resolved", 600), ("open", 60)):
        gateway.send(alert("Slow", "db1", state=state, job="service-10"))
        gateway.advance(seconds)

    shown = read(gateway, link_to(gateway, "/incidents", "Details"))
    assert "3 episodes" in shown and "Left for the digest" in shown
    assert "09:27 until now, 1 min normal 09:12 to 09:17 , 5 min normal 09:00 to 09:02 , 2 min" in shown
    assert "slow-starters 3 hits" in read(gateway, "/rules")


@pytest.mark.parametrize("fields", [{"match": ""}, {"match": "a=~("}, {"match": 'a=~".*"'}, {"end": "when it suits"}])
def test_a_bad_silence_is_refused(gateway, fields):
    body = {"match": "a=b", "start": "", "end": "1h", "comment": "", **fields}
    assert gateway.request("POST", "/silences", body).status == 400
    assert gateway.request("POST", "/silences", body, "wrong").status == 401
    assert "No silences" in read(gateway, "/silences")


def test_the_weeks_advice_is_applied_and_undone(tmp_path, start_gateway):
    settings, history = load_settings(tmp_path, platforms={}), Fortnight(START - timedelta(days=8), days=8)
    (folder := DataFolder(Path(settings.data_dir))).create()
    for day in range(8):
        history.outage(history.at(day, 1), 3, "CPUThrottling", f"pod{day}")
    history.store_at(folder.store, settings)
    gateway = start_gateway(platforms={})
    eventually(lambda: gateway.views.latest(Advised), 60)

    assert link_to(gateway, "/", "This week") == "/rules"
    for label in ("Apply the advice", "Undo the advice"):
        offer = weeks_advice(gateway.views)
        assert label in read(gateway, "/rules") and offer.action in markup(gateway, "/rules")
        assert ("Waits until it has lasted" in read(gateway, "/rules")) == offer.applied
        assert tap(gateway, offer.sequence, offer.action).body["done"]
        gateway.settle()


def test_of_an_answer_on_the_page_and_a_tap_in_chat_at_once_one_wins_and_both_are_told_which(chat, start_listening):
    gateway = start_listening(chat)
    flow = gateway.send(question("Ship it?", choices=["yes", "no"]))

    with ThreadPoolExecutor() as pool:
        on_page = pool.submit(tap, gateway, gateway.trace(flow)[0]["sequence"], "yes")
        chat.taps(chat.messages[0], "no")
        told = [on_page.result().body["told"], *chat.wait_for(lambda: chat.toasts)]

    gateway.advance(10)
    (answer,) = stored(gateway, Answer)
    assert all(f"Answered: {answer.answer}" in each for each in (*told, chat.messages[0].text))
    assert sum(each.startswith("Too late") for each in told) == 1


def test_an_ack_in_chat_does_not_cover_what_turned_critical_since_its_message(chat, start_listening):
    gateway = start_listening(chat)
    gateway.send(observation("disk"))
    shown = deepcopy(chat.messages[0])
    gateway.send(observation("disk", severity="critical"))

    chat.taps(shown, "Ack")

    assert "Nothing changed" in chat.wait_for(lambda: chat.toasts)[0]
    assert not gateway.request("GET", "/v1/incidents").body[0]["acknowledged"]


def test_no_screen_reads_through_a_table_that_grows_with_history(gateway, monkeypatch):
    screens, asked, services = live_a_bad_day(gateway), set(), gateway.gateway.services
    open_views = type(services).open_views

    def traced(self):
        (views := open_views(self)).db.set_trace_callback(asked.add)
        return views

    monkeypatch.setattr(type(services), "open_views", traced)
    for address in (*screens.values(), "history?q=host07"):
        markup(gateway, "/" + address.removeprefix("./"))

    assert len(asked) > 100
    for sql in (each for each in asked if each.lstrip().startswith(("SELECT", "WITH"))):
        plan = "\n".join(row[3] for row in gateway.views.db.execute(f"EXPLAIN QUERY PLAN {sql}"))
        scans = re.findall(r"(?m)^SCAN (?:events|receipts|members|aggregates|deliveries|incidents|tallies)$", plan)
        # A walk back from the newest row stops at its limit.
        assert not scans or "ORDER BY id DESC LIMIT" in sql, sql
