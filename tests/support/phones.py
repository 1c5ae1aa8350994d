"""The production wiring as its owner sees it, on their phone."""

from contextlib import ExitStack

import pytest

from tests.support.chats import Listening, platforms
from tests.support.harness import InProcess, eventually, load_settings
from tests.support.judging import LONG_LEASE, Judged

_PACE_SECONDS = 8
"""Long enough for the sender to send a few messages, and then to edit."""


class _JudgedLater(Judged):
    """`Listening` has no model to pass on."""

    __init__ = InProcess.__init__


class _JudgedAndListening(Listening, _JudgedLater):
    def __init__(self, settings, clock, chats, model):
        super().__init__(settings, clock, chats)
        self.model = model


class Phone:
    """Each of the owner's acts returns when the gateway has done all that follows from it."""

    def __init__(self, folder, clock, chat, model, config):
        self.chat, self.clock, self.model = chat, clock, model
        config = {**platforms(chat), "heartbeat": LONG_LEASE, **config}
        self._settings = load_settings(folder, **config, **({"agent": model.settings} if model else {}))

    def __enter__(self):
        wiring = self._settings, self.clock, [self.chat]
        self.gateway = (_JudgedAndListening(*wiring, self.model) if self.model else Listening(*wiring)).__enter__()
        return self

    def __exit__(self, *exception):
        self.gateway.stop()

    def restart(self, down_for=0):
        self.gateway.stop()
        eventually(lambda: not self.chat.listeners)
        self.clock.advance(down_for)
        self.__enter__()

    def wait(self, seconds=_PACE_SECONDS):
        self.gateway.advance(seconds)

    def send(self, text, source="cron", **fields):
        return self.post({"source": source, "text": text, **fields})

    def post(self, body, token=None):
        status, answer = self.gateway.request("POST", "/v1/messages", body, token)
        assert status == 202, answer
        self.wait()
        return answer["flowId"] if isinstance(answer, dict) else [each["flowId"] for each in answer]

    def ask(self, text, *choices, source="deploy", **fields):
        """Returns the flow, and the question as the owner sees it."""
        return self.send(text, source, kind="ask", choices=choices, **fields), self.last

    @property
    def last(self):
        return self.chat.messages[-1]

    def does(self, act, *arguments, **options):
        """Returns the texts of the new messages."""
        self.gateway.settle()  # A message that has just arrived may have no receipt yet.
        before = len(self.chat.messages)
        act(*arguments, **options)
        self.wait()
        return [message.text for message in self.chat.messages[before:]]

    def says(self, text, reply_to=None):
        return self.does(self.chat.owner_says, text, reply_to)

    def reacts(self, message, emoji="👍", **options):
        return self.does(self.chat.reacts, message, emoji, **options)

    def taps(self, message, label, **options):
        """Returns what whoever tapped is told. A tap never earns a message."""
        told = len(self.chat.toasts)
        self.chat.taps(message, label, **options)
        assert self.does(eventually, lambda: len(self.chat.toasts) > told) == []
        (toast,) = self.chat.toasts[told:]
        return toast

    def answer(self, flow, token=None):
        """The body, or the status if there is no answer."""
        status, body = self.gateway.request("GET", f"/v1/flows/{flow}/answer", token=token)
        return body if status == 200 else status

    def events(self, kind):
        return self.gateway.views.select_events("SELECT body FROM events WHERE json_extract(body, '$.kind') = ?", kind)


@pytest.fixture
def start_phone(tmp_path, clock, open_chat):
    """Takes config keys, and a stand-in `model` if one is to judge. The log must pass its audit at the end."""
    phones = []
    with ExitStack() as running:

        def start(model=None, platform="telegram", **config):
            phones.append(running.enter_context(Phone(tmp_path, clock, open_chat(platform), model, config)))
            return phones[-1]

        yield start
        assert phones[-1].gateway.audit().problems == []
        assert not [node.name for node in phones[-1].gateway.gateway.actors().walk() if node.restarts]


@pytest.fixture
def phone(start_phone):
    return start_phone()


@pytest.fixture(params=["telegram", "slack", "discord"])
def any_phone(request, start_phone):
    return start_phone(platform=request.param)
