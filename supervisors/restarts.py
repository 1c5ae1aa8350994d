"""A supervision tree as plain data, and its restart rules as pure functions. The words are OTP's."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from actors.runtime.actor import Actor

Strategy = Literal["one_for_one", "rest_for_one"]


class Intensity(NamedTuple):
    """More than this many crashes in this period, and the supervisor fails in its turn."""

    restarts: int
    seconds: float


class Leaf(NamedTuple):
    name: str
    actor: type[Actor[Any]]
    arguments: tuple[object, ...]


class Branch(NamedTuple):
    name: str
    children: Sequence[Leaf | Branch]
    strategy: Strategy = "one_for_one"
    intensity: Intensity | None = None
    """None: it backs off for ever, and never takes its parent down."""
    vital: bool = True
    """False: messages still arrive while it is down."""


def affected(strategy: Strategy, index: int, count: int) -> range:
    """The children that restart when the one at `index` does."""
    return range(index, count if strategy == "rest_for_one" else index + 1)


def exceeded(intensity: Intensity | None, crashes: Sequence[float], now: float) -> bool:
    return intensity is not None and sum(now - at <= intensity.seconds for at in crashes) > intensity.restarts
