"""Runs the advisor behind a progress bar, and prints what it found."""

import sys
import textwrap
from datetime import datetime

import typer

from config.settings import Settings
from hushgate.advice.advisor import SHORTEST_HISTORY, advise
from hushgate.client import Target
from hushgate.output import print_json, say, yaml_text
from hushgate.replay.report import stored_history
from protocols.advice import Effect, Proposal
from protocols.record import Report
from protocols.text import plural, span
from stream.reports.advice import applied_advice

_STEPS = 1000


class ShownRule(Report, frozen=True):
    name: str
    kind: str
    section: str
    rule: dict[str, object]
    yaml: str


class ShownAdvice(ShownRule, frozen=True):
    text: str
    effect: Effect


class ShownApplied(ShownRule, frozen=True):
    applied_at: datetime


class AdviceReport(Report, frozen=True):
    since: datetime
    until: datetime
    enough_history: bool
    pings: int | None
    advice: list[ShownAdvice]
    applied: list[ShownApplied]


def of_history(since: str, target: Target, settings: Settings, as_json: bool) -> None:
    with (
        stored_history(since, target) as (live, start_at, now),
        typer.progressbar(length=_STEPS, label="Replaying", file=sys.stderr, hidden=not sys.stderr.isatty()) as bar,
    ):
        applied = applied_advice(live)
        advised = settings.with_advice(applied.proposals)
        period, pings, found = advise(
            live, start_at, now, advised, lambda share: bar.update(max(0, int(share * _STEPS) - bar.pos))
        )
    report = AdviceReport(
        period.since,
        period.until,
        pings is not None,
        pings,
        [ShownAdvice(*_shown(each.proposal), each.text, each.effect) for each in found],
        [ShownApplied(*_shown(each.proposal), each.at) for each in applied.applied],
    )
    print_json(report) if as_json else _print(report, settings)


def _print(report: AdviceReport, settings: Settings) -> None:
    length = span(report.until - report.since)
    for each in report.advice:
        say(f"{textwrap.fill(each.text, 100)}\n\n{each.yaml}")
    if report.pings is None:
        say(f"There is too little history to advise on: {length}, and it takes {span(SHORTEST_HISTORY)}.")
    elif report.advice:
        say(f"Each was replayed by itself on {length} of history, which made {plural(report.pings, 'ping')}.")
        say("To use one, add it to the end of that section of your config, and reload.")
    else:
        say(f"No advice: nothing pinged in vain often enough, among {plural(report.pings, 'ping')} in {length}.")
    for rule in report.applied:
        day = f"{rule.applied_at.astimezone(settings.timezone.info):%Y-%m-%d}"
        say(f"\nIn force since {day}. `hushgate advise --undo {rule.name}` takes it back.\n\n{rule.yaml.rstrip()}")


def _shown(proposal: Proposal) -> tuple[str, str, str, dict[str, object], str]:
    return proposal.name, proposal.kind, proposal.section, proposal.written(), as_yaml(proposal)


def as_yaml(proposal: Proposal) -> str:
    return yaml_text({proposal.section: [proposal.written()]})
