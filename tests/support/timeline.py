"""Timelines of "push this, expect that", on the production deciders and a simulated clock."""

import json
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

import pytest

from platforms.base import Limits, Platform, PlatformError
from protocols import intake
from protocols.events import Decision, Draft, new_flow_id
from protocols.incidents import IncidentAction
from replay.simulation import Simulation
from stream.reports.audit import audit
from tests.support.harness import START, configured, load_settings, observation
from tests.support.reading import read, states_in

MINUTE, HOUR, DAY = 60, 3600, 86400


def settings_for(**config):
    return _settings(json.dumps(config))


@cache
def _settings(config):
    with tempfile.TemporaryDirectory() as folder:
        return load_settings(Path(folder), **json.loads(config))


@dataclass
class Received:
    id: str
    at: datetime
    silent: bool
    reply_to: str | None
    first_text: str
    text: str
    edits: int = 0
    file: bool = False
    buttons: tuple = ()

    @property
    def heading(self):
        return self.first_text.partition("\n")[0]

    @property
    def is_digest(self):
        return self.first_text.startswith("Digest, ")


class Phone(Platform):
    """Keeps what the owner would see."""

    limits = Limits(text=4096)

    def __init__(self):
        self.messages = []
        self.clock = None
        self.fault = None
        self.down_until = None
        self.while_sending = []

    def connect(self):
        # A server that times out on a send still answers a probe.
        if self.fault != "unknown":
            self._fail_if_down()

    def send(self, part, envelope):
        self._fail_if_down()
        id_, now = str(len(self.messages)), self.clock.now()
        message = Received(id_, now, envelope.silent, envelope.reply_to, part.text, part.text, file=part.file)
        message.buttons = part.buttons
        self.messages.append(message)
        while self.while_sending:
            self.while_sending.pop(0)()
        return message.id

    def edit(self, message_id, part):
        self._fail_if_down()
        message = self.messages[int(message_id)]
        message.text, message.buttons, message.edits = part.text, part.buttons, message.edits + 1

    def _fail_if_down(self):
        if self.down_until and (left := (self.down_until - self.clock.now()).total_seconds()) > 0:
            raise PlatformError(self.fault, "the platform is down", left)


class Timeline:
    def __init__(self, start=START, **config):
        self.settings, self.phone = settings_for(**config), Phone()
        start = self.moment(start) if isinstance(start, str) else start
        self.simulation = Simulation(self.settings, start, self.phone)
        self.phone.clock, self.views, self.messages = self.simulation.clock, self.simulation.views, self.phone.messages
        self._read = 0

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.simulation.close()

    @property
    def now(self):
        return self.simulation.clock.now()

    def moment(self, local):
        return datetime.fromisoformat(local).replace(tzinfo=self.settings.timezone.info).astimezone(UTC)

    def local(self, at):
        return f"{at.astimezone(self.settings.timezone.info):%Y-%m-%d %H:%M}"

    def stamp(self, seconds):
        return (self.now + timedelta(seconds=seconds)).isoformat()

    # Push this

    def send(self, *bodies):
        self.simulation.receive(intake.read_request(json.dumps(bodies).encode()))

    def say(self, text, source="cron", **fields):
        self.send({"source": source, "text": text, **fields})

    def observe(self, *what, **fields):
        self.send(observation(*what, **fields))

    def append(self, source, payload):
        self.simulation.append([Draft(source, new_flow_id(), payload)])

    def act(self, action, name, seconds=HOUR, source="monitor"):
        self.append(source, IncidentAction(name, action, seconds))
        self.simulation.settle()

    def go_down(self, seconds, fault="unreachable"):
        self.phone.fault, self.phone.down_until = fault, self.now + timedelta(seconds=seconds)

    def wait(self, seconds):
        self.simulation.run_until(self.now + timedelta(seconds=seconds))

    def wait_until(self, local):
        self.simulation.run_until(self.moment(local))

    # Expect that

    def expect(self, *fragments):
        """The pings since the last look, digests aside, are exactly these: one for each fragment of `read(text)`."""
        new = [m for m in self.messages[self._read :] if not m.silent and not m.is_digest]
        self._read = len(self.messages)
        texts = [message.first_text for message in new]
        assert len(texts) == len(fragments), texts
        for fragment, text in zip(fragments, texts, strict=True):
            assert fragment in read(text), texts
        return new

    @property
    def digests(self):
        return [message for message in self.messages if message.is_digest]

    def last_word(self, name, source="monitor"):
        said = (states_in(message.text).get((source, name)) for message in reversed(self.messages))
        return next(filter(None, said), None)

    def incident(self, name, source="monitor"):
        return self.views.incidents([(source, name)])[source, name].incident

    def events(self):
        return self.views.select_events("SELECT body FROM events")

    def receipts(self, decided_by):
        decisions = (event.payload for event in self.events() if isinstance(event.payload, Decision))
        return [decision for decision in decisions if decision.decided_by == decided_by]

    def problems(self):
        """The latch survives its own faults, so they are looked for too."""
        failed = self.views.value("SELECT 1 FROM message_ids WHERE id LIKE 'latch-failed%'")
        return audit(self.views, self.now).problems + ["the latch failed on an input"] * bool(failed)


@pytest.fixture
def begin(request):
    """Starts a timeline with these config keys. Each must end with a clean audit."""
    with ExitStack() as running:
        started = []

        def start(*arguments, **config):
            started.append(running.enter_context(Timeline(*arguments, **configured(request, config))))
            return started[-1]

        yield start
        assert not [problem for timeline in started for problem in timeline.problems()]


@pytest.fixture
def day(begin):
    """Default settings, from 09:00 on a Monday."""
    return begin()
