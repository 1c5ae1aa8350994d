"""What every screen is given."""

import heapq
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import takewhile, tee
from urllib.parse import urlencode

from actors.ingress.reception import Reception
from actors.web import cards
from config.settings import Settings
from policy.silences import Silences, current_silences
from policy.wording.items import Style
from protocols.incidents import Key
from protocols.intake import BadInput
from stream.reports.open_list import Outline, outlines, snooze_ended
from stream.views.reader import Views

NEWEST = 10**18
PAGE = 50


@dataclass
class Visit:
    views: Views
    reception: Reception
    query: Mapping[str, str]
    settings: Settings
    now: datetime
    """In the owner's time zone."""

    def number(self, name: str, default: int = 0) -> int:
        if not re.fullmatch(r"[0-9]{0,18}", given := self.query.get(name, "")):
            raise BadInput(f"“{name}” must be a number.")
        return int(given) if given else default

    def here(self, **changes: object) -> str:
        """This address with other values. None takes one away."""
        return "?" + urlencode({name: value for name, value in {**self.query, **changes}.items() if value})

    @cached_property
    def silences(self) -> Silences:
        return current_silences(self.views, self.now)

    @cached_property
    def style(self) -> Style:
        return Style(self.settings, self.now)

    def hushed(self, outline: Outline) -> str:
        return cards.hushed(outline, self.silences, self.style)

    @cached_property
    def _first_window(self) -> Iterator[Outline]:
        return tee(outlines(self.views), 1)[0]

    def outlines(self, start: int = 0) -> Iterator[Outline]:
        """The frame and the screen both want the first window, which is read once."""
        return outlines(self.views, start) if start else tee(self._first_window, 1)[0]

    def waiting_incidents(self) -> Iterator[Outline]:
        """The worst first, read as far as they are consumed."""
        untouched = takewhile(lambda each: not (each.acknowledged or each.snoozed_until), self.outlines())
        merged = heapq.merge(untouched, snooze_ended(self.views, self.now), key=lambda each: -each.severity.rank)
        return (each for each in merged if not self.hushed(each))

    def cards(self, keys: Iterable[Key]) -> dict[Key, cards.Card]:
        return cards.cards_of(self.views, keys, self.silences, self.style)

    def pages(self, total: int, shown: int = PAGE) -> dict[str, str | None]:
        """The links around a list of so many, from `skip` on."""
        skip = self.number("skip")
        return {
            "first": self.here(skip=None) if skip else None,
            "next": self.here(skip=skip + shown) if skip + shown < total else None,
        }
