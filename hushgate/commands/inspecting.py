"""The commands that report. Those that need only the store work while the gateway is down."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

import msgspec
from typer import Argument, Context, Exit

from hushgate.client import Down, Failure, Target
from hushgate.commands import options
from hushgate.output import print_json, say, table, when
from protocols import story
from protocols.reports import ActorReport, Judgment, OpenIncident, Problem, Scheduled, Status
from protocols.text import one_line, plural, span

if TYPE_CHECKING:
    from stream.views.reader import Views

_MAX_ROWS = 1000


@contextmanager
def open_store(target: Target) -> Iterator[Views]:
    from stream.schema import StoreError, open_for_reading
    from stream.views.reader import Views

    try:
        db = open_for_reading(target.folder().store)
    except StoreError as error:
        raise Failure(str(error)) from None
    with closing(Views(db)) as views:
        yield views


def status(
    config: options.Config = None, url: options.Url = None, token: options.Token = None, as_json: options.Json = False
) -> None:
    """Health at a glance. Exits non-zero if anything is wrong."""
    try:
        report = Target(config, url, token).client().call("GET", "/v1/status", Status)
    except Down as down:
        if as_json:
            print_json({"healthy": False, "problems": [Problem(str(down), serious=True)]})
        raise
    counts = report.counts
    if as_json:
        print_json(report)
    else:
        say("healthy" if report.healthy else "\n".join(f"TROUBLE: {problem.what}" for problem in report.problems))
        say(f"process {report.pid} at {report.url}, up {span(datetime.now(UTC) - report.started_at)}")
        say(f"delivering to {', '.join(report.deliver_to)}: {plural(counts.pings_last_day, 'ping')} in the past day")
        say(report.standby or _judgment(report.agent))
        say(f"{plural(counts.open_incidents, 'open incident')}, {counts.held:,} held for later")
        say(f"{counts.undecided:,} undecided, {sum(counts.queued.values()):,} queued to send")
        if counts.would_send:
            say(f"observed on Redis: {plural(counts.would_ping_last_day, 'ping')} would have gone in the past day")
            say("\n".join(f"  {when(p.at)}  {p.flow_id}  {one_line(p.text, 70)}" for p in counts.would_send))
    if not report.healthy:
        raise Exit(1)


def _judgment(agent: Judgment) -> str:
    who = {"rules": "the rules judge decides", "model": "the model decides", "fallback": "fallback sends all raw"}
    spent = f" ({agent.model}: {plural(agent.tokens_today, 'token')} today)" if agent.model else ""
    return who[agent.judge] + spent


def trace(
    flow: Annotated[str, Argument(help="The flow id that sending returned.")],
    config: options.Config = None,
    url: options.Url = None,
    token: options.Token = None,
    as_json: options.Json = False,
) -> None:
    """One message's whole story."""
    target = Target(config, url, token)
    if url:
        events = target.client().call("GET", f"/v1/flows/{quote(flow, safe='')}", dict[str, Any])["events"]
    else:
        from stream.reports import queries

        with open_store(target) as views, views.snapshot():
            events = msgspec.to_builtins(queries.trace(views, flow))
    if not events:
        raise Failure("there is no such flow")
    if as_json:
        print_json({"flowId": flow, "events": events})
    else:
        table(("#", "TIME", "EVENT", "WHAT"), map(_event_row, events))


def _event_row(event: dict[str, Any]) -> tuple[object, ...]:
    step = story.tell(event, when)
    what = ": ".join(filter(None, (step.label, step.detail))) or step.title[0].lower() + step.title[1:]
    return event["sequence"], when(datetime.fromisoformat(event["recordedAt"])), event["kind"], what


def incidents(
    config: options.Config = None, url: options.Url = None, token: options.Token = None, as_json: options.Json = False
) -> None:
    """What is open, worst first."""
    target = Target(config, url, token)
    if url:
        found = target.client().call("GET", "/v1/incidents", list[OpenIncident], timeout=60)
        total = len(found)
    else:
        from stream.reports import queries

        with open_store(target) as views, views.snapshot():
            found, total = queries.open_incidents(views, -1 if as_json else _MAX_ROWS), views.count_open_incidents()
    if as_json:
        print_json(found)
    elif not found:
        say("no open incidents")
    else:
        table(
            ("SEVERITY", "SOURCE", "CONDITION", "SINCE", "REPORTS", "FLOW", "TEXT"),
            map(_incident_row, found[:_MAX_ROWS]),
        )
        if total > _MAX_ROWS:
            say(f"… and {total - _MAX_ROWS:,} more; --json lists them all")


def _incident_row(i: OpenIncident) -> tuple[object, ...]:
    severity = f"{i.severity}{' (acknowledged)' if i.acknowledged else ' (snoozed)' if i.snoozed_until else ''}"
    since = when(i.first_observed_at)
    return severity, i.source, i.anomaly_id, since, i.repeat_count + 1, i.flow_id, one_line(i.text, 60)


def schedule(
    context: Context,
    config: options.Config = None,
    url: options.Url = None,
    token: options.Token = None,
    as_json: options.Json = False,
) -> None:
    if context.invoked_subcommand is None:
        schedule_list(config, url, token, as_json)
    elif any((given := context.get_parameter_source(name)) and given.name == "COMMANDLINE" for name in context.params):
        # Ignoring them would act on the default gateway in place of the one that was named.
        raise Failure(f"put the options after `{context.invoked_subcommand}`")


def schedule_list(
    config: options.Config = None, url: options.Url = None, token: options.Token = None, as_json: options.Json = False
) -> None:
    """What is held, and until when."""
    target = Target(config, url, token)
    if url:
        found = target.client().call("GET", "/v1/schedule", list[Scheduled])
    else:
        from stream.reports import queries

        with open_store(target) as views:
            found = queries.schedule(views)
    if as_json:
        print_json(found)
    else:
        rows = ((s.id, when(s.due_at), s.reason, s.source, s.messages, s.flow_id) for s in found)
        table(("ID", "DUE", "REASON", "SOURCE", "MESSAGES", "FLOW"), rows)


def dump(
    actor: Annotated[str | None, Argument(help="Default: the whole tree.")] = None,
    config: options.Config = None,
    url: options.Url = None,
    token: options.Token = None,
    as_json: options.Json = False,
) -> None:
    """The tree with each actor's state. A busy or wedged one shows where it is."""
    root = Target(config, url, token).client().call("GET", "/v1/actors", ActorReport, timeout=2)
    named = {report.name: report for report in root.walk()}
    if (report := named.get(actor or root.name)) is None:
        raise Failure(f"there is no such actor; the actors are {', '.join(named)}")
    if as_json:
        print_json(report)
    else:
        say("\n".join(_tree_lines(report, "")))
    if any(each.status != "running" for each in report.walk()):
        raise Exit(1)


def _tree_lines(report: ActorReport, indent: str) -> Iterator[str]:
    facts = {"generation": report.generation, "mailbox": report.mailbox or None, **report.state}
    stuck = f" (no answer for {report.busy_seconds:g} s)" if report.busy_seconds else ""
    state = " ".join(f"{name}={value}" for name, value in facts.items() if value is not None)
    yield f"{indent + report.name:<22} {report.status}{stuck}  {state}"
    if report.last_error:
        yield f"{indent}    last error: {report.last_error}"
    yield from (f"{indent}    at {call}" for call in report.stack[-12:])
    for child in report.children:
        yield from _tree_lines(child, indent + "  ")


def audit(config: options.Config = None, as_json: options.Json = False) -> None:
    """Check the promises against the log. Exits non-zero on a fault."""
    from stream.reports.audit import audit as check

    with open_store(Target(config)) as views:
        report = check(views, datetime.now(UTC))
    if as_json:
        print_json(report)
    else:
        say("clean" if report.ok else "\n".join(f"FAULT: {problem}" for problem in report.problems))
        checked = f"{report.events:,} events, {report.inputs:,} inputs"
        say(f"{checked}, {report.deliveries:,} deliveries, {report.pending:,} under way")
    if not report.ok:
        raise Exit(1)
