"""The production wiring with other people talking.

By then it has been imported, which is too late for pytest to rewrite: PYTEST_DONT_REWRITE.
"""

from contextlib import ExitStack
from itertools import count

import pytest

from protocols.events import HOST, Draft, Origin, new_flow_id
from protocols.record import GATEWAY
from protocols.triage import ChannelMessage, Triaged
from stream.store import Commit, Generation
from tests.support.chats import Listening, platforms
from tests.support.harness import START, eventually, load_settings
from tests.support.judging import LONG_LEASE, Judged
from tests.support.standins.model import FakeModel, sort_each

MINUTE = 60
SOON = {"mention_timeout_m": 3}
_IDS = count(1)


def said(text="hello", by="ana", channel="dev", **fields):
    id_ = f"m{next(_IDS)}"
    usual = {
        "platform": "slack",
        "id": id_,
        "message_id": id_,
        "channel_id": f"C-{channel}",
        "channel": channel,
        "author_id": f"U-{by}",
        "author_names": (by,),
        "by_owner": by == "owner",
        "link": f"https://chat.example/{id_}",
        "sent_at": START,
    }
    return ChannelMessage(text=text, **usual | fields)


def nudges(chat):
    return [ping.text for ping in chat.pings if "No reply for" in ping.text]


def first_word(text):
    return text.split()[0]


def cheap(server, **triage):
    """The config keys that make `server` triage's model."""
    entry = {"id": "small-2027-01", "base_url": server.url}
    return {"models": {"small": entry}, "triage": {"model": "small", **triage}}


def hear(gateway, *messages):
    """As a listener would store them. Returns their flows."""
    drafts = [Draft(GATEWAY, new_flow_id(), message) for message in messages]
    commit = Commit(drafts, Origin("slack", "listener", HOST), Generation("listener"))
    (flows,) = gateway.gateway.services.journal.submit([commit]).result(30)
    gateway.settle()
    return flows


class Triaging(Judged):
    def say(self, *what, **fields):
        message = said(*what, **{"sent_at": self.clock.now(), **fields})
        hear(self, message)
        return message

    def mention(self, text="can you look?", *what, **fields):
        return self.say(text, *what, mentions_owner=True, **fields)

    def dm(self, text="got a minute?", by="ana", **fields):
        return self.say(text, by, "", channel_id="D-ana", direct=True, **fields)

    def until_the_digest(self):
        self.advance((self.views.open_aggregate("digest").deadline - self.clock.now()).total_seconds() + 5)

    @property
    def categories(self):
        return [event.payload.category for event in self.events(Triaged)]

    @property
    def batches(self):
        turns = (call.turn for call in self.model.calls)
        return [[each["untrusted"]["text"] for each in turn["messages"]] for turn in turns if "messages" in turn]

    def _waiting_for_model(self):
        triage = self.node("triage").actor
        return super()._waiting_for_model() or (triage and triage.describe()["calls"] > self.model.hanging)


class TriagingChat(Triaging, Listening):
    def __init__(self, settings, clock, model, chat):
        Listening.__init__(self, settings, clock, [chat])
        self.model = model

    def settle(self, *, ignoring=()):
        def at_rest():
            calls = len(self.model.calls)
            Listening.settle(self, ignoring=ignoring)
            head = self.views.head()
            Triaging.settle(self, ignoring=ignoring)
            return (head, calls) == (self.views.head(), len(self.model.calls))

        eventually(at_rest, 60)


@pytest.fixture
def classifier():
    """It calls each message by its first word."""
    with FakeModel() as server:
        server.sorter = sort_each(first_word)
        yield server


@pytest.fixture
def start_triage(tmp_path, clock, telegram, classifier, open_chat):
    """Takes a chat to listen to, if any, and config keys. The log must pass its audit at the end."""
    started = []
    with ExitStack() as running:

        def start(chat=None, **config):
            where = platforms(chat) if chat else {"platforms": {"telegram": {**telegram.settings, "listen": False}}}
            wiring = load_settings(tmp_path, heartbeat=LONG_LEASE, **where | config), clock, classifier
            started.append(running.enter_context(TriagingChat(*wiring, chat) if chat else Triaging(*wiring)))
            return started[-1]

        yield start
        assert started[-1].audit().problems == []
        assert not [node.last_error for node in started[-1].gateway.actors().walk() if node.last_error]


@pytest.fixture
def by_rules(start_triage):
    return start_triage()


@pytest.fixture
def with_model(start_triage, classifier):
    return start_triage(**cheap(classifier))
