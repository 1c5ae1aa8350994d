"""The event that says the machine's clock was set back, and the one rule by which stored times follow it."""

from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from protocols.record import Record


class ClockSetBack(Record, frozen=True):
    """The clock read `was`, and then `now`. The span between the two is taken out of every stored time."""

    was: datetime
    now: datetime

    def moved(self, at: datetime) -> datetime:
        """A deadline keeps the wait that it had left, nothing past lies in the future, and no two times swap order."""
        return min(at, max(self.now, at - (self.was - self.now)))

    def moved_in(self, value: Any) -> Any:
        """A copy of a record, with each time in it moved."""
        match value:
            case datetime():
                return self.moved(value)
            case Struct():
                return replace(value, **self.moved_in(asdict(value)))
            case dict():
                return {key: self.moved_in(each) for key, each in value.items()}
            case tuple() | list():
                return [*map(self.moved_in, value)] if isinstance(value, list) else (*map(self.moved_in, value),)
        return value
