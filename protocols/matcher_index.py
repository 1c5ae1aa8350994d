"""Finds which of many lists of matchers match a set of labels, without trying each list.

Each list is one bit of an integer. For each label's name, a column turns a value into the bits of the lists that this
value does not rule out: one dictionary lookup for all the `=` and `!=`, and one RE2 pass for all the regexes. The
answer is the AND of the columns. Both steps remember recent answers, since alerts repeat their names and values.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from protocols.matchers import Labels, Matcher, Matchers, regex, regex_options, searched

_REMEMBERED = 2048
_LONGEST_REMEMBERED = 256
# RE2 refuses a set whose program leaves too little of its memory for matching.
_INSTRUCTIONS_IN_A_SET = 50_000
_MEGABYTES_FOR_A_SET = 32


class MatcherIndex[T]:
    """It never changes: build another when the lists do. Threads may share one."""

    def __init__(self, entries: Iterable[tuple[Matchers, T]]) -> None:
        self._items: list[T] = []
        grouped: dict[tuple[str, int], list[tuple[Matcher, int]]] = defaultdict(list)
        for position, (matchers, item) in enumerate(entries):
            self._items.append(item)
            # A list's second matcher on one name goes in a second column.
            seen: Counter[str] = Counter()
            for matcher in matchers:
                grouped[matcher.name, seen[matcher.name]].append((matcher, 1 << position))
                seen[matcher.name] += 1
        self._all = (1 << len(self._items)) - 1
        columns = (_Column(name, matchers, self._all) for (name, _), matchers in grouped.items())
        self._columns = sorted(columns, key=lambda column: len(column.regex_sets))
        self._plans: dict[tuple[str, ...], tuple[int, list[_Column]]] = {}

    def find(self, labels: Labels) -> list[T]:
        """In the order in which they were given."""
        names = tuple(labels)
        bits, columns = self._plans.get(names) or self._plan(names)
        for column in columns:
            if bits & column.concerned:
                value = labels[column.name]
                passing = column.remembered.get(value)
                bits &= column.passing(value) if passing is None else passing
        found = []
        while bits:
            position = bits.bit_length() - 1
            found.append(self._items[position])
            bits ^= 1 << position
        found.reverse()
        return found

    def _plan(self, names: tuple[str, ...]) -> tuple[int, list[_Column]]:
        """The lists that survive the labels which are missing, and the columns of those which are there."""
        bits, present = self._all, set(names)
        for column in self._columns:
            if column.name not in present:
                bits &= column.passing_if_missing
        plan = bits, [column for column in self._columns if column.name in present and bits & column.concerned]
        if len(self._plans) >= _REMEMBERED:
            self._plans.clear()
        if sum(map(len, names)) <= 4 * _LONGEST_REMEMBERED:
            self._plans[names] = plan
        return plan


class _Column:
    def __init__(self, name: str, matchers: list[tuple[Matcher, int]], all_bits: int) -> None:
        self.name = name
        self.concerned = sum(bit for _, bit in matchers)
        self.remembered: dict[str, int] = {}
        self._passing_if_no_hit = all_bits ^ sum(bit for matcher, bit in matchers if not matcher.is_negative)
        self._literals: dict[str, int] = defaultdict(int)
        patterns: dict[str, int] = defaultdict(int)
        for matcher, bit in matchers:
            (patterns if matcher.is_regex else self._literals)[matcher.value] |= bit
        self.regex_sets = _compile(patterns)
        self.passing_if_missing = self.passing("")

    def passing(self, value: str) -> int:
        hits = self._literals.get(value, 0)
        for regex_set, bits in self.regex_sets:
            for position in regex_set.Match(searched(value)) or ():
                hits |= bits[position]
        # A hit passes a positive matcher and fails a negative one.
        passing = self._passing_if_no_hit ^ hits
        if len(self.remembered) >= _REMEMBERED:
            self.remembered.clear()
        if len(value) <= _LONGEST_REMEMBERED:
            self.remembered[value] = passing
        return passing


def _compile(patterns: dict[str, int]) -> list[tuple[Any, list[int]]]:
    """Sets of regexes, each with the bits that its members stand for."""
    sets: list[tuple[Any, list[int]]] = []
    room = 0
    for pattern, bits in patterns.items():
        import re2

        if (size := regex(pattern).programsize) > room:
            sets.append((re2.Set.FullMatchSet(regex_options(_MEGABYTES_FOR_A_SET)), []))
            room = _INSTRUCTIONS_IN_A_SET
        room -= size
        sets[-1][0].Add(pattern)
        sets[-1][1].append(bits)
    for regex_set, _ in sets:
        regex_set.Compile()
    return sets
