"""What the owner's `rules` say about a message at one moment.

Rules are read in order, and the first that matches ends the search unless it has `continue`. Where several apply,
each key is taken from the first that sets it. A rule outside its hours is passed over, like one that does not match.

A question, or a notice from the gateway itself, is protected: a broad rule must not leave an agent waiting or hide
a fault. A rule that would quieten or reword one is passed over unless it names that source.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from config.rules import Action, Rule, Template
from config.settings import Settings
from policy.incidents.reminders import escalation_steps
from policy.inhibition import InhibitRules
from protocols.label_view import host_of, is_protected, rule_view
from protocols.matcher_index import MatcherIndex
from protocols.matchers import names_value
from protocols.messages import Message, Severity
from protocols.reminders import Step
from protocols.rulings import Ruling
from protocols.text import one_line

_MAX_TITLE = 256
_CONFIGS_KEPT = 4


class RuleOutcome(NamedTuple):
    """A field that no rule set is empty."""

    matched: tuple[str, ...] = ()
    """The names of the rules that applied, in order."""
    action: Action | None = None
    action_by: str | None = None
    severity: Severity | None = None
    platforms: tuple[str, ...] = ()
    escalation: tuple[Step, ...] = ()
    open_for: timedelta | None = None
    open_for_by: str | None = None
    title: Template | None = None
    text: Template | None = None
    until: datetime | None = None
    """When a time interval next starts or ends, and so may change this outcome."""
    passed_over: tuple[tuple[str, str], ...] = ()
    """Each rule that matched but did not apply, and why."""

    @property
    def ruling(self) -> Ruling | None:
        """The part that is stored."""
        if not self.matched:
            return None
        binds = any((self.action, self.severity, self.platforms, self.open_for, self.title, self.text))
        return Ruling(self.matched, self.action, self.action_by or "", self.platforms, binds, self.escalation)


NO_RULE = RuleOutcome()


class Rules:
    """It holds the indexes of one config, so get it from `rules_of`."""

    def __init__(self, settings: Settings) -> None:
        self._index = MatcherIndex((rule.match.matchers, (rule, _outcome_of(rule))) for rule in settings.rules)
        self._intervals = {interval.name: interval for interval in settings.time_intervals}
        self._any = bool(settings.rules)
        self.inhibit = InhibitRules(settings.inhibit_rules)

    def outcome(self, source: str, message: Message, now: datetime) -> RuleOutcome:
        """The message's severity should be the one after its source's override."""
        if not self._any:
            return NO_RULE
        outcome = NO_RULE
        protected = is_protected(source, message)
        for rule, said in self._index.find(rule_view(source, message)):
            excuse = None
            if protected and _quietens(said, message) and not names_value(rule.match.matchers, "source", source):
                excuse = f'it does not name source="{source}"'
            elif rule.during or rule.outside:
                excuse, changes = self._hours(rule, now)
                outcome = outcome._replace(until=_earliest((outcome.until, changes)))
            if excuse:
                outcome = outcome._replace(passed_over=(*outcome.passed_over, (rule.shown_name, excuse)))
                continue
            outcome = said if outcome is NO_RULE else _merged(outcome, said)
            if not rule.continues:
                break
        return outcome

    def _hours(self, rule: Rule, now: datetime) -> tuple[str | None, datetime | None]:
        """Why the rule does not apply now, if it does not, and when that may change."""
        excuse = None
        if rule.during and not self._intervals[rule.during].contains(now):
            excuse = f"it applies only during {rule.during}"
        elif rule.outside and self._intervals[rule.outside].contains(now):
            excuse = f"it applies only outside {rule.outside}"
        named = filter(None, (rule.during, rule.outside))
        return excuse, _earliest(self._intervals[name].next_change(now) for name in named)


_BUILT: dict[int, tuple[Settings, Rules]] = {}


def rules_of(settings: Settings) -> Rules:
    # Settings cannot be hashed. Keeping them keeps their id from being used again.
    if (built := _BUILT.get(id(settings))) is None:
        if len(_BUILT) >= _CONFIGS_KEPT:
            _BUILT.clear()
        built = _BUILT[id(settings)] = settings, Rules(settings)
    return built[1]


def reworded(outcome: RuleOutcome, source: str, message: Message) -> tuple[Message, list[str]]:
    """The message in the rules' words, and why any template failed. One that fails leaves the sender's words."""
    if not (outcome.title or outcome.text):
        return message, []
    from config.templates import render  # Slow to import, and most configs have no template.

    labels, failures = rule_view(source, message), []
    shown = {name: labels[name] for name in ("alertname", "severity") if labels[name]} | message.labels

    def words(key: str, template: Template | None) -> str | None:
        try:
            said = {"source": source, "host": host_of(labels), "title": message.title, "text": message.text}
            return render(str(template), shown, message.annotations, **said) if template else None
        except ValueError as error:
            failures.append(f"the `{key}` template failed: {error}")
            return None

    title, text = words("title", outcome.title), words("text", outcome.text)
    title = one_line(title, _MAX_TITLE) if title else message.title
    # Annotations are stored as ranges of the sender's text.
    return replace(
        message, title=title, text=text or message.text, stored_annotations={**message.annotations}
    ), failures


def _outcome_of(rule: Rule) -> RuleOutcome:
    return RuleOutcome(
        matched=(rule.shown_name,),
        action=rule.action.action if rule.action else None,
        action_by=rule.shown_name if rule.action else None,
        severity=rule.severity.level if rule.severity else None,
        platforms=rule.platforms,
        escalation=escalation_steps(rule.escalation),
        open_for=rule.open_for.length if rule.open_for else None,
        open_for_by=rule.shown_name if rule.open_for else None,
        title=rule.title,
        text=rule.text,
    )


def _merged(earlier: RuleOutcome, later: RuleOutcome) -> RuleOutcome:
    merged = RuleOutcome._make(first or second for first, second in zip(earlier, later, strict=True))
    return merged._replace(matched=earlier.matched + later.matched)


def _quietens(said: RuleOutcome, message: Message) -> bool:
    lowers = said.severity is not None and said.severity.rank < message.severity.rank
    return lowers or said.action not in (None, "ping") or bool(said.open_for or said.title or said.text)


def _earliest(times: Iterable[datetime | None]) -> datetime | None:
    return min(filter(None, times), default=None)
