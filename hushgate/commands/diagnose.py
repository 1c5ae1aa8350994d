"""`hushgate diagnose`."""

from datetime import UTC, datetime
from typing import Annotated

from msgspec.structs import replace
from typer import Exit, Option

from config import loader
from hushgate.client import Down, Failure, Target
from hushgate.commands import options
from hushgate.output import print_json, say
from protocols.reports import MAX_DIAGNOSIS_HOURS, Diagnosis, Finding
from protocols.text import plural


def diagnose(
    hours: Annotated[int, Option(min=1, max=MAX_DIAGNOSIS_HOURS, help="How far back to look.")] = 24,
    config: options.Config = None,
    url: options.Url = None,
    token: options.Token = None,
    as_json: options.Json = False,
) -> None:
    """What is wrong, and how to put it right. Exits non-zero if anything is wrong now."""
    target = Target(config, url, token)
    try:
        report = target.client().call("GET", f"/v1/diagnosis?hours={hours}", Diagnosis, timeout=30)
    except Down as down:
        report = _without_the_gateway(target, str(down), hours)
    if as_json:
        print_json(report)
    else:
        for finding in report.findings:
            say(f"{finding.code}: {' '.join(finding.what.split())}\n    fix: {finding.fix}\n")
        tokens = f", {plural(report.tokens, 'model token')}" if report.tokens else ""
        well = "nothing is wrong" + " now" * bool(report.findings)
        verdict = well if report.ok else plural(len(report.findings), "finding")
        counted = f"{plural(report.inputs, 'input')}, {plural(report.pings, 'ping')}{tokens}"
        say(f"{verdict}; in the past {hours} h: {counted}" if report.running or report.inputs else verdict)
    if not report.ok:
        raise Exit(1)


def _without_the_gateway(target: Target, why: str, hours: int) -> Diagnosis:
    report = Diagnosis(ok=False, running=False, hours=hours, inputs=0, pings=0, tokens=0, findings=[])
    if target.url:
        fix = "Check the address, and run `hushgate diagnose` on the gateway's own machine."
        return replace(report, findings=[Finding("down", why, fix)])
    from actors.ingress import diagnosis

    fix = "Start it with `hushgate run`, or keep it running with `hushgate service install`. It catches up by itself."
    findings, settings = [Finding("down", why, fix)], None
    try:
        settings = loader.load(loader.find(target.config))
    except loader.ConfigError as error:
        findings.append(Finding("config", str(error), "Mend the file, or `hushgate rollback`."))
    try:
        with target.open_store() as views, views.snapshot():
            report = diagnosis.diagnose(views, settings, None, datetime.now(UTC), hours)
    except Failure as error:
        if target.folder().store.exists():
            findings.append(Finding("store", str(error), "Put a backup in its place."))
    return replace(report, ok=False, findings=[*findings, *report.findings])
