"""`hushgate status`."""

from datetime import UTC, datetime

from typer import Exit

from hushgate.client import Down, Target
from hushgate.commands import options
from hushgate.output import print_json, say, when
from protocols.reports import Judgment, Problem, Status
from protocols.text import one_line, plural, span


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
