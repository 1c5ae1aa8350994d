"""Memory with Telegram, Slack and Discord all sending and listening, against the tests' stand-ins."""

from argparse import Namespace
from collections.abc import Iterator

from benchmarks.process import Gateway
from benchmarks.report import Figure
from tests.support.process import wait_until
from tests.support.standins.discord import FakeDiscord
from tests.support.standins.slack import FakeSlack
from tests.support.standins.telegram import FakeTelegram

_CHANNEL_MESSAGES = 500


def measure(options: Namespace) -> Iterator[Figure]:
    with FakeTelegram() as telegram, FakeSlack() as slack, FakeDiscord() as discord:
        chats = (telegram, slack, discord)
        sources = {chat.name: {"platforms": [chat.name]} for chat in chats}
        with Gateway(platforms={chat.name: chat.settings for chat in chats}, sources=sources) as gateway:
            # So that whatever loads on first use is counted.
            for chat in chats:
                gateway.post({"source": chat.name, "text": "Deploy?", "kind": "ask", "choices": ["yes", "no"]})
            wait_until(lambda: all(chat.messages and chat.listeners for chat in chats), "every platform to connect")
            for chat in chats:
                chat.taps(chat.messages[0], "yes")
            wait_until(lambda: all(chat.toasts for chat in chats), "every tap to be answered")
            for number in range(_CHANNEL_MESSAGES):
                for chat in (slack, discord):
                    chat.posts(f"message {number}", by=f"person{number % 20}")
            wait_until(lambda: not slack.unacknowledged and discord.drained(), "the channels to be heard")
            gateway.wait_until_decided()
            yield Figure("resident memory, three platforms", gateway.memory_mb(), "MB", at_most=300)
