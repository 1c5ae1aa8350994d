"""What a half-asleep reader could get wrong, and what could wake them for nothing."""

from policy.wording.status import open_list
from protocols.formats.alerts import alert_message
from stream.views.acknowledged import ack_of_flow
from tests.support.answering import APPRISE, TELEGRAM, on_host, platform_of
from tests.support.timeline import DAY, HOUR, MINUTE


def test_the_emoji_of_a_title_that_is_not_shown_tells_down_from_up(day):
    for sign in ("⚠️", "✅", "⚠️", "✅", "⚠️", "✅"):
        day.say("shop", source="ntfy", title=f"{sign} Gatus")
    day.wait(HOUR)
    assert [each.text for each in day.messages[:2]] == ["ntfy: ⚠️ shop", "ntfy: ✅ shop"]
    assert "• ✅ shop" in day.messages[-1].text and "• ⚠️ shop" in day.messages[-1].text


def test_an_alert_that_fires_at_two_severities_is_listed_once(day):
    for level in ("warning", "critical"):
        labels = {"alertname": "Disk", "instance": "db1", "severity": level}
        day.simulation.receive([("prometheus", alert_message(labels, {}, None, None, resolved=False))])
    (line,) = open_list(day.views, day.settings, day.now).splitlines()
    assert line.startswith("🔴")


def test_warnings_that_come_before_their_hosts_critical_in_one_request_share_its_ping(day):
    warnings = [on_host("host07", f"Service{letter}") for letter in "ABCDEFGHIJKLMNO"]
    day.send(*warnings, on_host("host07", "HostDown", severity="critical"))
    day.wait(10 * MINUTE)
    assert day.expect("HostDown")[0].heading.startswith("🔴")


def test_a_critical_that_arrived_late_reminds_a_quarter_of_an_hour_after_that(day):
    day.go_down(80 * MINUTE)
    day.say("Smoke", severity="critical")
    day.wait(2 * HOUR)
    ping, reminder = day.messages
    assert 14 * MINUTE <= (reminder.at - ping.at).total_seconds() <= 16 * MINUTE


def test_an_escalation_where_nothing_is_edited_hears_of_the_recovery_once(begin):
    steps = [{"after": after, "platforms": ["apprise"]} for after in ("5m", "10m")]
    day = begin(platforms=TELEGRAM | APPRISE, escalation=steps)
    day.phone.limits = day.phone.limits._replace(edits=False)
    day.observe("db", severity="critical")
    day.wait(20 * MINUTE)
    day.observe("db", "resolved")
    day.wait(DAY / 2)
    there = [each.text for each in day.messages if platform_of(day, each) != "telegram"]
    assert [text[0] for text in there] == ["🔴", "🔴", "✅"]


def test_a_plain_critical_is_acknowledged_by_its_flow(day):
    day.say("Smoke", severity="critical")
    flow = next(event.flow_id for event in day.events() if event.source == "cron")
    assert not ack_of_flow(day.views, "another", flow)
    day.simulation.append(ack_of_flow(day.views, "cron", flow))
    day.wait(2 * HOUR)
    assert [each.text for each in day.messages] == ["🔴 cron: Smoke · acknowledged"]
