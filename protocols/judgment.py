"""The events of the model judge and of `hushgate drill`."""

from datetime import date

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
