"""The production wiring with an owner at the other end, on Telegram. Take its fixtures with `pytest_plugins`.

By then it has been imported, which is too late for pytest to rewrite: PYTEST_DONT_REWRITE.
"""

from contextlib import ExitStack

import pytest
from harness import InProcess, eventually, load_settings
from judging import LONG_LEASE, Judged

_PACE_SECONDS = 8
"""Long enough for the sender to send a few messages, and then to edit."""


class Chat:
    """Each of the owner's acts returns when the gateway has done all that follows from it."""

    def __init__(self, folder, clock, telegram, model, config):
        self.telegram, self.clock, self.model = telegram, clock, model
        config = {"platforms": {"telegram": telegram.settings}, "heartbeat": LONG_LEASE, **config}
        self._settings = load_settings(folder, **config, **({"agent": model.settings} if model else {}))

    def __enter__(self):
        plain = InProcess(self._settings, self.clock)
        self.gateway = (Judged(self._settings, self.clock, self.model) if self.model else plain).__enter__()
        self.telegram.wait_for(lambda: self.telegram.listeners)
        return self

    def __exit__(self, *exception):
        self.gateway.stop()

    def restart(self, down_for=0):
        self.gateway.stop()
        eventually(lambda: not self.telegram.listeners)
        self.clock.advance(down_for)
        self.__enter__()

    def wait(self, seconds=_PACE_SECONDS):
        """In steps, with a poll ending between them, or the listener would take itself for deaf."""
        while seconds > 0:
            self.gateway.advance(step := min(seconds, 40))
            seconds -= step
            polls = self.telegram.calls.count("getUpdates")
            self._end_a_poll_after(polls)

    def _end_a_poll_after(self, polls):
        def polled_again():
            return self.telegram.calls.count("getUpdates") > polls or self.telegram.pulse()

        eventually(polled_again)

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
        return self.telegram.messages[-1]

    def does(self, act, *arguments, **options):
        """Returns the texts of the new messages."""
        before = len(self.telegram.messages)
        act(*arguments, **options)
        eventually(lambda: not self.telegram.unacknowledged)
        self.wait()
        return [message.text for message in self.telegram.messages[before:]]

    def says(self, text, reply_to=None):
        return self.does(self.telegram.owner_says, text, reply_to)

    def reacts(self, message, emoji="👍", **options):
        return self.does(self.telegram.reacts, message, emoji, **options)

    def taps(self, message, label, **options):
        """Returns what whoever tapped is told. A tap never earns a message."""
        told = len(self.telegram.toasts)
        self.telegram.taps(message, label, **options)
        assert self.does(eventually, lambda: len(self.telegram.toasts) > told) == []
        (toast,) = self.telegram.toasts[told:]
        return toast

    def answer(self, flow, token=None):
        """The body, or the status if there is no answer."""
        status, body = self.gateway.request("GET", f"/v1/flows/{flow}/answer", token=token)
        return body if status == 200 else status

    def events(self, kind):
        return self.gateway.views.select_events("SELECT body FROM events WHERE json_extract(body, '$.kind') = ?", kind)


@pytest.fixture
def start_chat(tmp_path, clock, telegram):
    """Takes config keys, and a stand-in `model` if one is to judge. The log must pass its audit at the end."""
    chats = []
    with ExitStack() as running:

        def start(model=None, **config):
            chats.append(running.enter_context(Chat(tmp_path, clock, telegram, model, config)))
            return chats[-1]

        yield start
        assert chats[-1].gateway.audit().problems == []
        assert not [node.name for node in chats[-1].gateway.gateway.actors().walk() if node.restarts]


@pytest.fixture
def chat(start_chat):
    return start_chat()
