"""What a config would have sent for a file of messages."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from datetime import datetime, timedelta
from operator import attrgetter

import msgspec
from msgspec.structs import replace

from config.settings import Settings
from protocols import intake
from protocols.events import Draft, new_flow_id
from protocols.intake import BadInput, Body, Time
from protocols.reports import Replay
from replay.batching import Arrival
from replay.deciders import Decider
from replay.simulation import Simulation

Advance = Callable[[int], None]
"""Told of each stretch of progress."""


class _Line(Body, kw_only=True):
    at: Time


def read_lines(lines: Iterable[bytes]) -> list[Arrival]:
    decoder = msgspec.json.Decoder(_Line)
    timed = []
    for number, text in enumerate(lines, 1):
        if text.strip(b" \t\r\n\xef\xbb\xbf"):
            try:
                line = intake.decode(text, decoder)
                at, (source, message) = intake.in_range(line.at, "$", "at"), intake.submission(line)
                timed.append(Arrival(at, Draft(source, new_flow_id(), message)))
            except BadInput as error:
                whole_document = text.strip() == b"{" or text.lstrip().startswith(b"[")
                hint = "; write one object a line, as `jq -c` does" if whole_document else ""
                raise BadInput(f"line {number}: {error}{hint}") from None
    # Logs that were joined from several hosts are rarely in order.
    return sorted(timed, key=attrgetter("at"))


def replay(
    arrivals: list[Arrival],
    settings: Settings,
    judge: Decider | None = None,
    advance: Advance = lambda _: None,
    *,
    edits: bool = True,
) -> Replay:
    if not arrivals:
        return Replay(0, 0, 0, [])
    # A file holds no check's pings, so each would be reported late.
    deciders = {"agent": judge} if judge else {}
    simulation = Simulation(replace(settings, checks={}), arrivals[0].at, deciders=deciders, edits=edits)
    with closing(simulation):
        simulation.feed(counted(arrivals, advance, len(arrivals) // 500 + 1))
        simulation.run_out()
    messages, days = simulation.recorder.messages, days_between(arrivals[0].at, arrivals[-1].at)
    return Replay(len(arrivals), sum(message.ping for message in messages), days, messages)


def days_between(start: datetime, end: datetime) -> float:
    """At least one, or a short stretch would make a wild daily rate."""
    return round(max(1.0, (end - start) / timedelta(days=1)), 2)


def counted(arrivals: list[Arrival], advance: Advance, step: int) -> Iterator[Arrival]:
    for start in range(0, len(arrivals), step):
        yield from arrivals[start : start + step]
        advance(step)
