"""What is wrong, and how to put it right. It only reads, so the command can run it while the gateway is down."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from actors.ingress.remedies import MEND_MODEL, mend_platform, remedied
from config.calendar import local_day
from config.settings import Settings
from protocols.deliveries import Delivery
from protocols.incidents import Incident
from protocols.record import GATEWAY
from protocols.reports import ActorReport, Diagnosis, Finding, Problem
from protocols.text import one_line, plural, span
from stream.reports import queries
from stream.views.reader import Views
from stream.views.tallies import UNKNOWN_SEVERITIES

_PATIENCE = timedelta(minutes=5)
_STEADY = timedelta(minutes=15)
_SAMPLE = 1000
_CRASHES = 3
_FAILURES = 10
_FALLBACKS, _FALLBACK_SHARE = 3, 0.05
_PINGS_A_DAY = 12
_MINTED_IDS, _MINTED_MINUTES = 10, 5
_BUDGET_SHARE = 0.8
_NAMED_SOURCES = _NAMED_WORDS = 5
_VARYING = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{7,}|\d+", re.IGNORECASE)


class Live(NamedTuple):
    """What only a running gateway knows."""

    actors: ActorReport
    problems: list[Problem]


def diagnose(views: Views, settings: Settings | None, live: Live | None, now: datetime, hours: int) -> Diagnosis:
    """`settings` is None where the config cannot be loaded."""
    since, period = now - timedelta(hours=hours), f"in the past {span(timedelta(hours=hours))}"
    tallies = queries.tallies(views, since)
    if live:
        told = [remedied(problem.what, problem.fault) for problem in live.problems]
    else:
        told = [remedied(f"when it last ran: {text}") for text in queries.open_incident_texts(views, GATEWAY)]
    covered = {finding.code for finding in told}
    findings = [
        *told,
        *(_restart_loops(live.actors, since, now, period) if live else ()),
        *_waiting(views, now),
        *_deliveries(views, settings, live, tallies, now, period),
        *_fallback_rate(tallies, period),
        *(_token_spend(views, settings, now) if settings and "token-spend" not in covered else ()),
        *_noisy_sources(tallies, hours, period),
        *_minted_ids(views, since, period),
        *_unknown_checks(views, settings, since),
        *_unknown_severities(tallies, settings, period),
    ]
    findings.sort(key=lambda finding: finding.mended)
    inputs, pings, tokens = (tallies[measure].total() for measure in ("inputs", "pings", "tokens"))
    return Diagnosis(all(each.mended for each in findings), live is not None, hours, inputs, pings, tokens, findings)


def _restart_loops(root: ActorReport, since: datetime, now: datetime, period: str) -> Iterator[Finding]:
    for actor in root.walk():
        crashes = sum(at >= since for at in actor.crashed_at)
        if crashes < _CRASHES:
            continue
        what = f"{actor.name} failed and was restarted at least {crashes} times {period}: {actor.last_error}"
        if (finding := remedied(what)).code != "deaf-listener":
            finding = Finding("restart-loop", what, "Mend the cause that the gateway's log names.")
        calm = now - max(actor.crashed_at)
        steady = actor.status == "running" and calm >= _STEADY
        yield _mended(finding.code, f"it has run for {span(calm)}", what, finding.fix) if steady else finding


def _mended(code: str, sign: str, what: str, fix: str) -> Finding:
    return Finding(code, f"mended, as {sign}. Before that, {what}", f"None is needed now. If it returns: {fix}", True)


def _waiting(views: Views, now: datetime) -> Iterator[Finding]:
    fix = "If the gateway is running, `hushgate dump` shows which actor is stuck, and `hushgate restart` replaces it."
    counts = queries.counts(views, now)
    if counts.oldest_undecided_at and (age := now - counts.oldest_undecided_at) > _PATIENCE:
        what = f"{plural(counts.undecided, 'input')} undecided, the oldest for {span(age)}"
        yield Finding("old-undecided", what, fix)
    if overdue := queries.overdue_aggregates(views, now - _PATIENCE, _SAMPLE):
        oldest = min(overdue, key=lambda aggregate: aggregate.deadline)
        what = f"{plural(len(overdue), 'held message')} past due, the oldest ({oldest.reason}) by"
        yield Finding("overdue-aggregates", f"{what} {span(now - oldest.deadline)}", fix)


def _deliveries(
    views: Views, settings: Settings | None, live: Live | None, tallies: queries.Tallies, now: datetime, period: str
) -> Iterator[Finding]:
    stuck: defaultdict[str, list[Delivery]] = defaultdict(list)
    for delivery in queries.stuck_deliveries(views, now - _PATIENCE, _SAMPLE):
        stuck[delivery.platforms[0]].append(delivery)
    queued = queries.counts(views, now).queued
    reported = [problem.what for problem in live.problems] if live else []
    for platform in sorted({*stuck, *queued, *tallies["failures"]}):
        if any(what.startswith(f"cannot deliver to {platform}") for what in reported):
            continue
        what, failures = f"{plural(queued.get(platform, 0), 'message')} waiting for {platform}", tallies["failures"]
        if platform in queued and settings and platform not in settings.platforms.configured:
            yield Finding("failing-deliveries", f"{what}, which is not configured", f"Put `platforms.{platform}` back.")
        elif finding := _stuck(views, stuck[platform], what, now, running=live is not None):
            yield finding
        elif failures[platform] >= _FAILURES:
            what = f"{failures[platform]:,} calls to {platform} failed {period}"
            fix = "Look at this machine's network, and add a second platform."
            yield _mended("failing-deliveries", f"no message is stuck for {platform}", what, fix)


def _stuck(views: Views, waiting: list[Delivery], what: str, now: datetime, *, running: bool) -> Finding | None:
    if not waiting:
        return None
    age = now - min(delivery.due_at for delivery in waiting)
    what = f"{what}, the oldest for {span(age)}"
    tried = max(waiting, key=lambda delivery: (delivery.not_before is not None, delivery.error is not None))
    failure = queries.last_failure(views, tried.aggregate, views.head(), tried.id) if tried.error else None
    # A running sender reports a platform that is still down, so an error that it does not report is from before.
    if failure and (not running or failure.fault == "throttled" or failure.retry_at):
        return Finding("failing-deliveries", f"{what}: {failure.error}", mend_platform(failure.platform, failure.fault))
    fix = "They are being sent, the most severe first." if running else "Start the gateway, which then sends them."
    return Finding("failing-deliveries", what, fix) if age > _PATIENCE else None


def _fallback_rate(tallies: queries.Tallies, period: str) -> Iterator[Finding]:
    raw = tallies["decisions"]["fallback"]
    share = raw / ((raw + tallies["decisions"]["agent"]) or 1)
    if raw >= _FALLBACKS and share >= _FALLBACK_SHARE:
        what = f"fallback sent {raw:,} inputs raw {period}: {share:.0%} of those that were the agent's to decide"
        yield Finding("fallback-rate", what, MEND_MODEL)


def _token_spend(views: Views, settings: Settings, now: datetime) -> Iterator[Finding]:
    spent, budget = views.tokens_spent(local_day(settings, now)), settings.agent.daily_tokens
    if spent and spent >= _BUDGET_SHARE * budget:
        fix = "Raise `agent.daily_tokens`, or have the busiest sources send an `anomalyId`: repeats cost no tokens."
        yield Finding("token-spend", f"the model has used {spent:,} of today's {budget:,} tokens", fix)


def _noisy_sources(tallies: queries.Tallies, hours: int, period: str) -> Iterator[Finding]:
    # The gateway's own are digests and replies, which neither fix would quieten.
    senders = Counter({source: pings for source, pings in tallies["pings"].items() if source != GATEWAY})
    for source, pings in senders.most_common(_NAMED_SOURCES):
        if pings > _PINGS_A_DAY * max(1, hours / 24):
            what = f"{source} pinged {pings:,} times {period}, from {plural(tallies['inputs'][source], 'input')}"
            fix = (
                "Have it send an `anomalyId`, so that a condition pings when it starts and ends; "
                "or send it to the digest with `severity: low` under its name in `sources`."
            )
            yield Finding("noisy-source", what, fix)


def _minted_ids(views: Views, since: datetime, period: str) -> Iterator[Finding]:
    """Many hosts that fail together have like ids too, but they come at once, or are reported again."""
    alike: defaultdict[tuple[str, str], list[Incident]] = defaultdict(list)
    for status in ("open", "resolved", "all-good"):
        for incident in views.incidents_by_status(status, since, _SAMPLE):
            if not incident.repeat_count and not incident.follows and incident.opened_at >= since:
                alike[incident.source, _VARYING.sub("#", incident.anomaly_id)].append(incident)
    minted = [
        group
        for group in alike.values()
        if len(group) >= _MINTED_IDS
        and len({each.first_observed_at.timestamp() // 60 for each in group}) >= _MINTED_MINUTES
    ]
    for group in sorted(minted, key=len, reverse=True)[:_NAMED_SOURCES]:
        examples = " and ".join(one_line(each.anomaly_id, 60) for each in group[:2])
        what = f"{group[0].source} seems to make a new anomalyId for each run: {len(group):,} {period}, like {examples}"
        fix = "Name the condition and not the run. Put run numbers and times in `evidence`, so that repeats stay quiet."
        yield Finding("minted-anomaly-ids", what, fix)


def _unknown_checks(views: Views, settings: Settings | None, since: datetime) -> Iterator[Finding]:
    slugs = [slug for slug in views.unknown_checks(since) if not (settings and slug in settings.checks)]
    if slugs:
        what = f"a job pinged a check that is not declared, so nothing watches it: {one_line(', '.join(slugs), 300)}"
        yield Finding("unknown-check", what, "Declare it under `checks`, or correct the job's URL.")


def _unknown_severities(tallies: queries.Tallies, settings: Settings | None, period: str) -> Iterator[Finding]:
    words: defaultdict[str, list[str]] = defaultdict(list)
    for subject, _count in tallies[UNKNOWN_SEVERITIES].most_common():
        word, _, source = subject.partition("\n")
        if not (settings and source in settings.sources and settings.sources[source].severity):
            words[source].append(f'"{word}"')
    for source, unknown in list(words.items())[:_NAMED_SOURCES]:
        more = f" and {len(unknown) - _NAMED_WORDS:,} more" if len(unknown) > _NAMED_WORDS else ""
        named = f"{', '.join(unknown[:_NAMED_WORDS])}{more}"
        what = f"{source} sent a severity that was not understood {period}, so its default applied: {named}"
        fix = "Have it send low, normal, high or critical, or set `severity` under its name in `sources`."
        yield Finding("unknown-severity", what, fix)
