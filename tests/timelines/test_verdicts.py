"""What became of a message, in the sentence that the page, `trace` and /why show."""

from contextlib import closing
from datetime import timedelta

import pytest

from actors.executor import building
from policy import pipeline
from policy.silences import new_silence
from policy.stage import held
from protocols.inbound import Mutes
from protocols.matchers import parse_matchers
from protocols.messages import Message
from protocols.record import GATEWAY
from stream.reports import queries
from stream.reports.search import IS_MESSAGE
from stream.reports.verdicts import of_flow, verdicts
from stream.store import Store
from stream.views.reader import Views
from tests.support.harness import observation
from tests.support.stores import LEFT_AT, write_format_1
from tests.support.timeline import DAY, HOUR, MINUTE

NIGHT = {"start": "2027-01-04 23:00", "quiet_hours": "22:00-07:00", "digest": {"at": "12:00"}}


def said(timeline, *texts):
    """The sentence for the newest message with each of these texts."""
    events = {e.payload.text: e.sequence for e in timeline.events() if type(e.payload) is Message}
    found = verdicts(timeline.views, events.values(), timeline.now.astimezone(timeline.settings.timezone.info))
    sentences = [found[events[text]].sentence.replace(" on the console", "") for text in texts]
    return sentences[0] if len(texts) == 1 else sentences


def last_receipt(timeline):
    return timeline.receipts("latch")[-1].reason


def test_a_hold_is_told_in_the_present_while_it_lasts_and_in_the_past_after(begin):
    night = begin(**NIGHT)
    night.say("late")
    assert said(night, "late") == "Not told yet, because of quiet hours, until 5 Jan, 07:00."
    night.wait(9 * HOUR)
    assert said(night, "late") == "Told at 07:00, delayed by quiet hours."


def test_what_moved_from_one_hold_to_another_names_the_last(begin):
    night = begin(**NIGHT)
    night.say("late")
    night.append(GATEWAY, Mutes({"cron": night.now + timedelta(hours=10)}))
    night.wait(9 * HOUR)
    assert said(night, "late") == "Not told yet, because of your mute, until 09:00."


def test_what_expired_in_a_burst_was_not_told_though_its_message_was_sent(day):
    for n in range(4):
        day.say(f"job {n}")
    day.say("brief", expiresAt=day.stamp(20))
    day.wait(HOUR)
    assert said(day, "job 0", "job 3", "brief") == [
        "Told at 09:00.",
        "Told at 09:05, delayed by a burst of messages from its source.",
        "Not told, because of a burst of messages from its source; it expired at 09:00, before it could be sent.",
    ]


@pytest.mark.parametrize("company", [0, 1])
@pytest.mark.parametrize(("severity", "cause"), [("normal", "quiet hours"), ("low", "the wait for the digest")])
def test_what_expired_in_quiet_hours_or_in_the_digest_was_not_told(begin, severity, cause, company):
    night = begin(**NIGHT)
    night.say("brief", severity=severity, expiresAt=night.stamp(2 * HOUR))
    for _ in range(company):
        night.say("lasting", severity=severity)
    for hours in (3, 12):
        night.wait(hours * HOUR)
        assert said(night, "brief") == f"Not told, because of {cause}; it expired at 01:00, before it could be sent."


def test_a_low_message_waits_for_the_digest_and_is_then_in_it(day):
    day.say("minor", severity="low")
    assert said(day, "minor") == "Not told yet: it waits for the digest at 5 Jan, 07:30."
    day.wait(DAY)
    assert said(day, "minor") == "In the digest sent at 07:30."


def test_a_message_for_later_and_a_repeat_of_one(day):
    day.say("later", notBefore=day.stamp(HOUR))
    assert said(day, "later") == "Not told yet, because of the time that its sender set, until 10:00."
    day.wait(HOUR + MINUTE)
    assert said(day, "later") == "Told at 10:00, delayed by the time that its sender set."
    for _ in range(2):
        day.say("again")
        day.wait(MINUTE)
    assert said(day, "again") == "Shown as an edit at 10:02, with no ping; it repeats its source's previous message."


def test_progress_is_edited_in_unless_a_newer_update_overtakes_it(day):
    for percent in (10, 20, 30):
        day.say(f"{percent}%", kind="progress")
    day.wait(MINUTE)
    assert said(day, "10%", "20%", "30%") == [
        "Told at 09:00, without sound.",
        "Not told: a newer update took its place before it could be shown.",
        "Shown as an edit at 09:00, with no ping; progress keeps to one message.",
    ]


@pytest.mark.parametrize(("action", "cause"), [("ack", "your Ack"), ("snooze", "your snooze, until 10:01")])
def test_a_change_that_the_owner_hushed_names_how(day, action, cause):
    day.observe("disk")
    day.wait(MINUTE)
    day.act(action, "disk")
    day.observe("disk", "changed", text="fuller")
    assert last_receipt(day).endswith(f"with no ping, because of {cause.partition(',')[0]}")
    day.wait(MINUTE)
    assert said(day, "fuller") == f"Shown as an edit at 09:01, with no ping, because of {cause}."
    day.wait(HOUR)
    assert (said(day, "fuller") == "Told at 10:01, delayed by your snooze.") == (action == "snooze")


def test_a_change_past_the_limit_and_a_plain_repeat(day):
    for text, state in (("full", "open"), ("fuller", "changed"), ("fullest", "changed"), ("still", "open")):
        day.observe("disk", state, text=text)
        day.wait(10 * MINUTE)
    assert said(day, "fuller", "fullest", "still") == [
        "Told at 09:10.",
        "Shown as an edit at 09:20, with no ping, because of the daily limit on pings for one incident.",
        "Not told: it only repeats what you were told at 09:10.",
    ]


def test_a_reopening_is_an_edit_while_it_is_brief_and_a_ping_if_it_lasts(day):
    for state in ("open", "resolved"):
        day.observe("disk", state)
        day.wait(HOUR)
    day.observe("disk", text="again")
    day.wait(MINUTE)
    cause = "the wait for its reopening to last"
    assert said(day, "again") == f"Shown as an edit at 11:00, with no ping, because of {cause}, at least until 11:10."
    day.wait(HOUR)
    assert said(day, "again") == f"Told at 11:10, delayed by {cause}."


def test_what_came_and_went_in_quiet_hours_is_told_by_its_recovery(begin):
    night = begin(**NIGHT)
    night.observe("disk", text="down")
    night.wait(HOUR)
    night.observe("disk", "resolved", text="up")
    assert said(night, "up") == "Not told yet, because of quiet hours, until 07:00."
    night.wait(8 * HOUR)
    assert said(night, "down", "up") == [
        "Not told, because of quiet hours; its recovery was told at 07:00.",
        "Told at 07:00, delayed by quiet hours.",
    ]


def test_what_the_owner_closed_before_its_ping_says_so(begin):
    night = begin(**NIGHT)
    night.observe("disk", text="down")
    night.act("close", "disk")
    night.wait(9 * HOUR)
    assert said(night, "down") == "Not told, because of quiet hours; it was closed by you before it could be sent."


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("blocked", "a token or a chat that the console refuses"),
        ("unreachable", "a failure to reach the console"),
        ("throttled", "the rate limit of the console"),
        ("unknown", "an error or a timeout at the console"),
    ],
)
def test_all_that_waits_behind_a_failure_names_it_then_and_afterwards(day, fault, cause):
    day.go_down(20 * MINUTE, fault)
    day.say("first")
    day.wait(MINUTE)
    day.say("second", "ci")
    day.observe("disk", text="third")
    assert said(day, "first", "second", "third") == [f"Not told yet, because of {cause}."] * 3
    day.wait(HOUR)
    at = f"{day.messages[0].at:%H:%M}"
    assert said(day, "first", "second", "third") == [f"Told at {at}, delayed by {cause}."] * 3


@pytest.mark.parametrize("fault", ["unknown", "unreachable"])
def test_what_was_not_told_may_have_arrived_only_if_an_answer_was_lost(day, fault):
    day.go_down(3 * MINUTE, fault)
    day.observe("disk", text="down")
    day.wait(MINUTE)
    day.observe("disk", "resolved")
    day.wait(HOUR)
    sentence = said(day, "down")
    assert "its recovery was told at 09:03" in sentence and ("may have arrived" in sentence) == (fault == "unknown")


def test_an_edit_that_was_overtaken_and_an_all_clear_that_no_digest_lists_were_not_told(day):
    day.observe("disk", "resolved", text="all clear")
    day.observe("disk")
    day.act("ack", "disk")
    day.wait(MINUTE)
    day.go_down(10 * MINUTE)
    day.observe("disk", "changed", text="fuller")
    day.wait(MINUTE)
    day.observe("disk", "resolved")
    day.wait(DAY)
    assert said(day, "all clear", "fuller") == [
        "Not told: nothing was open to resolve, and it fired before the digest.",
        "Not told, because of your Ack; it had ended before an edit could show it.",
    ]


def test_a_message_that_could_not_be_written_is_set_aside(day, monkeypatch):
    monkeypatch.setattr(building, "compose", lambda *arguments: 1 / 0)
    day.say("odd")
    assert said(day, "odd") == (
        "Set aside, and told only in a short form at 09:00; hushgate failed to write it (ZeroDivisionError)."
    )


def test_rules_are_named(begin):
    rules = [
        {"name": "junk", "match": 'source="spam"', "action": "drop"},
        {"name": "slow", "match": 'source="monitor"', "for": "10m"},
    ]
    day = begin(rules=rules)
    day.say("junk", "spam")
    day.observe("disk", text="lasts")
    day.observe("link", text="blips")
    day.wait(MINUTE)
    day.observe("link", "resolved", text="over")
    wait = "the wait that the rule “slow” asks for"
    assert said(day, "junk", "lasts", "blips", "over") == [
        "Not told, because of the rule “junk”.",
        f"Not told yet, because of {wait}, until 09:10.",
        f"Not told, because of {wait}, until 09:10; it had ended by then.",
        "Not told: no ping had said that it began.",
    ]
    day.wait(HOUR)
    assert said(day, "lasts") == f"Told at 09:10, delayed by {wait}."


def test_an_inhibitor_is_named(begin):
    rule = {"name": "host", "source_matchers": ['severity="critical"'], "target_matchers": ['severity="normal"']}
    day = begin(inhibit_rules=[rule])
    day.observe("HostDown", "open", "critical")
    day.observe("ServiceDown", text="service")
    day.wait(10 * MINUTE)
    assert said(day, "service") == "Not told yet, because of the incident HostDown, under the rule “host”."


def test_a_silence_is_named(day):
    silence = new_silence(parse_matchers('source=~"monitor|cron"'), day.now, day.now + timedelta(hours=1), day.now, "")
    day.append(GATEWAY, silence)
    day.say("plain")
    day.observe("disk", text="down")
    cause = f'the silence {silence.short_id} (source=~"monitor|cron")'
    assert said(day, "down") == f"Not told yet, because of {cause}, until 10:00."
    day.wait(DAY)
    assert said(day, "down", "plain") == [
        f"Told at 4 Jan, 10:00, delayed by {cause}.",
        f"In the digest sent at 07:30, because of {cause}.",
    ]


def test_what_joins_its_hosts_message_is_an_edit_until_it_has_a_ping_of_its_own(day):
    for name in ("host", "service"):
        day.send({**observation(name, "open", "high", text=name), "labels": {"host": "db1"}})
        day.wait(MINUTE)
    assert said(day, "service") == "Shown as an edit at 09:01, with no ping, because of an earlier ping about db1."
    day.wait(HOUR)
    assert said(day, "service").startswith("Told at 09:30")


def test_the_daily_budget_is_named_but_not_for_what_takes_the_waiting_along(begin):
    day = begin(burst={"daily": 2})
    for name in ("a", "b", "c"):
        day.observe(name, text=name)
        day.wait(20 * MINUTE)
    assert said(day, "c") == "Not told yet, because of its source's daily budget of pings, until 11:39."
    day.observe("d", "open", "high", text="d")
    assert said(day, "c", "d") == ["Told at 10:00, delayed by its source's daily budget of pings.", "Told at 10:00."]


def test_a_stage_that_the_report_has_never_heard_of_is_explained(day, monkeypatch):
    end = day.now + timedelta(hours=1)

    def lunch(now, subject):
        return held(subject, "lunch", end, "held over lunch")._replace(cause="lunch") if now.now < end else None

    monkeypatch.setattr(pipeline, "STAGES", (lunch, *pipeline.STAGES))
    day.say("soup")
    day.wait(2 * HOUR)
    assert said(day, "soup") == "Told at 10:00, delayed by lunch."


def test_a_flow_is_judged_by_its_message_and_not_by_that_ones_reminders(day):
    day.say("fire", severity="critical")
    (flow,) = (event.flow_id for event in day.events() if type(event.payload) is Message)
    day.wait(3 * HOUR)
    assert len(day.messages) > 1 and of_flow(day.views, flow, day.now).at == day.messages[0].at


def test_a_released_stores_verdicts_agree_with_the_texts_that_it_sent(tmp_path):
    write_format_1(path := tmp_path / "stream.sqlite")
    with closing(Store(path)) as store:
        views = Views(store.db)
        events = views.select_events(f"SELECT body FROM events WHERE {IS_MESSAGE}")
        found = verdicts(views, (event.sequence for event in events), LEFT_AT)
        sent = views.select_events("SELECT body FROM events WHERE json_extract(body, '$.payload.rendering') NOT NULL")
    for event in events:
        if (verdict := found[event.sequence]).outcome == "told":
            assert any(each.recorded_at == verdict.at and event.payload.text in each.payload.text for each in sent)
    sentences = {event.payload.text: found[event.sequence].sentence for event in events}
    assert sentences["the link is down for good"] == (
        "Shown as an edit at 20:20 on Telegram, with no ping, because of the daily limit on pings for one incident."
    )
    assert sentences["a parcel is on its way"] == "Not told yet, because of quiet hours, until 8 Jan, 07:00."
    assert sentences["the cellar is flooding"] == "Not told yet, because of an error or a timeout at Telegram."


def test_no_read_scans_a_table(day):
    day.observe("disk", text="full")
    day.observe("disk", "changed", text="fuller")
    day.go_down(HOUR)
    day.say("stuck")
    day.wait(MINUTE)
    events, statements = [each.sequence for each in day.events() if type(each.payload) is Message], []
    day.views.db.set_trace_callback(statements.append)
    verdicts(day.views, events, day.now)
    day.views.db.set_trace_callback(None)
    plans = {step[3] for sql in statements for step in day.views.db.execute(f"EXPLAIN QUERY PLAN {sql}")}
    assert any("events_of_incident" in plan for plan in plans)
    assert not [plan for plan in plans if plan.startswith(("SCAN events", "SCAN deliveries")) or "KEY (rowid>" in plan]


@pytest.mark.parametrize("zone", ["Asia/Kolkata", "Asia/Kathmandu", "America/St_Johns", "Europe/Berlin"])
def test_a_message_is_counted_on_the_owners_day_whatever_the_offset(begin, zone):
    night = begin("2027-01-04 23:50", timezone=zone)
    night.say("today")
    night.wait(15 * MINUTE)
    night.send({"source": "ci", "text": "tomorrow"}, {"source": "ci", "text": "too"})
    days = [night.moment(f"2027-01-0{n} 00:00").astimezone(night.settings.timezone.info) for n in (4, 5, 6)]
    assert [queries.tallies(night.views, *days[n : n + 2])["inputs"].total() for n in (0, 1)] == [1, 2]
