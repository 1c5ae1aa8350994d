"""What a silence holds back, what comes when it ends, and that no outage can hide behind one."""

import random
from datetime import timedelta

import pytest

from policy import silences
from policy.decisions import DecisionBuilder
from policy.judges import judge_for
from protocols.clock import ClockSetBack
from protocols.events import new_flow_id
from protocols.inbound import Inbound
from protocols.intake import BadInput
from protocols.matchers import parse_matchers
from protocols.messages import Message
from protocols.record import GATEWAY
from stream.views import silences as stored
from tests.support.harness import DAILY_REMINDERS, observation
from tests.support.timeline import DAY, HOUR, MINUTE


def silence(timeline, matchers, seconds=HOUR, starts_in=0):
    now = timeline.now
    start = now + timedelta(seconds=starts_in)
    asked = silences.new_silence(parse_matchers(matchers), start, start + timedelta(seconds=seconds), now, "test")
    (made,) = silences.changes_for(timeline.views, asked, None, now)
    change(timeline, made)
    return made


def change(timeline, made):
    timeline.append(GATEWAY, made)
    timeline.simulation.settle()


def report(timeline, name, host="db1", state="open", severity="critical"):
    said = observation(f"{name}/{host}", state, severity)
    timeline.send(said | {"labels": {"alertname": name, "instance": f"{host}:9100"}})


def write(timeline, text):
    """Returns the gateway's reply."""
    said = Inbound(
        platform="console", id=new_flow_id(), kind="message", author="1", by_owner=True, addressed=True, text=text
    )
    timeline.append("console", said)
    timeline.simulation.settle()
    sql = "SELECT body FROM events WHERE json_extract(body, '$.kind') = 'reply.requested'"
    return timeline.views.select_events(sql)[-1].payload.text


@DAILY_REMINDERS
def test_what_is_still_open_at_the_end_pings_then_as_one_message(day):
    made = silence(day, 'instance=~"db.*"')
    silence(day, 'instance="web1:9100"')
    for host in ("db1", "db2", "web1", "mail1"):
        report(day, "HostDown", host)
    day.wait(HOUR - 1)
    day.expect("mail1")
    day.wait(2)
    (ping,) = day.expect("db1")
    assert "db2" in ping.text and "web1" in ping.text
    assert any(made.short_id in receipt.reason for receipt in day.receipts("agent"))


def test_expiring_it_pings_at_once_and_lengthening_it_does_not(day):
    made = silence(day, "alertname=HostDown")
    longer = silence(day, "alertname=HostDown", 3 * HOUR)
    report(day, "HostDown")
    change(day, made.expired(day.now))
    day.wait(2 * HOUR)
    day.expect()
    change(day, longer.expired(day.now))
    day.expect("db1")


def test_one_that_has_yet_to_start_holds_nothing(day):
    silence(day, "alertname=HostDown", starts_in=HOUR)
    report(day, "HostDown")
    day.expect("db1")


@pytest.mark.parametrize("length", [HOUR, 400 * DAY])
def test_what_opens_and_closes_inside_makes_no_ping_and_is_in_the_next_digest(day, length):
    made = silence(day, "alertname=HostDown", length)
    report(day, "HostDown")
    day.wait(10 * MINUTE)
    report(day, "HostDown", state="resolved")
    day.wait(30 * DAY)
    (digest,) = day.messages
    assert digest.is_digest and "db1" in digest.text and "10 min" in digest.text and made.short_id in digest.text


def test_an_outage_just_after_one_that_was_silenced_pings(day):
    silence(day, "alertname=HostDown")
    report(day, "HostDown")
    day.wait(HOUR - MINUTE)
    report(day, "HostDown", state="resolved")
    day.wait(2 * MINUTE)
    day.expect()
    report(day, "HostDown")
    day.wait(MINUTE)
    day.expect("db1")


def test_reminders_are_held_but_what_was_announced_gets_its_resolution(begin):
    day = begin(latch={"remind_after": "30m"})
    report(day, "HostDown")
    day.expect("db1")
    silence(day, "alertname=HostDown", 400 * DAY)
    day.wait(3 * DAY)
    day.expect()
    report(day, "HostDown", state="resolved")
    day.expect("resolved")


@pytest.mark.parametrize(("meanwhile", "escalates"), [(None, True), ("ack", False)])
def test_an_escalation_waits_for_the_end(begin, meanwhile, escalates):
    day = begin(escalation=[{"after": "5m", "platforms": ["console"]}], latch={"remind_after": "off"})
    report(day, "HostDown")
    silence(day, "alertname=HostDown")
    day.wait(HOUR - 1)
    day.expect("HostDown")
    if meanwhile:
        day.act(meanwhile, "HostDown/db1")
    day.wait(MINUTE)
    day.expect(*["Still down"] * escalates)


@pytest.mark.parametrize("severity", ["critical", "normal"])
def test_an_incident_whose_labels_leave_a_silence_pings_at_that_report_and_once(day, severity):
    silence(day, "host=db1", 10 * MINUTE)
    for host in ("db1", "db1", "db2", "db2"):
        day.send(observation("backup", "open", severity) | {"labels": {"host": host}})
    day.expect("backup")
    day.wait(12 * MINUTE)
    day.expect()


def test_an_incident_that_grows_milder_than_its_silence_pings_at_that_report(day):
    silence(day, "severity=critical", DAY)
    day.observe("backup", severity="critical")
    day.expect()
    day.observe("backup", severity="high")
    day.expect("backup")


def test_an_incident_that_moves_to_a_shorter_silence_pings_when_that_ends(day):
    silence(day, "host=db1", 30 * DAY)
    silence(day, "host=db2", 10 * MINUTE)
    for host in ("db1", "db2"):
        day.send(observation("backup") | {"labels": {"host": host}})
    day.expect()
    day.wait(11 * MINUTE)
    day.expect("backup")


def test_plain_messages_go_to_the_digest_and_a_repeat_after_the_end_pings(day):
    silence(day, "source=cron", 10 * MINUTE)
    for _ in range(3):
        day.say("backup failed", severity="critical")
        day.wait(4 * MINUTE)
    day.expect()
    day.say("backup failed", severity="critical")
    day.expect("backup failed")
    day.wait(DAY)
    assert "backup failed" in day.digests[0].text


@DAILY_REMINDERS
def test_a_silence_reaches_what_already_waits_for_the_morning_or_for_its_platform(begin):
    night = begin("2027-01-04 23:00", quiet_hours="22:00-07:00")
    night.say("disk is filling")
    night.go_down(HOUR)
    report(night, "HostDown")
    silence(night, 'source=~"cron|monitor"', 12 * HOUR)
    night.wait(12 * HOUR - 1)
    night.expect()
    night.wait(DAY)
    night.expect("db1")
    assert any("disk is filling" in digest.text for digest in night.digests)


def test_questions_and_our_own_notices_need_a_silence_that_names_their_source(day):
    silence(day, 'source=~".+"')
    day.say("Deploy?", source="ci", kind="ask")
    day.expect("Deploy?")
    day.append(GATEWAY, Message("the disk is full"))
    day.simulation.settle()
    day.expect("the disk is full")
    silence(day, "source=ci")
    silence(day, "source=hushgate", 2 * DAY)
    day.say("Roll back?", source="ci", kind="ask")
    day.wait(DAY)
    day.expect()
    assert any("Roll back?" in each.text and not each.is_digest for each in day.messages) and day.digests


def test_a_broad_silence_or_rule_does_not_hide_that_more_questions_are_waiting(begin):
    day = begin(rules=[{"match": "{}", "action": "digest"}])
    silence(day, 'source=~".+"')
    for number in range(7):
        day.say(f"Deploy {number}?", source="ci", kind="ask")
    day.wait(10 * MINUTE)
    day.expect(*(f"Deploy {number}?" for number in range(5)), "Too many questions")


def test_regexes_on_a_messages_words_are_bounded_in_each_silence_and_in_all(day):
    with pytest.raises(ValueError, match="600 instructions"):
        silence(day, 'text=~".*a.{100}"')
    with pytest.raises(BadInput, match="6,000 regex instructions"):
        for number in range(20):
            silence(day, f'text=~".*{number}.{{50}}"')
    assert number > 9
    silence(day, 'instance=~".*a.{100}"')


@DAILY_REMINDERS
def test_many_silences_that_end_one_after_another_make_few_pings(day):
    for number in range(30):
        silence(day, f'instance="db{number}:9100"', HOUR + number)
        report(day, "HostDown", f"db{number}")
    day.wait(2 * HOUR)
    assert len(day.messages) <= 6
    assert all(day.incident(f"HostDown/db{number}").told for number in range(30))


@pytest.mark.parametrize("seed", range(25))
def test_nothing_new_pings_inside_and_whatever_stays_down_is_heard_after(day, seed):
    chance, down = random.Random(seed), False
    for phase in ("before", "inside", "after"):
        if phase == "inside":
            made, read = silence(day, "alertname=HostDown", 400 * DAY), len(day.messages)
        for _ in range(chance.randint(0, 9)):
            down = not down
            report(day, "HostDown", state="open" if down else "resolved")
            day.wait(chance.choice((5, 2 * MINUTE, 20 * MINUTE, 5 * HOUR, 20 * DAY)))
        if phase == "inside":
            inside = [each.heading for each in day.messages[read:] if not each.is_digest]
            assert len(inside) <= 1 and all("Recovered" in heading for heading in inside), inside
            change(day, made.expired(day.now))
    day.wait(HOUR)
    told = day.incident("HostDown/db1").told if day.views.value("SELECT 1 FROM incidents") else None
    assert (told is not None and told.status == "open") == down


def test_no_model_is_asked_about_what_is_silenced(day):
    silence(day, "source=cron")
    day.say("backup failed")
    day.say("build failed", source="ci")
    builder, inputs = DecisionBuilder(day.views, day.settings, day.now), day.events()
    judges = [judge_for(builder, each, heartbeat=True, model=True) for each in inputs if type(each.payload) is Message]
    assert judges == ["rules", "model"]


@DAILY_REMINDERS
def test_its_end_is_a_date_when_the_clock_is_set_back_and_an_expired_one_stays_so(day):
    silence(day, "alertname=HostDown")
    change(day, silence(day, "alertname=DiskFull").expired(day.now + timedelta(minutes=5)))
    report(day, "HostDown")
    change(day, ClockSetBack(day.now + timedelta(minutes=30), day.now))
    report(day, "DiskFull")
    day.wait(HOUR - 1)
    day.expect("db1")
    day.wait(2)
    day.expect("db1")


def test_the_limits_refuse(day, monkeypatch):
    monkeypatch.setattr(silences, "MAX_SILENCES", 2)
    first = silence(day, "a=1")
    with pytest.raises(BadInput, match="regex instructions"), monkeypatch.context() as patch:
        patch.setattr(silences, "MAX_REGEX_SIZE", 100)
        silence(day, 'a=~"x{200}"')
    silence(day, "a=2")
    with pytest.raises(BadInput, match="limit of 2 silences"):
        silence(day, "a=3")
    change(day, first.expired(day.now))
    silence(day, "a=3")


@pytest.fixture
def seen(day):
    for host in ("host03.lan", "host04", "host030"):
        report(day, "DiskFull", host, severity="normal")
    day.say("done", source="backups")
    day.wait(10 * MINUTE)
    return day


@pytest.mark.parametrize(
    ("words", "understood", "open_"),
    [
        ("host03 Host04 22:00-23:00", "host host03.lan or host04 from 22:00 until 23:00", "2 open alerts"),
        ("host04 9am - 10:30", "host host04 until 10:30", "1 open alert: DiskFull on host04."),
        ("host04 23:00\N{EN DASH}01:00", "host host04 from 23:00 until Tue 5 Jan 01:00", "1 open"),
        ("diskfull host04", "alert DiskFull, host host04 until 10:10", "1 open"),
        ("DiskFull for good", "alert DiskFull for good", "3 open"),
        ("backups 1h 30m", "source backups until 10:40", "nothing"),
        ("host:db9 until tomorrow 9am", "host db9 until Tue 5 Jan 09:00", "nothing"),
        ("host04 friday 22:00 for 1h", "host host04 from Fri 8 Jan 22:00 until 23:00", "1 open"),
        ("instance=~“host0[34].*” for 2h", 'instance=~"host0[34].*" until 11:10', "3 open"),
    ],
)
def test_chat_says_what_it_understood_and_what_that_matches(seen, words, understood, open_):
    reply = write(seen, f"/silence {words}")
    assert f"Silenced {understood}, criticals too" in reply and f"It matches {open_}" in reply
    assert understood in write(seen, "/silences")


def test_chat_refuses_what_it_cannot_be_sure_of(seen):
    for words in ("host05", "host04 hots03", "2h", "host04 25:00-26:00", "host04 22:00", 'a=~"("', 'a=~".*"', '""'):
        assert write(seen, f"/silence {words}").startswith("Nothing changed: "), words
    seen.say("hello", source="host04")
    assert "host:host04 or source:host04" in write(seen, "/silence host04")
    assert write(seen, "/silences") == "Nothing is silenced."


def test_a_host_is_silenced_whichever_label_names_it_until_it_is_unsilenced(seen):
    write(seen, "/silence host04 for good")
    write(seen, "/silence host04 2h")
    write(seen, "/silence backups")
    assert not any(each.for_good for each in stored.unexpired(seen.views, seen.now))
    read = len(seen.messages)
    seen.send(observation("ping", severity="critical") | {"labels": {"host": "host04"}})
    assert write(seen, "/unsilence").startswith("Which?")
    assert write(seen, "/unsilence host0").startswith("Nothing changed")
    assert all(each.silent for each in seen.messages[read:])
    assert "Ended 1 silence: host host04" in write(seen, "/unsilence host04")
    assert sum(not each.silent for each in seen.messages[read:]) == 1
    assert "source backups" in write(seen, "/unsilence")
