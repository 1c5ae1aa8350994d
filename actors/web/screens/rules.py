"""The owner's rules, and how often each has matched."""

from datetime import timedelta
from typing import Any

from actors.web.screens.visit import PAGE, Visit
from config.rules import InhibitRule, Rule
from protocols.matchers import format_matchers
from protocols.text import span
from stream.reports import queries
from stream.reports.advice import weeks_advice
from stream.views.tallies import KEPT_QUIET, RULE_HITS

_DAYS = 7
_ACTIONS = {"drop": "Drops it", "digest": "Leaves it for the digest", "ping": "Pings at once", "expect": "Expects it"}


def rules(visit: Visit) -> dict[str, Any]:
    counted = queries.tallies(visit.views, visit.now - timedelta(days=_DAYS))

    def row(rule: Rule | InhibitRule) -> dict[str, Any]:
        if isinstance(rule, Rule):
            match, does, hits = str(rule.match), _effects(rule), counted[RULE_HITS][rule.shown_name]
        else:
            same = f", with the same {', '.join(rule.equal)}" * bool(rule.equal)
            match, does = format_matchers(rule.targets), f"Held back while {format_matchers(rule.sources)} fires{same}"
            hits = counted[KEPT_QUIET][f"inhibit rule\n{rule.shown_name}"]
        return {"name": rule.name, "match": match, "does": does, "hits": hits}

    every: list[Rule | InhibitRule] = [*visit.settings.rules, *visit.settings.inhibit_rules]
    skip = visit.number("skip")
    return {
        "rows": list(map(row, every[skip : skip + PAGE])),
        "days": _DAYS,
        "advice": weeks_advice(visit.views),
        **visit.pages(len(every)),
    }


def _effects(rule: Rule) -> str:
    effects = (
        rule.action and _ACTIONS[rule.action.action],
        rule.severity and f"Makes it {rule.severity.level}",
        rule.platforms and f"Sends it to {', '.join(rule.platforms)}",
        rule.open_for and f"Waits until it has lasted {span(rule.open_for.length)}",
        (rule.title or rule.text) and "Rewords it",
        rule.during and f"Only during {rule.during}",
        rule.outside and f"Only outside {rule.outside}",
        rule.continues and "Later rules apply too",
    )
    return " · ".join(each for each in effects if isinstance(each, str) and each) or "Keeps later rules from it"
