"""A gateway takes up the work that version 0.1.0 left in its store, alone or with a standby."""

import sqlite3
from contextlib import closing
from itertools import count

import pytest

from protocols.events import Draft, Origin
from protocols.messages import Message
from protocols.upkeep import FormatRequired
from stream import copies
from stream.migrations import FORMAT_VERSION, format_of
from stream.schema import StoreError
from stream.standby.redis_log import Position
from stream.store import Commit, Generation
from stream.views.reader import Views
from tests.support.alerting import alert
from tests.support.chats import stored
from tests.support.harness import observation
from tests.support.phones import Phone
from tests.support.shared_store import PREFIX, SharedStore, contents
from tests.support.standins import telegram as standin
from tests.support.stores import LEFT_AT, write_format_1
from tests.support.timeline import HOUR, MINUTE


def test_all_that_was_under_way_is_delivered_answered_and_resolved(tmp_path, clock, telegram):
    telegram.messages += [standin.Message(**fields) for fields in write_format_1(tmp_path / "data/stream.sqlite")]
    before = list(telegram.messages)
    telegram._ids = count(len(before) + 1)
    clock.advance((LEFT_AT - clock.now()).total_seconds())

    def news():
        return "\n".join(message.whole for message in telegram.messages[len(before) :])

    with Phone(tmp_path, clock, telegram, None, {"quiet_hours": "22:00-07:00"}) as phone:
        gateway = phone.gateway

        def incidents():
            return {each["anomalyId"].partition("~")[0] for each in gateway.request("GET", "/v1/incidents").body}

        phone.wait()
        assert "the cellar is flooding" in news()
        assert incidents() == {"raid", "link", "fan", "DiskFull", "HighLoad"}

        (question,) = [message for message in before if "yes" in message.buttons]
        assert phone.taps(question, "yes") == "✅ Answered: yes"
        (asked,) = [event for event in phone.events("message.requested") if event.source == "deploy"]
        assert phone.answer(asked.flow_id)["answer"] == "yes"

        phone.restart(down_for=11 * HOUR)
        gateway = phone.gateway
        phone.wait(MINUTE)
        for held in ("build 5 failed", "a parcel", "the backup went well", "renew the domain", "the door", "the fan"):
            assert held in news()
        assert not [ping for ping in telegram.pings[len(before) :] if ping.text.startswith("🟠 monitor: raid")]

        for source, anomaly in (("monitor", "raid"), ("network", "link"), ("sensors", "fan")):
            phone.post(observation(anomaly, "resolved", source=source))
        ended = [alert(name, clock.now(), ends_in=-1) for name in ("DiskFull", "HighLoad")]
        assert gateway.request("POST", "/api/v2/alerts", ended).status == 200
        phone.wait(MINUTE)
        assert incidents() == set()
        assert gateway.audit().problems == []
        assert not [node.name for node in gateway.gateway.actors().walk() if node.restarts]


def test_an_old_incident_gains_labels_at_its_next_report_with_no_new_ping(tmp_path, clock, telegram):
    telegram.messages += [standin.Message(**fields) for fields in write_format_1(tmp_path / "data/stream.sqlite")]
    telegram._ids = count(len(telegram.messages) + 1)
    clock.advance((LEFT_AT - clock.now()).total_seconds())
    config = {"inhibit_rules": [{"source_matchers": "alertname=HostDown", "target_matchers": "{}"}]}

    with Phone(tmp_path, clock, telegram, None, config) as phone:
        phone.wait()
        pings, again = len(telegram.pings), alert("DiskFull", clock.now())
        assert phone.gateway.request("POST", "/api/v2/alerts", [again]).status == 200
        phone.wait(MINUTE)
        (listed,) = phone.gateway.request("GET", "/api/v2/alerts?filter=alertname=DiskFull").body
        assert listed["labels"] == again["labels"]
        assert not [ping for ping in telegram.pings[pings:] if "DiskFull" in ping.whole]
        assert phone.gateway.audit().problems == []


def test_a_new_standby_starts_from_the_image_of_an_old_owner(start_redis, tmp_path):
    write_format_1(image := tmp_path / "old.sqlite")
    with SharedStore(start_redis(), tmp_path / "first") as host, closing(sqlite3.connect(image)) as old:
        (last,) = Views(old).events([Views(old).head()])
        position = Position.of(last.sequence, last.flow_id, last.recorded_at)
        host.log.put_image(host.term.holder, copies.packed(image), position, "an-id")
        follower = host.follower()
        assert format_of(follower) == FORMAT_VERSION
        assert contents(follower)["events"] == contents(old)["events"]


def test_an_owner_first_says_which_format_its_events_need(start_redis, start_gateway):
    stream = {"backend": "redis", "prefix": PREFIX, "check_durability": False}
    gateway = start_gateway(redis={"url": start_redis().url}, stream=stream)
    assert stored(gateway, FormatRequired) == [gateway.views.events([1])[0].payload] == [FormatRequired(FORMAT_VERSION)]


def test_a_standby_takes_nothing_from_a_newer_owner(start_redis, tmp_path):
    with SharedStore(start_redis(), tmp_path) as owner:
        drafts = [Draft("test", "flow", each) for each in (FormatRequired(FORMAT_VERSION + 1), Message("newer"))]
        owner.store.append([Commit(drafts, Origin("test", "test", "host"), Generation("test"))], LEFT_AT)
        standby = owner.another("standby")
        with pytest.raises(StoreError, match="upgrade this host"):
            standby.take_over()
        assert contents(standby.db)["events"] == []
