"""What is wrong, and how to put it right. It only reads, so the command can run it while the gateway is down."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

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
_SAMPLE = 1000
_CRASHES = 3
_FAILURES = 10
_FALLBACKS, _FALLBACK_SHARE = 3, 0.05
_PINGS_A_DAY = 12
_MINTED_IDS, _MINTED_MINUTES = 10, 5
_BUDGET_SHARE = 0.8
_NAMED_SOURCES = _NAMED_WORDS = 5
_VARYING = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{7,}|\d+", re.IGNORECASE)

_MEND_LISTENER = (
    "Check the platform's token and that this machine can reach it; then `hushgate restart PLATFORM-listener`. "
    "Until then, answer with `hushgate open`."
)
_MEND_PLATFORM = (
    "Check the platform's token and `owner_id`, and that you have not blocked the bot. Nothing is lost meanwhile. "
    "With a second platform in `deliver_to`, messages move there."
)
_MEND_MODEL = "Run `hushgate model check`; `driver.jsonl` in the data folder says when and why the agent failed."

# An actor words its own trouble. The first pattern that fits gives it a code and a fix.
_REMEDIES = [
    ("^the old config stays", "config", "Mend the file and reload it, or `hushgate rollback`."),
    (
        "another program listens",
        "duplicate-poller",
        "Stop the other program, or give each a bot of its own. If you know of none, the token has leaked: revoke it.",
    ),
    ("cannot listen|heard nothing", "deaf-listener", _MEND_LISTENER),
    ("cannot deliver", "failing-deliveries", _MEND_PLATFORM),
    (
        "is wedged|is down: ",
        "actor-down",
        "The gateway's log has the cause. Its supervisor keeps trying to replace it.",
    ),
    ("callbacks to", "failing-callbacks", "Check that the source's `callback_url` is up and answers with a 2xx."),
    ("triage", "triage-model", "Check `triage.model` and its server with `hushgate model check`."),
    ("no heartbeat|model is not working", "model-down", _MEND_MODEL),
    ("tokens are spent", "token-spend", "Raise `agent.daily_tokens`, or wait for midnight."),
    (
        "watchdog_url",
        "watchdog",
        "Check the address: until a ping gets through, the watchdog takes the gateway for dead.",
    ),
    (r"\.rejected", "spool", "Read each of those files, send what it says again, and delete it."),
    ("is the standby", "standby", "None, if that is as it should be. Run `hushgate diagnose` on the owner too."),
    ("redis|the bridge", "redis", "Check the server at `redis.url`, its password and its settings."),
    ("disk", "disk", "Free some space, lower `retention_days`, or move `data_dir`."),
]


class Live(NamedTuple):
    """What only a running gateway knows."""

    actors: ActorReport
    problems: list[Problem]


def diagnose(views: Views, settings: Settings | None, live: Live | None, now: datetime, hours: int) -> Diagnosis:
    """`settings` is None where the config cannot be loaded."""
    since, period = now - timedelta(hours=hours), f"in the past {span(timedelta(hours=hours))}"
    tallies = queries.tallies(views, since)
    if live:
        told = [_remedied(problem.what) for problem in live.problems]
    else:
        told = [_remedied(f"when it last ran: {text}") for text in queries.open_incident_texts(views, GATEWAY)]
    covered = {finding.code for finding in told}
    findings = [
        *told,
        *(_restart_loops(live.actors, since, period) if live else ()),
        *_waiting(views, now),
        *_deliveries(views, settings, tallies, now, period, told),
        *_fallback_rate(tallies, period),
        *(_token_spend(views, settings, now) if settings and "token-spend" not in covered else ()),
        *_noisy_sources(tallies, hours, period),
        *_minted_ids(views, since, period),
        *_unknown_checks(views, settings, since),
        *_unknown_severities(tallies, settings, period),
    ]
    inputs, pings, tokens = (tallies[measure].total() for measure in ("inputs", "pings", "tokens"))
    return Diagnosis(not findings, live is not None, hours, inputs, pings, tokens, findings)


def _remedied(what: str) -> Finding:
    for pattern, code, fix in _REMEDIES:
        if re.search(pattern, what, re.IGNORECASE):
            return Finding(code, what, fix)
    return Finding("trouble", what, "See `hushgate dump` and the gateway's log; `hushgate restart` loses nothing.")


def _restart_loops(root: ActorReport, since: datetime, period: str) -> Iterator[Finding]:
    for actor in root.walk():
        crashes = sum(at >= since for at in actor.crashed_at)
        if crashes < _CRASHES:
            continue
        what = f"{actor.name} failed and was restarted at least {crashes} times {period}: {actor.last_error}"
        if (remedy := _remedied(what)).code == "deaf-listener":
            yield remedy
        else:
            yield Finding("restart-loop", what, "The gateway's log has each traceback. Mend the cause that it names.")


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
    views: Views, settings: Settings | None, tallies: queries.Tallies, now: datetime, period: str, told: list[Finding]
) -> Iterator[Finding]:
    stuck: defaultdict[str, list[Delivery]] = defaultdict(list)
    for delivery in queries.stuck_deliveries(views, now - _PATIENCE, _SAMPLE):
        stuck[delivery.platforms[0]].append(delivery)
    queued = queries.counts(views, now).queued
    for platform in sorted({*stuck, *queued, *tallies["failures"]}):
        if any(finding.code == "failing-deliveries" and platform in finding.what for finding in told):
            continue
        waiting, failures = stuck[platform], tallies["failures"][platform]
        what = f"{plural(queued.get(platform, 0), 'message')} waiting for {platform}"
        if platform in queued and settings and platform not in settings.platforms.configured:
            yield Finding("failing-deliveries", f"{what}, which is not configured", f"Put `platforms.{platform}` back.")
        elif waiting:
            age = span(now - min(delivery.due_at for delivery in waiting))
            cause = next((f": {delivery.error}" for delivery in waiting if delivery.error), "")
            yield Finding("failing-deliveries", f"{what}, the oldest for {age}{cause}", _MEND_PLATFORM)
        elif failures >= _FAILURES:
            what = f"{failures:,} calls to {platform} failed {period}, though nothing is waiting now"
            yield Finding("failing-deliveries", what, "Look at this machine's network, and add a second platform.")


def _fallback_rate(tallies: queries.Tallies, period: str) -> Iterator[Finding]:
    raw = tallies["decisions"]["fallback"]
    share = raw / ((raw + tallies["decisions"]["agent"]) or 1)
    if raw >= _FALLBACKS and share >= _FALLBACK_SHARE:
        what = f"fallback sent {raw:,} inputs raw {period}: {share:.0%} of those that were the agent's to decide"
        yield Finding("fallback-rate", what, _MEND_MODEL)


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
