"""Collects what a decider will append for one batch of inputs."""

from collections.abc import Hashable
from typing import cast

from msgspec.structs import replace

from protocols.events import Decision, Draft, Event


class Receipts:
    def __init__(self) -> None:
        self._drafts: dict[Hashable, Draft] = {}
        self._era = 0

    def record(self, event: Event, decision: Decision, alike: Hashable = None) -> None:
        """Inputs decided `alike` share one receipt, which holds the last state and stands in the last place."""
        is_count = decision.repeat_of is not None
        key = event.sequence if alike is None else (event.source, alike, None if is_count else self._era)
        if is_count and key not in self._drafts:
            # A count must come after the receipt of what it counts, so earlier receipts now stay where they are.
            self._era += 1
        if earlier := self._drafts.pop(key, None):
            inputs = cast(list[int], cast(Decision, earlier.payload).inputs)
            inputs += decision.inputs
            decision = replace(decision, inputs=inputs)
        self._drafts[key] = Draft(event.source, event.flow_id, decision, event.aggregate)

    def derive(self, draft: Draft) -> None:
        self._drafts[object()] = draft

    def drafts(self) -> list[Draft]:
        return list(self._drafts.values())
