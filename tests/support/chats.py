"""One way to test all three chat platforms and, as far as they go, ntfy and Web Push.

    def test_a_tap_is_answered(chat, start_listening):
        gateway = start_listening(chat)
        gateway.send({"source": "ci", "text": "Deploy?", "kind": "ask", "choices": ["yes", "no"]})
        chat.taps(chat.messages[0], "yes")
        gateway.settle()
        assert chat.wait_for(lambda: chat.toasts) == ["✅ Answered: yes"]

Every stand-in has:

set-up    name, settings
people    owner_says(text, reply_to=), owner_commands("mute 2h", reply_to=), owner_says_elsewhere(text, mention_bot=),
          stranger_says(text), taps(message, label, stranger=), reacts(message, emoji, stranger=), delete(id)
seen      messages and pings, each with id, text, first_text, whole, document, buttons, edits, silent, reply_to and
          inert; toasts, the answers to taps; wait_for(predicate). Slack has no silent messages.
faults    inject(...), clear_faults(), go_down(), come_up(), go_deaf(), drop_listeners(), revoke_token(),
          restore_token(), and but for Discord, rival_listens() and rival_stops()
counts    calls, refusals, listeners, most_listeners, connects, unacknowledged

Slack and Discord also have channels:

posts(text, by="alice", channel="general", thread=, file=, bot=), edits(said, text), reacts(said), user_id(name),
channel_id(name), and for a text: mention("owner"), owners_group, other_group, everyone.
On Slack `posts` takes `broadcast=` and `both_tokens=`, and the channel "@alice" is the owner's DM with her.
On Discord it takes `reply_to=`.

The fixture `device` is each of those, and then each phone of standins/phone_apps.py. A phone has name, settings,
messages, pings, taps, toasts, refusals and wait_for.
"""

from contextlib import ExitStack

import pytest

from tests.support.harness import InProcess, eventually, load_settings
from tests.support.standins.discord import FakeDiscord
from tests.support.standins.phone_apps import NtfyApp, PushBrowser
from tests.support.standins.slack import FakeSlack
from tests.support.standins.telegram import FakeTelegram

STAND_INS = {kind.name: kind for kind in (FakeTelegram, FakeSlack, FakeDiscord)}
PHONES = {kind.name: kind for kind in (NtfyApp, PushBrowser)}
_PULSE_SECONDS = 30


def platforms(*chats):
    """Config keys that deliver to these, in this order."""
    return {"platforms": {chat.name: chat.settings for chat in chats}, "deliver_to": [chat.name for chat in chats]}


def stored(gateway, kind):
    """The payloads of that type in the stream, oldest first."""
    events = gateway.views.events(range(1, gateway.views.head() + 1))
    return [event.payload for event in events if type(event.payload) is kind]


class Listening(InProcess):
    """`settle` also waits for all that was said in the chats, and `advance` keeps their connections alive."""

    def __init__(self, settings, clock, chats):
        super().__init__(settings, clock)
        self._chats = [chat for chat in chats if chat.name in settings.platforms.listening]
        self._phones = [chat for chat in chats if chat.name in PHONES]
        self._pulsed_at = clock.monotonic()

    def listener(self, chat):
        return self.node(f"{chat.name}-listener").actor

    def settle(self, *, ignoring=()):
        chats = [chat for chat in self._chats if f"{chat.name}-listener" not in ignoring]
        if self.clock.monotonic() - self._pulsed_at >= _PULSE_SECONDS:
            self._pulsed_at = self.clock.monotonic()
            for chat in chats:
                chat.pulse()
        settle = super().settle

        def steady():
            settle(ignoring=ignoring)
            head = self.views.head()
            for phone in self._phones:
                phone.visit(self)
            heard_all = all(self._has_heard_all(chat) for chat in chats)
            settle(ignoring=ignoring)
            return heard_all and head == self.views.head()

        eventually(steady, 60)

    def stride(self, seconds):
        """Like `advance`, but in long steps even while something is amiss: cheaper, and timers fire up to 20 s late."""
        for passed in range(0, seconds, 20):
            self.settle()
            self.clock.advance(min(20, seconds - passed))
        self.settle()

    def _has_heard_all(self, chat):
        if (listener := self.listener(chat)) is None or (state := listener.describe()["state"]) == "waiting":
            return True
        return state == "listening" and chat.drained() and listener.describe()["backlog"] == 0

    def _quiet_seconds(self, ignoring):
        return min(_PULSE_SECONDS, super()._quiet_seconds(ignoring))


@pytest.fixture
def open_chat(clock):
    """`open_chat("slack")` starts that stand-in, on the test's clock."""
    with ExitStack() as running:
        yield lambda name, **options: running.enter_context(
            (STAND_INS | PHONES)[name](clock.monotonic, lambda: clock.now().timestamp(), **options)
        )


@pytest.fixture(params=STAND_INS)
def chat(request, open_chat):
    return open_chat(request.param)


@pytest.fixture(params=[*STAND_INS, *PHONES])
def device(request, open_chat):
    """Every platform that has buttons."""
    return open_chat(request.param)


@pytest.fixture(params=PHONES)
def phone_app(request, open_chat):
    return open_chat(request.param)


@pytest.fixture(params=["slack", "discord"])
def team_chat(request, open_chat):
    """Those that have channels."""
    return open_chat(request.param)


@pytest.fixture(params=STAND_INS)
def live_chat(request):
    """For a gateway in a process of its own: `hushgate.configure(**platforms(live_chat))`."""
    with STAND_INS[request.param]() as server:
        yield server


@pytest.fixture
def start_listening(tmp_path, clock, open_chat):
    """Starts the production wiring on these chats, with these further config keys, always in the same data folder.

    It asks for `open_chat` so that the gateways stop before their chats do.
    """
    with ExitStack() as running:

        def start(*chats, **config):
            return running.enter_context(Listening(load_settings(tmp_path, **platforms(*chats) | config), clock, chats))

        yield start
