"""What a stage of policy/pipeline.py returns."""

from datetime import datetime
from typing import NamedTuple

from policy.subjects import Subject
from protocols.aggregates import EVERY_SOURCE, Lead
from protocols.silences import Silence


class Hold(NamedTuple):
    """Which message an input goes into, and when that is due."""

    reason: str
    key: str | None
    deadline: datetime
    platforms: tuple[str, ...] = ()
    shared: bool = False
    """Other sources may join it."""
    everywhere: bool = False
    why: str = ""
    """For the receipt."""
    cause: str | None = None
    """A noun phrase that stays true once the hold is over, to follow "not told, because of"."""
    only_sound: bool = False
    """The subject goes now, without sound."""
    silence: Silence | None = None
    lead: Lead | None = None
    """The subject joins this one's message, which is sent already."""


def held(subject: Subject, reason: str, until: datetime, why: str, source: str = EVERY_SOURCE) -> Hold:
    """One message for all with this reason and these destinations, or for those of one source."""
    key = f"{reason}/{subject.route}" + f"/{source}" * bool(source)
    return Hold(reason, key, until, subject.platforms, shared=not source, why=why)
