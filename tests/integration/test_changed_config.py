"""What was under way when the owner changed platform, bot or quiet hours."""

from tests.support.harness import load_settings, observation
from tests.support.standins.telegram import FakeTelegram


class AnotherBot(FakeTelegram):
    token = "2:another"


def say(text, source="ci", **fields):
    return {"source": source, "text": text, **fields}


def test_a_new_bots_messages_are_not_mistaken_for_the_old_ones(start_gateway, telegram):
    old = start_gateway()
    old.send(observation("disk"))
    old.stop()
    with AnotherBot(old.clock.monotonic, lambda: old.clock.now().timestamp()) as other:
        new = start_gateway(platforms={"telegram": other.settings})
        new.send(say("unrelated"))
        new.send(observation("disk", "resolved"))
        new.advance(30)
        unrelated, resolved = other.messages
        assert unrelated.id == telegram.messages[0].id
        assert (unrelated.text, resolved.reply_to) == ("ci\nunrelated", None)
        assert new.audit().problems == []
        new.stop()


def test_what_waits_for_a_platform_that_is_removed_goes_to_the_new_one(open_chat, start_listening):
    first, second = open_chat("telegram"), open_chat("discord")
    old = start_listening(first, burst={"free": 1}, sources={"ci": {"platforms": ["telegram"]}})
    first.go_down()
    old.send([say("queued"), say("still held")])
    old.stop()
    new = start_listening(second)
    new.stride(330)
    note = "(sent here because telegram is no longer configured)"
    assert [each.text.splitlines()[1:3] for each in second.messages] == [["queued", note], ["still held", note]]
    assert new.audit().problems == new.gateway.problems() == []


def test_what_waits_for_quiet_hours_goes_when_they_are_removed(start_gateway, telegram, tmp_path):
    config = {"timezone": "UTC", "platforms": {"telegram": {**telegram.settings, "listen": False}}}
    gateway = start_gateway(quiet_hours="08:00-18:00", **config)
    gateway.send(say("held"))
    assert telegram.messages == []
    gateway.gateway.reload(load_settings(tmp_path, **config))
    gateway.advance(5)
    assert [each.text for each in telegram.messages] == ["ci\nheld"]
