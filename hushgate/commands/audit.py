"""`hushgate audit`."""

from datetime import UTC, datetime

from typer import Exit

from hushgate.client import Target
from hushgate.commands import options
from hushgate.output import print_json, say


def audit(config: options.Config = None, as_json: options.Json = False) -> None:
    """Check the promises against the log. Exits non-zero on a fault."""
    import stream.reports.audit

    with Target(config).open_store() as views:
        report = stream.reports.audit.audit(views, datetime.now(UTC))
    if as_json:
        print_json(report)
    else:
        say("clean" if report.ok else "\n".join(f"FAULT: {problem}" for problem in report.problems))
        checked = f"{report.events:,} events, {report.inputs:,} inputs"
        say(f"{checked}, {report.deliveries:,} deliveries, {report.pending:,} under way")
    if not report.ok:
        raise Exit(1)
