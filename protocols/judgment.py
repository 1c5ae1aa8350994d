"""The agent's and the drill's events, and the mail between agent and driver."""

from datetime import date
from typing import NamedTuple

from protocols.record import Record, Report


class Turn(Record, frozen=True):
    model: str
    prompt_revision: str
    tokens: int
    """For the whole turn, which all of its receipts share."""
    inputs: int


class TokensSpent(Record, frozen=True):
    tokens: int
    day: date
    day_total: int
    failure: str | None = None


class Handoff(Record, frozen=True):
    """The model's note to its next turn. It is advice: the stream wins."""

    note: str


class DrillRequested(Record, frozen=True):
    arm_weekly: bool = False


class DrillStep(Report, frozen=True):
    name: str
    passed: bool
    seconds: float


class DrillFinished(Record, frozen=True):
    passed: bool
    armed: bool
    steps: tuple[DrillStep, ...]


# The driver's mail holds ids and counts. No field below carries a message's text.


class Launch(NamedTuple):
    model: str | None
    prompt_revision: str
    settings_hash: int


class Poke(NamedTuple):
    """Decide these. With none, just answer."""

    errand: int
    inputs: tuple[int, ...]


class Probe(NamedTuple):
    """Put a made-up message to the model."""

    errand: int


class Hello(NamedTuple):
    launch: Launch


class Waiting(NamedTuple):
    """Something has changed: look now."""


class TurnStarted(NamedTuple):
    errand: int


class Done(NamedTuple):
    errand: int
    launch: Launch
    failure: str | None = None
    more: bool = False
    """Other inputs are waiting for the model."""
    tokens: int = 0


class Crashed(NamedTuple):
    pass


ToAgent = Poke | Probe
ToDriver = Hello | Waiting | TurnStarted | Done | Crashed
