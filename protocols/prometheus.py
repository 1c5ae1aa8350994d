"""Alerts that their sender repeats for as long as they fire, and what it means when the repeats stop."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

from msgspec.structs import replace

from protocols.messages import Message
from protocols.record import Record, moment

NEVER = datetime(3000, 1, 1, tzinfo=UTC)
"""The end of an alert whose sender named none."""

Resends = dict[str, tuple[int, int]]
"""By the flow of the message that was resent: how often, and its latest `endsAt` in seconds from 1970."""


class Resent(Record, frozen=True):
    """Messages that are already stored came again, with nothing new but their ends and, for some, their text."""

    alerts: Resends
    readings: dict[str, list[str]] = {}
    """By flow, the texts of its last resends, if those were not all the message's own."""


class Counted(Record, frozen=True):
    """In a receipt: the resends that were plain repeats of open incidents, and when they came."""

    alerts: Resends
    at: datetime
    readings: dict[str, str] = {}
    """By flow, the newest text, where the resends had readings."""


class AlertsDeadline(Record, frozen=True):
    """Some alert of this source may have run out, or the source has broken its silence."""

    listening_since: datetime | None = None
    """Before this the gateway may have missed resends."""


class Reporter(Record, frozen=True):
    """What the latch made of a source's deadline."""

    silent: bool
    check_at: datetime | None


def expand(resent: Resent, originals: Mapping[str, Message]) -> Iterator[tuple[str, Message, int]]:
    """What it stands for: each flow's message as it came again, and how many times, in order within a flow.

    `originals` holds the first message of each flow (`Views.originals`), which is at most an hour older than the
    resend. A flow that has been pruned is left out.
    """
    for flow, (times, ends_at) in resent.alerts.items():
        if (message := originals.get(flow)) and message.evidence:
            again = replace(message, evidence=replace(message.evidence, ends_at=moment(ends_at)))
            readings = resent.readings.get(flow, [])
            if unchanged := times - len(readings):
                yield flow, again, unchanged
            yield from ((flow, replace(again, text=text), 1) for text in readings)
