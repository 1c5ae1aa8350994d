"""The settings under `rules` and `inhibit_rules`. What they mean is in policy/rules.py and policy/inhibition.py."""

from collections import Counter
from typing import Annotated, Any, ClassVar, Literal, Self, cast, get_args

from msgspec import Meta, field

from config.escalation import Escalation
from config.section import Section
from config.time_intervals import TimeInterval
from config.values import Duration, QuietHours, SeverityWord, Value
from protocols.matchers import Matcher, Matchers, Operator, checked, format_matchers, parse_matchers
from protocols.messages import Severity
from protocols.text import clip

MAX_RULES = 2000
Action = Literal["digest", "drop", "ping", "expect"]
_Name = Annotated[str, Meta(max_length=200)]
_ALWAYS_THERE = ("source", "severity", "text")


class Match(Value):
    """Matchers, in one string or in a list of them."""

    verbatim = True

    def __init__(self, matchers: Matchers) -> None:
        super().__init__(format_matchers(matchers))
        self.matchers = matchers

    @classmethod
    def parse(cls, written: object) -> Self:
        parts: list[Any] = written if isinstance(written, list) else [written]
        if not all(isinstance(part, str) for part in parts):
            raise ValueError("""write matchers in single quotes, like 'env="prod", job=~"db.*"'""")
        return cls(checked(matcher for part in parts for matcher in parse_matchers(part.strip())))


class EqualMap(Match):
    """Alertmanager's older form: labels and their values."""

    operator: ClassVar[Operator] = "="

    @classmethod
    def parse(cls, written: object) -> Self:
        if not isinstance(written, dict) or not all(isinstance(each, str) for each in (*written, *written.values())):
            raise ValueError("write labels and values, each as `label: value`")
        return cls(checked(Matcher(name, cls.operator, value) for name, value in written.items()))


class RegexMap(EqualMap):
    operator = "=~"


class Template(Value):
    verbatim = True

    def __init__(self, text: str) -> None:
        from config.templates import compile_template  # Slow to import, and most configs have no template.

        super().__init__(text)
        if not text:
            raise ValueError("put a template in quotes, like '{{ labels.instance }} is down'")
        compile_template(text)


class ActionWord(Value):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        if text.lower() not in get_args(Action):
            raise ValueError(f"{text!r} is not an action; write digest, drop, ping or expect")
        self.action = cast(Action, text.lower())


class Rule(Section, frozen=True):
    match: Match
    name: _Name | None = None
    action: ActionWord | None = None
    severity: SeverityWord | None = None
    platforms: tuple[str, ...] = ()
    escalation: Escalation = ()
    open_for: Duration | None = field(default=None, name="for")
    during: str | None = None
    outside: str | None = None
    title: Template | None = None
    text: Template | None = None
    continues: bool = field(default=False, name="continue")

    def __post_init__(self) -> None:
        if self.during and self.during == self.outside:
            raise ValueError("`during` and `outside` name the same interval, so the rule would never apply")
        if self.action and self.action.action == "drop" and all(map(_matches_everything, self.match.matchers)):
            raise ValueError("it would drop everything from every source; narrow `match`, or use `action: digest`")

    @property
    def shown_name(self) -> str:
        """An unnamed rule goes by its matchers, which stay the same when rules are added above it."""
        return self.name or clip(str(self.match), 200)


class InhibitRule(Section, frozen=True):
    name: _Name | None = None
    source_matchers: Match | None = None
    target_matchers: Match | None = None
    source_match: EqualMap | None = None
    source_match_re: RegexMap | None = None
    target_match: EqualMap | None = None
    target_match_re: RegexMap | None = None
    equal: tuple[str, ...] = ()

    @property
    def sources(self) -> Matchers:
        return all_of(self.source_match, self.source_match_re, self.source_matchers)

    @property
    def targets(self) -> Matchers:
        return all_of(self.target_match, self.target_match_re, self.target_matchers)

    @property
    def shown_name(self) -> str:
        return self.name or clip(f"{format_matchers(self.sources)} inhibits {format_matchers(self.targets)}", 200)


def all_of(*parts: Match | None) -> Matchers:
    return tuple(matcher for part in parts if part for matcher in part.matchers)


def place_of(key: str, position: int, name: object) -> str:
    """How an error names an entry of a list: `rules[quiet-cpu]`, or `rules[#3]` for the third."""
    return f"{key}[{clip(name, 60) if name and isinstance(name, str) else f'#{position + 1}'}]"


def check_names(rules: tuple[Rule, ...], intervals: tuple[TimeInterval, ...], quiet_hours: QuietHours | None) -> None:
    names: dict[str, list[str | None]] = {
        "rules": [rule.name for rule in rules],
        "time_intervals": [interval.name for interval in intervals],
    }
    for key, written in names.items():
        for name, count in Counter(written).items():
            if name and count > 1:
                raise ValueError(f"`{key}` has {count} entries named {name!r}")
    known = {interval.name: interval for interval in intervals}
    advice = f"the time intervals are {', '.join(known)}" if known else "there are no `time_intervals`"
    for position, rule in enumerate(rules):
        for key, name in {"during": rule.during, "outside": rule.outside}.items():
            if name and name not in known:
                raise ValueError(f"`{place_of('rules', position, rule.name)}.{key}` names {name!r}; {advice}")
    if quiet_hours and not quiet_hours.hours:
        if (name := str(quiet_hours)) not in known:
            raise ValueError(f"`quiet_hours`: write hours like 22:00-07:00, or name a time interval; {advice}")
        if known[name].never_ends():
            raise ValueError(f"`quiet_hours` names {name!r}, which never ends, so nothing held would ever be sent")


def _matches_everything(matcher: Matcher) -> bool:
    if matcher.name == "severity":
        return all(matcher.matches(severity.value) for severity in Severity)
    if matcher.is_negative:
        return matcher.name in _ALWAYS_THERE and not matcher.value
    samples = ("a", "Z9", "some-host_1") if matcher.name in _ALWAYS_THERE else ("", "a", "Z9", "some-host_1")
    return all(map(matcher.matches, samples))
